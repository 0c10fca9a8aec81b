package control

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// An interruption is why one attempt is killed while its job goes on.
type interruption struct {
	reason string
	// requeued says that its task runs again, at no cost. Otherwise the task is cancelled, and input is its input.
	requeued bool
	input    []byte
}

func (a *attempt) isRequeued() bool { return a.interrupted != nil && a.interrupted.requeued }

func (a *attempt) isCancelled() bool { return a.interrupted != nil && !a.interrupted.requeued }

func (a *attempt) index() task.Index { return task.Index(a.ref.Index) }

// cancelTasks takes the tasks in some ranges out of the window, and kills their attempts.
func (c *Control) cancelTasks(j *job, tasks []messages.TaskRange, reason string, force bool) {
	for _, a := range c.attempts.of(j) {
		if task.InRanges(tasks, a.index().Number()) && j.window.has(a.position) {
			c.discard(a, reason, force)
		}
	}
	if len(tasks) == 1 && tasks[0].First == tasks[0].Last { // a program may cancel thousands, one by one
		if p := j.window.positionOf(task.Number(tasks[0].First).Index()); p != noPosition {
			c.dropFromWindow(j, p)
		}
	} else {
		for p := range j.window.backward() {
			if index, _ := j.window.task(p); task.InRanges(tasks, index.Number()) {
				c.dropFromWindow(j, p)
			}
		}
	}
	c.reviveOffers()
}

// discard kills an attempt whose task is about to leave the window. However it ends, it gives no result.
func (c *Control) discard(a *attempt, reason string, force bool) {
	a.interrupted = &interruption{reason: reason, input: a.job.resultInput(a.position)}
	c.scheduler.Spare(a.core)
	c.kill(a, force)
}

// waitingTasks is every task that no executor has. One in an executor's queue may have started by now.
func (c *Control) waitingTasks(j *job) []messages.TaskRange {
	return task.Except(task.RangesOf(numbersOf(c.attempts.of(j))), task.Number(j.Input.Tasks))
}

func numbersOf(attempts []*attempt) (numbers []task.Number) {
	for _, a := range attempts {
		numbers = append(numbers, a.index().Number())
	}
	return numbers
}

// requeueable lists the attempts of a job that run and can be stopped.
func (c *Control) requeueable(j *job) []*attempt {
	return slices.DeleteFunc(c.attempts.of(j), func(a *attempt) bool {
		return a.state != messages.TaskRunning || a.killed || c.grants.heldBy(a)
	})
}

// attemptsToRequeue chooses the running attempts of the tasks named or, if count is not 0, the so many
// that started last and so have least to lose. A gang goes whole.
func (c *Control) attemptsToRequeue(j *job, named []messages.TaskRange, count uint64) []*attempt {
	all := c.requeueable(j)
	chosen := slices.DeleteFunc(slices.Clone(all), func(a *attempt) bool { return count == 0 && !task.InRanges(named, a.index().Number()) })
	if count > 0 {
		slices.SortFunc(chosen, func(a, b *attempt) int { return cmp.Or(cmp.Compare(b.since, a.since), oldestFirst(b, a)) })
		chosen = chosen[:min(count, uint64(len(chosen)))]
	}
	if j.isGang() && len(chosen) > 0 {
		return all
	}
	tasks := task.RangesOf(numbersOf(chosen)) // a task's speculative copy goes with it
	return slices.DeleteFunc(all, func(a *attempt) bool { return !task.InRanges(tasks, a.index().Number()) })
}

func (c *Control) requeueAttempts(j *job, ids []messages.AttemptID, reason string) {
	chosen := attemptSet(ids)
	for _, a := range c.requeueable(j) {
		if chosen[a.ref.ID] {
			c.requeue(a, reason)
		}
	}
}

// resumeRequeue marks an adopted attempt to be killed if an earlier driver had requeued it.
func (c *Control) resumeRequeue(a *attempt) {
	if a.job.requeuedEarlier[a.ref.ID] {
		c.markRequeued(a, "requeued")
	}
}

func attemptSet(ids []messages.AttemptID) map[messages.AttemptID]bool {
	if len(ids) == 0 {
		return nil
	}
	set := make(map[messages.AttemptID]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set
}

// requeue kills an attempt so that its task runs again. Its command gets the job's grace period.
func (c *Control) requeue(a *attempt, reason string) {
	c.markRequeued(a, reason)
	c.kill(a, false)
}

func (c *Control) markRequeued(a *attempt, reason string) {
	a.interrupted, a.killed = &interruption{reason: reason, requeued: true}, true
	c.scheduler.Spare(a.core)
}

// preempt requeues an attempt whose room the scheduler wants for another set.
func (c *Control) preempt(a *attempt, forSet scheduler.SetID) {
	reason := "preempted"
	if other := c.bySet[forSet]; other != nil {
		reason = fmt.Sprintf("preempted for job %d", other.ID)
	}
	c.requeue(a, reason)
}

// requeuedOutcome makes the end of a requeued attempt cost nothing, whatever its exit status. An
// executor reports a success only if the attempt had ended before the kill arrived, so that stands.
func requeuedOutcome(a *attempt, outcome *messages.Outcome) *messages.Outcome {
	if outcome.Cause == messages.Succeeded || outcome.Cause == messages.Returned {
		return outcome
	}
	changed := *outcome
	changed.Cause, changed.Error = messages.Killed, a.interrupted.reason
	return &changed
}
