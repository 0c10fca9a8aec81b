package control

import (
	"maps"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// An attempt may fail because its host lacks something. If another executor could run the task, the
// attempt costs nothing and the task moves there. If none could, nothing is avoided: the task runs
// where it can, and fails there like any other, with the host's reason.
//
// Nothing here is stored. A new driver hears of a sick host in its next heartbeat, and of a job's
// trouble with a host from one more attempt that costs nothing.

const (
	// A task's own folder may be missing because of the host or because of the task. So it takes
	// strikesToBar such faults in a row to keep the whole job off the executor, and only for barTime.
	strikesToBar = 3
	barTime      = 30 * time.Second
	// A task is itself at fault once so many executors lack its folder, or once it has run in vain so often.
	maxProbed, maxWastedRuns = 16, 3
	// maxReturns is how often a task may go back to an executor that has recovered, in case probes miss a fault.
	maxReturns = 3
)

// jobFaults is one job's trouble with hosts. Most jobs have none, and then it is nil.
type jobFaults struct {
	// on has at most one for each executor, in an order that depends only on events.
	on         []*jobFault
	byExecutor map[*fleet.Executor]*jobFault
	moved      map[position]*movedTask
	// surveyed has the executors that were asked whether they share a fault that concerns the whole job.
	surveyed map[*fleet.Executor]bool
}

// jobFault is the latest fault that a job has met on an executor.
type jobFault struct {
	messages.HostFault
	executor *fleet.Executor
	// probe is for the task that has met it.
	probe messages.Probe
	// strikes and lapsesAt concern ScopeTask only.
	strikes  int
	lapsesAt time.Duration
}

// bars reports whether the fault should keep the whole job away.
func (f *jobFault) bars() bool {
	return f != nil && (f.Scope != messages.ScopeTask || f.strikes >= strikesToBar)
}

// movedTask is a task that has met a fault.
type movedTask struct {
	// tried has the executors where an attempt or a probe of it has met one.
	tried []*fleet.Executor
	// refusals, wastedRuns and returns count toward maxProbed, maxWastedRuns and maxReturns.
	refusals, wastedRuns, returns int
	// welcome is set once a probe has found an executor that could start it.
	welcome bool
	// moving is set while it is barred from those that it has tried.
	moving bool
}

func (f *jobFaults) find(e *fleet.Executor) *jobFault { return f.byExecutor[e] }

func (f *jobFaults) drop(unwanted func(*jobFault) bool) {
	f.on = slices.DeleteFunc(f.on, unwanted)
	maps.DeleteFunc(f.byExecutor, func(_ *fleet.Executor, fault *jobFault) bool { return unwanted(fault) })
}

// judgeFault returns what the outcome of an attempt that has met a fault counts as.
func (c *Control) judgeFault(a *attempt, reported *messages.Outcome) *messages.Outcome {
	j, e, fault := a.job, a.on, reported.Fault
	outcome := *reported // the executor of a local run still has the original
	outcome.Fault = nil
	if c.config.Local || !j.window.has(a.position) {
		return &outcome
	}
	if j.faults == nil {
		j.faults = &jobFaults{byExecutor: map[*fleet.Executor]*jobFault{}, moved: map[position]*movedTask{}, surveyed: map[*fleet.Executor]bool{}}
		c.troubled = append(c.troubled, j)
	}
	t := j.faults.moved[a.position]
	if t == nil {
		t = new(movedTask)
		j.faults.moved[a.position] = t
	}
	probe := messages.Probe{Index: a.ref.Index, Input: withoutBlock(j.window.input(a.position))}
	if slices.Contains(t.tried, e) && !t.moving {
		return &outcome // it was sent back for want of anywhere better
	}
	t.note(e, fault)
	known := c.noteFault(j, e, fault, probe)
	known.strikes, known.lapsesAt = known.strikes+1, c.now+barTime
	if j.isGang() { // its members cannot avoid an executor one by one
		known.strikes = strikesToBar
	}
	jobMoves := c.barJob(j) && (fault.Scope != messages.ScopeTask || j.isGang() && !t.isToBlame())
	if !c.barTask(j, a.position) && !jobMoves {
		return &outcome
	}
	if fault.Probeable {
		c.probeOthers(j, a.position, fault.Scope, probe)
	}
	if outcome.Duration == 0 {
		return &messages.Outcome{Cause: messages.Returned}
	}
	outcome.Cause, outcome.Error = messages.Killed, "on host "+e.Spec.Host+": "+fault.Reason
	return &outcome
}

func (t *movedTask) isToBlame() bool {
	return t.wastedRuns >= maxWastedRuns || t.refusals >= maxProbed && !t.welcome
}

func (t *movedTask) note(e *fleet.Executor, fault *messages.HostFault) {
	if slices.Contains(t.tried, e) {
		return
	}
	t.tried = append(t.tried, e)
	switch {
	case fault.Scope != messages.ScopeTask:
	case fault.Probeable:
		t.refusals++
	default:
		t.wastedRuns++
	}
}

func (c *Control) noteFault(j *job, e *fleet.Executor, fault *messages.HostFault, probe messages.Probe) *jobFault {
	f := j.faults.find(e)
	if f == nil {
		f = &jobFault{executor: e}
		j.faults.on, j.faults.byExecutor[e] = append(j.faults.on, f), f
		if fault.Scope == messages.ScopeJob {
			c.config.Log.Warn().Uint64("job", uint64(j.ID)).Str("host", e.Spec.Host).Msg("the job cannot run on this host: " + forLog(fault.Reason))
		}
	}
	if fault.Scope == messages.ScopeHost {
		c.setSick(e, fault.Reason)
	}
	f.HostFault, f.probe = *fault, probe
	return f
}

// forLog drops the control characters that a user's path may bring into a reason.
func forLog(reason string) string {
	return strings.Join(strings.FieldsFunc(reason, unicode.IsControl), " ")
}

// setSick takes note of what is wrong with an executor's host. An empty reason says that nothing is.
func (c *Control) setSick(e *fleet.Executor, reason string) {
	if (e.Fault == "") != (reason == "") {
		if event := c.config.Log.Warn().Str("executor", e.Spec.ID).Str("host", e.Spec.Host); reason != "" {
			event.Msg("executor is sick: " + forLog(reason))
		} else {
			event.Msg("executor is well again")
		}
		c.scheduler.SetSick(e.Handle, reason != "")
		c.reviveOffers()
	}
	e.Fault = reason
}

// clearStrikes follows a sign that an executor is not to blame for the faults of single tasks.
func (c *Control) clearStrikes(j *job, e *fleet.Executor) {
	if f := j.faults.find(e); f != nil && f.Scope == messages.ScopeTask && f.strikes > 0 {
		f.strikes = 0
		c.barJob(j)
	}
}

// isSound reports whether an executor is staying, and has no known fault that concerns all of a job. One that
// is busy, or out of reach for the moment, is worth waiting for.
func (j *job) isSound(e *fleet.Executor) bool {
	f := j.faults.find(e)
	return !e.Draining && e.Fault == "" && (f == nil || f.Scope == messages.ScopeTask)
}

// barJob keeps a job off the executors where it has met faults, and reports true, if the others can run it.
// A job whose tasks require hosts is never barred as a whole, since each task may have hosts of its own.
func (c *Control) barJob(j *job) bool {
	var barred []scheduler.ExecutorID
	for _, f := range j.faults.on {
		if f.bars() && !f.executor.Gone {
			barred = append(barred, f.executor.Handle)
		}
	}
	if j.Spec.Scheduling.RequireHosts {
		barred = nil
	}
	moves := len(barred) > 0
	for set, s := range j.sets() {
		if len(barred) > 0 && c.fitsElsewhere(j, set) {
			c.scheduler.BarSet(c.now, set, barred)
		} else {
			c.scheduler.BarSet(c.now, set, nil)
			moves = moves && s != nil && s.open == 0
		}
	}
	return moves
}

// fitsElsewhere gives the benefit of the doubt to the executors that are not back yet after a restart.
func (c *Control) fitsElsewhere(j *job, set scheduler.SetID) bool {
	if len(c.awaited) > 0 {
		return true
	}
	lacking := 1
	if j.isGang() {
		lacking = int(j.Input.Tasks)
	}
	for e := range c.fleet.All() {
		if j.isSound(e) && !j.faults.find(e).bars() {
			if lacking -= c.scheduler.IdleSlots(c.now, set, -1, e.Handle); lacking <= 0 {
				return true
			}
		}
	}
	return false
}

// alternatives lists up to limit executors that might run a task which has met a fault.
func (c *Control) alternatives(j *job, p position, limit int) (found []*fleet.Executor) {
	t := j.faults.moved[p]
	for e := range c.fleet.All() {
		if len(found) == limit {
			break
		}
		if !j.isSound(e) || slices.Contains(t.tried, e) || c.scheduler.IdleSlots(c.now, j.setOf(p), p.inSet(), e.Handle) == 0 {
			continue
		}
		// A probe that succeeds lifts a bar for strikes, but no probe shows whether a task's output will fit.
		if status, _ := c.scheduler.ExecutorStatus(e.Handle); status.ExcludedUntil <= c.now && (t.wastedRuns == 0 || !j.faults.find(e).bars()) {
			found = append(found, e)
		}
	}
	return found
}

// barTask keeps a task off the executors that it has tried, and reports true, if another might run it.
func (c *Control) barTask(j *job, p position) bool {
	if j.isGang() {
		return false
	}
	t := j.faults.moved[p]
	hopeless := t.isToBlame() || len(c.awaited)+len(c.alternatives(j, p, 1)) == 0
	var barred []scheduler.ExecutorID
	for _, e := range t.tried {
		if hopeless { // it fails everywhere, which says nothing against these hosts
			c.clearStrikes(j, e)
		} else if !e.Gone {
			barred = append(barred, e.Handle)
		}
	}
	c.scheduler.BarTask(j.setOf(p), p.inSet(), barred)
	t.moving = !hopeless
	return !hopeless
}

// reconsider brings all of a job's bars up to date.
func (c *Control) reconsider(j *job) {
	c.barJob(j)
	for _, p := range slices.Sorted(maps.Keys(j.faults.moved)) {
		c.barTask(j, p)
	}
	c.reviveOffers()
}
