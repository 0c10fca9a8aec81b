// Package driver runs the DriverActor, which schedules jobs on executors, with its store and the
// service that clients call.
package driver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/journal"
	"github.com/muster/muster/actors/driver/internal/roster"
	"github.com/muster/muster/actors/driver/internal/service"
	"github.com/muster/muster/actors/driver/internal/standby"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/usage"
	"github.com/muster/muster/actors/driver/internal/web"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/leader"
	"github.com/muster/muster/actors/internal/locate"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/internal/session"
	"github.com/muster/muster/actors/internal/tuning"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// The defaults of Config.
const (
	DefaultExecutorTimeout = 10 * time.Second
	DefaultAbandonAfter    = 10 * time.Minute
	DefaultRetention       = store.DefaultRetention
	DefaultMaxTaskSize     = 128 << 10
	DefaultMaxTaskOutput   = 16 << 30
	DefaultMaxJobOutput    = 64 << 30
	DefaultMaxStateSize    = store.DefaultSizeLimit
)

// minExecutorTimeout keeps heartbeats from flooding the driver.
const minExecutorTimeout = 100 * time.Millisecond

// Config describes a driver. Members that are left zero take their defaults.
type Config struct {
	// Listen is HOST:PORT. By default it is where this state folder's last driver listened on
	// loopback, else 127.0.0.1:7077, else a free port.
	Listen string
	// Advertise is the HOST or HOST:PORT at which members find this driver, if Listen and the host's
	// name do not tell. A leader passes that of each standby on to its members.
	Advertise string
	// StateDir defaults to muster in the user's state folder, and SecretFile to secret within it.
	StateDir, SecretFile string
	Pools                []scheduler.PoolConfig
	HTTP                 HTTP
	// ExecutorTimeout is how long an executor may be silent, or stay away after a restart of the driver.
	ExecutorTimeout time.Duration
	// AbandonAfter is how long a job waits for the rest of its input once its submitter has gone.
	AbandonAfter time.Duration
	// Retention is how long a job is kept after its end.
	Retention time.Duration
	// The limits, in bytes, on a serialized task, the output of a task and of a job, and the state folder.
	MaxTaskSize, MaxTaskOutput, MaxJobOutput, MaxStateSize uint64
	Log                                                    zerolog.Logger
}

// Driver is a running driver.
type Driver struct {
	config  Config
	world   *realWorld
	store   *store.Store
	service *service.Service
	// drivers is set before world.ready is closed.
	drivers *standby.Registry
	// web is nil if there is no page.
	web   *web.Server
	close func() error
	// closed is closed when close is first called.
	closed chan struct{}
	loss   stateLoss
}

// Start opens the state folder, takes up its unfinished jobs, and listens.
func Start(cfg Config) (*Driver, error) {
	config, err := cfg.complete()
	if err != nil {
		return nil, err
	}
	state, err := store.Open(cfg.StateDir, cfg.forStore())
	if err != nil {
		return nil, err
	}
	return start(cfg, config, state, false)
}

func start(cfg Config, config control.Config, state *store.Store, stoodBy bool) (*Driver, error) {
	tuning.HeapFloor()
	d := assemble(cfg, state)
	recovered := d.unfinishedJobs() // before clients can add any
	members, known, err := roster.Open(cfg.StateDir, state.AwaitLease, cfg.Log)
	if err == nil {
		d.world.roster, config.Roster = members, slices.Sorted(maps.Keys(known))
		if stoodBy {
			err = d.listenAfterLeader()
		} else {
			err = d.listen()
		}
	}
	if err == nil {
		d.drivers = standby.NewRegistry(standby.Describe(leader.RoleLeader, cfg.memberAddresses(d.Address())), sync.OnceFunc(d.stopIfStateIsOutOfReach))
	}
	if err := d.run(config, recovered, err); err != nil {
		return nil, err
	}
	for id, address := range known {
		if locate.MeansTheSameHere(cfg.StateDir, address) {
			go d.world.probe(id, address, config.Heartbeat*session.SilentBeats)
		}
	}
	if err := d.serveCluster(); err != nil && stoodBy {
		cfg.Log.Error().Msgf("%v; leading without a web page", err) // jobs matter more, and nobody is here to try again
	} else if err != nil {
		_ = d.close()
		return nil, err
	}
	d.stopIfStateIsLost()
	d.recordAddress()
	return d, nil
}

// StartLocal starts the driver of a local run, which closes the node with it. It is for package client.
func StartLocal(shared *node.Node, log zerolog.Logger) (*Driver, error) {
	cfg := Config{Log: log}
	config, err := cfg.forControl()
	// Its store passes output on, and holds input back, so the control need bound neither.
	config.Local, config.MaxTaskOutput, config.MaxJobOutput, config.WindowBytes = true, 0, math.MaxUint64, math.MaxInt
	d := assemble(cfg, store.Memory(store.Options{Log: log}))
	d.world.node, d.drivers = shared, standby.NewRegistry(standby.Describe(leader.RoleLeader, nil), func() {})
	return d, d.run(config, nil, err)
}

// complete fills in the defaults of a cluster's driver, and checks the rest.
func (c *Config) complete() (control.Config, error) {
	c.StateDir = cmp.Or(c.StateDir, locate.DefaultStateDir())
	c.SecretFile = cmp.Or(c.SecretFile, filepath.Join(c.StateDir, locate.SecretFile))
	if err := c.checkAdvertise(); err != nil {
		return control.Config{}, err
	}
	return c.forControl()
}

func (c *Config) forStore() store.Options {
	return store.Options{SizeLimit: c.MaxStateSize, Retention: c.Retention, Log: c.Log}
}

func (c *Config) forControl() (control.Config, error) {
	config := control.Config{
		Epoch: rand.Uint32() | 1, Scheduler: scheduler.DefaultConfig(), Log: c.Log,
		Heartbeat:     cmp.Or(c.ExecutorTimeout, DefaultExecutorTimeout) / session.SilentBeats,
		AbandonAfter:  cmp.Or(c.AbandonAfter, DefaultAbandonAfter),
		MaxTaskBytes:  int(cmp.Or(c.MaxTaskSize, DefaultMaxTaskSize)),
		MaxTaskOutput: cmp.Or(c.MaxTaskOutput, DefaultMaxTaskOutput),
		MaxJobOutput:  cmp.Or(c.MaxJobOutput, DefaultMaxJobOutput),
		WindowBytes:   control.DefaultWindowBytes,
	}
	config.Scheduler.Seed = rand.Uint64()
	switch {
	case c.MaxTaskSize > messages.MaxItemBytes:
		return config, fmt.Errorf("the limit on a task's size can be at most %d bytes", messages.MaxItemBytes)
	case c.ExecutorTimeout != 0 && c.ExecutorTimeout < minExecutorTimeout:
		return config, fmt.Errorf("the executor timeout must be at least %v", minExecutorTimeout)
	case len(c.Pools) > 0:
		if err := scheduler.New(config.Scheduler).SetPools(c.Pools); err != nil {
			return config, err
		}
		config.Scheduler.Pools = c.Pools
	}
	return config, nil
}

func assemble(cfg Config, state *store.Store) *Driver {
	w := newRealWorld()
	ledger := usage.Open(state, cfg.Log) // before the journal can remove a job
	w.journal = journal.Start(state, w.post)
	reach := func(ctx context.Context, address string) error {
		<-w.ready
		return w.node.Reach(ctx, address)
	}
	d := &Driver{config: cfg, world: w, store: state, service: service.New(service.Config{Store: state, Usage: ledger, Tell: w.post, Reach: reach, Log: cfg.Log})}
	d.loss.done, d.closed = make(chan struct{}), make(chan struct{})
	d.handleMemberCalls()
	d.close = sync.OnceValue(func() error {
		close(d.closed)
		if d.web != nil {
			d.web.Close()
		}
		// Closing the node first makes clients see a lost connection, which they outlast, and no other error.
		if w.node != nil {
			w.node.Close()
		}
		w.stopTimers()
		w.journal.Close()
		ledger.Close()
		w.roster.Close()
		return state.Close()
	})
	return d
}

// handleMemberCalls serves the calls that concern the network and no job. They can arrive before the driver has started.
func (d *Driver) handleMemberCalls() {
	w, mux := d.world, d.service.Mux()
	rpc.HandleUnary(mux, api.DialBack, func(ctx context.Context, request *messages.DialBackRequest) (*messages.DialBackReply, error) {
		<-w.ready
		return w.node.DialBack(ctx, request), nil
	})
	rpc.HandleStream(mux, leader.Drivers, func(ctx context.Context, stream rpc.ServerStream[messages.DriversRequest, messages.DriversReply]) error {
		<-w.ready
		return d.drivers.Serve(ctx, stream)
	})
}

func (d *Driver) unfinishedJobs() (jobs []control.Opened) {
	for _, job := range d.store.Unfinished() {
		jobs = append(jobs, journal.Open(d.store, job, control.Recovered, d.world.post))
	}
	return jobs
}

// run spawns the actor, unless an earlier step has failed. On any failure it closes the driver.
func (d *Driver) run(config control.Config, recovered []control.Opened, err error) error {
	w := d.world
	if err == nil {
		w.self, err = w.node.Spawn(node.DriverName, newDriverActor(config, recovered, w))
	}
	if close(w.ready); err != nil {
		_ = d.close()
		return err
	}
	w.node.Subscribe(w.self)
	return nil
}

func (d *Driver) listen() error {
	secret, err := node.EnsureSecret(d.config.SecretFile)
	if err != nil {
		return err
	}
	choices := []string{d.config.Listen}
	if d.config.Listen == "" {
		choices = []string{locate.DefaultAddress, "127.0.0.1:0"}
		// The executors that outlived the last driver look for it there.
		if last := locate.RecordedAddress(d.config.StateDir); strings.HasPrefix(last, "127.0.0.1:") {
			choices = append([]string{last}, choices...)
		}
	}
	for _, address := range choices {
		d.world.node, err = node.StartDriver(node.Config{Listen: address, Secret: secret, Log: d.config.Log, Services: d.service.Mux().ServeGRPC})
		if !errors.Is(err, syscall.EADDRINUSE) {
			break
		}
	}
	return err
}

// SecretFile is the file that holds the cluster's secret.
func (d *Driver) SecretFile() string { return d.config.SecretFile }

// SetPools replaces the configured pools. On error the old ones stay.
func (d *Driver) SetPools(ctx context.Context, pools []scheduler.PoolConfig) error {
	_, err := service.Request(ctx, d.service, func(caller control.Caller) control.SetPools {
		return control.SetPools{Pools: pools, Caller: caller}
	})
	return err
}

// Local is the way to this driver from its own process. It is for package client.
func (d *Driver) Local() api.Local {
	return api.Local{Conn: rpc.InProcess(d.service.Mux()), Adopt: d.service.AdoptBlob, Reader: &api.LocalReader{HoldsBack: d.service.HoldsBack}}
}

// Close stops the driver and syncs its state. Tasks go on, and the next driver adopts them.
func (d *Driver) Close() error { return d.closeUnlessLost() }
