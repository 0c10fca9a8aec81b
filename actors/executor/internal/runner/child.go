package runner

import (
	"errors"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/actors/executor/internal/runner/guardian"
)

// child is a program that the runner has started for a task.
//
// Each leads a process group of its own. The programs of a pipeline could not share one when they need sessions
// (see terminal.go), and coreutils' timeout would then signal its neighbours.
type child struct {
	index  int // among its task's
	pid    int
	pidfd  int      // -1 if it has none
	handle *os.File // owns pidfd once Go's poller watches it
	reaped bool     // set under the task's mu
	status syscall.WaitStatus
	usage  syscall.Rusage
}

// spawn starts a program as a part of the task.
func (p *Process) spawn(s setting, path string, words []string) (*child, error) {
	r, c := p.runner, &child{index: len(p.children), pidfd: -1}
	var sys syscall.SysProcAttr
	if p.cgroup != nil {
		p.cgroup.StartInside(&sys)
	}
	if r.pidfds {
		askForPidfd(&sys, &c.pidfd)
	}
	files := []uintptr{uintptr(s.files[0]), uintptr(s.files[1]), uintptr(s.files[2])}
	attr := &syscall.ProcAttr{Dir: s.dir, Env: s.env, Files: files, Sys: &sys}
	r.guardian.Watch(p.slot, c.index, guardian.Starting)
	var err error
	fork := forking.begin()
	p.task.Umask.Do(func() { c.pid, err = s.program.forkExec(path, words, attr) })
	forking.end(fork)
	r.guardian.Watch(p.slot, c.index, c.pid)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.children, p.tree.Groups = append(p.children, c), append(p.tree.Groups, c.pid)
	if p.killed { // the signal came during the fork
		p.signalAll(syscall.SIGKILL)
	} else if p.interrupted != 0 {
		p.signalChild(c, p.interrupted)
	}
	return c, nil
}

// running returns the children that have not been reaped.
func (p *Process) running() (running []*child) {
	for _, c := range p.children {
		if !c.reaped {
			running = append(running, c)
		}
	}
	return running
}

// reapRunning waits for all running children, and reaps each as it ends.
func (p *Process) reapRunning() {
	await := func(c *child) {
		c.awaitExit()
		p.reap(c)
	}
	running := p.running()
	var others sync.WaitGroup
	for _, c := range running[1:] {
		others.Go(func() { await(c) })
	}
	await(running[0])
	others.Wait()
}

// reapEnded reaps the children that have ended, and waits for none. Until then each counts against the limit on
// processes, and may keep the rest of its own pipeline from starting.
func (p *Process) reapEnded() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, c := range p.running() {
		if pid, _ := syscall.Wait4(c.pid, &c.status, syscall.WNOHANG, &c.usage); pid == c.pid { // reap deals with errors
			c.reaped = true
			p.probeGroup(c)
		}
	}
}

// reap waits for a child. If that has a pidfd, it must have ended.
func (p *Process) reap(c *child) {
	if c.pidfd >= 0 { // so the lock is not held for long
		p.mu.Lock()
		c.wait4()
	} else {
		c.wait4()
		p.mu.Lock()
	}
	defer p.mu.Unlock()
	c.reaped = true
	p.probeGroup(c)
}

func (c *child) wait4() {
	err := error(syscall.EINTR)
	for errors.Is(err, syscall.EINTR) {
		_, err = syscall.Wait4(c.pid, &c.status, 0, &c.usage)
	}
	if err != nil { // something else has reaped it
		c.status = exitedWith(1)
	}
}

// probeGroup gives up the group of a reaped child once it is empty. After the task's last program, endGroups
// takes that over. The caller holds mu.
func (p *Process) probeGroup(c *child) {
	if p.signalChild(c, 0) && p.sequence != nil && !p.over {
		time.AfterFunc(10*probeInterval, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.probeGroup(c)
		})
	}
}

// signalChild signals a child's process group, and reports whether that exists. The caller holds mu.
//
// A group's id cannot be reused while it has a member, be it the unreaped child. After the
// reaping the group is probed every few milliseconds and given up when first found empty; where the
// kernel can signal a group through a descriptor, not even that gap is open.
func (p *Process) signalChild(c *child, sig syscall.Signal) bool {
	if p.tree.Groups[c.index] == 0 || p.released {
		return false
	}
	err := signalGroup(c.pid, c.pidfd, sig)
	if !c.reaped && c.pidfd >= 0 && errors.Is(err, syscall.ESRCH) {
		_ = syscall.Kill(c.pid, sig) // it has moved itself to another group, or is dead already
	}
	if c.reaped && errors.Is(err, syscall.ESRCH) {
		p.dropGroup(c)
		return false
	}
	return true
}

// dropGroup gives up the id of a child's group. The caller holds mu.
func (p *Process) dropGroup(c *child) {
	p.tree.Groups[c.index] = 0
	p.runner.guardian.Watch(p.slot, c.index, 0)
}

func (c *child) close() {
	if c.handle != nil {
		_ = c.handle.Close() // nothing to flush
	} else {
		closeDescriptor(&c.pidfd)
	}
}
