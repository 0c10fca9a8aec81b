// Package ssh keeps an executor running on each of some hosts, through the user's own ssh.
//
// One connection serves a host: a short script finds or receives the binary and becomes the agent,
// which runs the executor and tunnels its connections over the standard streams. The agent stops
// when they close, so it cannot outlive the launcher.
package ssh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/hashicorp/yamux"

	"github.com/muster/muster/cmd/muster/internal/launch"
)

const (
	// startsAtOnce bounds the hosts that are being logged in to or copied to.
	startsAtOnce = 64
	// The pause before a host is tried again doubles from firstPause. It grows further for a host that
	// has never worked, whose server may ban those who keep failing. Each pause is partly random, so that
	// hosts that failed together, as behind one gateway, do not all log in again together.
	firstPause        = 500 * time.Millisecond
	longestPause      = 30 * time.Second
	longestFirstPause = 5 * time.Minute
)

// Config describes a fleet.
type Config struct {
	Cluster launch.Cluster
	Logins  []Login
	// Command replaces ssh for the logins that name none.
	Command string
	// Direct lists where hosts may reach the driver. With none, they all use the tunnel.
	Direct []string
	// Options are those of `muster executor`.
	Options []string
	// CPUs, if it is set, gives what a host with so many cores offers.
	CPUs func(cores int) int
	// Say reports a host's trouble and, with Verbose, its progress.
	Say     func(format string, args ...any)
	Verbose bool
}

// Fleet is the executors of one launcher.
type Fleet struct {
	Config
	binary *binary
	relay  *relay
	starts chan struct{}
	stop   context.CancelFunc

	// firstJoin is closed once any executor has joined, and tried once every host has joined or failed.
	firstJoin, tried, done chan struct{}
	noteJoin               func()
}

// Start starts the executors in the background. They are stopped when ctx ends, or by Close.
func Start(ctx context.Context, cfg Config) (*Fleet, error) {
	near, err := addressSeenBy(cfg.Cluster.Leader())
	if err != nil {
		return nil, err
	}
	f := &Fleet{Config: cfg, starts: make(chan struct{}, startsAtOnce), firstJoin: make(chan struct{}), tried: make(chan struct{}), done: make(chan struct{})}
	if f.binary, err = openBinary(); err != nil {
		return nil, fmt.Errorf("cannot read muster's own binary: %w", err)
	}
	f.relay = newRelay(len(cfg.Logins))
	f.noteJoin = sync.OnceFunc(func() { close(f.firstJoin) })
	ctx, f.stop = context.WithCancel(ctx)
	var trying, running sync.WaitGroup
	for _, login := range cfg.Logins {
		trying.Add(1)
		h := &host{Login: login, fleet: f, noteTried: sync.OnceFunc(trying.Done)}
		running.Go(func() { h.keep(ctx, near) })
	}
	go func() {
		trying.Wait()
		close(f.tried)
		running.Wait()
		_ = f.binary.file.Close()
		close(f.done)
	}()
	return f, nil
}

// addressSeenBy is the address of this machine that the driver can dial. It sends nothing.
func addressSeenBy(driver string) (string, error) {
	route, err := net.Dial("udp", driver)
	if err != nil {
		return "", fmt.Errorf("no route to the driver: %w", err)
	}
	defer route.Close()
	ip, _, err := net.SplitHostPort(route.LocalAddr().String())
	return ip, err
}

// Ready waits until an executor has joined, and then for at most linger for the other hosts.
// It fails if every host has. It reports whether every host has had its first try.
func (f *Fleet) Ready(ctx context.Context, linger time.Duration) (complete bool, err error) {
	select {
	case <-f.firstJoin:
	case <-f.tried:
	case <-ctx.Done():
	}
	select {
	case <-f.tried:
	case <-time.After(linger):
	case <-ctx.Done():
	}
	if ctx.Err() == nil && !closed(f.firstJoin) {
		return false, errors.New("no host could run an executor; check that `ssh HOST true` works without a prompt")
	}
	return closed(f.tried), ctx.Err()
}

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// Wait waits until every executor has left for good.
func (f *Fleet) Wait() { <-f.done }

// Close stops the executors, whose tasks can then run elsewhere, and waits for them.
func (f *Fleet) Close() {
	f.stop()
	f.Wait()
}

// host keeps one login's executor running.
type host struct {
	Login
	fleet     *Fleet
	noteTried func()
	// door is where the driver dials a tunnelled executor. It outlasts the executor, so that a
	// successor at the same address tells the driver at once that the last one is dead.
	door   net.Listener
	tunnel atomic.Pointer[yamux.Session]

	joinedAt time.Time
	// trouble is the last failure that was reported, until the host works again.
	trouble string
}

func (h *host) keep(ctx context.Context, near string) {
	defer h.noteTried()
	var err error
	if h.door, err = net.Listen("tcp", net.JoinHostPort(near, "0")); err != nil {
		h.say("%v", err)
		return
	}
	defer h.door.Close()
	go h.fleet.relay.serve(h.door, func() (net.Conn, error) {
		if tunnel := h.tunnel.Load(); tunnel != nil {
			return tunnel.Open()
		}
		return nil, net.ErrClosed
	})
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: firstPause, MaxInterval: longestFirstPause, Multiplier: 2, RandomizationFactor: backoff.DefaultRandomizationFactor,
	}
	for {
		began := time.Now()
		h.fleet.starts <- struct{}{}
		err := h.try(ctx)
		if ctx.Err() != nil {
			return
		} else if err == nil {
			h.say("its executor has left")
			return
		}
		if err.Error() != h.trouble {
			h.trouble = err.Error()
			h.say("%v", err)
		}
		h.noteTried()
		if h.joinedAt.After(began) {
			// A host that worked for the first time, or for a good while, starts again from the shortest pause.
			if pauses.MaxInterval != longestPause || time.Since(h.joinedAt) > longestPause {
				pauses.Reset()
			}
			pauses.MaxInterval = longestPause
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(pauses.NextBackOff()):
		}
	}
}

// try runs a session, for which the caller has taken one of the fleet's starts.
func (h *host) try(ctx context.Context) error {
	release := sync.OnceFunc(func() { <-h.fleet.starts })
	defer release()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return h.session(ctx, release)
}

func (h *host) joined(j joined) {
	way, report := "through ssh", h.tell
	if j.Direct {
		way = "directly"
	}
	if h.trouble != "" {
		report = h.say
	}
	report("joined %s as %s", way, j.ID)
	h.joinedAt, h.trouble = time.Now(), ""
	h.fleet.noteJoin()
	h.noteTried()
}

func (h *host) say(format string, args ...any) {
	h.fleet.Say("%s: %s", h.Name(), fmt.Sprintf(format, args...))
}

func (h *host) tell(format string, args ...any) {
	if h.fleet.Verbose {
		h.say(format, args...)
	}
}
