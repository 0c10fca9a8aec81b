package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/blob"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// submission streams a job's input to the driver, and again whatever a restart of the driver lost.
type submission struct {
	client *Client
	spec   jobSpec
	input  *inputBuffer
	submitOptions
	// outgoing belongs to the producer.
	outgoing outgoing

	id      atomic.Uint64
	durable atomic.Bool
	// unhurried is ended by hurry, once somebody waits for Job.Accepted and so for all input to be taken.
	unhurried context.Context
	hurry     context.CancelFunc
	// misfit and broken are the driver's latest words on the job.
	misfit, broken string
	// synced counts the tasks that are on its disk.
	synced uint64
	// base, the tasks that an append comes after, is set by the time that opened is closed.
	base uint64
	// ampleBytes is SubmitReply's, and is set by then too.
	ampleBytes uint64
	onDoneKey  atomic.Pointer[string]

	opened chan struct{} // closed once the job exists
	done   chan struct{} // closed once err is set
	err    error
	// failed ends, with the cause, if the driver cannot be given the input.
	failed context.Context
}

// producer gives a job's tasks to add, and stops when that returns an error.
type producer func(ctx context.Context, s *submission, add func(*messages.TaskInput) error) error

// submitOptions says what becomes of a job apart from its submission.
type submitOptions struct {
	// attached is set if nobody will wait for Job.Accepted.
	attached bool
	// keyed is set if the caller knows the job's key, and so can supply the rest of its input later.
	keyed bool
	// appending, if not nil, adds the tasks to a job that exists.
	appending *messages.ChangeRequest
	// watch is set for a function's job on a cluster.
	watch *executorWatch
}

// submit returns once the job exists; its input goes on flowing until caller ends.
func (c *Client) submit(caller context.Context, spec jobSpec, o submitOptions, produce producer) (*Job, error) {
	job := &Job{client: c, ref: messages.JobRef{Key: spec.Key}}
	failed, fail := context.WithCancelCause(context.Background())
	s := &submission{client: c, spec: spec, input: newInputBuffer(), submitOptions: o, opened: make(chan struct{}), done: make(chan struct{}), failed: failed}
	s.unhurried, s.hurry = context.WithCancel(context.Background())
	job.submission = s
	s.durable.Store(o.appending != nil)
	ctx, cancel := c.bound(caller)
	go func() {
		defer close(s.done)
		defer cancel()
		if s.err = c.persist(ctx, func(reached func()) error { return s.converse(ctx, reached) }); s.err != nil {
			fail(s.err)
		} else if s.broken != "" {
			s.err = cmp.Or(s.input.inputError(), errors.New(s.broken))
		}
		if s.err != nil && caller.Err() != nil && !o.keyed && !o.attached && !s.input.sentWhole() {
			job.abandon()
		}
	}()
	// Started last, this tends to run first, so that a small job travels whole in the first request.
	go func() {
		s.outgoing.s, s.outgoing.ctx = s, ctx
		s.input.close(s.outgoing.finish(produce(ctx, s, s.outgoing.add)))
	}()
	select {
	case <-s.opened:
	case <-failed.Done():
		return nil, context.Cause(failed)
	}
	if c.IsLocal() {
		for _, before := range spec.after {
			go job.failWith(before, fail)
		}
	}
	return job, nil
}

// failWith ends a local job if the one that it runs after does not succeed. On a cluster it would
// wait for a retry, which a local job cannot have.
func (j *Job) failWith(before *Job, fail context.CancelCauseFunc) {
	if status, err := before.Wait(context.Background()); err == nil && status.State != Succeeded {
		fail(fmt.Errorf("%w: job %d had to succeed first, and its state is %s", ErrIncomplete, status.ID, status.State))
		j.abandon()
	}
}

// converse runs one connection's worth of the submission.
func (s *submission) converse(ctx context.Context, reached func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := rpc.Open(ctx, s.client.conn, api.Submit)
	if err != nil {
		return err
	}
	// A failed Send is explained by the next Recv.
	first, _ := s.input.take(0, true)
	first = cmp.Or(first, new(messages.SubmitRequest))
	first.Spec, first.Resume, first.Attached = s.spec.JobSpec, s.durable.Load(), s.attached
	if s.appending != nil {
		first.Spec, first.Append = nil, s.appending
	}
	if before := s.spec.after; len(before) > 0 {
		first.AfterSubmitted = before[0].ref.Submitted
	}
	if next := first.Tasks; stream.Send(first) == nil && !first.Seal {
		go s.input.send(ctx, next, stream.Send)
	}
	for {
		reply, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return errors.New("the driver ended the submission without accepting it")
		} else if err != nil {
			return err
		}
		reached()
		s.note(reply)
		if reply.Done {
			s.broken = reply.Broken
			return nil
		}
	}
}

func (s *submission) note(reply *messages.SubmitReply) {
	if reply.Misfit != "" && reply.Misfit != s.misfit {
		s.misfit = reply.Misfit
		if s.watch != nil {
			s.watch.waits(reply.Job, reply.Misfit)
		} else {
			s.client.log.Warn().Msgf("job %d waits: %s", reply.Job, reply.Misfit)
		}
	}
	if reply.Durable {
		s.durable.Store(true)
	}
	s.synced = max(s.synced, reply.Synced)
	s.input.forget(reply.Synced)
	if reply.OnDoneKey != "" {
		s.onDoneKey.Store(&reply.OnDoneKey)
	}
	if s.id.Swap(reply.Job) == 0 {
		if s.base, s.ampleBytes = reply.Base, reply.AmpleBytes; reply.Warning != "" {
			s.client.log.Warn().Msg(reply.Warning)
		}
		close(s.opened)
	}
}

func (s *submission) awaitOpening(ctx context.Context) error {
	select {
	case <-s.opened:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// blobs is the way to upload to the job, once that exists.
func (s *submission) blobs() blob.Remote {
	var mu sync.Mutex
	waiting := delayNotice{warn: func(reason error) { s.client.log.Warn().Msgf("job %d waits: %v", s.id.Load(), reason) }}
	remote := s.client.blobs(messages.JobRef{Key: s.spec.Key})
	remote.MayReturn = func() bool { return !s.durable.Load() }
	remote.TasksSent = func() uint64 {
		tasks, _ := s.input.count()
		return tasks
	}
	remote.Waiting = func(reason error) {
		mu.Lock()
		defer mu.Unlock()
		waiting.note(reason)
	}
	return remote
}

// upload stores a blob with the job, once that exists. Unlike outgoing.send it waits, and any goroutine may call it.
func (s *submission) upload(ctx context.Context, data *messages.Data, content io.ReaderAt) error {
	if err := s.awaitOpening(ctx); err != nil {
		return err
	}
	remote, header := s.blobs(), headerOf(data)
	if header.Block = s.readsBlocks(); header.Block && s.unhurried.Err() == nil {
		paced, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(s.unhurried, cancel)()
		header.Paced = true
		if err := remote.Upload(paced, header, content); err == nil || s.unhurried.Err() == nil {
			return err
		}
		header.Paced = false
	}
	return remote.Upload(ctx, header, content)
}

func (s *submission) readsBlocks() bool {
	return s.spec.Work.Command != nil && s.spec.Work.Command.Pipe
}

// retryIfLost treats a missing job as a driver that is not back yet, if the job was never on disk.
func retryIfLost(err error, durable bool) error {
	if !durable && errors.Is(err, rpc.ErrNotFound) {
		return fmt.Errorf("%w: %w", rpc.ErrUnreachable, err)
	}
	return err
}
