package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/messages"
)

// Func is a named Go function that can run as tasks. Its methods return changed copies.
//
// Arguments and results travel as CBOR, in this process too: exported fields are sent, under the
// names of their cbor or json tags, and functions and channels cannot be.
type Func[In, Out any] struct {
	id         messages.Function
	body       *body[In, Out]
	options    JobOptions
	prefer     func(In) []string
	broadcasts []BroadcastValue
	in         codec[In]
	out        codec[Out]
	// variant is new in each changed copy, so that a graph can tell whether it has seen this one.
	variant *variant
	// isSelf is set for the copy that a function of DefineGraph is given. Its id is the running task's.
	isSelf bool
}

// variant has a size, so that each has an address of its own.
type variant struct{ _ byte }

// body is what all copies of a Func share. It has fn or, from DefineGraph, expand.
type body[In, Out any] struct {
	// serial tells definitions apart that share a name.
	serial uint64
	fn     func(context.Context, In) (Out, error)
	expand func(context.Context, *Graph, Func[In, Out], In) (Future[Out], error)
	calls  []Function
}

var definitions atomic.Uint64

func define[In, Out any](name string, b body[In, Out]) Func[In, Out] {
	b.serial = definitions.Add(1)
	return Func[In, Out]{id: messages.Function{Name: name}, body: &b, in: newCodec[In](), out: newCodec[Out](), variant: new(variant)}
}

// check refuses a function that cannot run anywhere.
func (f *Func[In, Out]) check() error {
	if f.id.Name == "" || f.body == nil || f.body.fn == nil && f.body.expand == nil {
		return errors.New("a Func must come from Define, with a name and a function")
	}
	if err := cmp.Or(f.in.refusal, f.out.refusal); err != nil {
		return fmt.Errorf("%s cannot run: %w", f.id.Label(), err)
	}
	return nil
}

// Define names a function. Executors offer it under that name, so the name should not change.
// The context is cancelled when the task is, or times out; the task holds its core until fn returns.
func Define[In, Out any](name string, fn func(context.Context, In) (Out, error)) Func[In, Out] {
	return define(name, body[In, Out]{fn: fn})
}

// Version restricts the function's tasks to executors that define it with the same version.
func (f Func[In, Out]) Version(version string) Func[In, Out] {
	f.id.Version, f.variant = version, new(variant)
	return f
}

// With sets how jobs of the function are scheduled, or what its calls in a Graph need.
func (f Func[In, Out]) With(options JobOptions) Func[In, Out] {
	f.options, f.variant = options, new(variant)
	return f
}

// Prefer names the hosts on which the task with a given input would best run.
func (f Func[In, Out]) Prefer(hosts func(In) []string) Func[In, Out] {
	f.prefer = hosts
	return f
}

// Given supplies the values that tasks read with Broadcast.Get.
func (f Func[In, Out]) Given(values ...BroadcastValue) Func[In, Out] {
	f.broadcasts, f.variant = slices.Concat(f.broadcasts, values), new(variant)
	return f
}

// Function is any Func, whatever its types.
type Function interface {
	definition() (messages.Function, call.Handler)
	// origin identifies the definition, and lists the functions that it is declared to call.
	origin() (serial uint64, calls []Function)
}

func (f Func[In, Out]) origin() (uint64, []Function) {
	if f.body == nil {
		return 0, nil
	}
	return f.body.serial, f.body.calls
}

func (f Func[In, Out]) definition() (messages.Function, call.Handler) {
	f.broadcasts = nil // an executor has no use for the values
	return f.id, func(ctx context.Context, argument []byte) ([]byte, error) {
		var in In
		if err := decode(argument, &in); err != nil {
			return nil, fmt.Errorf("the argument does not suit this executor's function (if its types have changed, give it a new Version): %w", err)
		}
		if f.body.expand != nil {
			return f.expand(ctx, in)
		}
		out, err := f.body.fn(ctx, in)
		if err != nil {
			return encodeError(err), err
		}
		reply, err := f.out.encode(&out)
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
