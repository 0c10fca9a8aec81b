package runner

import (
	"cmp"
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/actors/executor/internal/cgroup"
	"github.com/muster/muster/actors/executor/internal/proctree"
)

// Process is a started task.
type Process struct {
	runner  *Runner
	task    Task
	slot    int
	started time.Time
	streams [2]stream
	input   *os.File // the pipe to stdin, if the runner feeds it
	handle  *os.File // owns pidfd once Go's poller watches it
	polled  bool     // it counts in runner.polling
	ended   ending
	sampled memorySamples
	cgroup  *cgroup.Group // nil if it has none

	capturing sync.Mutex // orders what the two streams add, and the calls of OnOutput
	captured  int64

	// mu is held to signal the task and to give up its group's id, so that no signal follows that.
	mu     sync.Mutex
	pid    int // 0 before the start
	pidfd  int
	exit   Exit
	reaped bool
	// tree.Group is 0 before the start, and once the group is empty.
	tree     proctree.Tree
	strays   []proctree.Process
	released bool // the task is over, and gets no more signals
	killed   bool
	grace    *time.Timer // set once TERM has been sent
	killAt   time.Time   // when grace fires
}

func newProcess(r *Runner, t Task) *Process {
	p := &Process{runner: r, task: t, pidfd: -1}
	for i := range p.streams {
		p.streams[i].read, p.streams[i].write = -1, -1
	}
	return p
}

// setStarted records the process that has just started.
func (p *Process) setStarted(pid, pidfd int) {
	p.mu.Lock()
	p.pid, p.pidfd, p.tree.Group = pid, pidfd, pid
	if p.killed { // the runner was closed meanwhile
		p.signalAll(syscall.SIGKILL)
	}
	p.mu.Unlock()
	if p.polled = pidfd >= 0 && p.input == nil && p.runner.startPolling(); !p.polled {
		p.stopPolling()
	}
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
	p.signalAll(syscall.SIGTERM, syscall.SIGCONT) // a stopped process cannot act on TERM
	p.killAt, p.grace = time.Now().Add(grace), time.AfterFunc(grace, p.Kill)
}

func (p *Process) kill(cause Cause, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.setCause(cause, err)
	if !p.killed {
		p.killed = true
		p.signalAll(syscall.SIGKILL)
	}
}

// setCause keeps the first cause. Once the main process has ended, only lost data can spoil its result.
func (p *Process) setCause(cause Cause, err error) {
	losesData := cause == OutputOverLimit || cause == SpoolFailed || cause == InputFailed
	if p.exit.Cause == Exited && (!p.reaped || losesData) {
		p.exit.Cause, p.exit.Err = cause, err
	}
}

// signal signals the task's process group, and reports whether that exists. The caller holds mu.
//
// A group's id cannot be reused while it has a member, be it the unreaped main process. After the
// reaping the group is probed every few milliseconds and given up when first found empty; where the
// kernel can signal a group through a descriptor, not even that gap is open.
func (p *Process) signal(sig syscall.Signal) bool {
	if p.tree.Group == 0 || p.released {
		return false
	}
	err := signalGroup(p.pid, p.pidfd, sig)
	if !p.reaped && p.pidfd >= 0 && errors.Is(err, syscall.ESRCH) {
		_ = syscall.Kill(p.pid, sig) // it has moved itself to another group, or is dead already
	}
	if p.reaped && errors.Is(err, syscall.ESRCH) {
		p.dropGroup()
		return false
	}
	return true
}

// dropGroup gives up the group's id. That ends the task, unless there may be strays to end. The caller holds mu.
func (p *Process) dropGroup() {
	p.tree.Group = 0
	if p.wasEnded() {
		p.runner.guardian.Watch(p.slot, 0)
	} else {
		p.release()
	}
}

// release leaves alone whatever remains of the task. The caller holds mu.
func (p *Process) release() {
	p.released = true
	p.runner.guardian.Forget(p.slot)
	if p.grace != nil {
		p.grace.Stop()
	}
}

// reap waits for the main process, and reports whether other processes may remain to be waited for.
func (p *Process) reap() (othersRemain bool) {
	if p.pidfd >= 0 { // it has ended, so the lock is not held for long
		p.mu.Lock()
		p.wait4()
	} else {
		p.wait4()
		p.mu.Lock()
	}
	defer p.mu.Unlock()
	p.reaped = true
	return p.signal(0) || !p.released
}

func (p *Process) wait4() {
	err := error(syscall.EINTR)
	for errors.Is(err, syscall.EINTR) {
		_, err = syscall.Wait4(p.pid, &p.ended.status, 0, &p.ended.usage)
	}
	p.ended.at, p.ended.lost = time.Now(), err != nil
}

func (p *Process) closeDescriptors() {
	for i := range p.streams {
		closeDescriptor(&p.streams[i].read)
		closeDescriptor(&p.streams[i].write)
	}
	if p.input != nil {
		_ = p.input.Close() // the task is over
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.released = true
	if p.handle != nil {
		_ = p.handle.Close() // nothing to flush
	} else {
		closeDescriptor(&p.pidfd)
	}
}
