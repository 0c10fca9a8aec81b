package preauth

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/muster/muster/actors/internal/retry"
)

var acceptPauses = retry.Pauses{First: 5 * time.Millisecond, Longest: 200 * time.Millisecond}

// Listen returns a listener whose connections are all of type *Conn, and share these limits.
//
// Its Accept fails only once the listener is closed. Other failures, such as a lack of descriptors
// or of memory, pass by themselves, so it waits and tries again.
func Listen(inner net.Listener, limits Limits) net.Listener {
	return &listener{Listener: inner, limiter: NewLimiter(limits)}
}

type listener struct {
	net.Listener
	limiter *Limiter
}

func (l *listener) Accept() (net.Conn, error) {
	var raw net.Conn
	stillOpen := func(err error) bool { return !errors.Is(err, net.ErrClosed) }
	err := acceptPauses.While(context.Background(), stillOpen, func() (err error) {
		raw, err = l.Listener.Accept()
		return err
	})
	if err != nil {
		return nil, err
	}
	return l.limiter.Add(raw), nil
}
