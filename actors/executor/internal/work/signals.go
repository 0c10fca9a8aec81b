package work

import (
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
	// SlurmAllocation is an executor under Slurm. Its tasks get every signal that ends the allocation,
	// and may then exit with any status.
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
