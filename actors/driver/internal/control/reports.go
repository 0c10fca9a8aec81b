package control

import (
	"cmp"
	"time"

	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/actors/internal/session"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// StatusUpdate takes an executor's reports on its attempts.
func (c *Control) StatusUpdate(m *messages.StatusUpdate) {
	e := c.fleet.BySession(m.Link.Session)
	if e == nil {
		return // its next heartbeat is answered with SessionClosed
	}
	c.heard(e)
	switch e.Session.Accept(m.Link) {
	case session.Stale:
	case session.Gap:
		c.send(e.Spec.Address, &messages.SessionClosed{Session: m.Link.Session})
	case session.InOrder:
		c.answerBacklog(e)
		c.noteRoundTrip(e, m.RoundTrip)
		update := fleet.Update{StatusUpdate: m, Received: c.now}
		if len(e.Deferred) > 0 || e.Phase == fleet.Reconciling && !c.loadedFor(m) {
			c.fleet.Defer(e, update)
		} else {
			c.applyUpdate(e, update)
		}
	}
}

// loadedFor reports whether every task that an update names is loaded, and asks for those that are not.
func (c *Control) loadedFor(m *messages.StatusUpdate) bool {
	loaded := true
	for i := range m.Tasks {
		j, index := c.byRun[m.Tasks[i].Ref.Run], task.Index(m.Tasks[i].Ref.Index)
		if j == nil || !j.takesTasks() && !c.mayHaveBeenReleased(j) || !j.unloaded(index) {
			continue
		}
		if j.source.reported == nil {
			j.source.reported = map[task.Index]bool{}
		}
		j.source.reported[index], loaded = true, false
		c.touch(j)
		c.reviveOffers()
	}
	return loaded
}

// resumeDeferred applies the updates that waited for tasks to be loaded.
func (c *Control) resumeDeferred() {
	for _, e := range c.fleet.Deferring() {
		for len(e.Deferred) > 0 && !e.Gone && c.loadedFor(e.Deferred[0].StatusUpdate) {
			update := e.Deferred[0]
			e.Deferred = e.Deferred[1:]
			c.applyUpdate(e, update)
		}
	}
}

func (c *Control) applyUpdate(e *fleet.Executor, m fleet.Update) {
	if m.Signal != "" {
		e.Signal, e.SignalledAtWork = m.Signal, e.SignalledAtWork || !c.attempts.noneOn(e)
	}
	if m.Draining && !e.Draining {
		e.Draining = true
		c.refreshOffer(e)
	}
	for i := range m.Tasks {
		status := &m.Tasks[i]
		e.Held += statusBytes + status.Outcome.InlineBytes()
		c.taskStatus(e, status, m.StartOf(status))
		c.applyDecisions()
	}
	if e.Held >= worthFreeing && e.HeldMuchAt == 0 {
		e.HeldMuchAt = m.Link.Seq
	}
	for i := range m.Probes {
		c.probed(e, &m.Probes[i])
	}
	if m.Reconciled {
		c.reconciled(e)
	}
	c.commits.open.updates = append(c.commits.open.updates, m.Link)
	if m.Leaving {
		// The eviction may lose this answer; the executor's next heartbeat gets it again.
		c.send(e.Spec.Address, &messages.SessionClosed{Session: e.Session.ID})
		c.lose(e, scheduler.LossClean, "it was stopped or drained")
	}
	c.reviveOffers()
}

// reconciled gives up the attempts that never reached the executor, and starts offering it.
func (c *Control) reconciled(e *fleet.Executor) {
	for _, a := range c.attempts.on(e) {
		if a.session != e.Session.ID {
			c.scheduler.Fail(c.now, a.core, scheduler.FailKilled, &c.decisions)
			c.settle(a, &messages.Outcome{Cause: messages.Returned}, a.since)
			c.applyDecisions()
		}
	}
	e.Phase = fleet.Active
	c.refreshOffer(e)
	c.stopAwaiting(e.Spec.ID)
}

func (c *Control) taskStatus(e *fleet.Executor, status *messages.TaskStatus, started time.Duration) {
	a := c.attempts.find(e.Handle, status.Ref.ID)
	if a == nil {
		a = c.adopt(e, status, started)
	}
	if a == nil && status.State != messages.TaskEnded {
		a = c.holdStray(e, status, started)
	}
	switch {
	case a == nil:
	case status.State == messages.TaskEnded:
		c.attemptEnded(a, &status.Outcome, started)
	default:
		c.attemptLives(a, status.State, started)
	}
}

// adopt takes on an attempt that an earlier driver launched, or that this one had given up.
// It returns nil if the attempt is of no use.
func (c *Control) adopt(e *fleet.Executor, status *messages.TaskStatus, started time.Duration) *attempt {
	ref := status.Ref
	j := c.byRun[ref.Run]
	if j == nil {
		return nil
	}
	if j.noteExecutor(e); j.graph != nil && !c.mayAdopt(j, e, ref) {
		return nil
	}
	p := j.window.positionOf(task.Index(ref.Index))
	if p == noPosition || ref.Attempt <= j.before[p] { // the task has ended, or has been retried since
		return nil
	}
	cause := status.Outcome.Cause
	if cause == messages.Succeeded && outputBytes(&status.Outcome) > c.outputRoom(j) {
		cause = messages.OutputTooLong // as which it may have been counted already
	}
	if status.State == messages.TaskEnded && cause != messages.Succeeded && cause != messages.Continued {
		// One that an earlier driver requeued has held its room and used up its number. A gang's member
		// is left out, since its end would stop the members that have started since.
		stopped := cause == messages.Killed && status.Outcome.Duration > 0 && !j.isGang()
		if !cause.Counts() && !stopped || status.Outcome.Fault != nil || ref.ID.Epoch == c.config.Epoch || j.hasNoted(p, ref.ID) {
			return nil // the task has moved on, or the failure has been counted
		}
	}
	held := cmp.Or(status.Needs, j.template.Needs) // an update may have changed the job's needs since its launch
	core, ok := c.scheduler.AdoptAs(c.now, j.setOf(p), p.inSet(), e.Handle, schedulerRequest(held), devicesOf(status))
	if !ok {
		return nil
	}
	c.scheduler.Backdate(core, started)
	a := c.attempts.add(&attempt{ref: ref, core: core, on: e, job: j, position: p, since: started})
	c.markStarted(a, j.window.input(p))
	c.resumeRequeue(a)
	return a
}

func devicesOf(status *messages.TaskStatus) (devices []scheduler.Device) {
	for _, address := range status.GPUs {
		devices = append(devices, scheduler.Device{Kind: messages.GPU, Address: address})
	}
	return devices
}

func (c *Control) attemptLives(a *attempt, state messages.TaskState, started time.Duration) {
	e := a.on
	if a.state == messages.TaskQueued && state != messages.TaskQueued {
		a.since = started
		c.scheduler.Started(c.now, a.core)
		c.markStarted(a, a.job.window.input(a.position))
		c.touch(a.job)
	}
	if a.session != e.Session.ID {
		if a.session = e.Session.ID; a.position != noPosition {
			c.outbox.introduce(e, a.job, a.ref.Run)
		}
		if a.killed {
			c.kill(a, false)
		}
	}
	switch {
	case state == messages.TaskDelivering && a.state != state:
		a.state = state
		if c.scheduler.Vacate(a.core); a.job != nil {
			a.job.storage.delivering++
		}
	case state != messages.TaskCommitting || a.killed:
	case c.grants.request(a):
		c.scheduler.Spare(a.core)
		c.send(e.Spec.Address, &messages.CommitTask{Link: e.Session.Next(), Attempt: a.ref.ID})
	default:
		c.kill(a, false)
	}
}

// attemptEnded decides what an attempt's outcome counts as, and only then tells the scheduler.
func (c *Control) attemptEnded(a *attempt, outcome *messages.Outcome, started time.Duration) {
	c.counters.attemptEnded(a, outcome, c.now)
	if a.position == noPosition || !a.job.takesResults() || a.isCancelled() {
		c.scheduler.Fail(c.now, a.core, scheduler.FailKilled, &c.decisions)
		c.settle(a, outcome, started)
		return
	}
	if c.park(a, outcome, started) {
		return
	}
	if a.isRequeued() {
		outcome = requeuedOutcome(a, outcome)
	}
	switch {
	case outcome.Cause == messages.Succeeded:
		outcome = c.vetSuccess(a, outcome)
	case outcome.Fault != nil:
		outcome = c.judgeFault(a, outcome)
	case outcome.Cause == messages.Killed && outcome.Error == "" && a.on.Signal != "" && !a.killed:
		named := *outcome
		named.Error, outcome = "its executor got "+a.on.Signal, &named
	}
	if a.job.faults != nil && outcome.Cause == messages.Succeeded {
		c.clearStrikes(a.job, a.on)
	}
	switch {
	case outcome.Cause == messages.Succeeded && outcome.Skipped:
		a.on.Succeeded++
		c.scheduler.Skip(c.now, a.core, outcome.Duration, &c.decisions)
	case outcome.Cause == messages.Succeeded || outcome.Cause == messages.Continued && a.job.Spec.Graph == messages.GrowingGraph:
		a.on.Succeeded++
		c.scheduler.Finish(c.now, a.core, outcome.Duration, &c.decisions)
	case a.job.raisesLimit(a.position, outcome.Cause):
		c.scheduler.Fail(c.now, a.core, scheduler.FailKilled, &c.decisions)
	case outcome.Cause.Counts():
		a.on.Failed++
		c.scheduler.Fail(c.now, a.core, scheduler.FailError, &c.decisions)
	case outcome.Cause == messages.Returned:
		c.scheduler.Fail(c.now, a.core, scheduler.FailReturned, &c.decisions)
	default:
		c.scheduler.Fail(c.now, a.core, scheduler.FailKilled, &c.decisions)
	}
	c.settle(a, outcome, started)
}

// vetSuccess turns a success that cannot stand into another outcome: that of an attempt whose
// copy has published the task's files, or whose output its job has no room for.
func (c *Control) vetSuccess(a *attempt, outcome *messages.Outcome) *messages.Outcome {
	lost := c.grants.heldByOther(a)
	if !lost && outputBytes(outcome) <= c.outputRoom(a.job) {
		return outcome
	}
	changed := *outcome // the executor of a local run still has the original
	if changed.Cause = messages.Killed; !lost {
		failForOutput(&changed)
	}
	return &changed
}
