// Package client runs commands and Go functions with muster, in this process or on a cluster.
//
// [Open] gives a [Client]. [Map], [Stream] and [AsCompleted] run a function made by [Define] over
// many inputs; in a [Graph], calls take each other's results. [Client.Submit] runs a [Command].
// A [Job] can be left, and found again by its id.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/driver"
	"github.com/muster/muster/actors/executor"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/blob"
	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/actors/internal/locate"
	"github.com/muster/muster/actors/internal/retry"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
)

// Errors to test for with errors.Is.
var (
	// ErrUnreachable means that no driver answers at the address.
	ErrUnreachable = rpc.ErrUnreachable
	// ErrWrongSecret means that the driver has another secret.
	ErrWrongSecret = rpc.ErrWrongSecret
	// ErrNotFound means that there is no such job or executor.
	ErrNotFound = rpc.ErrNotFound
	// ErrRemoved means that Client.Job was given the id of a job that was removed or has expired.
	// It is also an ErrNotFound, which is all that a driver of the first release reports.
	ErrRemoved = rpc.Errorf(ErrNotFound, "it was removed or has expired")
	// ErrClosed means that the client was closed before or during the call.
	ErrClosed = errors.New("the client is closed")
)

// Config says where work runs. The zero value is usable.
type Config struct {
	// Driver is HOST:PORT, or those of a leader and its standbys with commas between them. It defaults
	// to the variable MUSTER_DRIVER.
	Driver string
	// SecretFile defaults to the variable MUSTER_SECRET_FILE, then to the default state folder's.
	SecretFile string
	// Machine is what work may use when it runs in this process.
	Machine executor.Machine
	// HTTP serves a web page for work that runs in this process, if its Listen is set. See Client.Link.
	HTTP driver.HTTP
	// Log gets warnings, such as a lost connection. With the zero value, only those that a function's job
	// has no executor, or has executors of another build, are printed, by the standard log package.
	Log zerolog.Logger
}

// Client submits work and asks about it. It is safe for concurrent use.
type Client struct {
	// reader is nil unless the client is local.
	reader *api.LocalReader
	conn   rpc.Conn
	runs   *rpc.StreamPool[messages.RunRequest, messages.ResultsReply]
	log    zerolog.Logger
	// distant says that the driver seems far away, so that it pays to ask for more than is needed yet.
	distant bool
	// features are what the driver can do beyond the first release.
	features []string
	// functions is what the executor in this process serves; nil on a cluster.
	functions *call.Registry
	link      string
	closing   context.Context
	close     func() error
	attached  attachments
	builds    buildChecks
	// transferWarnings is shared by all uploads and downloads.
	transferWarnings blob.Throttle
	// driverLost is set once an outage has been reported, so that calls side by side report it once.
	driverLost atomic.Bool
}

// Open connects to the driver that cfg or MUSTER_DRIVER names; with none, or "off", work runs in this process.
func Open(ctx context.Context, cfg Config) (*Client, error) {
	if address := cmp.Or(cfg.Driver, os.Getenv(locate.DriverVariable)); address != "" && !locate.IsOff(address) {
		return Connect(ctx, cfg)
	}
	return Local(cfg)
}

// Connect connects to a driver: the one that is named, or else this user's on this machine.
// It fails if the driver does not answer. Afterwards, submitting, reading results and waiting
// outlast a driver that is away for a while.
func Connect(ctx context.Context, cfg Config) (*Client, error) {
	address, err := locate.Driver(cfg.Driver)
	if err != nil {
		return nil, err
	}
	secret, err := locate.Secret(cfg.SecretFile)
	if err != nil {
		return nil, err
	}
	conn, err := api.Dial(address, secret)
	if err != nil {
		return nil, err
	}
	began := time.Now()
	hello, err := rpc.Call(ctx, conn, api.Hello, &messages.HelloRequest{})
	if err != nil {
		_ = conn.Close()
		return nil, locate.Explain(address, err)
	}
	c := newClient(conn, hello.Features, cfg.Log, conn.Close)
	c.distant = time.Since(began) > nearConnect
	return c, nil
}

// nearConnect is the longest that connecting to a driver nearby takes. That is four round trips and a handshake's work.
const nearConnect = 40 * time.Millisecond

// Local starts a driver and an executor in this process, with no socket and no stored state.
// The results of a local job can be read once, and it advances only as they are read.
func Local(cfg Config) (*Client, error) {
	actors := node.Local(cfg.Log)
	scheduling, err := driver.StartLocal(actors, cfg.Log)
	if err != nil {
		actors.Close()
		return nil, err
	}
	if cfg.HTTP.Listen != "" {
		if err := scheduling.ServeLocal(cfg.HTTP); err != nil {
			return nil, errors.Join(err, scheduling.Close())
		}
	}
	functions := new(call.Registry)
	local := scheduling.Local()
	running, err := executor.StartLocal(actors, local, executor.Config{Machine: cfg.Machine, Functions: functions, Log: cfg.Log})
	if err != nil {
		return nil, errors.Join(err, scheduling.Close())
	}
	conn := scheduling.Local().Conn
	c := newClient(conn, api.DriverFeatures, cfg.Log, func() error {
		running.Close()
		return errors.Join(conn.Close(), scheduling.Close())
	})
	c.functions, c.link, c.reader = functions, scheduling.Link(), local.Reader
	return c, nil
}

func newClient(conn rpc.Conn, features []string, log zerolog.Logger, release func() error) *Client {
	closing, cancel := context.WithCancel(context.Background())
	c := &Client{conn: conn, features: features, runs: rpc.NewStreamPool(conn, api.Run), log: log, closing: closing}
	c.attached.live = map[*attachment]struct{}{}
	c.close = sync.OnceValue(func() error {
		c.attached.close(cancel)
		return release()
	})
	return c
}

func (c *Client) has(feature string) bool { return slices.Contains(c.features, feature) }

// require refuses what the driver would not understand, or would silently ignore. what names it to the user.
func (c *Client) require(feature, what string) error {
	if c.has(feature) {
		return nil
	}
	return fmt.Errorf("the driver is an older muster that does not support %s; upgrade the driver", what)
}

// IsLocal reports whether work runs in this process.
func (c *Client) IsLocal() bool { return c.functions != nil }

// Link opens the web page that Config.HTTP asked for, until Close. It is empty on a cluster, whose driver has the page.
func (c *Client) Link() string { return c.link }

// Close releases the client. Jobs on a cluster go on, except those of Map, Stream, AsCompleted and NewGraph.
// Local tasks are stopped: commands get their grace period and are waited for, and functions have
// their contexts cancelled.
func (c *Client) Close() error { return c.close() }

// bound derives a context that also ends when the client is closed.
func (c *Client) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.closing, cancel)
	return ctx, func() { stop(); cancel() }
}

// explain names the closing of the client as the cause of what failed after it.
func (c *Client) explain(err error) error {
	if err != nil && c.closing.Err() != nil {
		return ErrClosed
	}
	return err
}

// shortageWait is how long a call waits for a driver that answers but cannot serve it, as for lack of descriptors.
const shortageWait = 30 * time.Second

var shortagePauses = retry.Pauses{First: 20 * time.Millisecond, Longest: 500 * time.Millisecond}

// ask makes one call of the driver. It does not wait for a driver that is away.
func ask[Req, Resp any](ctx context.Context, c *Client, method rpc.Method[Req, Resp], request *Req) (reply *Resp, err error) {
	giveUp := time.Now().Add(shortageWait)
	passing := func(err error) bool { return errors.Is(err, rpc.ErrUnavailable) && time.Now().Before(giveUp) }
	err = shortagePauses.While(ctx, passing, func() (err error) {
		reply, err = rpc.Call(ctx, c.conn, method, request)
		return err
	})
	return reply, c.explain(err)
}

const lostDriver = "lost the driver; waiting for it to return"

// persist repeats a call while the driver is out of reach or cannot serve it. The call invokes
// reached once it has heard from the driver, so that each outage is reported once.
func (c *Client) persist(ctx context.Context, call func(reached func()) error) error {
	reached := func() { c.driverLost.Store(false) }
	waiting := delayNotice{warn: func(reason error) { c.log.Warn().Msgf("%v; trying again", reason) }}
	return c.explain(api.Persist(ctx, func() error {
		err := call(reached)
		switch {
		case err == nil:
			reached()
		case errors.Is(err, rpc.ErrUnreachable) && ctx.Err() == nil:
			if !c.driverLost.Swap(true) {
				c.log.Warn().Msg(lostDriver)
			}
		case errors.Is(err, rpc.ErrUnavailable):
			waiting.note(err)
		}
		return err
	}))
}

// noticeAfter is how long the driver may put a call off before that is worth a warning.
const noticeAfter = time.Second

// delayNotice warns, once for each reason, that the driver keeps putting a call off.
type delayNotice struct {
	warn  func(reason error)
	since time.Time
	said  string
}

func (n *delayNotice) note(reason error) {
	if n.since.IsZero() {
		n.since = time.Now()
	}
	if time.Since(n.since) >= noticeAfter && reason.Error() != n.said {
		n.said = reason.Error()
		n.warn(reason)
	}
}
