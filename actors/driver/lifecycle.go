package driver

import (
	"cmp"

	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/actors/driver/internal/jobs"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

func (d *DriverActor) openJob(m jobs.Opened) {
	first := m.First
	m.First = nil // the job keeps m, and must not keep the inputs with it
	d.sets++
	job := jobs.New(m, d.sets)
	defer d.reviveOffers()
	set := d.taskSet(job)
	if err := d.scheduler.SubmitTasks(d.now, set, &d.decisions); err != nil {
		d.results.End(job.Run, brokenBy(err.Error()))
		return
	}
	d.byRun[job.Run], d.bySet[job.Set] = job, job
	if job.Recovered && len(d.awaited) > 0 {
		d.scheduler.SetHorizon(d.now, job.Set, 0)
	}
	if d.endIfHopeless(job); first != nil {
		d.tasksLoaded(first)
	} else {
		d.feed(job)
	}
}

func (d *DriverActor) taskSet(job *jobs.Job) scheduler.TaskSet {
	set := jobs.TaskSet(job.Spec)
	set.ID = job.Set
	if d.local {
		set.Request.Capability = "" // the local executor learns each function as it is used
	}
	return set
}

func brokenBy(reason string) *messages.JobEnd {
	return &messages.JobEnd{State: messages.JobFailed, Broken: true, Reason: reason}
}

// misfit says why no executor known now could run the job, which has at least this many tasks.
func (d *DriverActor) misfit(job *jobs.Job, tasks int) string {
	set := d.taskSet(job)
	set.Tasks = tasks
	if err := d.scheduler.Fits(set); err != nil {
		return err.Error()
	}
	return ""
}

// endIfHopeless fails a local job that does not fit, since no other executor will ever join.
func (d *DriverActor) endIfHopeless(job *jobs.Job) {
	if !d.local {
		return
	}
	if reason := d.misfit(job, max(job.Loaded(), 1)); reason != "" {
		d.endJob(job, brokenBy(reason))
		d.applyDecisions()
	}
}

// feed asks for more of a job's tasks if too few wait in the scheduler.
func (d *DriverActor) feed(job *jobs.Job) {
	if job.Loading || job.Complete || job.End != nil {
		return
	}
	status, _ := d.scheduler.Status(job.Set)
	if room := job.Room(status.Waiting+status.Queued, len(d.byRun)); room > 0 || job.Wanted > job.NextIndex() {
		job.Loading = true
		d.world.load(job.Run, room)
	}
}

func (d *DriverActor) moveHorizon(m jobs.Horizon) {
	if job := d.byRun[m.Run]; job != nil {
		// Only local jobs have a horizon, and their positions are their indexes.
		d.scheduler.SetHorizon(d.now, job.Set, int(min(m.Index, scheduler.MaxTasks)))
		d.reviveOffers()
	}
}

// taskEnded records a task's one result.
func (d *DriverActor) taskEnded(job *jobs.Job, position int, result *messages.TaskResult) {
	if job.Template.Work.Command == nil {
		result.Input = nil // a function's caller has no use for its argument
	}
	d.results.Add(job.Run, result)
	d.tally.taskEnded(job, result.Outcome.Cause)
	job.TaskEnded(position, result.Outcome.Cause == messages.Succeeded)
	d.haltIfDue(job, result.Outcome.ExitCode)
	d.feed(job)
}

// taskEndedUnrun records the result of a task that no attempt has given one.
func (d *DriverActor) taskEndedUnrun(job *jobs.Job, position int, outcome messages.Outcome) {
	if job.Recorded {
		return
	}
	index, input := job.Task(position)
	if len(input) > d.maxTaskBytes {
		input = abridge(input)
	}
	d.taskEnded(job, position, &messages.TaskResult{
		Index: index, Attempt: max(job.NextAttempt(position)-1, 1), Started: d.wall, Outcome: outcome, Input: input,
	})
}

func (d *DriverActor) haltIfDue(job *jobs.Job, exitCode int32) {
	switch end := job.Halts(exitCode); {
	case end == nil:
	case job.Spec.Halt.Now:
		d.endJob(job, end)
	case job.Recovered && len(d.awaited) > 0:
		// Its running tasks may finish, so they must be adopted first. Nothing is launched meanwhile.
		job.HaltDeferred = end
	default:
		job.End = end
		d.scheduler.Stop(d.now, job.Set, &d.decisions)
	}
}

// endJob ends a job at once. It is closed when its attempts have died.
func (d *DriverActor) endJob(job *jobs.Job, end *messages.JobEnd) {
	if !job.Recorded {
		job.End = end
		d.recordEnd(job)
		d.scheduler.Cancel(d.now, job.Set, &d.decisions)
	}
}

func (d *DriverActor) recordEnd(job *jobs.Job) {
	if job.End == nil {
		job.End = cmp.Or(job.HaltDeferred, new(messages.JobEnd))
	}
	if !job.Recorded {
		job.Recorded = true
		d.results.End(job.Run, job.End)
	}
}

// closeJob forgets a job that has left the scheduler.
func (d *DriverActor) closeJob(job *jobs.Job) {
	d.recordEnd(job)
	delete(d.byRun, job.Run)
	delete(d.bySet, job.Set)
	d.updateJob(job, true)
}

// updateJob tells the executors that know a job of its end, or of who watches it.
func (d *DriverActor) updateJob(job *jobs.Job, ended bool) {
	d.outbox.flush(d.world) // the template may still wait there
	job.Template.Watched = job.Watchers > 0
	// Waking executors would hold up the last results, so an end that frees no files can wait.
	function := job.Template.Work.Function
	urgent := !ended || function == nil || len(function.Broadcasts) > 0
	for e := range d.fleet.All() {
		if !e.Templates[job.Run] {
			continue
		}
		if ended {
			delete(e.Templates, job.Run)
		}
		if urgent {
			d.world.send(e.Spec.Address, &messages.UpdateJob{Link: e.Session.Next(), Run: job.Run, Ended: ended, Watched: job.Template.Watched})
		} else {
			e.Ended = append(e.Ended, job.Run)
		}
	}
}

// cancelJob ends a job for a user. With kill, its commands get no grace period.
func (d *DriverActor) cancelJob(job *jobs.Job, reason string, kill bool) {
	if kill {
		doomed := map[*fleet.Executor][]messages.AttemptID{}
		for handle, a := range d.attempts.Of(job) {
			e := d.fleet.ByHandle(handle)
			doomed[e] = append(doomed[e], a.Ref.ID)
		}
		for e, ids := range doomed {
			sendKills(d.world, e, ids, true)
		}
	}
	d.endJob(job, &messages.JobEnd{State: messages.JobCancelled, Reason: reason})
	d.applyDecisions()
	d.resumeDeferred()
	d.reviveOffers()
}
