package client

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/muster/muster/actors/internal/tuning"
	"github.com/muster/muster/messages"
)

const (
	chunkTasks = 4096
	chunkBytes = 256 << 10
	// unsyncedBytes bounds the input that is kept for resending.
	unsyncedBytes = 16 << 20
	// taskOverhead is what a task costs beside its input.
	taskOverhead = 4
	// gatherTime lets a fast source fill a chunk; the first tasks of a burst do not wait for it.
	gatherTime = time.Millisecond
	// maxInputBytes bounds one task's arguments. The driver's lower limit fails only that task.
	maxInputBytes = 8 << 20
)

// inputBuffer packs tasks into chunks and keeps them until the driver has them on disk.
type inputBuffer struct {
	mu      sync.Mutex
	chunks  []*messages.TaskChunk // never changed once here
	held    int                   // their cost in bytes
	filling *messages.TaskChunk
	closed  bool
	broken  error
	// sealTaken is set once the last request has been handed out.
	sealTaken bool
	// changed, if not nil, is closed at the next change. Tasks that join a chunk which is
	// not yet full are a change only if eager is set.
	changed chan struct{}
	eager   bool
}

func newInputBuffer() *inputBuffer { return &inputBuffer{filling: new(messages.TaskChunk)} }

func chunkCost(c *messages.TaskChunk) int { return len(c.Inputs) + taskOverhead*c.Len() }

func (o *inputBuffer) watch() <-chan struct{} {
	if o.changed == nil {
		o.changed = make(chan struct{})
	}
	return o.changed
}

func (o *inputBuffer) notify() {
	if o.changed != nil {
		close(o.changed)
		o.changed = nil
	}
	o.eager = false
}

func (o *inputBuffer) add(ctx context.Context, task *messages.TaskInput) error {
	o.mu.Lock()
	defer o.mu.Unlock()
	if size := task.Size(); size > maxInputBytes {
		return fmt.Errorf("task %d has %d bytes of arguments, and the limit is %d; put them in a file", o.filling.Next()+1, size, maxInputBytes)
	}
	for o.held > unsyncedBytes && ctx.Err() == nil {
		changed := o.watch()
		o.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		o.mu.Lock()
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	o.filling.Add(task)
	if o.filling.Len() >= chunkTasks || len(o.filling.Inputs) >= chunkBytes {
		tuning.HeapFloor() // a source this fast makes garbage as fast
		o.cut()
		o.notify()
	} else if o.eager {
		o.notify()
	}
	return nil
}

func (o *inputBuffer) cut() {
	if o.filling.Len() > 0 {
		o.chunks = append(o.chunks, o.filling)
		o.held += chunkCost(o.filling)
		o.filling = &messages.TaskChunk{First: o.filling.Next()}
	}
}

// close ends the input, with the error that broke it off, if any.
func (o *inputBuffer) close(broken error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.cut()
	o.closed, o.broken = true, broken
	o.notify()
}

func (o *inputBuffer) inputError() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.broken
}

// sentWhole reports whether the driver may have all of an input that did not break off.
func (o *inputBuffer) sentWhole() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.sealTaken && o.broken == nil
}

// count returns the number of tasks so far, and whether that is all.
func (o *inputBuffer) count() (tasks uint64, closed bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.filling.Next(), o.closed
}

// forget drops the chunks that lie wholly below index synced.
func (o *inputBuffer) forget(synced uint64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.chunks) > 0 && o.chunks[0].Next() <= synced {
		o.held -= chunkCost(o.chunks[0])
		o.chunks[0] = nil
		o.chunks = o.chunks[1:]
		o.notify()
	}
}

// send passes on the tasks after the chunk that was sent last, if any, up to the seal.
func (o *inputBuffer) send(ctx context.Context, last *messages.TaskChunk, send func(*messages.SubmitRequest) error) {
	var next uint64
	if last != nil {
		next = last.Next()
	}
	var gathering <-chan time.Time
	for ctx.Err() == nil {
		request, changed := o.take(next, gathering == nil)
		if request == nil {
			select {
			case <-changed:
			case <-gathering:
				gathering = nil
			case <-ctx.Done():
			}
			continue
		}
		if send(request) != nil || request.Seal {
			return
		}
		next, gathering = request.Tasks.Next(), time.After(gatherTime)
	}
}

// take returns the request for the tasks from index next on or, with none ready, what to wait for.
func (o *inputBuffer) take(next uint64, partial bool) (*messages.SubmitRequest, <-chan struct{}) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if partial && (len(o.chunks) == 0 || o.filling.First <= next) {
		o.cut()
	}
	request := new(messages.SubmitRequest)
	for i := len(o.chunks) - 1; i >= 0 && o.chunks[i].First >= next; i-- {
		request.Tasks = o.chunks[i]
	}
	request.Seal = o.closed && (request.Tasks == nil || request.Tasks.Next() == o.filling.First)
	if o.sealTaken = o.sealTaken || request.Seal; request.Seal && o.broken != nil {
		request.Broken = o.broken.Error()
	}
	if request.Tasks == nil && !request.Seal {
		o.eager = partial
		return nil, o.watch()
	}
	return request, nil
}
