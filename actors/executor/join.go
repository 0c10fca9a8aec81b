package executor

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/locate"
	"github.com/muster/muster/actors/internal/retry"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/internal/shortage"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
)

var (
	joinPauses = retry.Pauses{First: 5 * time.Millisecond, Longest: 500 * time.Millisecond}
	errGaveUp  = errors.New("gave up joining")
)

const (
	// warnAfter is how long a missing driver is waited for without a warning, since start order does not matter.
	warnAfter = time.Second
	// helloTimeout leaves the driver time to fail at dialling back.
	helloTimeout = 15 * time.Second
)

// join waits for a driver and returns a node that it can dial back. The address and the secret are
// looked up at each try, because a driver on this machine may not have written them yet.
func join(ctx context.Context, cfg *Config) (member *node.Node, conn rpc.Conn, err error) {
	began, warned := time.Now(), false
	err = joinPauses.While(ctx, mayPass, func() error {
		var err error
		if member, conn, err = tryJoin(ctx, *cfg); !mayPass(err) {
			return err
		}
		waited := time.Since(began)
		if cfg.IdleTimeout > 0 && waited > cfg.IdleTimeout || cfg.Lifetime > 0 && waited > cfg.Lifetime {
			return fmt.Errorf("%w: %w", errGaveUp, err)
		}
		if waited > warnAfter && !warned {
			warned = true
			cfg.Log.Warn().Msgf("%v; trying again until it answers", err)
		}
		return err
	})
	return member, conn, err
}

// mayPass reports whether a later try to join may get past an error.
func mayPass(err error) bool {
	return !errors.Is(err, errGaveUp) &&
		(errors.Is(err, rpc.ErrUnreachable) || errors.Is(err, rpc.ErrUnavailable) || errors.Is(err, locate.ErrNoSecret) || shortage.Is(err))
}

func tryJoin(ctx context.Context, cfg Config) (*node.Node, rpc.Conn, error) {
	if err := cfg.Locate(); err != nil {
		return nil, nil, err
	}
	conn, err := api.Dial(cfg.Driver, cfg.Secret)
	if err != nil {
		return nil, nil, err
	}
	defer conn.Close()
	if err := hello(ctx, conn, ""); err != nil {
		return nil, nil, locate.Explain(cfg.Driver, err)
	}
	member, err := node.StartExecutor(node.Config{Driver: cfg.Driver, Listen: cfg.Listen, Advertise: cfg.Advertise, Secret: cfg.Secret, Log: cfg.Log})
	if err != nil {
		return nil, nil, err
	}
	// Many executors never send bulk, so they cost the driver no connection for it until they do.
	var bulk rpc.Conn
	if err = hello(ctx, conn, member.Address()); err == nil {
		bulk, err = api.Dial(cfg.Driver, cfg.Secret)
	}
	if err != nil {
		member.Close()
		return nil, nil, err
	}
	return member, bulk, nil
}

func hello(ctx context.Context, conn rpc.Conn, dialBack string) error {
	limited, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	_, err := rpc.Call(limited, conn, api.Hello, &messages.HelloRequest{DialBack: dialBack})
	if err != nil && ctx.Err() == nil && limited.Err() != nil {
		return rpc.Errorf(rpc.ErrUnavailable, "the driver does not answer")
	}
	return err
}

// diagnose finds out why registrations get no answer, which the actors' transport never says.
func (e *Executor) diagnose() {
	switch err := hello(context.Background(), e.env.Driver.Conn, e.spec.Address); {
	case errors.Is(err, rpc.ErrWrongSecret), errors.Is(err, rpc.ErrProtocol):
		e.finish(err)
	case errors.Is(err, rpc.ErrRefused):
		e.config.Log.Warn().Msg(err.Error())
	}
}
