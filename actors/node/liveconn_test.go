package node

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

func http2Frame(kind, flags byte, payload int) []byte {
	return append([]byte{byte(payload >> 16), byte(payload >> 8), byte(payload), kind, flags, 0, 0, 0, 1}, make([]byte, payload)...)
}

func TestAnEndThatOnlyReceivesSendsSignsOfLife(t *testing.T) {
	settings := http2Frame(0x4, 0, 6)
	for name, c := range map[string]struct {
		written []byte
		signs   int
	}{
		"between frames":            {settings, 5},
		"before the settings":       {nil, 0},
		"within a frame":            {settings[:12], 0},
		"within a block of headers": {append(bytes.Clone(settings), http2Frame(headersFrame, 0, 20)...), 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			near, far := net.Pipe()
			conn, heard := newLiveConn(near, near, 0), make(chan []byte)
			go func() { all, _ := io.ReadAll(far); heard <- all }()
			go func() { _, _ = io.Copy(io.Discard, conn) }()
			_, _ = conn.Write(c.written)
			for range 5 * speakAfter / time.Second {
				time.Sleep(time.Second)
				_, _ = far.Write([]byte{0})
			}
			time.Sleep(time.Minute) // with nothing to receive, it says nothing
			_ = conn.Close()
			if got, want := <-heard, append(bytes.Clone(c.written), bytes.Repeat(signOfLife, c.signs)...); !bytes.Equal(got, want) {
				t.Errorf("%s: the peer heard %q, want %q", name, got, want)
			}
		})
	}
}

// FuzzFrameTracker makes a frame of every three bytes, and writes the frames in pieces of random sizes.
func FuzzFrameTracker(f *testing.F) {
	f.Add([]byte{4, 0, 0, 1, 0, 9, 9, 0, 0, 9, 4, 3, 0, 0, 255, 6, 1, 1}, uint64(1))
	f.Fuzz(func(t *testing.T, frames []byte, seed uint64) {
		stream, boundaries := make([]byte, clientPrefaceBytes), map[int]bool{}
		for ; len(frames) >= 3; frames = frames[3:] {
			stream = append(stream, http2Frame(frames[0], frames[1], 3*int(frames[2]))...)
			boundaries[len(stream)] = frames[0] != 1 && frames[0] != 9 || frames[1]&4 != 0
		}
		tracker, random := frameTracker{skip: clientPrefaceBytes}, rand.New(rand.NewPCG(seed, 0))
		for at := 0; at < len(stream); {
			end := min(len(stream), at+1+random.IntN(1<<random.IntN(6)))
			tracker.advance(stream[at:end])
			if at = end; tracker.atBoundary() != boundaries[at] {
				t.Fatalf("after %d bytes, atBoundary is %v", at, tracker.atBoundary())
			}
		}
	})
}
