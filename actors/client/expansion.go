package client

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/messages"
)

// DefineGraph names a function that adds calls to the graph that it runs in. fn returns a future in
// place of a value, and does not wait for it, so it holds no core while those calls run. Its own
// future gets that one's value. Only the calls that this value needs are run; to return a plain
// value, use [Ready].
//
// self is the function as it was called, with the same version, options and broadcast values.
// calls are the other functions that fn calls: an executor that serves this one serves them too.
// One that is defined later, as where two call each other, is named by a pointer to its variable.
func DefineGraph[In, Out any](name string, fn func(ctx context.Context, g *Graph, self Func[In, Out], in In) (Future[Out], error), calls ...Function) Func[In, Out] {
	return define(name, body[In, Out]{expand: fn, calls: slices.Clone(calls)})
}

var errWaitInFunction = errors.New("a function cannot wait for the calls that it adds; return their future, or pass it to another call")

// expansion collects the calls that a running function adds. Nothing is sent until it returns.
type expansion struct {
	mu    sync.Mutex
	calls []graphCall
	ended bool
}

func (e *expansion) add(c graphCall) (number uint64, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ended {
		return 0, errors.New("the function that was given this graph has returned")
	}
	e.calls = append(e.calls, c)
	return uint64(len(e.calls)), nil
}

func (e *expansion) end() []graphCall {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ended = true
	return e.calls
}

// expand is the call.Handler of a function of DefineGraph, once its argument is decoded.
func (f Func[In, Out]) expand(ctx context.Context, in In) ([]byte, error) {
	task := call.TaskOf(ctx)
	if task.Graph == nil {
		return nil, errors.New("this executor's function adds calls, so it runs only in a graph")
	}
	running := &task.Graph.Stage
	g := &Graph{expansion: new(expansion), local: task.Graph.Local, scope: task.Graph.Scope, stages: map[*variant]*stage{}}
	self := f
	self.id, self.options, self.variant, self.isSelf = *running.Function, optionsOf(running), new(variant), true
	future, err := f.body.expand(ctx, g, self, in)
	calls := g.expansion.end()
	var result argument
	if err == nil {
		result, err = future.term.argumentIn(g)
	}
	if err != nil {
		return encodeError(err), err
	}
	if len(result.parents) == 0 {
		return result.data, nil
	}
	combines := future.term.graph == nil
	if combines { // no call gives this value, so one more task puts it together
		plain := messages.Stage{Function: &messages.Function{Name: self.id.Name, Version: self.id.Version}}
		encoded, err := plain.Marshal()
		if err != nil {
			return nil, err
		}
		calls = append(calls, graphCall{stage: &stage{encoded: encoded}, argument: result})
	} else {
		calls = calls[:future.term.number]
	}
	task.Added = continuationOf(calls)
	task.Added.Tasks[len(task.Added.Tasks)-1].Node.ReturnsArgument = combines
	return nil, nil
}

// continuationOf makes tasks of the last call and of those that it needs.
func continuationOf(calls []graphCall) *call.Continuation {
	needed := make([]bool, len(calls))
	needed[len(calls)-1] = true
	for i := range slices.Backward(calls) {
		if needed[i] {
			for _, r := range calls[i].parents {
				for parent := r.First; parent <= r.Last; parent++ {
					needed[parent-1] = true
				}
			}
		}
	}
	added := &call.Continuation{Tasks: make([]messages.TaskInput, 0, len(calls)), Broadcasts: map[string][]byte{}}
	places := make([]uint64, len(calls))
	for i := range calls {
		if !needed[i] {
			continue
		}
		c := &calls[i]
		places[i] = uint64(len(added.Tasks) + 1)
		for k, r := range c.parents { // all of a range is needed, so it stays a range
			c.parents[k] = messages.TaskRange{First: places[r.First-1], Last: places[r.Last-1]}
		}
		task := messages.TaskInput{
			Prefer: c.prefer, Node: &messages.Node{Stage: c.stage.encoded, Estimate: c.stage.estimate, After: messages.PackRanges(c.parents), Place: places[i]},
		}
		if len(c.data) > 0 {
			task.Data = &messages.Data{Inline: c.data}
		}
		added.Tasks = append(added.Tasks, task)
		maps.Copy(added.Broadcasts, c.stage.broadcasts)
	}
	return added
}
