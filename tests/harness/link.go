package harness

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// LinkOptions describes a slow link. The zero value adds nothing.
type LinkOptions struct {
	RoundTrip time.Duration
	// Rate is in bytes a second, for each connection and direction.
	Rate int
	// CutAfter resets each connection once it has carried so many bytes in one direction.
	CutAfter int
}

// Link forwards TCP connections on loopback as a slow network would, and counts what crosses it.
type Link struct {
	Address string
	// Sent counts the bytes from whoever dialled, and Received those that went back.
	Sent, Received atomic.Int64

	options LinkOptions
	mu      sync.Mutex
	open    map[*linkConn]struct{}
	longest int
}

// linkConn is one connection. Its flights are a logical clock for each direction: the length of the longest
// chain of packets, each sent after the one before had arrived from the other side. The link's mu guards them.
type linkConn struct {
	ends    [2]net.Conn
	flights [2]int
}

type packet struct {
	data   []byte
	due    time.Time
	flight int
}

// NewLink forwards to an address until the test ends.
func NewLink(t testing.TB, target string, o LinkOptions) *Link {
	t.Helper()
	listener := listen(t)
	l := &Link{Address: listener.Addr().String(), options: o, open: map[*linkConn]struct{}{}}
	t.Cleanup(func() {
		_ = listener.Close()
		l.mu.Lock()
		defer l.mu.Unlock()
		for c := range l.open {
			c.close()
		}
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go l.serve(near, target)
		}
	}()
	return l
}

// Reset sets the counts to 0.
func (l *Link) Reset() {
	l.Sent.Store(0)
	l.Received.Store(0)
	l.mu.Lock()
	defer l.mu.Unlock()
	for c := range l.open {
		c.flights = [2]int{}
	}
	l.longest = 0
}

// RoundTrips is the most that any one connection has made one after another. Unlike the time that they
// take, it hardly depends on the machine's speed.
func (l *Link) RoundTrips() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.longest / 2
}

func (c *linkConn) close() { _, _ = c.ends[0].Close(), c.ends[1].Close() }

func (l *Link) serve(near net.Conn, target string) {
	far, err := net.Dial("tcp", target)
	if err != nil {
		_ = near.Close()
		return
	}
	c := &linkConn{ends: [2]net.Conn{near, far}}
	l.mu.Lock()
	l.open[c] = struct{}{}
	l.mu.Unlock()
	go l.carry(c, 1, &l.Received)
	l.carry(c, 0, &l.Sent)
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.open, c)
}

// carry delivers what one end sends, until either end is closed.
func (l *Link) carry(c *linkConn, from int, count *atomic.Int64) {
	o, carried := l.options, 0
	packets := l.read(c, from)
	for p := range packets {
		if carried += len(p.data); o.CutAfter > 0 && carried > o.CutAfter {
			break
		}
		time.Sleep(time.Until(p.due))
		if o.Rate > 0 {
			time.Sleep(time.Duration(len(p.data)) * time.Second / time.Duration(o.Rate))
		}
		l.mu.Lock()
		c.flights[1-from], l.longest = max(c.flights[1-from], p.flight), max(l.longest, p.flight)
		l.mu.Unlock()
		count.Add(int64(len(p.data)))
		if _, err := c.ends[1-from].Write(p.data); err != nil {
			break
		}
	}
	c.close()
	for range packets { // lets the reader end
	}
}

func (l *Link) read(c *linkConn, from int) <-chan packet {
	size, queue := 256<<10, 4096
	if l.options.Rate > 0 || l.options.CutAfter > 0 {
		size, queue = 4<<10, 64
	}
	packets := make(chan packet, queue)
	go func() {
		defer close(packets)
		for buffer := make([]byte, size); ; {
			n, err := c.ends[from].Read(buffer)
			if err != nil {
				return
			}
			l.mu.Lock()
			flight := c.flights[from] + 1
			l.mu.Unlock()
			packets <- packet{append([]byte(nil), buffer[:n]...), time.Now().Add(l.options.RoundTrip / 2), flight}
		}
	}()
	return packets
}

// StartDistantExecutor is StartExecutor across a slow link. It returns the link on which the executor
// dials the driver, which carries its files and its reports.
func (c *Cluster) StartDistantExecutor(host string, o LinkOptions, args ...string) (*Process, *Link) {
	c.T.Helper()
	listening := FreeAddress(c.T)
	out, back := NewLink(c.T, c.Address, o), NewLink(c.T, listening, o)
	return c.StartExecutor(host, append([]string{"--driver", out.Address, "--listen", listening, "--advertise", back.Address}, args...)...), out
}
