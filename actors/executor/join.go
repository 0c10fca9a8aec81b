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
	// The driver tries this long to dial back. Giving up too early does no harm, since the executor joins either way.
	dialBackPatience   = time.Second
	advertisedPatience = 3 * time.Second
)

// join waits for a driver and returns a node that it can reach. The address and the secret are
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
	drivers, err := node.NewDrivers(cfg.Driver, cfg.Secret)
	if err != nil {
		return nil, nil, err
	}
	conn, err := connect(drivers, cfg.Driver)
	if err != nil {
		return nil, nil, err
	}
	defer conn.Close()
	if err := hello(ctx, conn, ""); err != nil {
		return nil, nil, locate.Explain(cfg.Driver, err)
	}
	member, err := startReachable(ctx, conn, drivers, cfg)
	if err != nil {
		return nil, nil, err
	}
	// Many executors never send bulk, so they cost the driver no connection for it until they do.
	bulk, err := connect(drivers, cfg.Driver)
	if err != nil {
		member.Close()
		return nil, nil, err
	}
	return member, bulk, nil
}

// connect is api.Dial for connections that share what they learn of the drivers.
func connect(drivers *node.Drivers, name string) (rpc.Conn, error) {
	transport, err := drivers.Connect()
	if err != nil {
		return nil, err
	}
	return rpc.Remote(transport, name), nil
}

// startReachable starts a node that the driver can dial, or else one that it answers through the node's own connection.
func startReachable(ctx context.Context, conn rpc.Conn, drivers *node.Drivers, cfg Config) (*node.Node, error) {
	config := node.Config{Driver: cfg.Driver, Drivers: drivers, Listen: cfg.Listen, Advertise: cfg.Advertise, Secret: cfg.Secret, Log: cfg.Log}
	member, err := node.StartExecutor(config)
	if err != nil {
		return nil, err
	}
	patience, report := dialBackPatience, cfg.Log.Info
	if cfg.Advertise != "" { // the user expects it to work
		patience, report = advertisedPatience, cfg.Log.Warn
	}
	reply, err := askDriver(ctx, conn, api.DialBack, member.DialBackRequest(patience))
	if errors.Is(err, rpc.ErrProtocol) { // a driver of the first release, which must dial
		reply, err = new(messages.DialBackReply), hello(ctx, conn, member.Address())
	}
	if err == nil && reply.ReverseAddress == "" {
		return member, nil
	}
	member.Close()
	if err != nil {
		return nil, err
	}
	report().Msgf("the driver cannot dial this executor at %s: %s; joining through the executor's own connection", member.Address(), reply.Reason)
	config.Advertise = reply.ReverseAddress
	return node.StartExecutor(config)
}

func hello(ctx context.Context, conn rpc.Conn, dialBack string) error {
	_, err := askDriver(ctx, conn, api.Hello, &messages.HelloRequest{DialBack: dialBack})
	return err
}

func askDriver[Req, Resp any](ctx context.Context, conn rpc.Conn, method rpc.Method[Req, Resp], request *Req) (*Resp, error) {
	limited, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	reply, err := rpc.Call(limited, conn, method, request)
	if err != nil && ctx.Err() == nil && limited.Err() != nil {
		return nil, rpc.Errorf(rpc.ErrUnavailable, "the driver does not answer")
	}
	return reply, err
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
