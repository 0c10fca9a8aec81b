package runner

import (
	"cmp"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/actors/executor/internal/cgroup"
	"github.com/muster/muster/actors/executor/internal/proctree"
)

// Process is a started task.
type Process struct {
	runner   *Runner
	task     Task
	slot     int
	started  time.Time
	streams  [2]stream
	input    *os.File  // the pipe to stdin, if the runner feeds it
	sequence *sequence // nil if the task is one program
	polled   bool      // it counts in runner.polling
	ended    ending
	sampled  memorySamples
	cgroup   *cgroup.Group // nil if it has none

	capturing sync.Mutex // orders what the two streams add, and the calls of OnOutput
	captured  int64

	// mu is held to signal the task and to give up a group's id, so that no signal follows that.
	mu sync.Mutex
	// children are the programs started so far. The nth leads tree.Groups[n], which is 0 once that group is empty.
	children []*child
	tree     proctree.Tree
	exit     Exit
	over     bool // its programs have all ended, and no more will start
	// interrupted is the first signal that the runner sent, or 0. It would have killed a shell.
	interrupted syscall.Signal
	strays      []proctree.Process
	released    bool // it gets no more signals
	killed      bool
	grace       *time.Timer // set once TERM has been sent
	killAt      time.Time   // when grace fires
}

func newProcess(r *Runner, t Task) *Process {
	p := &Process{runner: r, task: t}
	for i := range p.streams {
		p.streams[i].read, p.streams[i].write = -1, -1
	}
	return p
}

// Started is when the process was started.
func (p *Process) Started() time.Time { return p.started }

// Stdout is the captured standard output; it is empty if the stream was not captured.
func (p *Process) Stdout() *Output { return &p.streams[0].output }

// Stderr is the captured standard error.
func (p *Process) Stderr() *Output { return &p.streams[1].output }

// Stop sends TERM to the task's processes, and KILL after the grace period. It does not wait.
// Like Kill, it may be called from any goroutine at any time.
func (p *Process) Stop() { p.StopWithin(0) }

// StopWithin is Stop with a grace period of its own; 0 is the usual one. If the task has had its TERM
// already, it gets no second one, and KILL comes at the earlier of the two times.
func (p *Process) StopWithin(grace time.Duration) {
	grace = cmp.Or(grace, p.runner.cfg.Grace)
	p.terminate(Stopped, grace)
	p.mu.Lock()
	defer p.mu.Unlock()
	if at := time.Now().Add(grace); p.grace != nil && at.Before(p.killAt) && p.grace.Stop() {
		p.killAt = at
		p.grace.Reset(grace)
	}
}

// Notify sends TERM to the task's processes, unless it is being stopped, and leaves the rest to the task.
func (p *Process) Notify() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.grace == nil {
		p.interrupted = cmp.Or(p.interrupted, syscall.SIGTERM)
		p.signal(syscall.SIGTERM)
	}
}

// Kill sends KILL to the task's processes. It does not wait.
func (p *Process) Kill() { p.kill(Stopped, nil) }

func (p *Process) terminate(cause Cause, grace time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.released || p.killed || p.grace != nil {
		return
	}
	p.setCause(cause, nil)
	p.interrupted = cmp.Or(p.interrupted, syscall.SIGTERM)
	p.signalAll(syscall.SIGTERM, syscall.SIGCONT) // a stopped process cannot act on TERM
	p.killAt, p.grace = time.Now().Add(grace), time.AfterFunc(grace, p.Kill)
}

func (p *Process) kill(cause Cause, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.setCause(cause, err)
	if !p.killed {
		p.killed, p.interrupted = true, cmp.Or(p.interrupted, syscall.SIGKILL)
		p.signalAll(syscall.SIGKILL)
	}
}

// setCause keeps the first cause. Once the task is over, only lost data can spoil its result.
func (p *Process) setCause(cause Cause, err error) {
	losesData := cause == OutputOverLimit || cause == SpoolFailed || cause == InputFailed
	if p.exit.Cause == Exited && (!p.over || losesData) {
		p.exit.Cause, p.exit.Err = cause, err
	}
}

// signal signals the task's process groups, and reports whether any exists. The caller holds mu.
// A pipeline's readers come first, or they could take the end of their input for its true end.
func (p *Process) signal(sig syscall.Signal) (reached bool) {
	for _, c := range slices.Backward(p.children) {
		reached = p.signalChild(c, sig) || reached
	}
	return reached
}

// finish records how the task's programs have ended.
func (p *Process) finish(status syscall.WaitStatus) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.over, p.ended.status, p.ended.at = true, status, time.Now()
}

// releaseIfGone releases a task that is over and has left nothing to wait for, and reports whether it did.
func (p *Process) releaseIfGone() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.over || p.wasEnded() || slices.ContainsFunc(p.tree.Groups, func(group int) bool { return group != 0 }) {
		return false
	}
	p.release()
	return true
}

// release leaves alone whatever remains of the task. The caller holds mu.
func (p *Process) release() {
	p.released = true
	p.runner.guardian.Forget(p.slot)
	if p.grace != nil {
		p.grace.Stop()
	}
}

func (p *Process) closeDescriptors() {
	for i := range p.streams {
		closeDescriptor(&p.streams[i].read)
		closeDescriptor(&p.streams[i].write)
	}
	if p.input != nil {
		_ = p.input.Close() // the task is over
	}
	p.closeSequence()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.released = true
	for _, c := range p.children {
		c.close()
	}
}
