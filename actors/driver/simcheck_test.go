package driver

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/messages"
)

// audit follows what one driver writes by reading it back from the store.
type audit struct {
	cursors map[control.JobID]uint64
	// failures has the attempts whose failure is recorded, and ends the runs whose end has been checked.
	failures map[messages.AttemptID]bool
	ends     map[uint64]bool
	// results has the last attempt that gave each task a result.
	results map[*simTask]messages.TaskResult
	// succeeded and failed count the results that this driver has recorded.
	succeeded, failed uint64
	// overtaken is set once a cancellation has dropped results, or a retry may have taken some back unseen.
	overtaken bool
}

// stored yields the jobs that the store has.
func (s *simulation) stored(yield func(*simJob, *store.Job) bool) {
	for _, job := range s.jobs {
		if stored := s.driver.store.Job(uint64(job.id)); stored != nil && !yield(job, stored) {
			return
		}
	}
}

// checkRecovery checks a store that has just been opened against what users were told.
func (s *simulation) checkRecovery() {
	a := &s.driver.audit
	*a = audit{cursors: map[control.JobID]uint64{}, failures: map[messages.AttemptID]bool{}, ends: map[uint64]bool{}, results: map[*simTask]messages.TaskResult{}}
	s.checkRecords()
	a.succeeded, a.failed = 0, 0
	s.noteDurable()
	for _, job := range s.jobs {
		switch stored := s.driver.store.Job(uint64(job.id)); {
		case job.removed:
		case stored == nil:
			s.failf("job %d is lost", job.id)
		case job.promisedEnd && stored.Summary().End == nil:
			s.failf("the cancellation of job %d is lost", job.id)
		default:
			s.checkChangesKept(job)
		}
	}
}

// noteDurable follows a sync.
func (s *simulation) noteDurable() {
	for job, stored := range s.stored {
		end := stored.Summary().End
		job.succeeded = job.succeeded || end != nil && end.State == messages.JobSucceeded
		job.ended = job.ended || end != nil
	}
}

// checkStart is called as a task starts.
func (s *simulation) checkStart(job *simJob) {
	for _, id := range job.spec.AfterAny {
		if before := s.jobs[id-1]; !before.ended && !before.removed {
			s.failf("a task of job %d started before the end of job %d was on disk", job.id, id)
		}
	}
	for _, id := range control.MustSucceed(&job.spec) {
		if before := s.jobs[id-1]; !before.succeeded && (!job.retried || !before.removed) {
			s.failf("a task of job %d started before the success of job %d was on disk", job.id, id)
		}
	}
}

// checkRecords checks what has been written since its last call against what really happened.
func (s *simulation) checkRecords() {
	a := &s.driver.audit
	for job, stored := range s.stored {
		for {
			attempts, next, err := stored.Attempts(a.cursors[job.id])
			s.check(err)
			if a.cursors[job.id] = next; len(attempts) == 0 {
				break
			}
			for i := range attempts {
				s.checkAttempt(job, &attempts[i])
			}
		}
		summary := stored.Summary()
		if summary.Output > s.outputCap {
			s.failf("job %d has %d bytes of output, over the cap of %d", job.id, summary.Output, s.outputCap)
		}
		if summary.End != nil && !a.ends[stored.Run()] {
			a.ends[stored.Run()] = true
			summary.Cancelled = uint64(len(s.tasksOf(stored, store.Cancelled)))
			s.checkFinalState(job, stored.Spec().Halt, summary)
		}
	}
}

func (s *simulation) checkAttempt(job *simJob, r *messages.TaskResult) {
	a, cause, real := &s.driver.audit, r.Outcome.Cause, s.ended[r.ID]
	s.records++
	switch {
	case r.Superseded:
	case cause == messages.Succeeded:
		a.succeeded++
	default:
		a.failed++
	}
	// Some results come from no attempt, and a call's index may differ from its place in the model.
	if cause != messages.Succeeded && !cause.Counts() || r.Executor == "" || job.spec.Graph == messages.GrowingGraph {
		return
	}
	// An attempt costs nothing once another of the same run has succeeded.
	result, hasResult := a.results[&job.tasks[r.Index]]
	outrun := r.Superseded && hasResult && result.Outcome.Cause == messages.Succeeded && s.ended[result.ID].ref.Run == real.ref.Run
	if cause == messages.Broken && !outrun {
		s.checkHostFault(job, r)
	}
	s.checkAgainstChanges(job, r)
	overCap := cause == messages.OutputTooLong && s.outputCap < math.MaxUint64
	if real.job != job || real.ref.Index != r.Index || real.cause != cause && !overCap {
		s.failf("recorded %v for job %d, but what happened is %v", r, job.id, real)
	}
	if cause == messages.Succeeded && !r.Superseded && int(r.Outcome.Stdout.Len()) != job.tasks[r.Index].printed {
		s.failf("the success of task %d of job %d lacks its output", r.Index, job.id)
	}
	if cause.Counts() && a.failures[r.ID] {
		s.failf("the failure of attempt %v was counted twice", r.ID)
	}
	a.failures[r.ID] = cause.Counts()
}

// checkFinalState checks a job's end against the results that the store has counted by itself.
func (s *simulation) checkFinalState(job *simJob, rule *messages.Halt, got store.Summary) {
	end, whole := got.End, got.Sealed && got.Succeeded+got.Failed+got.Cancelled+got.End.HeldBack == got.Tasks
	var justified bool
	switch {
	case end.State == messages.JobCancelled:
		justified = job.disturbed && (end.Reason != "" || got.Failed == 0 && got.Succeeded < got.Tasks)
	case end.Halted:
		var counted, reason uint64
		if rule.OnSuccess {
			counted += got.Succeeded
		}
		if rule.OnFailure {
			counted += got.Failed
		}
		_, _ = fmt.Sscanf(end.Reason, "halted after %d", &reason)
		enough := rule.Count != 0 && reason >= rule.Count || rule.Count == 0 && got.Sealed && float64(reason) >= rule.Percent/100*float64(got.Tasks)
		justified = enough && (counted == reason || counted > reason && (!rule.Now || job.retried) || job.changes.retried) && (end.State == messages.JobFailed || got.Succeeded > 0)
	case end.Broken:
		justified = got.Broken != "" && (job.sendsOnly <= len(job.tasks) || job.changes.appending || job.leader != nil) || slices.ContainsFunc(job.needs(), func(id uint64) bool { return s.jobs[id-1].removed })
	default:
		justified = whole && got.Broken == "" && (end.State == messages.JobSucceeded) == (got.Succeeded == got.Tasks)
	}
	if !justified {
		s.failf("job %d has ended with %+v", job.id, got)
	}
}

func (s *simulation) quiet() bool {
	d := s.driver
	if d.dead || d.paused || d.busy > 0 || slices.ContainsFunc(s.jobs, func(job *simJob) bool { return job.changes.open > 0 }) || len(s.jobs) < s.wanted || len(d.store.Unfinished()) > 0 {
		return false
	}
	for _, call := range s.callers {
		if call.driver == d {
			return false
		}
	}
	return d.actor.control.Pulse().CoresUsed == 0 && !slices.ContainsFunc(s.hosts, func(h *simHost) bool {
		return !h.executor.dead && (!h.executor.Idle() || len(h.executor.jobs) > 0)
	})
}

func (s *simulation) checkEnd() {
	var quiet bool
	for deadline := s.now + time.Hour; s.now < deadline && !quiet; quiet = s.quiet() {
		s.runUntil(s.now+time.Second, func() bool { return false })
	}
	d := s.driver
	c := d.actor.control
	if !quiet {
		var reasons []messages.WaitReason
		for _, job := range s.jobs {
			reasons = append(reasons, c.Why(job.id)...)
		}
		s.failf("an hour after the faults stopped, work or %d requests remain: %v; executors: %v", len(s.callers), reasons, c.Executors())
	}
	if pulse, a := c.Pulse(), &d.audit; !a.overtaken && (pulse.Succeeded != a.succeeded || pulse.Failed != a.failed) {
		s.failf("the control counted %d successes and %d failures, but the store has %d and %d", pulse.Succeeded, pulse.Failed, a.succeeded, a.failed)
	}
	for job, stored := range s.stored {
		s.checkChangesKept(job)
		if job.spec.Graph == messages.GrowingGraph {
			s.checkCalls(job, stored)
			continue
		}
		s.checkInputs(job, stored)
		s.checkOrder(job, stored)
		if !job.disturbed && !job.spec.Scheduling.Gang && stored.Summary().End.Reason == "" {
			s.checkRuns(job, stored)
		}
	}
}

// checkRuns checks how often each task of a job ran that was left to run to its end.
func (s *simulation) checkRuns(job *simJob, stored *store.Job) {
	recorded, err := stored.Tasks(store.Any, 0, 0)
	s.check(err)
	scheduling := &job.spec.Scheduling
	for index, task := range job.tasks[:len(recorded)] {
		switch result := recorded[index].Result; {
		case job.charged:
		case result == nil: // checkOrder has seen that it is held back
		case task.memory > 4<<10 && result.Outcome.Cause == messages.OutOfMemory:
		case task.memory > 1<<10 && !job.interrupted && !scheduling.Speculate && !s.givenUp && s.outputCap == math.MaxUint64:
			if raises := int(task.memory >> 11); task.starts != raises+min(task.flakiness+1, int(scheduling.MaxAttempts)) {
				s.failf("task %d of job %d needs %d raises, fails %d times and has %d attempts, but ran %d times", index, job.id, raises, task.flakiness, scheduling.MaxAttempts, task.starts)
			}
		case task.memory > 0:
		case result.Outcome.Cause == messages.OutputTooLong || s.outputCap < math.MaxUint64:
		case result.Outcome.Cause == messages.Exited && task.failures < int(scheduling.MaxAttempts):
			s.failf("task %d of job %d failed for good after %d of %d attempts", index, job.id, task.failures, scheduling.MaxAttempts)
		case result.Outcome.Cause != messages.Succeeded && result.Outcome.Cause != messages.Exited && !s.givenUp:
			s.failf("task %d of job %d ended with %v", index, job.id, result.Outcome)
		case s.givenUp:
		case job.publishes && result.Outcome.Cause == messages.Succeeded && task.publisher != result.ID:
			s.failf("task %d of job %d has the result of %v and the file of %v", index, job.id, result.ID, task.publisher)
		case job.interrupted:
		case !scheduling.Speculate && task.starts != min(task.flakiness+1, int(scheduling.MaxAttempts)):
			s.failf("task %d of job %d, which fails %d times and has %d attempts, ran %d times", index, job.id, task.flakiness, scheduling.MaxAttempts, task.starts)
		default:
			s.exact++
		}
	}
}
