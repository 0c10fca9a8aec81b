package driver

import (
	"slices"

	"github.com/muster/muster/actors/driver/internal/attempts"
	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/actors/internal/session"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

func (d *DriverActor) statusUpdate(m *messages.StatusUpdate) {
	e := d.fleet.BySession(m.Link.Session)
	if e == nil {
		return // its next heartbeat is answered with SessionClosed
	}
	d.heard(e)
	switch e.Session.Accept(m.Link) {
	case session.Stale:
	case session.Gap:
		d.world.send(e.Spec.Address, &messages.SessionClosed{Session: m.Link.Session})
	case session.InOrder:
		if len(e.Deferred) > 0 || e.Phase == fleet.Reconciling && !d.loadedFor(m) {
			e.Deferred = append(e.Deferred, m)
		} else {
			d.applyUpdate(e, m)
		}
	}
}

// loadedFor reports whether every task that an update names is loaded, and asks for those that are not.
func (d *DriverActor) loadedFor(m *messages.StatusUpdate) bool {
	loaded := true
	for i := range m.Tasks {
		ref := &m.Tasks[i].Ref
		if job := d.byRun[ref.Run]; job != nil && job.Pending(ref.Index) {
			job.Wanted, loaded = max(job.Wanted, ref.Index+1), false
			d.feed(job)
		}
	}
	return loaded
}

// resumeDeferred applies the updates that waited for tasks to be loaded.
func (d *DriverActor) resumeDeferred() {
	for e := range d.fleet.All() {
		for len(e.Deferred) > 0 && d.loadedFor(e.Deferred[0]) && d.fleet.ByID(e.Spec.ID) == e {
			m := e.Deferred[0]
			e.Deferred = e.Deferred[1:]
			d.applyUpdate(e, m)
		}
	}
}

func (d *DriverActor) applyUpdate(e *fleet.Executor, m *messages.StatusUpdate) {
	if m.Draining && !e.Draining {
		e.Draining = true
		d.refreshOffer(e)
	}
	for i := range m.Tasks {
		e.Held += statusBytes + m.Tasks[i].Outcome.InlineBytes()
		d.taskStatus(e, &m.Tasks[i])
		d.applyDecisions()
	}
	if m.Reconciled {
		d.reconciled(e)
	}
	d.results.Handled(m.Link)
	if m.Leaving {
		// The eviction may lose this answer; the executor's next heartbeat gets it again.
		d.world.send(e.Spec.Address, &messages.SessionClosed{Session: e.Session.ID})
		d.lose(e, scheduler.LossClean, "it was stopped or drained")
	}
	d.reviveOffers()
}

// reconciled gives up the attempts that never reached the executor, and starts offering it.
func (d *DriverActor) reconciled(e *fleet.Executor) {
	for _, a := range d.attempts.Unclaimed(e.Handle, e.Session.ID) {
		d.scheduler.Fail(d.now, a.Core, scheduler.FailKilled, &d.decisions)
		d.settle(e, a, &messages.Outcome{Cause: messages.Returned})
		d.applyDecisions()
	}
	e.Phase = fleet.Active
	d.refreshOffer(e)
	d.stopAwaiting(e.Spec.ID)
}

func (d *DriverActor) taskStatus(e *fleet.Executor, status *messages.TaskStatus) {
	a := d.attempts.Find(e.Handle, status.Ref.ID)
	if a == nil {
		a = d.adopt(e, status)
	}
	switch {
	case status.State != messages.TaskEnded && a == nil:
		d.outbox.kill(e, status.Ref.ID)
	case status.State != messages.TaskEnded:
		d.attemptLives(e, a, status.State)
	case a != nil:
		d.attemptEnded(e, a, &status.Outcome)
	}
}

// adopt takes on an attempt that an earlier driver launched, or that this one had given up.
// It returns nil if the attempt is of no use.
func (d *DriverActor) adopt(e *fleet.Executor, status *messages.TaskStatus) *attempts.Attempt {
	ref := status.Ref
	job := d.byRun[ref.Run]
	if job == nil {
		return nil
	}
	position, loaded := job.Position(ref.Index)
	if !loaded {
		return nil
	}
	if cause := status.Outcome.Cause; status.State == messages.TaskEnded && cause != messages.Succeeded {
		if !cause.Counts() || ref.ID.Epoch == d.epoch || job.Noted(position, ref.ID) {
			return nil // the task has moved on, or the failure has been counted
		}
	}
	var devices []scheduler.Device
	for _, address := range status.GPUs {
		devices = append(devices, scheduler.Device{Kind: messages.GPU, Address: address})
	}
	core, ok := d.scheduler.Adopt(d.now, job.Set, position, e.Handle, devices)
	if !ok {
		return nil
	}
	_, input := job.Task(position)
	return d.attempts.Add(e.Handle, attempts.Attempt{Ref: ref, Core: core, Job: job, Position: position, Input: input, Since: d.now})
}

func (d *DriverActor) attemptLives(e *fleet.Executor, a *attempts.Attempt, state messages.TaskState) {
	if a.Queued && state != messages.TaskQueued {
		a.Queued, a.Since = false, d.now
		d.scheduler.Started(a.Since, a.Core)
		d.feed(a.Job)
	}
	if a.Session != e.Session.ID {
		a.Session = e.Session.ID
		d.outbox.introduce(e, a.Job)
		if a.Killed {
			d.outbox.kill(e, a.Ref.ID)
		}
	}
	if state != messages.TaskCommitting || a.Killed {
		return
	}
	if d.grants.Request(a.Ref) {
		d.world.send(e.Spec.Address, &messages.CommitTask{Link: e.Session.Next(), Attempt: a.Ref.ID})
	} else {
		a.Killed = true
		d.outbox.kill(e, a.Ref.ID)
	}
}

func (d *DriverActor) attemptEnded(e *fleet.Executor, a *attempts.Attempt, outcome *messages.Outcome) {
	if outcome.Cause == messages.Succeeded && d.grants.HeldByOther(a.Ref) {
		outcome = &messages.Outcome{Cause: messages.Killed, Duration: outcome.Duration}
	}
	now := d.now
	d.tally.attemptEnded(a, outcome, now)
	switch {
	case outcome.Cause == messages.Succeeded:
		e.Succeeded++
		d.scheduler.Finish(now, a.Core, outcome.Duration, &d.decisions)
	case outcome.Cause.Counts():
		e.Failed++
		d.scheduler.Fail(now, a.Core, scheduler.FailError, &d.decisions)
	case outcome.Cause == messages.Returned:
		d.scheduler.Fail(now, a.Core, scheduler.FailReturned, &d.decisions)
	default:
		d.scheduler.Fail(now, a.Core, scheduler.FailKilled, &d.decisions)
	}
	d.settle(e, a, outcome)
}

// keptStderr is how much of its stderr is recorded for an attempt that gives no result.
const keptStderr = 1024

// settle records an attempt whose end the scheduler has just been told of, and forgets it.
func (d *DriverActor) settle(e *fleet.Executor, a *attempts.Attempt, outcome *messages.Outcome) {
	defer d.attempts.Remove(e.Handle, a)
	d.grants.Release(a.Ref)
	if outcome.Cause == messages.Returned || a.Job.Recorded {
		return
	}
	result := messages.TaskResult{
		Index: a.Ref.Index, ID: a.Ref.ID, Attempt: a.Ref.Attempt, Executor: e.Spec.ID, Host: e.Spec.Host,
		Locality: a.Locality, Speculative: a.Speculative, Started: d.wall - int64(outcome.Duration),
		Outcome: *outcome, Input: a.Input,
	}
	final := slices.IndexFunc(d.decisions.Ended, func(end scheduler.TaskEnd) bool { return end.Attempt == a.Core })
	if final >= 0 {
		cause := d.decisions.Ended[final].Cause
		d.decisions.Ended = slices.Delete(d.decisions.Ended, final, final+1)
		if cause != scheduler.CauseSucceeded && cause != scheduler.CauseFailed {
			result.Outcome = d.verdict(cause)
		}
		d.taskEnded(a.Job, a.Position, &result)
		return
	}
	a.Job.NoteAttempt(a.Position, a.Ref.ID)
	result.Superseded, result.Input = true, nil
	result.Outcome.Stdout, result.Outcome.Stderr, result.Outcome.Files = nil, nil, nil
	if stderr := outcome.Stderr; stderr != nil && len(stderr.Inline) > 0 {
		result.Outcome.Stderr = &messages.Data{Inline: stderr.Inline[max(0, len(stderr.Inline)-keptStderr):]}
	}
	d.results.Add(a.Job.Run, &result)
}

const (
	// statusBytes is roughly what a result costs its executor beside its output.
	statusBytes = 200
	// worthFreeing is the memory that justifies an acknowledgement of its own.
	worthFreeing = 256 << 10
)

// synced lets executors forget the results that have reached the disk. One that holds little, and
// has work that keeps it from leaving anyway, hears of it in answer to its next heartbeat.
func (d *DriverActor) synced(serial uint64) {
	behind := d.results.Behind()
	for _, update := range slices.Backward(d.results.Synced(serial)) {
		if e := d.fleet.BySession(update.Session); e != nil && update.Seq > e.Synced {
			if e.Synced = update.Seq; e.Draining || e.Held >= worthFreeing || d.attempts.NoneOn(e.Handle) {
				d.acknowledge(e)
			}
		}
	}
	if behind {
		d.reviveOffers()
	}
}
