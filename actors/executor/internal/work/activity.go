package work

import (
	"sync/atomic"

	"github.com/muster/muster/actors/executor/internal/runner"
)

// activity counts the commands and function calls of an executor, without the transfers around them.
type activity struct{ begun, ended atomic.Uint64 }

// Activity returns how many commands and calls have ended so far, and whether any is running.
func (e *Environment) Activity() (ended uint64, running bool) {
	ended = e.activity.ended.Load()
	return ended, e.activity.begun.Load() > ended
}

// await waits for a command to end.
func (e *Environment) await(process *runner.Process) runner.Exit {
	e.activity.begun.Add(1)
	defer e.activity.ended.Add(1)
	if e.Deployment == SlurmAllocation {
		defer e.allocation.track(process)()
	}
	return process.Wait()
}
