package ssh

import (
	"bufio"
	byteorder "encoding/binary"
	"fmt"
	"io"
	"sync"
	"time"
)

// ssh takes megabytes from its standard input at once. On a thin link a heartbeat would wait behind them
// for a minute, and its executor would be given up. So each end of a tunnel confirms what it has received,
// and the other keeps no more on its way than the link carries in about a second.

const (
	// A piece travels after its length. A length with receiptBit has no piece, and confirms that many pieces.
	lengthBytes, receiptBit = 4, 1 << 31
	largestPiece            = 32 << 10

	queueingTime                         = time.Second
	leastFlight, firstFlight, mostFlight = 16 << 10, 128 << 10, 16 << 20
)

// pacer carries a stream of bytes in each direction over another, whose far end is a pacer too.
type pacer struct {
	out     io.Writer
	writing sync.Mutex

	mu      sync.Mutex
	changed sync.Cond
	closed  bool
	// flying are the pieces that are not confirmed, which have flight bytes. limit is what they may have.
	flying        []flyingPiece
	flight, limit int
	// quickest is the shortest time that a receipt has taken, or 0.
	quickest time.Duration
	// owed counts the pieces to confirm.
	owed uint32
}

type flyingPiece struct {
	sent time.Time
	// flight is what was on its way once it had been sent, its own bytes included.
	bytes, flight int
}

// pace joins plain to the far end's, by way of in and out. It closes plain when either direction ends.
func pace(plain io.ReadWriteCloser, in io.Reader, out io.Writer) {
	p := &pacer{out: out, limit: firstFlight}
	p.changed.L = &p.mu
	for _, loop := range []func() error{func() error { return p.send(plain) }, func() error { return p.receive(in, plain) }, p.confirm} {
		go func() {
			_ = loop() // the session above sees the closing, and ssh has the reason
			_ = plain.Close()
			p.update(func() { p.closed = true })
		}()
	}
}

func (p *pacer) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}

// when makes a change once ready holds. It returns an error instead once the pacer is closed.
func (p *pacer) when(ready func() bool, change func()) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	for !ready() {
		if p.closed {
			return io.ErrClosedPipe
		}
		p.changed.Wait()
	}
	change()
	return nil
}

func (p *pacer) write(frame []byte) error {
	p.writing.Lock()
	defer p.writing.Unlock()
	_, err := p.out.Write(frame)
	return err
}

func (p *pacer) send(plain io.Reader) error {
	frame := make([]byte, lengthBytes+largestPiece)
	for {
		n, err := plain.Read(frame[lengthBytes:])
		if err != nil {
			return err
		}
		err = p.when(func() bool { return p.flight < p.limit }, func() {
			p.flight += n
			p.flying = append(p.flying, flyingPiece{time.Now(), n, p.flight})
		})
		if err != nil {
			return err
		}
		byteorder.BigEndian.PutUint32(frame, uint32(n))
		if err := p.write(frame[:lengthBytes+n]); err != nil {
			return err
		}
	}
}

func (p *pacer) receive(in io.Reader, plain io.Writer) error {
	in, buffer := bufio.NewReader(in), make([]byte, largestPiece)
	for {
		if _, err := io.ReadFull(in, buffer[:lengthBytes]); err != nil {
			return err
		}
		length := byteorder.BigEndian.Uint32(buffer)
		if length&receiptBit != 0 {
			p.update(func() { p.landed(int(length &^ receiptBit)) })
			continue
		} else if length > largestPiece {
			return fmt.Errorf("a piece of %d bytes", length)
		}
		if _, err := io.ReadFull(in, buffer[:length]); err != nil {
			return err
		}
		if _, err := plain.Write(buffer[:length]); err != nil {
			return err
		}
		p.update(func() { p.owed++ })
	}
}

// confirm has a goroutine of its own, since two ends that stopped reading in order to write would wait for each other.
func (p *pacer) confirm() error {
	for {
		var count uint32
		if err := p.when(func() bool { return p.owed > 0 }, func() { count, p.owed = p.owed, 0 }); err != nil {
			return err
		}
		if err := p.write(byteorder.BigEndian.AppendUint32(nil, count|receiptBit)); err != nil {
			return err
		}
	}
}

// landed takes a receipt. The link has carried a piece's flight in the time that its receipt took. If that
// was quick, the link might have carried more, so the limit only rises. It rises at most sixteenfold at a
// time, since a short burst may pass faster than the link can keep up.
func (p *pacer) landed(count int) {
	count = min(count, len(p.flying))
	for _, piece := range p.flying[:count] {
		took := max(time.Since(piece.sent), time.Microsecond)
		if p.quickest == 0 || took < p.quickest {
			p.quickest = took
		}
		carried := int(min(float64(piece.flight)*float64(p.quickest+queueingTime)/float64(took), mostFlight, 16*float64(piece.flight)))
		if p.flight -= piece.bytes; carried > p.limit || took > p.quickest+queueingTime {
			p.limit = max(carried, leastFlight)
		}
	}
	p.flying = p.flying[count:]
}
