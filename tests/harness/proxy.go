package harness

import (
	"net"
	"sync"
	"testing"
)

// Trouble is what a Proxy does to its connections.
type Trouble uint8

// The troubles, which may be combined. As on a network that drops packets, bytes that are held
// arrive late if the connection lasts, and never if it is reset.
const (
	// HoldRequests stops the bytes from whoever dialled, and HoldReplies those that go back.
	HoldRequests Trouble = 1 << iota
	HoldReplies
	// Refuse resets every connection, old or new.
	Refuse
)

// Proxy forwards TCP connections on loopback, and can partition them.
type Proxy struct {
	Address string

	mu      sync.Mutex
	changed *sync.Cond
	trouble Trouble
	open    map[net.Conn]bool
}

// NewProxy forwards to an address until the test ends.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	listener := listen(t)
	p := &Proxy{Address: listener.Addr().String(), open: map[net.Conn]bool{}}
	p.changed = sync.NewCond(&p.mu)
	t.Cleanup(func() {
		_ = listener.Close()
		p.Set(Refuse)
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			go p.serve(near, target)
		}
	}()
	return p
}

func listen(t testing.TB) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", OwnLoopback()+":0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

// FreeAddress is a HOST:PORT on loopback that nothing listens on.
func FreeAddress(t testing.TB) string {
	t.Helper()
	listener := listen(t)
	defer listener.Close()
	return listener.Addr().String()
}

// Set replaces the trouble; 0 ends it.
func (p *Proxy) Set(trouble Trouble) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.trouble = trouble; trouble&Refuse != 0 {
		for conn := range p.open {
			_ = conn.Close()
		}
		clear(p.open)
	}
	p.changed.Broadcast()
}

func (p *Proxy) serve(near net.Conn, target string) {
	far, err := net.Dial("tcp", target)
	if err != nil {
		_ = near.Close()
		return
	}
	p.mu.Lock()
	p.open[near], p.open[far] = p.trouble&Refuse == 0, p.trouble&Refuse == 0
	p.mu.Unlock()
	go p.copy(far, near, HoldRequests)
	p.copy(near, far, HoldReplies)
}

func (p *Proxy) copy(to, from net.Conn, hold Trouble) {
	for buffer := make([]byte, 32<<10); ; {
		n, readErr := from.Read(buffer)
		if !p.await(from, hold) {
			break
		}
		if _, err := to.Write(buffer[:n]); err != nil || readErr != nil {
			break
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.open, to)
	_ = to.Close()
	p.changed.Broadcast()
}

// await waits out a hold, and reports whether the connection has lasted.
func (p *Proxy) await(conn net.Conn, hold Trouble) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.open[conn] && p.trouble&hold != 0 {
		p.changed.Wait()
	}
	return p.open[conn]
}
