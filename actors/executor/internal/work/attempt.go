package work

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/actors/executor/internal/runner"
	"github.com/muster/muster/actors/executor/internal/worker"
	"github.com/muster/muster/messages"
)

// Owner is what holds an attempt's cores and reports on it. Its methods are called only during Execute,
// and only after the attempt's process or call has ended.
type Owner interface {
	// Delivering says that the driver has no room for the attempt's output yet, so that the attempt no longer
	// needs its cores. It does not block. It is called again at each refusal, and never after AwaitCommit.
	Delivering()
	// Sending says that the attempt is about to wait for an upload. It does not block, and may be repeated.
	Sending()
	// AwaitCommit asks the driver whether the attempt may publish its files, which only one attempt of a task
	// may do. It returns true when the driver agrees, or false when ctx ends. It is called at most once.
	AwaitCommit(ctx context.Context) bool
}

// Attempt is one attempt, which any goroutine may stop.
type Attempt struct {
	*messages.TaskLaunch
	// Slot is the value of {%}.
	Slot int

	owner Owner
	// start is when the process or call began or, until then, when its preparation did.
	start atomic.Int64
	// ran is set once the process or call has begun. Only the goroutine in Execute uses it.
	ran bool
	// mishap is what has happened to the files of a command that has failed or could not start, or nil.
	mishap error
	// worker is set for a Python call that RunBatch has sent already.
	worker *worker.Worker

	mu                          sync.Mutex
	stopped, forced, keepOutput bool
	cancel                      context.CancelFunc
	process                     *runner.Process
	// checkpointing is set from StopToCheckpoint until Stop. The command then has grace until KILL, and may
	// go on reading its standard input, which cancelInput would cut off.
	checkpointing bool
	grace         time.Duration
	cancelInput   context.CancelFunc
}

// Started is when the attempt's process or call began, on the executor's Clock. While its input is being
// fetched, it is when that began. It is 0 before Execute, and after an Execute that ran nothing.
func (a *Attempt) Started() time.Duration { return time.Duration(a.start.Load()) }

// Stop ends the attempt, or keeps it from starting. With force, a command gets no grace period. With
// keepOutput, its outcome has what it printed. Neither is undone by a later call.
func (a *Attempt) Stop(force, keepOutput bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.checkpointing = false
	a.stop(force, keepOutput)
}

// StopToCheckpoint is Stop with a grace period of its own; 0 is the usual one. Stop cuts it down to the
// usual, whether it comes before or after.
func (a *Attempt) StopToCheckpoint(grace time.Duration, force, keepOutput bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.checkpointing, a.grace = !force && (a.checkpointing || !a.stopped), grace
	a.stop(force, keepOutput)
}

func (a *Attempt) stop(force, keepOutput bool) {
	a.stopped, a.forced, a.keepOutput = true, a.forced || force, a.keepOutput || keepOutput
	a.signal()
}

func (a *Attempt) keepsOutput() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.keepOutput
}

func (a *Attempt) signal() {
	if !a.stopped {
		return
	}
	if a.cancel != nil {
		a.cancel()
	}
	if a.cancelInput != nil && !a.checkpointing {
		a.cancelInput()
	}
	switch {
	case a.process == nil:
	case a.forced:
		a.process.Kill()
	case a.checkpointing:
		a.process.StopWithin(a.grace)
	default:
		a.process.Stop()
	}
}

// beginInput returns the context for fetching a command's standard input. Only Stop cancels it.
func (a *Attempt) beginInput() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cancelInput = cancel
	a.signal()
	return ctx, cancel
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

// dropProcess undoes setProcess for a process that goes on to other attempts, and reports whether a Stop may have reached it.
func (a *Attempt) dropProcess() (stopped bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.process = nil
	return a.stopped
}

// Stopped reports whether Stop or StopToCheckpoint has been called.
func (a *Attempt) Stopped() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.stopped
}
