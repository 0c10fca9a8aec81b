package client

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/muster/muster/messages"
)

// graphResults hands the results of a graph's job to its futures. It lets go of a call when that
// ends, so the result lasts only as long as the program keeps the future.
type graphResults struct {
	mu      sync.Mutex
	pending pendingCalls
	closed  bool
	// idle, if not nil, is closed once nothing is pending.
	idle chan struct{}
	// firstFailure is the first call that failed or could not be made.
	firstFailure *term
	// causes maps each task that did not run to the task that is to blame, by their numbers in the job.
	causes map[uint64]uint64
	// blamed has the errors of those of the latter that Get has looked up.
	blamed map[uint64]error
	// unawaited counts the batches of results since one that somebody was waiting for.
	unawaited int
	// hurry ends a pause between batches.
	hurry chan struct{}
	// ahead is nil unless the driver is far away.
	ahead *graphAhead
}

func newGraphResults(c *Client) graphResults {
	var ahead *graphAhead
	if c.distant {
		ahead = new(graphAhead)
	}
	return graphResults{pending: pendingCalls{}, causes: map[uint64]uint64{}, blamed: map[uint64]error{}, hurry: make(chan struct{}, 1), ahead: ahead}
}

func (r *graphResults) expect(t *term) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return errGraphClosed
	}
	r.pending.add(t)
	return nil
}

// withdraw undoes expect.
func (r *graphResults) withdraw(t *term) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pending.take(t.number)
	r.wakeIfIdle()
}

func (r *graphResults) wakeIfIdle() {
	if len(r.pending) == 0 && r.idle != nil {
		close(r.idle)
		r.idle, r.unawaited = nil, 0
	}
}

func (r *graphResults) noteRefusal(t *term) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.firstFailure = cmp.Or(r.firstFailure, t)
}

// refuseMore closes the graph to calls, and reports whether all have ended.
func (r *graphResults) refuseMore() (idle bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed, r.unawaited = true, 0
	r.endPause()
	return len(r.pending) == 0
}

// follow reads results until the job ends or j.ctx does.
func (j *graphJob) follow() (*messages.JobEnd, error) {
	return j.read(j.ctx, j.pause, func(m *messages.TaskResult) bool {
		j.record(callOf(m), m)
		return true
	})
}

// read passes on every result of the job, and some again after a restart of the driver.
func (j *graphJob) read(ctx context.Context, idle func(), take func(*messages.TaskResult) bool) (*messages.JobEnd, error) {
	r := &resultReader{
		job: j.job, options: ResultOptions{Idle: idle}, request: messages.ResultsRequest{Job: j.job.ref, Follow: true}, repeats: true,
		take: func(m *messages.TaskResult, _ *resultReader) bool { return take(m) },
	}
	err := j.job.persist(ctx, r.read)
	return r.end, err
}

// callOf is the number of the call that a result belongs to, or 0 for a task that a function has added.
func callOf(m *messages.TaskResult) uint64 {
	var input messages.TaskInput
	_ = input.Unmarshal(m.Input) // the driver has encoded it
	return input.Number
}

// record ends the call with a number, if that is pending.
func (r *graphResults) record(number uint64, m *messages.TaskResult) {
	outcome := &m.Outcome
	r.mu.Lock()
	defer r.mu.Unlock()
	if outcome.Cause == messages.DependencyFailed {
		r.causes[m.Index+1] = cmp.Or(r.causes[outcome.FailedTask], outcome.FailedTask)
	} else {
		delete(r.causes, m.Index+1) // it may have been retried
	}
	t := r.pending.take(number)
	if t == nil {
		return
	}
	if t.ended = true; outcome.Cause != messages.Succeeded {
		failure := *m
		failure.Outcome.FailedTask = r.causes[m.Index+1]
		t.failure, r.firstFailure = &failure, cmp.Or(r.firstFailure, t)
	} else if outcome.Stdout != nil {
		t.value = *outcome.Stdout
		t.value.Inline = bytes.Clone(t.value.Inline) // so as not to keep the whole batch
		if t.value.Blob != "" && r.ahead != nil {
			r.ahead.note(number, &t.value)
		}
	}
	if t.awaited != nil {
		close(t.awaited)
		r.unawaited = 0
	}
	r.wakeIfIdle()
}

const (
	// pauseAfter is how many batches that nobody was waiting for it takes to start pausing.
	pauseAfter = 16
	pauseTime  = 5 * time.Millisecond
)

// pause lets results gather while nobody needs them, since each batch wakes two processes. A program
// that waits for each call in turn never meets it.
func (r *graphResults) pause() {
	r.mu.Lock()
	r.unawaited++
	due := r.unawaited > pauseAfter
	r.mu.Unlock()
	if due {
		select {
		case <-r.hurry:
		case <-time.After(pauseTime):
		}
	}
}

func (r *graphResults) endPause() {
	select {
	case r.hurry <- struct{}{}:
	default:
	}
}

// await waits for the channel at *signal, which it makes if need be, unless has is true already.
func (j *graphJob) await(ctx context.Context, signal *chan struct{}, has func() bool) error {
	j.mu.Lock()
	closed, done := j.closed, has()
	if !done && *signal == nil {
		*signal = make(chan struct{})
	}
	changed := *signal
	j.mu.Unlock()
	if closed {
		return errGraphClosed
	} else if done {
		return nil
	}
	j.endPause()
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-j.ctx.Done():
	}
	select {
	case <-changed: // the last results come with the job's end
		return nil
	default:
		return context.Cause(j.ctx)
	}
}

func (j *graphJob) wait(ctx context.Context) error {
	if err := j.await(ctx, &j.idle, func() bool { return len(j.pending) == 0 }); err != nil {
		return err
	}
	j.mu.Lock()
	failed := j.firstFailure
	j.mu.Unlock()
	switch {
	case failed == nil:
		return nil
	case failed.err != nil:
		return failed.err
	}
	return j.errorOf(ctx, failed.failure)
}

// get waits for a call, and returns its encoded result.
func (j *graphJob) get(ctx context.Context, t *term) ([]byte, error) {
	if err := j.await(ctx, &t.awaited, func() bool { return t.ended }); err != nil {
		return nil, err
	}
	if t.failure != nil {
		return nil, j.errorOf(ctx, t.failure)
	}
	value := Output{job: j.job, data: &t.value}
	if t.value.Blob != "" && j.ahead != nil {
		value.ahead = j.ahead.from(j.ctx, j.job, t.number)
	}
	content, err := value.Bytes(ctx)
	if errors.Is(err, ErrNotFound) && !j.job.client.IsLocal() {
		return j.getAgain(ctx, t, err)
	}
	return content, err
}

// getAgain is for a large result that a power loss has taken from the driver after it was announced.
// The call runs again, and its new result is another blob.
func (j *graphJob) getAgain(ctx context.Context, t *term, lost error) ([]byte, error) {
	var again *messages.TaskResult
	_, err := j.read(ctx, nil, func(m *messages.TaskResult) bool {
		if callOf(m) == t.number {
			again = m
		}
		return again == nil
	})
	switch {
	case again == nil:
		return nil, cmp.Or(err, lost)
	case again.Outcome.Cause != messages.Succeeded:
		return nil, j.errorOf(ctx, again)
	}
	return Output{job: j.job, data: again.Outcome.Stdout}.Bytes(ctx)
}

// errorOf rebuilds the error of a task that has failed.
func (j *graphJob) errorOf(ctx context.Context, m *messages.TaskResult) error {
	if m.Outcome.Cause == messages.DependencyFailed {
		return fmt.Errorf("task %d needs a call that failed: %w", m.Index+1, j.blame(ctx, m.Outcome.FailedTask))
	}
	reply, err := Output{job: j.job, data: m.Outcome.Stdout}.Bytes(ctx)
	if err != nil {
		return err
	}
	return functionError(m, reply)
}

// blame asks the driver for the error of a task, whose future may be gone or may never have been here.
func (j *graphJob) blame(ctx context.Context, task uint64) error {
	j.mu.Lock()
	failure := j.blamed[task]
	j.mu.Unlock()
	if failure != nil {
		return failure
	}
	_, err := j.job.readResults(ctx, ResultOptions{Task: task, FailedOnly: true, NoWait: true}, func(m *messages.TaskResult, _ *resultReader) bool {
		failure = j.errorOf(ctx, m)
		return false
	})
	if _, found := errors.AsType[*TaskError](failure); !found {
		return cmp.Or(failure, err, fmt.Errorf("task %d was cancelled, or has been retried since", task))
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.blamed[task] = failure
	return failure
}
