// Package call is where the client, which knows a Go function's types, meets the executor, which runs it.
package call

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/muster/muster/messages"
)

// Handler runs a function on its encoded argument. With an error, reply holds the encoded error.
type Handler func(ctx context.Context, argument []byte) (reply []byte, err error)

// Registry holds the functions that an executor serves. The zero value is empty; so is nil.
type Registry struct {
	mu      sync.Mutex
	entries map[string]entry
}

type entry struct {
	function messages.Function
	handler  Handler
}

// Add serves a function, in place of any with the same name and version.
func (r *Registry) Add(f messages.Function, h Handler) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.entries == nil {
		r.entries = map[string]entry{}
	}
	r.entries[f.Capability()] = entry{f, h}
}

// Remove stops serving a function.
func (r *Registry) Remove(f messages.Function) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.entries, f.Capability())
}

// Find returns the handler of a function, or nil.
func (r *Registry) Find(f *messages.Function) Handler {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.entries[f.Capability()].handler
}

// List names the functions, in order.
func (r *Registry) List() []messages.Function {
	if r == nil {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	var functions []messages.Function
	for _, key := range slices.Sorted(maps.Keys(r.entries)) {
		functions = append(functions, r.entries[key].function)
	}
	return functions
}

// Task is what a running function may learn about its attempt.
type Task struct {
	Job, Number    uint64
	Attempt        int
	Host, Executor string
	Placement      *messages.Placement
	Broadcasts     map[string]*Broadcast
}

// Broadcast is a value that all of a job's tasks on one executor share.
type Broadcast struct {
	// Path is the file that holds its encoding.
	Path string
	// Decode guards Value and Err, which the first task that asks for the value fills in.
	Decode sync.Once
	Value  any
	Err    error
}

type taskKey struct{}

// WithTask attaches a task to the context that its function gets.
func WithTask(ctx context.Context, task *Task) context.Context {
	return context.WithValue(ctx, taskKey{}, task)
}

// TaskOf returns the task of a function's context, or nil.
func TaskOf(ctx context.Context) *Task {
	task, _ := ctx.Value(taskKey{}).(*Task)
	return task
}
