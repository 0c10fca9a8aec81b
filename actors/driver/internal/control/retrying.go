package control

import (
	"bytes"
	"strings"

	"github.com/muster/muster/messages"
)

// maxErrorBytes bounds each text that is kept or shown of a failed attempt.
const maxErrorBytes = 300

// failedAttempts is what a task that will be tried again has been through.
type failedAttempts struct {
	count uint64
	// The rest describes the latest. ended is in Unix nanoseconds.
	ended                int64
	host, cause, example string
}

// noteFailure remembers an attempt that did not end its task, if it counts against the task's attempts.
func (j *job) noteFailure(p position, attempt *messages.TaskResult) {
	o := &attempt.Outcome
	if !o.Cause.Counts() {
		return
	}
	text := bytes.TrimSpace(o.EndOfStderr())
	lastLine := text[bytes.LastIndexAny(text, "\r\n")+1:]
	if j.retrying == nil {
		j.retrying = map[position]failedAttempts{}
	}
	j.retrying[p] = failedAttempts{
		count: j.retrying[p].count + 1, ended: attempt.Started + int64(o.Duration),
		host: attempt.Host, cause: clipped(o.Describe()), example: clipped(string(lastLine)),
	}
}

// clipped copies the start of a text, so that the rest can be freed.
func clipped(text string) string {
	if len(text) > maxErrorBytes {
		return strings.ToValidUTF8(text[:maxErrorBytes], "") + "…"
	}
	return strings.Clone(text)
}

// retryingTasks sums up the failed attempts of the tasks that have not ended. It is nil if there are none.
func (j *job) retryingTasks() *messages.RetryingTasks {
	if len(j.retrying) == 0 {
		return nil
	}
	sum := &messages.RetryingTasks{Tasks: uint64(len(j.retrying))}
	var last failedAttempts
	at := noPosition
	for p, failed := range j.retrying {
		sum.Attempts += failed.count
		if at == noPosition || failed.ended > last.ended || failed.ended == last.ended && p > at {
			at, last = p, failed
		}
	}
	index, _ := j.window.task(at)
	var input messages.TaskInput
	_ = input.Unmarshal(j.resultInput(at)) // a garbled task is shown without arguments
	sum.Task, sum.Args = uint64(index.Number()), clipped(strings.Join(input.Args, " "))
	sum.Host, sum.Cause, sum.Example = last.host, last.cause, last.example
	return sum
}
