package work

import (
	"syscall"
	"time"

	"github.com/muster/muster/actors/internal/runner"
)

// Fate says how far tasks share the signals that end their executor.
type Fate uint8

const (
	// Local is a local run, where the job ends with the executor.
	Local Fate = iota
	// Clustered tasks may get the executor's SIGTERM too, as when a host shuts down.
	Clustered
	// Allocated tasks get every signal that ends a Slurm allocation, and may answer with any status.
	Allocated
)

const (
	// signalLag is how much later than its tasks an executor may get a signal that was sent to all.
	signalLag  = 250 * time.Millisecond
	signalPoll = 5 * time.Millisecond
)

// endedWithExecutor reports whether a process failed only because its executor is being ended.
// Processes are signalled one by one in any order, so it may wait for the executor's turn.
func (s *Site) endedWithExecutor(exit runner.Exit) bool {
	const terminated = 128 + int(syscall.SIGTERM)
	if s.Fate != Allocated && exit.Code != terminated {
		return false
	}
	for end := time.Now().Add(signalLag); s.Fate != Local && !s.Draining.Load() && time.Now().Before(end); {
		time.Sleep(signalPoll)
	}
	return s.Draining.Load()
}
