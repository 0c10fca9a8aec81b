package preauth

import (
	"errors"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

// talker is a connection whose peer always has a byte to read.
type talker struct {
	net.Conn
	closed atomic.Bool
}

func (*talker) Read([]byte) (int, error) { return 1, nil }
func (c *talker) Close() error           { c.closed.Store(true); return nil }

func isClosed(c *Conn) bool { return c.Conn.(*talker).closed.Load() }

func speak(c *Conn) { _, _ = c.Read(make([]byte, 1)) }

func TestWhoMakesRoom(t *testing.T) {
	// Connections arrive from left to right: s stays silent, t talks, a authenticates and c is closed
	// by the server. A dash marks each that is closed in the end.
	for name, test := range map[string]struct{ arrivals, want string }{
		"nobody while there is room":              {"stst", "stst"},
		"the oldest of the silent":                {"ssssss", "--ssss"},
		"the oldest of those that talk":           {"tttttt", "--tttt"},
		"the silent before an older handshake":    {"tsssssss", "t----sss"},
		"not a newcomer that has yet to speak":    {"ttttst", "--ttst"},
		"never one that has authenticated":        {"aaaaattttt", "aaaaa-tttt"},
		"nobody for the place of one that closed": {"sssccccs", "sss----s"},
	} {
		limiter := NewLimiter(Limits{Conns: 4, Timeout: time.Hour})
		var conns []*Conn
		for _, kind := range test.arrivals {
			c := limiter.Add(new(talker))
			conns = append(conns, c)
			switch kind {
			case 't':
				speak(c)
			case 'a':
				c.Authenticated()
			case 'c':
				_ = c.Close()
			}
		}
		got := strings.Split(test.arrivals, "")
		for i, c := range conns {
			if isClosed(c) {
				got[i] = "-"
			}
		}
		if strings.Join(got, "") != test.want {
			t.Errorf("%s: %s left %s, want %s", name, test.arrivals, strings.Join(got, ""), test.want)
		}
	}
}

func TestOnlyAuthenticatingStopsTheClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limiter := NewLimiter(Limits{Conns: 4, Timeout: 10 * time.Second})
		trickling, trusted := limiter.Add(new(talker)), limiter.Add(new(talker))
		expectAfter := func(d time.Duration, tricklingClosed, trustedClosed bool) {
			t.Helper()
			time.Sleep(d)
			synctest.Wait()
			if isClosed(trickling) != tricklingClosed || isClosed(trusted) != trustedClosed {
				t.Fatalf("closed: the trickling one %v, the trusted one %v", isClosed(trickling), isClosed(trusted))
			}
		}
		expectAfter(9*time.Second, false, false)
		speak(trickling)
		trickling.Unauthenticated()
		trusted.Authenticated()
		expectAfter(time.Second, true, false)
		expectAfter(24*time.Hour, true, false)
		trusted.Unauthenticated()
		expectAfter(9*time.Second, true, false)
		expectAfter(time.Second, true, true)
		if left := limiter.pending.Len() + limiter.silent.Len(); left != 0 {
			t.Errorf("%d entries are left", left)
		}
	})
}

// scriptedListener gives one result for each Accept, where nil stands for a connection.
type scriptedListener struct {
	net.Listener
	results []error
}

func (l *scriptedListener) Accept() (net.Conn, error) {
	err := l.results[0]
	if l.results = l.results[1:]; err != nil {
		return nil, &net.OpError{Op: "accept", Err: os.NewSyscallError("accept4", err)}
	}
	return new(talker), nil
}

func TestAcceptOutlastsAShortage(t *testing.T) {
	inner := &scriptedListener{results: []error{syscall.EMFILE, syscall.ENOBUFS, syscall.ENOMEM, nil, net.ErrClosed}}
	listener := Listen(inner, Limits{Conns: 1, Timeout: time.Hour})
	if _, err := listener.Accept(); err != nil {
		t.Fatal(err)
	}
	if _, err := listener.Accept(); !errors.Is(err, net.ErrClosed) {
		t.Fatalf("got %v from a closed listener", err)
	}
}
