// Package call is where the client, which knows a Go function's types, meets the executor, which runs it.
package call

import (
	"context"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/actors/internal/retry"
	"github.com/muster/muster/actors/internal/shortage"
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
	// Graph is nil outside a graph. Inside one, a Handler that succeeds may set Added in place of a reply.
	Graph *Graph
	Added *Continuation
}

// Broadcast is a value that all of a job's tasks on one executor share.
type Broadcast struct {
	// Path is the file that holds its encoding.
	Path string

	mu     sync.Mutex
	loaded bool
	value  any
	err    error
}

var shortagePauses = retry.Pauses{First: 5 * time.Millisecond, Longest: 100 * time.Millisecond}

// Load reads and decodes the value once for all tasks. If the machine is short of descriptors or memory,
// it waits until that has passed or ctx ends; neither is remembered for other tasks.
func (b *Broadcast) Load(ctx context.Context, decode func([]byte) (any, error)) (any, error) {
	value, err := b.tryLoad(decode)
	if shortage.Is(err) {
		err = shortagePauses.While(ctx, shortage.Is, func() (err error) {
			value, err = b.tryLoad(decode)
			return err
		})
	}
	return value, err
}

func (b *Broadcast) tryLoad(decode func([]byte) (any, error)) (any, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.loaded {
		var data []byte
		if data, b.err = os.ReadFile(b.Path); b.err == nil {
			b.value, b.err = decode(data)
		}
		b.loaded = !shortage.Is(b.err)
	}
	return b.value, b.err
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
