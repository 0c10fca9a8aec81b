package ssh

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"
)

// shortListener fails its first Accept for lack of descriptors.
type shortListener struct {
	net.Listener
	failed bool
}

func (l *shortListener) Accept() (net.Conn, error) {
	if !l.failed {
		l.failed = true
		return nil, &net.OpError{Op: "accept", Err: os.NewSyscallError("accept4", syscall.EMFILE)}
	}
	return l.Listener.Accept()
}

// startRelay relays to a server that echoes, and never closes a connection by itself. It returns a
// function that connects and makes so many round trips; a whole handshake has two.
func startRelay(t *testing.T, r *relay) (connect func(roundTrips int) net.Conn) {
	listener, err := net.Listen("tcp", anyLoopback)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = listener.Close() })
	go r.serve(&shortListener{Listener: listener}, func() (net.Conn, error) {
		near, far := net.Pipe()
		go func() { _, _ = io.Copy(far, far) }()
		return near, nil
	})
	return func(roundTrips int) net.Conn {
		conn, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { _ = conn.Close() })
		_ = conn.SetDeadline(time.Now().Add(30 * time.Second))
		for range roundTrips {
			roundTrip(t, conn)
		}
		return conn
	}
}

func roundTrip(t *testing.T, conn net.Conn) {
	t.Helper()
	_, _ = conn.Write([]byte{1}) // Read shows a failure too
	if _, err := conn.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
}

func expectClosed(t *testing.T, conns ...net.Conn) {
	t.Helper()
	for i, conn := range conns {
		if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("connection %d stayed open", i)
		}
	}
}

func TestARelayMakesRoomForNewcomers(t *testing.T) {
	connect := startRelay(t, &relay{maxHandshakes: 4, timeout: time.Hour})
	member, slow := connect(2), connect(1)
	var silent, stalled []net.Conn
	for range 20 {
		silent = append(silent, connect(0))
	}
	expectClosed(t, silent[:17]...)
	roundTrip(t, slow)
	for range 20 {
		stalled = append(stalled, connect(1))
	}
	expectClosed(t, append(silent, stalled[:16]...)...)
	connect(2)
	roundTrip(t, member)
	roundTrip(t, slow)
}

func TestARelayLimitsTheTimeOfHandshakesOnly(t *testing.T) {
	connect := startRelay(t, &relay{maxHandshakes: 4, timeout: 500 * time.Millisecond})
	member := connect(2)
	expectClosed(t, connect(0), connect(1))
	roundTrip(t, member)
}
