package control

import (
	"fmt"
	"math"

	"github.com/muster/muster/messages"
)

// haltIfDue applies the job's halt rule to its counts. exitCode is that of the task that ended last.
func (c *Control) haltIfDue(j *job, exitCode int32) {
	if j.Spec.Halt == nil || j.End != nil || !j.takesTasks() {
		return
	}
	switch end := j.haltEnd(exitCode); {
	case end == nil:
	case j.Spec.Halt.Now:
		c.stop(j, end)
	case j.phase == recovering:
		j.End = end // its running tasks may finish, so they must be adopted before it halts
	default:
		c.halt(j, end)
	}
}

// halt launches no more of a job's tasks, and lets the running ones finish.
func (c *Control) halt(j *job, end *messages.JobEnd) {
	j.phase, j.End = halting, end
	for set := range j.sets() {
		c.scheduler.Stop(c.now, set, &c.decisions)
	}
}

// haltEnd returns the end that the job's halt rule asks for, or nil if the rule is not met.
func (j *job) haltEnd(exitCode int32) *messages.JobEnd {
	rule := j.Spec.Halt
	count, what := j.Failed, "failed"
	switch {
	case rule.OnFailure && rule.OnSuccess:
		count, what = j.Failed+j.Succeeded, "ended"
	case rule.OnSuccess:
		count, what = j.Succeeded, "succeeded"
	}
	limit := rule.Count
	if limit == 0 && j.Input.Sealed {
		limit = uint64(math.Ceil(rule.Percent / 100 * float64(j.Input.Tasks)))
	}
	if limit == 0 || count < limit {
		return nil
	}
	end := &messages.JobEnd{State: messages.JobFailed, Halted: true, Reason: fmt.Sprintf("halted after %d of its tasks %s", count, what)}
	if rule.OnSuccess && (!rule.OnFailure || j.Failed == 0) {
		end.State = messages.JobSucceeded
	} else if rule.Count == 1 {
		end.HaltExitCode = exitCode
	}
	return end
}
