package work

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/actors/internal/runner"
	"github.com/muster/muster/messages"
)

// Attempt is one attempt, which any goroutine may stop.
type Attempt struct {
	*messages.TaskLaunch
	// Slot is the value of {%}.
	Slot int

	// start is when the process or call began or, until then, when its preparation did.
	start atomic.Int64
	// ran is set once the process or call has begun. Only the goroutine in Execute uses it.
	ran bool

	mu              sync.Mutex
	stopped, forced bool
	cancel          context.CancelFunc
	process         *runner.Process
}

// Started is when the attempt's process or call began, on the executor's Clock. While its input is being
// fetched, it is when that began. It is 0 before Execute, and after an Execute that ran nothing.
func (a *Attempt) Started() time.Duration { return time.Duration(a.start.Load()) }

// Stop ends the attempt, or keeps it from starting. With force, a command gets no grace period.
func (a *Attempt) Stop(force bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.stopped, a.forced = true, a.forced || force
	a.signal()
}

func (a *Attempt) signal() {
	if !a.stopped {
		return
	}
	if a.cancel != nil {
		a.cancel()
	}
	if a.process != nil && a.forced {
		a.process.Kill()
	} else if a.process != nil {
		a.process.Stop()
	}
}

// begin returns the context that Stop cancels.
func (a *Attempt) begin() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cancel = cancel
	a.signal()
	return ctx, cancel
}

func (a *Attempt) setProcess(process *runner.Process) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.process = process
	a.signal()
}
