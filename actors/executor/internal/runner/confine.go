package runner

import (
	"errors"
	"time"

	"github.com/muster/muster/actors/executor/internal/cgroup"
	"github.com/muster/muster/actors/internal/shortage"
)

// Containment names how the runner keeps track of tasks: "cgroup" if it has a cgroup to put them in, or else "sampling".
func (r *Runner) Containment() string {
	if r.cgroups != nil {
		return "cgroup"
	}
	return "sampling"
}

// claimCgroup returns the prefix of the folders of tasks' cgroups, or nothing.
func (r *Runner) claimCgroup() string {
	var err error
	switch r.cgroups, err = cgroup.Claim(); {
	case err == nil:
		return r.cgroups.Prefix()
	case errors.Is(err, cgroup.ErrNotDelegated):
		r.cfg.Log.Debug().Msgf("%v, so tasks are sampled", err)
	default:
		r.cfg.Log.Warn().Msgf("%v, so tasks are sampled", err)
	}
	return ""
}

// acquireCgroup gives the task a cgroup if it can, and returns its number or 0. Its only error is a shortage.
func (p *Process) acquireCgroup() (int64, error) {
	r := p.runner
	if r.cgroups == nil {
		return 0, nil
	}
	group, err := r.cgroups.Acquire(p.task.MemoryLimit)
	if shortage.Is(err) {
		return 0, err
	} else if err != nil {
		r.cgroupWarning.Do(func() { r.cfg.Log.Warn().Err(err).Msg("some tasks get no cgroup, and are sampled") })
		return 0, nil
	}
	p.cgroup, p.tree.Cgroup = group, group.Folder
	return group.Number, nil
}

// measure fills in what the task has used, after it has been released.
func (p *Process) measure(exit *Exit) {
	// The kernel's own account has the largest single process, and only those that a parent waited for.
	var largest uint64
	for _, c := range p.children {
		largest = max(largest, peakMemory(&c.usage))
		exit.CPUTime += time.Duration(c.usage.Utime.Nano() + c.usage.Stime.Nano())
	}
	exit.PeakMemory = max(p.sampled.peak, largest-min(largest, p.sampled.mapped))
	if p.cgroup == nil {
		return
	}
	all := p.cgroup.Finish()
	exit.CPUTime = max(exit.CPUTime, all.CPUTime)
	if all.Peak > 0 {
		exit.PeakMemory = max(all.Peak-all.Cache, min(largest, all.Peak))
	}
	if all.OutOfMemory && exit.Cause == Exited {
		exit.Cause, exit.PeakMemory = OutOfMemory, max(all.Peak, p.task.MemoryLimit)
	}
}
