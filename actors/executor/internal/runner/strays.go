package runner

import (
	"slices"
	"syscall"
	"time"

	"github.com/muster/muster/actors/executor/internal/proctree"
)

// A stray is a process of a task that has left the task's process groups. The runner looks for strays only
// when it ends a task itself. If the task ends by itself they are left alone, so it can start a daemon.

// killRounds bounds the search for processes that were forked while their parents were being killed.
const killRounds = 10

// wasEnded reports whether the runner is ending the task. The caller holds mu.
func (p *Process) wasEnded() bool {
	return p.exit.Cause != Exited && len(p.children) > 0 && !p.released
}

// signalAll signals the task's groups and its strays. The caller holds mu.
func (p *Process) signalAll(signals ...syscall.Signal) {
	if p.wasEnded() { // the search comes first, while the strays still have their parents
		p.strays = p.tree.Strays(func() *proctree.Table { return p.runner.scanner.recent(p.started) })
		if p.cgroup != nil && p.killed {
			_ = p.cgroup.Kill() // if it fails, the signals below do nearly as well
		}
	}
	for _, sig := range signals {
		p.signal(sig)
		p.signalStrays(sig)
	}
}

// signalStrays reports whether any known stray is alive. The caller holds mu.
func (p *Process) signalStrays(sig syscall.Signal) bool {
	p.strays = slices.DeleteFunc(p.strays, func(stray proctree.Process) bool { return !stray.Signal(sig) })
	return len(p.strays) > 0
}

// endStrays waits, after the task's groups have ended, for the strays of a task that the runner is ending.
// They have the rest of the grace period, like the groups.
func (p *Process) endStrays() {
	for pause, kills := probeInterval, 0; kills < killRounds; pause = min(2*pause, 10*probeInterval) {
		remain, killed := p.checkStrays()
		if !remain {
			break
		}
		if killed {
			kills++
		}
		time.Sleep(pause)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.release()
}

func (p *Process) checkStrays() (remain, killed bool) {
	p.mu.Lock()
	ended, waiting := p.wasEnded(), !p.killed && p.signalStrays(0)
	p.mu.Unlock()
	if !ended || waiting {
		return ended, false
	}
	// The known ones may have started others. The scan is made without the lock, so that Kill need not wait for it.
	var table *proctree.Table
	if p.cgroup == nil {
		table = p.runner.scanner.after(time.Now())
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.strays = p.tree.Strays(func() *proctree.Table { return table })
	if p.killed {
		return p.signalStrays(syscall.SIGKILL), true
	}
	return p.signalStrays(0), false
}
