package ssh

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	dialTimeout = 10 * time.Second
	// handshakeTimeout is longer than the time that a driver or an executor allows. It matters when
	// the tunnel has stalled, so that their closing of a connection does not arrive.
	handshakeTimeout = 15 * time.Second
	// handshakeTurns is how often the speaker changes until a TLS 1.3 server has accepted a client:
	// the client greets, the server answers, the client proves its key, and the server speaks again.
	// A server that refuses the key also speaks, but then closes the connection.
	handshakeTurns = 4
)

// relay joins the connections that arrive at its listeners to connections that it makes.
//
// What crosses is under the cluster's TLS, so a relay's port gives a stranger nothing. It is the
// driver or executor at the far end that authenticates a peer, and closes the connection of one
// that takes too long. But the far end knows nothing of this process's descriptors, so a relay also
// bounds the connections that are still in their handshake. It cannot read them, and so tells how
// far they have come by counting turns.
type relay struct {
	maxHandshakes int
	timeout       time.Duration

	mu         sync.Mutex
	handshakes []*relayedConn // the oldest first
}

// newRelay has room for the handshakes of so many executors, within a sixteenth of the descriptors.
func newRelay(executors int) *relay {
	room := uint64(14 + 2*executors)
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) == nil {
		room = max(1, min(room, limit.Cur/16))
	}
	return &relay{maxHandshakes: int(room), timeout: handshakeTimeout}
}

// relayedConn is a connection that has arrived, together with the one that the relay made for it.
type relayedConn struct {
	close context.CancelFunc
	timer *time.Timer
	// turns is 0 until the client speaks, then odd after the client's bytes and even after the server's.
	turns atomic.Int32
}

// serve relays until the listener is closed.
func (r *relay) serve(from net.Listener, dial func() (net.Conn, error)) {
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: 5 * time.Millisecond, MaxInterval: 200 * time.Millisecond, Multiplier: 2, RandomizationFactor: backoff.DefaultRandomizationFactor,
	}
	for {
		client, err := from.Accept()
		if failed, ok := errors.AsType[*net.OpError](err); ok && failed.Op == "accept" && !errors.Is(err, net.ErrClosed) {
			time.Sleep(pauses.NextBackOff()) // a lack of descriptors or memory passes
			continue
		} else if err != nil {
			return
		}
		pauses.Reset()
		ctx, cancel := context.WithCancel(context.Background())
		c := &relayedConn{close: cancel}
		if socket, ok := client.(*net.TCPConn); ok {
			// Free the descriptor at once. A tunnel's stream has none, and closing it can block.
			c.close = func() { cancel(); _ = socket.Close() }
		}
		if victim := r.beginHandshake(c); victim != nil {
			victim.close()
		}
		go r.forward(ctx, c, client, dial)
	}
}

// forward copies both ways until either side ends or c is closed, which ends ctx.
func (r *relay) forward(ctx context.Context, c *relayedConn, client net.Conn, dial func() (net.Conn, error)) {
	defer client.Close() // after a failed dial too: the peer then tries again
	defer r.endHandshake(c)
	defer c.close()
	server, err := dial()
	if err != nil {
		return
	}
	defer server.Close()
	pass := func(to io.Writer, from io.Reader, parity int32) {
		defer c.close()
		_, _ = io.Copy(to, notifyingReader{from, func() {
			turns := c.turns.Load()
			if turns < handshakeTurns && turns%2 == parity && c.turns.CompareAndSwap(turns, turns+1) && turns+1 == handshakeTurns {
				r.endHandshake(c)
			}
		}})
	}
	go pass(server, client, 0)
	go pass(client, server, 1)
	<-ctx.Done()
}

// beginHandshake starts a connection's time. If there is no room for it, beginHandshake returns
// another for the caller to close: the oldest that is silent if at least half are, and else the oldest.
func (r *relay) beginHandshake(c *relayedConn) (victim *relayedConn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.handshakes) >= r.maxHandshakes {
		silent := slices.DeleteFunc(slices.Clone(r.handshakes), func(c *relayedConn) bool { return c.turns.Load() > 0 })
		if 2*len(silent) >= len(r.handshakes) {
			victim = silent[0]
		}
		victim = cmp.Or(victim, r.handshakes[0])
		r.remove(victim)
	}
	c.timer = time.AfterFunc(r.timeout, c.close)
	r.handshakes = append(r.handshakes, c)
	return victim
}

// endHandshake frees a connection from the bounds. Further calls do nothing.
func (r *relay) endHandshake(c *relayedConn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.remove(c)
}

func (r *relay) remove(c *relayedConn) {
	c.timer.Stop()
	r.handshakes = slices.DeleteFunc(r.handshakes, func(other *relayedConn) bool { return other == c })
}

// notifyingReader calls notify whenever it has read something, before it returns the bytes.
type notifyingReader struct {
	from   io.Reader
	notify func()
}

func (r notifyingReader) Read(p []byte) (int, error) {
	n, err := r.from.Read(p)
	if n > 0 {
		r.notify()
	}
	return n, err
}

func dialer(address string) func() (net.Conn, error) {
	return func() (net.Conn, error) {
		return (&net.Dialer{Timeout: dialTimeout}).DialContext(context.Background(), "tcp", address)
	}
}
