package work

import (
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/actors/executor/internal/runner"
)

// Deployment says where an executor runs, which decides whether a signal that ends it can reach its tasks too.
type Deployment uint8

const (
	// Local is a local run, where the job ends with the executor.
	Local Deployment = iota
	// Cluster is an executor of a cluster. Its tasks may get its SIGTERM too, as when a host shuts down.
	Cluster
	// SlurmAllocation is an executor under Slurm. Its tasks get the SIGTERM that ends the allocation,
	// from Slurm or through TerminateCommands, and may then exit with any status.
	SlurmAllocation
)

const (
	// signalLag is how much later than its tasks an executor may get a signal that was sent to all.
	signalLag  = 250 * time.Millisecond
	signalPoll = 5 * time.Millisecond
)

// endedWithExecutor reports whether a process failed only because its executor is being ended.
// Processes are signalled one by one in any order, so it may wait for the executor's turn.
func (e *Environment) endedWithExecutor(exit runner.Exit) bool {
	const terminated = 128 + int(syscall.SIGTERM)
	if e.Deployment != SlurmAllocation && exit.Code != terminated {
		return false
	}
	for end := time.Now().Add(signalLag); e.Deployment != Local && !e.Draining.Load() && time.Now().Before(end); {
		time.Sleep(signalPoll)
	}
	return e.Draining.Load()
}

// allocationCommands are the commands that run in a Slurm allocation.
type allocationCommands struct {
	mu      sync.Mutex
	running map[*runner.Process]bool
	// ending and signalledAt are set by TerminateCommands.
	ending      bool
	signalledAt time.Time
}

// track notes a command until the returned function is called. One that starts after the SIGTERM, having waited
// for its input, gets it at once.
func (c *allocationCommands) track(process *runner.Process) (forget func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running == nil {
		c.running = map[*runner.Process]bool{}
	}
	c.running[process] = true
	c.passOnTerm(process)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.running, process)
	}
}

// passOnTerm signals a command that has missed Slurm's SIGTERM. The caller holds mu.
func (c *allocationCommands) passOnTerm(process *runner.Process) {
	if c.ending && process.Started().After(c.signalledAt) {
		process.Notify()
	}
}

// TerminateCommands gives Slurm's SIGTERM to the commands that have missed it. signalledAt is when Slurm signalled
// every process, or zero if it signalled only the executor. No SIGKILL follows, since Slurm decides how long they have.
func (e *Environment) TerminateCommands(signalledAt time.Time) {
	c := &e.allocation
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ending, c.signalledAt = true, signalledAt
	for process := range c.running {
		c.passOnTerm(process)
	}
}
