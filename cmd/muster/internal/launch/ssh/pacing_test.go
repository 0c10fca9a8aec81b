package ssh

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

// wire is one direction of a link whose queue has no bound, as ssh's nearly has not.
type wire struct {
	rate      int // bytes a second
	delay     time.Duration
	freeAt    time.Time
	longest   time.Duration // that a write has waited in the queue
	travelled chan wirePacket
	unread    []byte
}

type wirePacket struct {
	data []byte
	due  time.Time
}

func (w *wire) Write(b []byte) (int, error) {
	wait := max(time.Until(w.freeAt), 0)
	w.longest, w.freeAt = max(w.longest, wait), time.Now().Add(wait+time.Duration(len(b))*time.Second/time.Duration(w.rate))
	w.travelled <- wirePacket{bytes.Clone(b), w.freeAt.Add(w.delay)}
	return len(b), nil
}

func (w *wire) Read(b []byte) (int, error) {
	if len(w.unread) == 0 {
		packet := <-w.travelled
		if packet.data == nil {
			return 0, io.EOF
		}
		time.Sleep(time.Until(packet.due))
		w.unread = packet.data
	}
	n := copy(b, w.unread)
	w.unread = w.unread[n:]
	return n, nil
}

func TestATunnelFillsItsLinkAndQueuesLittle(t *testing.T) {
	const size = 4 << 20
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	for _, link := range []struct {
		rate      int
		roundTrip time.Duration
	}{{32 << 10, 10 * time.Millisecond}, {32 << 10, 600 * time.Millisecond}, {1 << 20, 100 * time.Millisecond}, {100 << 20, 100 * time.Millisecond}} {
		synctest.Test(t, func(t *testing.T) {
			newWire := func() *wire {
				return &wire{rate: link.rate, delay: link.roundTrip / 2, travelled: make(chan wirePacket, 1024)}
			}
			there, back := newWire(), newWire()
			sender, near := net.Pipe()
			receiver, far := net.Pipe()
			pace(near, back, there)
			pace(far, there, back)
			began, got := time.Now(), make([]byte, size)
			go func() { _, _ = sender.Write(content) }()
			if _, err := io.ReadFull(receiver, got); err != nil || !bytes.Equal(got, content) {
				t.Errorf("%+v: the bytes differ, with the error %v", link, err)
			}
			if took, least := time.Since(began), size*time.Second/time.Duration(link.rate); took > least*11/10+3*link.roundTrip {
				t.Errorf("%+v: it took %v, and the link needs %v", link, took, least)
			}
			if there.longest > 5*time.Second {
				t.Errorf("%+v: a write waited in the link's queue for %v", link, there.longest)
			}
			there.travelled <- wirePacket{}
			back.travelled <- wirePacket{}
			time.Sleep(time.Minute)
		})
	}
}

func FuzzPacedBytes(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x02hi\x80\x00\x00\x09\x00\x01\x00\x00"))
	f.Fuzz(func(t *testing.T, arriving []byte) {
		p := &pacer{flying: []flyingPiece{{time.Now(), 5, 5}}, flight: 5, limit: firstFlight}
		var plain bytes.Buffer
		if err := p.receive(bytes.NewReader(arriving), &plain); err == nil || plain.Len()+lengthBytes*int(p.owed) > len(arriving) || p.flight < 0 {
			t.Errorf("got %d bytes in %d pieces, a flight of %d, and %v", plain.Len(), p.owed, p.flight, err)
		}
	})
}
