// Package executor runs the tasks that a driver launches: commands, Python calls, and the Go functions of its program.
package executor

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/executor/internal/machine"
	"github.com/muster/muster/actors/executor/internal/runner"
	"github.com/muster/muster/actors/executor/internal/slots"
	"github.com/muster/muster/actors/executor/internal/work"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/session"
	"github.com/muster/muster/actors/internal/tuning"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
)

const (
	// leaveTimeout is how long an executor that must stop tries to tell the driver.
	leaveTimeout = 5 * time.Second
	// reportedCache bounds the cached files that a registration names.
	reportedCache = 2048
)

// Executor is a running ExecutorActor with all that it needs.
type Executor struct {
	config   Config
	spec     messages.ExecutorSpec
	node     *node.Node
	env      *work.Environment
	slots    *slots.Slots
	lifetime lifetime
	// self is set before ready is closed.
	self  *actor.PID
	ready chan struct{}

	joined     func()
	registered chan struct{}
	done       chan struct{}
	finishOnce sync.Once
	err        error
	closeOnce  sync.Once
	// ownsNode is false in a local run, where the driver shares the node.
	ownsNode bool
}

// Run runs an executor until it has left the cluster. SIGTERM drains it; a second one, SIGINT, SIGHUP or
// the end of ctx stops its tasks, which run again elsewhere at no cost of an attempt.
func Run(ctx context.Context, cfg Config) error {
	tuning.HeapFloor()
	tuning.SpareProcessors()
	signals := make(chan os.Signal, 2)
	endings := endingSignals()
	signal.Notify(signals, endings...)
	defer signal.Stop(signals)
	defer survivePipe()()
	if cfg.Supervised {
		var err error
		if ctx, cfg.Secret, err = supervise(ctx, os.Stdin); err != nil {
			return err
		}
	}
	term := make(chan os.Signal, 1) // tasks can start before Start has returned
	signal.Notify(term, syscall.SIGTERM)
	defer signal.Stop(term)
	joining, cancel := signal.NotifyContext(ctx, endings...)
	defer cancel()
	e, err := Start(joining, cfg)
	if err != nil && joining.Err() != nil {
		if ctx.Err() != nil {
			return nil
		}
		s := <-signals
		cfg.Log.Info().Msgf("got %s (%v) before it had joined", signalName(s), s)
		return signalError(s)
	} else if err != nil {
		return err
	}
	defer e.Close()
	defer e.passOnSlurmsTerm(term)()
	for stage, ended := 0, ctx.Done(); ; stage++ {
		select {
		case <-e.done:
			return cmp.Or(e.err, err)
		case <-ended:
			ended, stage = nil, max(stage, 1)
		case s := <-signals:
			if s != syscall.SIGTERM {
				stage = max(stage, 1)
			}
			e.announce(s, stage == 0)
			err = cmp.Or(err, signalError(s))
		}
		if stage == 0 {
			e.Drain()
		} else {
			e.stop(stage > 1)
		}
	}
}

// Start joins a cluster. It keeps trying until the driver answers, ctx ends or the idle timeout passes.
func Start(ctx context.Context, cfg Config) (*Executor, error) {
	began := time.Now()
	spec, err := cfg.spec()
	if err != nil {
		return nil, err
	}
	var allocationEnd time.Time
	followsSlurm := cfg.Lifetime == 0 && inAllocation()
	if followsSlurm {
		allocationEnd = firstAllocationEnd(ctx, cfg.Log)
		cfg.Lifetime = lifetimeUntil(allocationEnd)
	}
	member, conn, err := join(ctx, &cfg)
	if err != nil {
		return nil, err
	}
	e, err := start(cfg, spec, member, api.Local{Conn: conn}, began)
	if err != nil {
		member.Close()
		return nil, errors.Join(err, conn.Close())
	}
	e.ownsNode = true
	if followsSlurm {
		go e.followTimeLimit(allocationEnd)
	}
	return e, nil
}

// StartLocal starts the executor of a local run, beside its driver. It is for package client.
func StartLocal(shared *node.Node, driver api.Local, cfg Config) (*Executor, error) {
	spec, err := cfg.spec()
	if err != nil {
		return nil, err
	}
	e, err := start(cfg, spec, shared, driver, time.Now())
	if err != nil {
		return nil, err
	}
	select {
	case <-e.registered:
		return e, nil
	case <-e.done:
		e.Close()
		return nil, e.err
	}
}

func start(cfg Config, spec messages.ExecutorSpec, member *node.Node, driver api.Local, began time.Time) (*Executor, error) {
	processes, err := runner.New(runner.Config{Log: cfg.Log})
	if err != nil {
		return nil, err
	}
	e := &Executor{config: cfg, spec: spec, node: member, ready: make(chan struct{}), registered: make(chan struct{}), done: make(chan struct{})}
	e.joined = sync.OnceFunc(func() {
		if close(e.registered); cfg.OnJoin != nil {
			cfg.OnJoin(spec.ID)
		}
	})
	e.spec.Address, e.spec.Containment = member.Address(), processes.Containment()
	e.env = &work.Environment{
		Executor: spec.ID, Host: spec.Host, Runner: processes, Functions: cfg.Functions, Driver: driver,
		Cache: work.NewCache(cmp.Or(cfg.CacheSize, DefaultCacheSize)), Deployment: deployment(driver), Clock: work.NewClock(), Log: cfg.Log,
		GPUs: machine.NewGPUSelector(spec.GPUs, cfg.HideGPUs),
	}
	e.env.Workers.Cores = int(spec.CPUs)
	if driver.Reader != nil {
		driver.Reader.Discard = e.env.Discard
	}
	e.slots = slots.New(e.env, int(spec.CPUs), func() { e.post(reportsReady{}) })
	hello := func() *messages.RegisterExecutor {
		return &messages.RegisterExecutor{Executor: e.spec, Cached: e.env.Cache.Names(reportedCache), Lifetime: e.lifetime.left()}
	}
	e.lifetime.set(began, cfg.Lifetime, func() { e.stop(false) })
	send := func(m messages.Message) { member.System().Root.Send(member.Driver(), m) }
	if e.self, err = member.Spawn(node.ExecutorName, &ExecutorActor{executor: e, session: session.NewExecutor(e.slots, hello, send)}); err != nil {
		e.lifetime.set(began, 0, nil)
		processes.Close()
		return nil, err
	}
	close(e.ready)
	member.Subscribe(e.self)
	return e, nil
}

// deployment says how the signal that ends this executor can reach its tasks.
func deployment(driver api.Local) work.Deployment {
	switch {
	case driver.Adopt != nil:
		return work.Local
	case inAllocation():
		return work.SlurmAllocation
	}
	return work.Cluster
}

// ID is the executor's name in listings.
func (e *Executor) ID() string { return e.spec.ID }

func (e *Executor) post(message any) {
	<-e.ready
	e.node.System().Root.Send(e.self, message)
}

func (e *Executor) finish(err error) {
	e.finishOnce.Do(func() {
		e.err = err
		close(e.done)
	})
}

// Drain makes the executor finish what has started and leave. It does not wait.
func (e *Executor) Drain() {
	// The flag lets tasks that a signal has ended be reported. If that came first, they would be launched here again.
	e.post(drain{})
	e.env.Draining.Store(true)
}

func (e *Executor) stop(force bool) {
	e.Drain()
	e.slots.StopAll(force)
	if force {
		e.finish(nil)
	}
	time.AfterFunc(leaveTimeout, func() { e.finish(nil) })
}

// Wait waits until the executor has left the cluster, and returns the reason if it was refused.
func (e *Executor) Wait() error {
	<-e.done
	return e.err
}

// Close stops the tasks and the executor, without a word to the driver.
func (e *Executor) Close() {
	e.closeOnce.Do(func() {
		e.finish(nil)
		e.slots.Close()
		if e.ownsNode {
			e.node.Close()
			_ = e.env.Driver.Conn.Close()
		}
		e.env.Workers.Close()
		e.env.Runner.Close()
		e.env.Cache.Close()
	})
}
