package client

import (
	"context"
	"fmt"
	"slices"

	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/messages"
)

// Func is a named Go function that can run as tasks. Its methods return changed copies.
//
// Arguments and results travel as CBOR, in this process too: exported fields are sent, under the
// names of their cbor or json tags, and functions and channels cannot be.
type Func[In, Out any] struct {
	id         messages.Function
	fn         func(context.Context, In) (Out, error)
	options    JobOptions
	prefer     func(In) []string
	broadcasts []BroadcastValue
	in         codec[In]
	out        codec[Out]
}

// Define names a function. Executors offer it under that name, so the name should not change.
// The context is cancelled when the task is, or times out; the task holds its core until fn returns.
func Define[In, Out any](name string, fn func(context.Context, In) (Out, error)) Func[In, Out] {
	return Func[In, Out]{id: messages.Function{Name: name}, fn: fn, in: newCodec[In](), out: newCodec[Out]()}
}

// Version restricts the function's tasks to executors that define it with the same version.
func (f Func[In, Out]) Version(version string) Func[In, Out] {
	f.id.Version = version
	return f
}

// With sets how jobs of the function are scheduled.
func (f Func[In, Out]) With(options JobOptions) Func[In, Out] {
	f.options = options
	return f
}

// Prefer names the hosts on which the task with a given input would best run.
func (f Func[In, Out]) Prefer(hosts func(In) []string) Func[In, Out] {
	f.prefer = hosts
	return f
}

// Given supplies the values that tasks read with Broadcast.Get.
func (f Func[In, Out]) Given(values ...BroadcastValue) Func[In, Out] {
	f.broadcasts = slices.Concat(f.broadcasts, values)
	return f
}

// Function is any Func, whatever its types.
type Function interface {
	definition() (messages.Function, call.Handler)
}

func (f Func[In, Out]) definition() (messages.Function, call.Handler) {
	fn, results := f.fn, f.out
	return f.id, func(ctx context.Context, argument []byte) ([]byte, error) {
		var in In
		if err := decode(argument, &in); err != nil {
			return nil, fmt.Errorf("the argument does not suit this executor's function (if its types have changed, give it a new Version): %w", err)
		}
		out, err := fn(ctx, in)
		if err != nil {
			return encodeError(err), err
		}
		reply, err := results.encode(&out)
		if err != nil {
			return nil, fmt.Errorf("the result cannot be encoded: %w", err)
		}
		return reply, nil
	}
}

// Attempt is what a running function may know about itself.
type Attempt struct {
	// Task and Attempt count from 1.
	Job, Task      uint64
	Attempt        int
	Host, Executor string
	// GPUs are the devices that the task may use.
	GPUs []string
	// Peers are the hosts of its gang, by Rank.
	Peers []string
	Rank  int
}

// AttemptOf describes the attempt that a function's context belongs to; outside one, ok is false.
func AttemptOf(ctx context.Context) (attempt Attempt, ok bool) {
	task := call.TaskOf(ctx)
	if task == nil {
		return attempt, false
	}
	attempt = Attempt{Job: task.Job, Task: task.Number, Attempt: task.Attempt, Host: task.Host, Executor: task.Executor}
	if p := task.Placement; p != nil {
		attempt.GPUs, attempt.Peers, attempt.Rank = slices.Clone(p.GPUs), slices.Clone(p.Peers), int(p.Rank)
	}
	return attempt, true
}
