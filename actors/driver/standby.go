package driver

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/actors/driver/internal/standby"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/web"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/leader"
	"github.com/muster/muster/actors/internal/locate"
	"github.com/muster/muster/actors/internal/retry"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// portPatience is how long a standby waits for its port, which a leader that was killed may hold a moment longer than its lock.
const portPatience = 2 * time.Second

var standbyPauses = retry.Pauses{First: 5 * time.Millisecond, Longest: 100 * time.Millisecond}

// StandBy is Start, except that it waits while another driver has the state folder, or until ctx ends. If it
// must wait, it calls waiting once, on another goroutine, with the address that it will have as the leader.
// Without Config.Listen, that is where the present leader listens.
func StandBy(ctx context.Context, cfg Config, waiting func(address string)) (*Driver, error) {
	config, err := cfg.complete()
	if err == nil && cfg.HTTP.Listen != HTTPOff {
		err = web.Check(web.Endpoint(cfg.HTTP))
	}
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancelCause(ctx)
	var announcing sync.WaitGroup
	listen := cfg.Listen
	state, err := store.OpenWhenFree(ctx, cfg.StateDir, cfg.forStore(), func() {
		announcing.Go(func() {
			chosen, err := standbyListen(ctx, cfg)
			if err == nil {
				listen = chosen
				err = announce(ctx, cfg, chosen, func(address string) {
					if heldByStranger(ctx, cfg, chosen) {
						stop(fmt.Errorf("this standby could not listen on %s, since something other than the leader does; choose another with --listen", chosen))
					} else {
						waiting(address)
					}
				})
			}
			stop(err)
		})
	})
	stop(nil)
	if announcing.Wait(); err != nil {
		return nil, err
	}
	cfg.Listen = listen
	return start(cfg, config, state, true)
}

func announce(ctx context.Context, cfg Config, listen string, waiting func(address string)) error {
	addresses := cfg.memberAddresses(listen)
	announcer := &standby.Announcer{
		StateDir: cfg.StateDir, SecretFile: cfg.SecretFile, Self: standby.Describe(leader.RoleStandby, addresses),
		Settled: sync.OnceFunc(func() { waiting(addresses[0]) }), Log: cfg.Log,
	}
	return announcer.Run(ctx)
}

// standbyListen settles where a standby will listen, so that members can be told, and so that a
// mistake shows now and not at the takeover. It binds nothing for good: only the leader may answer.
func standbyListen(ctx context.Context, cfg Config) (string, error) {
	var leaders string
	err := standbyPauses.While(ctx, func(error) bool { return true }, func() (err error) {
		leaders, err = locate.LeaderListen(cfg.StateDir) // a leader that has only just started has yet to write it
		return err
	})
	if err != nil {
		return "", err
	}
	listen, origin := cfg.Listen, ""
	if listen == "" {
		listen, origin = leaders, ", as the leader does"
	}
	host, port, err := net.SplitHostPort(listen)
	if _, notNumber := strconv.ParseUint(port, 10, 16); err != nil || notNumber != nil {
		return "", fmt.Errorf("listen address %q is not HOST:PORT; write it like 10.0.0.5:7077 or [::1]:7077", listen)
	}
	listener, err := net.Listen("tcp", listen)
	if _, leadersPort, _ := net.SplitHostPort(leaders); errors.Is(err, syscall.EADDRINUSE) && port == leadersPort {
		return listen, nil // the leader leaves it behind, unless heldByStranger
	} else if err != nil {
		return "", fmt.Errorf("this standby could not listen on %s%s (%w); choose another with --listen", listen, origin, err)
	}
	_, port, _ = net.SplitHostPort(listener.Addr().String())
	return net.JoinHostPort(host, port), listener.Close()
}

// heldByStranger reports whether what listens at an address of this host is known not to be the leader. That
// it has the leader's port shows nothing, since the leader may be on another host.
func heldByStranger(ctx context.Context, cfg Config, listen string) bool {
	secret, err := locate.Secret(cfg.SecretFile)
	if err != nil {
		return false
	}
	conn, err := api.Dial(locate.OnOwnHost(listen), secret)
	if err != nil {
		return false
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(ctx, portPatience) // a leader that is suspended does not answer
	defer cancel()
	_, err = rpc.Call(ctx, conn, api.Hello, new(messages.HelloRequest))
	return errors.Is(err, rpc.ErrWrongSecret) || errors.Is(err, rpc.ErrNotDriver)
}

// listenAfterLeader is listen for a driver that has stood by.
func (d *Driver) listenAfterLeader() error {
	giveUp := time.Now().Add(portPatience)
	stillHeld := func(err error) bool { return errors.Is(err, syscall.EADDRINUSE) && time.Now().Before(giveUp) }
	return standbyPauses.While(context.Background(), stillHeld, d.listen)
}
