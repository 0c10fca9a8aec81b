package node

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// gRPC drops a connection on which it has read nothing for a while and whose ping gets no answer. On a thin
// link that happens to whoever sends a lot: the receiver has nothing to say, and the ping waits behind the data.
// So an end that is receiving says so now and then, and a link that still moves data stays up.

// speakAfter is how long an end may receive without sending anything. It is well below pingAfter.
const speakAfter = 4 * time.Second

// signOfLife is an HTTP/2 answer to a ping that nobody sent. gRPC notes that it has read something, and ignores it.
var signOfLife = []byte{0, 0, 8, pingFrame, ackFlag, 0, 0, 0, 0, 'r', 'e', 'c', 'e', 'i', 'v', 'e', 'd'}

// liveConn is a gRPC connection, above TLS, that sends signs of life while it only receives.
type liveConn struct {
	net.Conn
	// socket is the connection beneath TLS. It is nil after the first Read.
	socket net.Conn
	opened time.Time
	// speakAt is the time since opened from which a Read sends a sign of life.
	speakAt atomic.Int64

	writing sync.Mutex
	frames  frameTracker
}

// newLiveConn takes the number of bytes that this end writes before its first frame.
func newLiveConn(conn, socket net.Conn, preface int) *liveConn {
	c := &liveConn{Conn: conn, socket: socket, opened: time.Now(), frames: frameTracker{skip: preface}}
	c.postpone()
	return c
}

func (c *liveConn) postpone() { c.speakAt.Store(int64(time.Since(c.opened) + speakAfter)) }

func (c *liveConn) Read(b []byte) (int, error) {
	if c.socket != nil {
		// gRPC has by now told the kernel to give up on data that is unacknowledged for pingTimeout,
		// which a full queue on a thin link can exceed. Its pings still find a peer that is gone.
		clearUserTimeout(c.socket)
		c.socket = nil
	}
	n, err := c.Conn.Read(b)
	if n > 0 && int64(time.Since(c.opened)) >= c.speakAt.Load() {
		c.postpone()
		go c.speak() // a write may block, and reading must go on
	}
	return n, err
}

func (c *liveConn) Write(b []byte) (int, error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	n, err := c.Conn.Write(b)
	c.frames.advance(b[:n])
	c.postpone()
	return n, err
}

// speak does nothing if gRPC is in the middle of saying something itself.
func (c *liveConn) speak() {
	if !c.writing.TryLock() {
		return
	}
	defer c.writing.Unlock()
	if c.frames.atBoundary() {
		_, _ = c.Conn.Write(signOfLife) // gRPC meets the same failure with its next read or write
	}
}

// From RFC 9113.
const (
	clientPrefaceBytes = 24
	frameHeaderBytes   = 9

	headersFrame, pingFrame, continuationFrame = 0x1, 0x6, 0x9
	ackFlag, endHeadersFlag                    = 0x1, 0x4
)

// frameTracker follows a stream of HTTP/2 frames, to know where another may be put in.
type frameTracker struct {
	// skip is what remains of the preface or of a frame's payload.
	skip   int
	header [frameHeaderBytes]byte
	filled int
	// mayFollow is false until the settings, which come first, and within a block of headers.
	mayFollow bool
}

func (t *frameTracker) atBoundary() bool { return t.mayFollow && t.skip == 0 && t.filled == 0 }

func (t *frameTracker) advance(written []byte) {
	for len(written) > 0 {
		skipped := min(t.skip, len(written))
		copied := copy(t.header[t.filled:], written[skipped:])
		t.skip, t.filled, written = t.skip-skipped, t.filled+copied, written[skipped+copied:]
		if h := &t.header; t.filled == frameHeaderBytes {
			kind, flags := h[3], h[4]
			t.skip, t.filled = int(h[0])<<16|int(h[1])<<8|int(h[2]), 0
			t.mayFollow = kind != headersFrame && kind != continuationFrame || flags&endHeadersFlag != 0
		}
	}
}
