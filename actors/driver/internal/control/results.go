package control

import (
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

const gangFailed = "another member of its gang failed"

// settle records an attempt whose end the scheduler has just been told of, and forgets it.
func (c *Control) settle(a *attempt, outcome *messages.Outcome, started time.Duration) {
	c.forgetAttempt(a)
	switch j := a.job; {
	case j == nil || j.phase > stopping:
	case j.phase == stopping:
		if outcome.Cause != messages.Returned {
			c.recordStopped(a, outcome, started)
		}
		c.endIfStopped(j)
	case outcome.Cause == messages.Returned:
	case a.isCancelled():
		c.recordStopped(a, outcome, started)
	default:
		c.recordAttempt(a, outcome, started)
	}
	c.attempts.recycle(a)
}

func (c *Control) resultOf(a *attempt, outcome *messages.Outcome, started time.Duration) messages.TaskResult {
	return messages.TaskResult{
		Index: a.ref.Index, ID: a.ref.ID, Attempt: a.ref.Attempt, Executor: a.on.Spec.ID, Host: a.on.Spec.Host,
		Locality: a.locality, Speculative: a.speculative, Started: c.wall - int64(c.now-started), Outcome: *outcome, Held: a.holding(),
	}
}

// recordAttempt records an attempt as its task's result, if the scheduler has made it that.
func (c *Control) recordAttempt(a *attempt, outcome *messages.Outcome, started time.Duration) {
	j, result := a.job, c.resultOf(a, outcome, started)
	end, final := c.takeEnd(func(end scheduler.TaskEnd) bool { return end.Attempt == a.core })
	if final {
		if end.Cause != scheduler.CauseSucceeded && end.Cause != scheduler.CauseFailed {
			result.Outcome = c.outcomeOf(end.Cause)
			result.Outcome.Duration = outcome.Duration // it has held its room all the same
		}
		if result.Outcome.Cause == messages.Continued {
			c.continueTask(j, a.position, &result)
		} else {
			c.taskEnded(j, a.position, &result, outcome)
		}
		return
	}
	runsAgain := j.window.has(a.position) // otherwise another attempt has given the task its result
	if runsAgain {
		j.noteAttempt(a.position, a.ref.ID)
		j.noteFailure(a.position, &result)
	}
	result.Superseded = true
	result.Outcome.DropOutput()
	if end := outcome.EndOfStderr(); len(end) > 0 {
		result.Outcome.Stderr = &messages.Data{Inline: end[max(0, len(end)-messages.StderrEndBytes):]}
	}
	if whole := outcome.Stderr.Len(); whole > result.Outcome.Stderr.Len() {
		result.Outcome.StderrBytes = whole
	}
	if c.record(j, &result, outcome); runsAgain && j.graph != nil {
		c.attemptSuperseded(j, a.position, &result)
	}
}

// recordStopped records an attempt that its job's end has cut short, with what it has printed.
// However it ended, it is no result.
func (c *Control) recordStopped(a *attempt, outcome *messages.Outcome, started time.Duration) {
	result := c.resultOf(a, outcome, started)
	result.Superseded, result.Input = true, a.job.resultInput(a.position)
	if o := &result.Outcome; o.Cause != messages.ExecutorLost {
		o.Cause, o.Error, o.Value, o.Files = messages.Killed, "", nil, nil
	}
	if a.isCancelled() {
		result.Input = a.interrupted.input
	}
	c.record(a.job, &result, outcome)
}

// takeEnd takes the end of a task out of the scheduler's decisions, for a caller that knows more about it.
func (c *Control) takeEnd(match func(scheduler.TaskEnd) bool) (end scheduler.TaskEnd, found bool) {
	at := slices.IndexFunc(c.decisions.Ended, match)
	if at >= 0 {
		end = c.decisions.Ended[at]
		c.decisions.Ended = slices.Delete(c.decisions.Ended, at, at+1)
	}
	return end, at >= 0
}

// taskEnded records the one result of a task in the window.
func (c *Control) taskEnded(j *job, p position, result *messages.TaskResult, reported *messages.Outcome) {
	c.noteLength(j, p, result)
	c.recordResult(j, j.window.input(p), result, reported)
	if !j.isGang() {
		j.release(p)
	} else if result.Outcome.Cause == messages.Succeeded { // the member stays in the window, since it runs again if another fails
		j.noteSpentBlock(result.Input)
	}
	c.afterResult(j, result)
}

func (c *Control) recordResult(j *job, input []byte, result *messages.TaskResult, reported *messages.Outcome) {
	if result.Input = j.shownInput(input); len(result.Input) > c.config.MaxTaskBytes {
		result.Input = abridge(result.Input)
	}
	if j.graph != nil && j.graph.calls != nil {
		c.passResultOn(j, result)
	}
	c.countResult(j, result, reported)
}

// countResult is the only place that counts results.
func (c *Control) countResult(j *job, result *messages.TaskResult, reported *messages.Outcome) {
	c.record(j, result, reported)
	succeeded := result.Outcome.Cause == messages.Succeeded
	if succeeded {
		j.Succeeded++
	} else {
		j.Failed++
	}
	c.counters.taskEnded(j, succeeded, result.Outcome.Duration)
}

// afterResult does all that a result sets off.
func (c *Control) afterResult(j *job, result *messages.TaskResult) {
	if j.graph != nil {
		c.graphTaskEnded(j, task.Index(result.Index), result)
	}
	if len(j.followers) > 0 {
		c.awaitSync(j)
	}
	c.haltIfDue(j, result.Outcome.ExitCode)
	c.touch(j)
	if len(j.storage.heldBack) > 0 {
		c.releaseUploads(j)
	}
}

// taskEndedUnrun records the result of a task that no attempt has given one.
func (c *Control) taskEndedUnrun(j *job, p position, outcome messages.Outcome) {
	if j.takesResults() {
		index, _ := j.window.task(p)
		result := messages.TaskResult{Index: uint64(index), Attempt: max(j.nextAttempt(p)-1, 1), Started: c.wall, Outcome: outcome}
		c.taskEnded(j, p, &result, &outcome)
	}
}

// resultInput is what a result repeats of its task's input, so that it can be shown alone.
func (j *job) resultInput(p position) []byte { return j.shownInput(j.window.input(p)) }

func (j *job) shownInput(input []byte) []byte {
	switch {
	case j.Spec.Graph == messages.GrowingGraph:
		return numberIn(input)
	case j.Spec.Work.Command == nil: // a function's caller has no use for its argument
		return nil
	case j.readsBlocks():
		return withoutBlock(input)
	}
	return input
}

// record hands an attempt to the journal, within the cap on its job's output. The blobs of the
// reported outcome that the record does not name are given up.
func (c *Control) record(j *job, result *messages.TaskResult, reported *messages.Outcome) {
	o := &result.Outcome
	o.Fault = nil
	if outputBytes(o) > c.outputRoom(j) {
		if o.DropOutput(); !result.Superseded {
			failForOutput(o)
		}
	}
	j.Output += outputBytes(o)
	j.freed += j.passingBytes(o)
	w := c.commits.add(j.ID, result)
	w.FreeInputs = j.readsBlocks() && !j.isGang()
	drop := func(data *messages.Data, kept bool) {
		if data != nil && data.Blob != "" && !kept {
			w.Dropped = append(w.Dropped, data.Blob)
		}
	}
	drop(reported.Stdout, reported.Stdout == o.Stdout)
	drop(reported.Stderr, reported.Stderr == o.Stderr)
	drop(reported.Value, reported.Value == o.Value)
	for i := range reported.Files {
		drop(&reported.Files[i].Data, o.Files != nil)
	}
}

func (c *Control) outputRoom(j *job) uint64 {
	return c.config.MaxJobOutput - min(c.config.MaxJobOutput, j.Output-j.freed)
}

func outputBytes(o *messages.Outcome) uint64 {
	bytes := o.Stdout.Len() + o.Stderr.Len() + o.Value.Len()
	for i := range o.Files {
		bytes += o.Files[i].Data.Len()
	}
	return bytes
}

// failForOutput fails an attempt whose output its job has no room for: cut output is no success.
func failForOutput(o *messages.Outcome) {
	o.Cause, o.ExitCode, o.Error = messages.OutputTooLong, messages.NoExitCode, messages.JobOutputFull
}

// outcomeOf is the outcome of a task that the scheduler failed for a reason of its own.
func (c *Control) outcomeOf(cause scheduler.Cause) messages.Outcome {
	if cause == scheduler.CauseExecutorsLost {
		text := fmt.Sprintf("%d executors were lost while they ran it", c.config.Scheduler.MaxExecutorLosses)
		return messages.Outcome{Cause: messages.ExecutorLost, ExitCode: messages.NoExitCode, Error: text}
	}
	return messages.Outcome{Cause: messages.Killed, ExitCode: messages.NoExitCode, Error: gangFailed}
}

// noteAttempt remembers an attempt that has ended without giving its task a result.
func (j *job) noteAttempt(p position, id messages.AttemptID) {
	if j.history == nil {
		j.history = map[position][]messages.AttemptID{}
	}
	j.history[p] = append(j.history[p], id)
}

func (j *job) hasNoted(p position, id messages.AttemptID) bool {
	return slices.Contains(j.history[p], id)
}

// nextAttempt is the number, from 1, of a task's next attempt.
func (j *job) nextAttempt(p position) int32 { return j.before[p] + int32(len(j.history[p])) + 1 }
