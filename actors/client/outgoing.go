package client

import (
	"context"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/muster/muster/actors/internal/blob"
	"github.com/muster/muster/messages"
)

const (
	// heldSteps and heldBytes bound the uploads and tasks that wait in an outgoing.
	heldSteps, heldBytes = 1 << 14, 2 * maxInputBytes
	// rememberedFiles bounds the names by which an outgoing knows a file that it has sent.
	rememberedFiles = 1 << 16
)

// outgoing lets a producer go on to the next tasks while the blobs of earlier ones are still on their way. A task
// reaches the driver only after all that was sent before it. Only the producer's goroutine may call its methods.
type outgoing struct {
	s   *submission
	ctx context.Context
	// The rest is set with the first upload.
	sender *blob.Sender
	sent   map[string]bool
	steps  chan outgoingStep
	room   *semaphore.Weighted
	// held counts the steps that have not been passed. It never returns to 0 after a failure.
	held atomic.Int64
	// stop ends ctx, with the failure as its cause. released is closed once no more steps are passed.
	stop     context.CancelCauseFunc
	released chan struct{}
}

// outgoingStep is an upload to wait for, with the start of its error, or else an encoded task to pass on.
type outgoingStep struct {
	receipt *blob.Receipt
	blame   string
	task    []byte
}

// send starts an upload. Its error, after blame, is returned by a later call or by finish.
func (o *outgoing) send(source blob.Source, blame string) error {
	if o.sender == nil {
		if err := o.s.awaitOpening(o.ctx); err != nil {
			return err
		}
		o.start()
	}
	if o.s.client.IsLocal() { // the upload is over when Send returns, and a local store needs each one repeated
		return blamed(blame, o.sender.Send(source).Wait())
	}
	if o.sent[source.Name] {
		return nil
	}
	if len(o.sent) == rememberedFiles {
		clear(o.sent)
	}
	o.sent[source.Name] = true
	return o.hold(outgoingStep{receipt: o.sender.Send(source), blame: blame})
}

func blamed(blame string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", blame, err)
}

func (o *outgoing) start() {
	o.ctx, o.stop = context.WithCancelCause(o.ctx)
	o.sender, o.sent = o.s.blobs().NewSender(o.ctx), map[string]bool{}
	if !o.s.client.IsLocal() {
		o.steps, o.room, o.released = make(chan outgoingStep, heldSteps), semaphore.NewWeighted(heldBytes), make(chan struct{})
		go o.release()
	}
}

// add passes a task on, at once if it has nothing to wait for.
func (o *outgoing) add(task *messages.TaskInput) error {
	if o.held.Load() == 0 {
		return o.s.input.add(o.ctx, task)
	}
	encoded, err := task.Marshal()
	if err != nil {
		return err
	}
	if o.room.Acquire(o.ctx, min(int64(len(encoded)), heldBytes)) != nil {
		return context.Cause(o.ctx)
	}
	return o.hold(outgoingStep{task: encoded})
}

func (o *outgoing) hold(step outgoingStep) error {
	o.held.Add(1)
	select {
	case o.steps <- step:
	case <-o.ctx.Done():
	}
	return context.Cause(o.ctx)
}

// release passes the steps in order. After a failure it breaks the input off itself, since the producer may
// be waiting for its source.
func (o *outgoing) release() {
	defer close(o.released)
	for step := range o.steps {
		if err := o.pass(step); err != nil {
			o.stop(err)
			o.s.input.close(context.Cause(o.ctx))
			return
		}
		o.held.Add(-1)
	}
}

func (o *outgoing) pass(step outgoingStep) error {
	if step.receipt != nil {
		return blamed(step.blame, step.receipt.Wait())
	}
	defer o.room.Release(min(int64(len(step.task)), heldBytes))
	var task messages.TaskInput
	if err := task.Unmarshal(step.task); err != nil {
		return err
	}
	return o.s.input.add(o.ctx, &task)
}

// finish waits for all that is on its way. It returns the earliest failure, given the producer's own.
func (o *outgoing) finish(produced error) error {
	if o.sender == nil {
		return produced
	}
	defer o.stop(nil)
	if o.steps != nil {
		o.sender.Flush()
		close(o.steps)
		if <-o.released; o.held.Load() > 0 {
			return context.Cause(o.ctx)
		}
	}
	return produced
}
