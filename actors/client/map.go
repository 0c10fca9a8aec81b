package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/muster/muster/messages"
)

// ErrIncomplete means that a job ended with tasks undone: it was cancelled or halted, or could not go on.
var ErrIncomplete = errors.New("the job ended early")

// Value is what one call of a function gave.
type Value[Out any] struct {
	// Index is the place of its input, from 0.
	Index int
	Out   Out
	// Err is a *TaskError if the task failed.
	Err  error
	Host string
}

// Map calls f for each of inputs and returns the results in the same order. The first task to fail
// for good cancels the others, and its *TaskError is returned; so does the end of ctx.
func Map[In, Out any](ctx context.Context, c *Client, f Func[In, Out], inputs []In) ([]Out, error) {
	outputs, missing := make([]Out, len(inputs)), len(inputs)
	var small *messages.TaskChunk
	if !c.IsLocal() {
		small = f.smallJob(inputs)
	}
	for value, err := range attached(ctx, c, f, slices.Values(inputs), small, ResultOptions{}) {
		if err := cmp.Or(err, value.Err); err != nil {
			return nil, err
		}
		if value.Index >= len(outputs) {
			return nil, fmt.Errorf("the key %q belongs to a job with more than these %d inputs", f.options.Key, len(inputs))
		}
		outputs[value.Index] = value.Out
		missing--
	}
	if missing > 0 {
		return nil, fmt.Errorf("the key %q belongs to a job with fewer than these %d inputs", f.options.Key, len(inputs))
	}
	return outputs, nil
}

// Stream calls f for each of inputs, which may be endless, and yields the results in the same order.
// A task that fails yields its *TaskError, and the loop may go on; any other error is the last.
// Leaving the loop, or the end of ctx, cancels the job.
func Stream[In, Out any](ctx context.Context, c *Client, f Func[In, Out], inputs iter.Seq[In]) iter.Seq2[Out, error] {
	return func(yield func(Out, error) bool) {
		for value, err := range paced(ctx, c, f, inputs, ResultOptions{Ordered: true}) {
			if !yield(value.Out, cmp.Or(err, value.Err)) {
				return
			}
		}
	}
}

// AsCompleted is Stream with each result as soon as its task ends. A task's failure is in its
// Value; an error beside it is the job's, and is the last.
func AsCompleted[In, Out any](ctx context.Context, c *Client, f Func[In, Out], inputs iter.Seq[In]) iter.Seq2[Value[Out], error] {
	return paced(ctx, c, f, inputs, ResultOptions{})
}

// maxAhead is how far the inputs may be read ahead of the results that have been yielded.
const maxAhead = 1 << 18

// paced is attached for inputs that may be endless, which a driver would otherwise store without end.
func paced[In, Out any](ctx context.Context, c *Client, f Func[In, Out], inputs iter.Seq[In], o ResultOptions) iter.Seq2[Value[Out], error] {
	return func(yield func(Value[Out], error) bool) {
		var ahead atomic.Int64
		room := make(chan struct{}, 1)
		defer close(room) // by then the job is cancelled, which ends the input
		held := func(give func(In) bool) {
			for in := range inputs {
				for open := ahead.Add(1) > maxAhead; open && ahead.Load() > maxAhead; {
					_, open = <-room
				}
				if !give(in) {
					return
				}
			}
		}
		for value, err := range attached(ctx, c, f, held, nil, o) {
			if !yield(value, err) {
				return
			}
			// Waking the reader only when it has much to do keeps the chunks full.
			if ahead.Add(-1) == maxAhead/2 && len(room) == 0 {
				room <- struct{}{}
			}
		}
	}
}

// attached runs a job that ends with the caller's loop. small, if not nil, is all of the inputs.
func attached[In, Out any](ctx context.Context, c *Client, f Func[In, Out], inputs iter.Seq[In], small *messages.TaskChunk, o ResultOptions) iter.Seq2[Value[Out], error] {
	return func(yield func(Value[Out], error) bool) {
		if err := runAttached(ctx, c, f, inputs, small, o, func(value Value[Out]) bool { return yield(value, nil) }); err != nil {
			yield(Value[Out]{}, cmp.Or(context.Cause(ctx), err))
		}
	}
}

func runAttached[In, Out any](ctx context.Context, c *Client, f Func[In, Out], inputs iter.Seq[In], small *messages.TaskChunk, o ResultOptions,
	take func(Value[Out]) bool,
) error {
	plan, err := f.plan(ctx, c)
	if err = cmp.Or(ctx.Err(), err); err != nil {
		return err
	}
	tie, err := c.attach(ctx, plan.spec.Key)
	if err != nil {
		return err
	}
	defer c.detach(tie)
	defer context.AfterFunc(ctx, tie.cancel)()
	var job *Job
	if small != nil {
		job = c.runSmall(tie.submitting, plan.spec, small)
	}
	if job == nil {
		job, err = plan.start(tie.submitting, inputs, true)
	}
	close(tie.started)
	if refused := err != nil && tie.submitting.Err() == nil; refused || job != nil && job.whole != nil {
		tie.release()
	}
	if err != nil {
		return err
	}
	if plan.watch != nil && job.whole == nil {
		defer plan.watch.follow(ctx, job)()
	}
	for value, err := range Values(ctx, job, f, o) {
		if errors.Is(err, ErrIncomplete) && f.options.Key != "" && !c.IsLocal() {
			return fmt.Errorf("%w; the key %q stays with job %d, so retry or remove that job, or choose another key", err, f.options.Key, job.ID())
		} else if err != nil || !take(value) {
			return err
		}
	}
	tie.release()
	return nil
}

// Values reads the results of a job of f, which [Start] returned or [Client.Job] found. Leaving
// the loop leaves the job running. If the job ends early, the last error matches ErrIncomplete.
func Values[In, Out any](ctx context.Context, job *Job, _ Func[In, Out], o ResultOptions) iter.Seq2[Value[Out], error] {
	return func(yield func(Value[Out], error) bool) {
		var failure error
		var value Value[Out]
		end, err := job.readResults(ctx, o, func(m *messages.TaskResult, r *resultReader) bool {
			failure = value.fill(ctx, m, Output{job: job, data: m.Outcome.Stdout, ahead: r.ahead.stdout})
			return failure == nil && yield(value, nil)
		})
		if err == nil && end != nil && job.leftUndone(ctx, end) {
			err = job.client.explain(fmt.Errorf("%w: %s", ErrIncomplete, end.Reason))
		}
		if err = cmp.Or(failure, err); err != nil {
			yield(Value[Out]{}, cmp.Or(context.Cause(ctx), err))
		}
	}
}

// leftUndone is false for a job whose halt rule was met only by its last task.
func (j *Job) leftUndone(ctx context.Context, end *messages.JobEnd) bool {
	if !end.Halted {
		return end.Reason != ""
	}
	status, err := j.Status(ctx)
	return err != nil || !status.Sealed || status.Broken || status.Cancelled > 0
}

func (v *Value[Out]) fill(ctx context.Context, m *messages.TaskResult, output Output) error {
	*v = Value[Out]{Index: int(m.Index), Host: m.Host}
	reply, err := output.Bytes(ctx)
	if err != nil {
		return err
	}
	if m.Outcome.Cause != messages.Succeeded {
		v.Err = functionError(m, reply)
	} else if err := decode(reply, &v.Out); err != nil {
		return fmt.Errorf("the result of task %d does not suit this function: %w", m.Index+1, err)
	}
	return nil
}

// functionError rebuilds the error of a call that failed with this reply.
func functionError(m *messages.TaskResult, reply []byte) *TaskError {
	failure := newTaskError(m.Index+1, m)
	if failure.wrapped = decodeError(reply); failure.Kind == TimedOut {
		failure.wrapped = context.DeadlineExceeded
	}
	if stack := m.Outcome.Stderr; stack != nil && failure.Kind == Panicked {
		failure.Stack = string(stack.Inline)
	}
	return failure
}
