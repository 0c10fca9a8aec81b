package client

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/messages"
)

// Future is a value that may not have been computed yet. It comes from a call in a [Graph], or from
// [Ready], [All] or [Both]. It may be copied, used by any goroutine, and passed to any number of calls.
type Future[T any] struct{ term *term }

// A term is a Future without its type: a call, a list of terms, a plain value, or a mistake.
type term struct {
	// graph and number are set for a call. Calls count from 1.
	graph  *Graph
	number uint64
	// parts is not nil for a list.
	parts []*term
	// value is a plain value's encoding or, once a call has ended, its result.
	value messages.Data
	// err says why the call or the value could not be made.
	err error

	// The graph's futures.mu guards these, and a call's value.
	ended   bool
	failure *messages.TaskResult
	// awaited is made by the first Get that has to wait, and is closed when the call ends.
	awaited chan struct{}
}

var (
	errZeroFuture = errors.New("a Future must come from a call, Ready, All or Both")
	errOtherGraph = errors.New("a future of one graph cannot be used in another; pass the value that Get returns")
)

// typeChecks has the typeCheck of each reflect.Type that Ready has been given.
var typeChecks sync.Map

// Ready is a future that has its value already. The value is encoded at once.
func Ready[T any](value T) Future[T] {
	t := reflect.TypeFor[T]()
	checked, known := typeChecks.Load(t)
	if !known {
		checked, _ = typeChecks.LoadOrStore(t, checkType(t))
	}
	encoded, err := codec[T]{checked.(typeCheck)}.encode(&value)
	if err != nil {
		err = fmt.Errorf("the value given to Ready cannot be encoded: %w", err)
	}
	return Future[T]{&term{value: messages.Data{Inline: encoded}, err: err}}
}

// All is the future of the values of futures, in their order. It costs no task.
func All[T any](futures ...Future[T]) Future[[]T] {
	parts := make([]*term, len(futures))
	for i, future := range futures {
		parts[i] = future.term
	}
	return Future[[]T]{&term{parts: parts}}
}

// Pair is two values of any types. For more, put a Pair or a struct in a Pair.
type Pair[A, B any] struct {
	_      struct{} `cbor:",toarray"`
	First  A
	Second B
}

// Both is the future of the values of two futures. It costs no task.
func Both[A, B any](first Future[A], second Future[B]) Future[Pair[A, B]] {
	return Future[Pair[A, B]]{&term{parts: []*term{first.term, second.term}}}
}

// Get waits for the value. The end of ctx ends only the wait. If the call has failed, the error is
// its *TaskError; if it did not run because another has failed, the error wraps that one's.
func (f Future[T]) Get(ctx context.Context) (value T, err error) {
	var template call.Template
	calls, err := f.term.flatten(&template, nil)
	if err != nil {
		return value, err
	}
	encoded := template.Plain()
	if len(calls) > 0 {
		results := make([][]byte, len(calls))
		for i, t := range calls {
			if t.graph.futures == nil {
				return value, errWaitInFunction
			}
			if results[i], err = t.graph.futures.get(ctx, t); err != nil {
				return value, err
			}
		}
		if encoded, err = call.Fill(template.Encode(), results); err != nil {
			return value, err
		}
	}
	if err := decode(encoded, &value); err != nil {
		return value, fmt.Errorf("the result does not suit this function: %w", err)
	}
	return value, nil
}

// flatten adds a term to a template, and appends to calls those whose results fill it.
func (t *term) flatten(template *call.Template, calls []*term) (_ []*term, err error) {
	switch {
	case t == nil:
		return nil, errZeroFuture
	case t.err != nil:
		return nil, t.err
	case t.graph != nil:
		template.Result()
		return append(calls, t), nil
	case t.parts == nil:
		template.Literal(t.value.Inline)
		return calls, nil
	}
	template.Array(len(t.parts))
	for _, part := range t.parts {
		if calls, err = part.flatten(template, calls); err != nil {
			return nil, err
		}
	}
	return calls, nil
}

// argument is what a call is given: an encoded value or, if it has parents, an encoded call.Template.
type argument struct {
	data    []byte
	parents []messages.TaskRange
}

// argumentIn turns a term into the argument of a call in g.
func (t *term) argumentIn(g *Graph) (argument, error) {
	var template call.Template
	calls, err := t.flatten(&template, make([]*term, 0, 4)) // a constant size stays on the stack
	if err != nil || len(calls) == 0 {
		return argument{data: template.Plain()}, err
	}
	var parents []messages.TaskRange
	for _, parent := range calls {
		if parent.graph != g {
			return argument{}, errOtherGraph
		}
		parents = appendTask(parents, parent.number)
	}
	return argument{data: template.Encode(), parents: parents}, nil
}

// appendTask adds a task to a list of ranges, which keeps the order of use.
func appendTask(ranges []messages.TaskRange, number uint64) []messages.TaskRange {
	if last := len(ranges) - 1; last >= 0 && ranges[last].Last+1 == number {
		ranges[last].Last++
		return ranges
	}
	return append(ranges, messages.TaskRange{First: number, Last: number})
}
