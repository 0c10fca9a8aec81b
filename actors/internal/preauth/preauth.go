// Package preauth bounds the connections that have not authenticated yet, in number and in time.
//
// Anyone who reaches a port can open connections to it, and each one takes a file descriptor that
// the process needs for its own work. So a server hands each new connection to a Limiter, and calls
// Conn.Authenticated once the peer has shown its credentials. Until then the Limiter may close it.
//
// A full Limiter closes an old connection instead of refusing the new one. Otherwise a few idle
// connections would lock everybody out.
package preauth

import (
	"container/list"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Limits are the bounds for one port. Both must be positive.
type Limits struct {
	// Conns is how many unauthenticated connections may be open at once.
	Conns int
	// Timeout is how long a connection has to authenticate, whatever it sends or reads meanwhile.
	Timeout time.Duration
}

// DescriptorShare returns the process's limit on open files divided by divisor, but at least 1 and
// at most ceiling. With a limit of 1,024, DescriptorShare(8, 4096) is 128.
func DescriptorShare(divisor, ceiling int) int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		limit.Cur = 1024 // the usual default
	}
	return int(max(1, min(limit.Cur/uint64(divisor), uint64(ceiling))))
}

// Limiter keeps one port's unauthenticated connections within Limits. It is safe for concurrent use.
type Limiter struct {
	limits Limits

	mu sync.Mutex
	// pending holds every unauthenticated *Conn, and silent those of them that have sent nothing.
	// In both the oldest is at the front.
	pending, silent list.List
}

// NewLimiter returns a Limiter. It runs no goroutine, and needs no closing.
func NewLimiter(limits Limits) *Limiter { return &Limiter{limits: limits} }

// Add starts the time of a connection that has just been accepted. If the Limiter is full, Add closes
// another connection before it returns. Use the result in place of raw.
func (l *Limiter) Add(raw net.Conn) *Conn {
	c := &Conn{Conn: raw, limiter: l}
	c.Unauthenticated()
	return c
}

// victim chooses the connection that has to make room.
//
// A real peer speaks at once, so the silent connections go first, and a stream of them does not
// push out a handshake on a slow link. But every connection is silent for its first moment. So
// while the silent ones are fewer than half, the oldest of all goes, which spares the newcomers.
func (l *Limiter) victim() *Conn {
	if 2*l.silent.Len() >= l.pending.Len() {
		return l.silent.Front().Value.(*Conn)
	}
	return l.pending.Front().Value.(*Conn)
}

// Conn is a connection that a Limiter may close while it is unauthenticated. The peer then sees the
// connection end and nothing else, as it would if the network had failed.
type Conn struct {
	net.Conn
	limiter *Limiter
	spoke   atomic.Bool // the peer has sent at least one byte

	// The Limiter's mutex guards the rest.
	inPending, inSilent *list.Element // nil when the connection is not in that list
	timer               *time.Timer   // nil when inPending is
	closed              bool
}

// Authenticated frees the connection from both bounds.
func (c *Conn) Authenticated() {
	c.limiter.mu.Lock()
	defer c.limiter.mu.Unlock()
	c.untrack()
}

// Unauthenticated puts the connection back under the bounds, for protocols in which each request
// has its own credentials. If it is under them already, its time is not extended.
func (c *Conn) Unauthenticated() {
	if victim := c.track(); victim != nil {
		_ = victim.Conn.Close() // outside the lock, because it waits for a blocked Read to return
	}
}

// track enters the connection in the Limiter's lists. It returns the one that it pushed out, if any,
// for the caller to close.
func (c *Conn) track() (victim *Conn) {
	l := c.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.closed || c.inPending != nil {
		return nil
	}
	if l.pending.Len() >= l.limits.Conns {
		victim = l.victim()
		victim.closed = true
		victim.untrack()
	}
	entry := l.pending.PushBack(c)
	c.inPending, c.timer = entry, time.AfterFunc(l.limits.Timeout, func() { c.expire(entry) })
	if !c.spoke.Load() {
		c.inSilent = l.silent.PushBack(c)
	}
	return victim
}

// untrack undoes track. The caller holds the Limiter's mutex.
func (c *Conn) untrack() {
	c.leaveSilent()
	if c.inPending != nil {
		c.limiter.pending.Remove(c.inPending)
		c.timer.Stop()
		c.inPending, c.timer = nil, nil
	}
}

func (c *Conn) leaveSilent() {
	if c.inSilent != nil {
		c.limiter.silent.Remove(c.inSilent)
		c.inSilent = nil
	}
}

// expire closes the connection, unless it authenticated just as the timer for this entry fired.
func (c *Conn) expire(entry *list.Element) {
	c.limiter.mu.Lock()
	expired := c.inPending == entry
	if expired {
		c.closed = true
		c.untrack()
	}
	c.limiter.mu.Unlock()
	if expired {
		_ = c.Conn.Close()
	}
}

// Read notes the peer's first bytes.
func (c *Conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if n > 0 && !c.spoke.Load() {
		c.limiter.mu.Lock()
		defer c.limiter.mu.Unlock()
		c.spoke.Store(true)
		c.leaveSilent()
	}
	return n, err
}

// Close closes the connection and frees its place.
func (c *Conn) Close() error {
	c.limiter.mu.Lock()
	c.closed = true
	c.untrack()
	c.limiter.mu.Unlock()
	return c.Conn.Close()
}

// CloseWrite ends only the sending side, if the connection can. Package net/http looks for this
// method, so that a reset does not overtake its last answer.
func (c *Conn) CloseWrite() error {
	if conn, ok := c.Conn.(interface{ CloseWrite() error }); ok {
		return conn.CloseWrite()
	}
	return nil
}
