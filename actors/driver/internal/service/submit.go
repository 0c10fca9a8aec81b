package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// inputSyncInterval is how long input gathers for one fsync while more is to come.
const inputSyncInterval = 20 * time.Millisecond

type submitStream = rpc.ServerStream[messages.SubmitRequest, messages.SubmitReply]

// inputProgress is the news that a submission's receiver has for its acknowledger.
type inputProgress struct {
	added   chan struct{}
	stalled chan error
}

// offer sends unless earlier news still waits.
func offer[T any](to chan<- T, news T) {
	select {
	case to <- news:
	default:
	}
}

// submit takes a job's input on one goroutine, and acknowledges what is on disk on another.
func (s *Service) submit(ctx context.Context, stream submitStream) error {
	first, err := stream.Recv()
	if err != nil {
		return err
	}
	job, err := s.create(first, nil)
	if err != nil {
		return coded(err)
	}
	defer s.attend(job)()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	progress := inputProgress{added: make(chan struct{}, 1), stalled: make(chan error, 1)}
	go func() {
		if err := s.receiveInput(ctx, first, stream, job, progress); err != nil {
			fail(err)
		}
	}()
	err = s.acknowledgeInput(ctx, stream, job, progress, first.Attached)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return coded(err)
}

// create finds a request's job, or makes it. fill, if not nil, gives a new job its input before
// the scheduler hears of it, which can then take both in one step.
func (s *Service) create(request *messages.SubmitRequest, fill func(*store.Job) error) (*store.Job, error) {
	spec := request.Spec
	if spec == nil {
		return nil, invalid("a submission must begin with the job's spec")
	}
	if err := validate(spec); err != nil {
		return nil, err
	}
	s.changing.Lock()
	defer s.changing.Unlock()
	if request.Resume || s.Store.JobByKey(spec.Key) != nil {
		return s.rejoin(spec)
	}
	if spec.After != 0 {
		if _, err := s.Find(&messages.JobRef{ID: spec.After}); err != nil {
			return nil, err
		}
	}
	job, created, err := s.Store.Create(*spec)
	if !created {
		return job, err
	}
	if fill != nil {
		if err = fill(job); err != nil {
			s.attend(job)() // starts the wait for a submitter
		}
	}
	s.Backend.Open(job)
	return job, err
}

// rejoin finds the job that has a spec's key, unless it runs another command, whose results would
// pass for this one's.
func (s *Service) rejoin(spec *messages.JobSpec) (*store.Job, error) {
	job, err := s.Find(&messages.JobRef{Key: spec.Key})
	if err != nil || spec.Work.Command == nil {
		return job, err
	}
	if first := job.Spec().Work.Command; first == nil || !slices.Equal(first.Words, spec.Work.Command.Words) {
		return nil, rpc.Errorf(rpc.ErrRefused, "the key %q belongs to job %d, which does not run this command; choose another key", spec.Key, job.ID())
	}
	return job, nil
}

func (s *Service) receiveInput(ctx context.Context, request *messages.SubmitRequest, stream submitStream, job *store.Job, progress inputProgress) error {
	for {
		err := s.whenRoom(ctx, func() error {
			err := addInput(ctx, job, request)
			if errors.Is(err, store.ErrFull) {
				offer(progress.stalled, err)
			}
			return err
		})
		offer(progress.added, struct{}{})
		if errors.Is(err, store.ErrEnded) || err == nil && request.Seal {
			return nil
		} else if err != nil {
			return err
		}
		if request, err = stream.Recv(); err != nil {
			return fmt.Errorf("the input broke off: %w", err)
		}
	}
}

// addInput may be repeated.
func addInput(ctx context.Context, job *store.Job, request *messages.SubmitRequest) error {
	if job.Summary().Sealed {
		return nil // a repeat; the acknowledgement says whether the job is whole
	}
	if request.Tasks != nil {
		if err := validateCount(job.Spec(), request.Tasks.Next()); err != nil {
			return errors.Join(err, job.Seal(err.Error()))
		}
		if err := job.AppendTasks(ctx, request.Tasks); err != nil {
			return err
		}
	}
	if !request.Seal {
		return nil
	}
	return job.Seal(request.Broken)
}

func (s *Service) acknowledgeInput(ctx context.Context, stream submitStream, job *store.Job, progress inputProgress, attached bool) error {
	misfit, err := s.Backend.Misfit(ctx, job.Run(), 1)
	if err != nil {
		return err
	}
	if err := stream.Send(&messages.SubmitReply{Job: job.ID(), Misfit: misfit}); err != nil {
		return err
	}
	closed := func(s store.Summary) bool { return s.Sealed || s.End != nil }
	for {
		gather, cancel := context.WithTimeout(ctx, inputSyncInterval)
		if attached {
			<-gather.Done()
		} else {
			_ = job.Wait(gather, closed) // whatever else is wrong shows below
		}
		if cancel(); ctx.Err() != nil {
			return ctx.Err()
		}
		summary := job.Summary()
		if err := s.whenRoom(ctx, s.Store.Sync); err != nil {
			return err
		}
		reply := &messages.SubmitReply{Job: job.ID(), Synced: summary.Tasks, Durable: true, Done: closed(summary), Broken: summary.Broken}
		if reply.Done && job.Spec().Scheduling.Gang {
			if reply.Misfit, err = s.Backend.Misfit(ctx, job.Run(), int(summary.Tasks)); err != nil {
				return err
			}
		}
		if err := stream.Send(reply); err != nil || reply.Done {
			return err
		}
		select {
		case <-progress.added:
		case cause := <-progress.stalled:
			if err := stream.Send(&messages.SubmitReply{Job: job.ID(), Misfit: cause.Error()}); err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// submitters counts the streams that feed each unsealed job, and times those that have none.
type submitters struct {
	mu      sync.Mutex
	streams map[uint64]int
	timers  map[uint64]*time.Timer
	stopped bool
}

// attend notes that a job has a submitter, until the returned function is called.
func (s *Service) attend(job *store.Job) (leave func()) {
	t, id := &s.submitters, job.ID()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.streams == nil {
		t.streams, t.timers = map[uint64]int{}, map[uint64]*time.Timer{}
	}
	t.streams[id]++
	if timer := t.timers[id]; timer != nil {
		timer.Stop()
		delete(t.timers, id)
	}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		if t.streams[id]--; t.streams[id] > 0 {
			return
		}
		delete(t.streams, id)
		if summary := job.Summary(); !summary.Sealed && summary.End == nil && !t.stopped {
			t.timers[id] = time.AfterFunc(s.AbandonAfter, func() { s.abandon(job) })
		}
	}
}

func (s *Service) abandon(job *store.Job) {
	if s.submitters.attended(job.ID()) {
		return
	}
	defer s.attend(job)() // if the seal cannot be written, this times it again
	reason := fmt.Sprintf("its input broke off after %d tasks: the submitter was gone for %v; submit it again", job.Summary().Tasks, s.AbandonAfter)
	if err := job.Seal(reason); err == nil {
		s.Log.Warn().Uint64("job", job.ID()).Msg(reason)
	}
}

func (t *submitters) attended(id uint64) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.streams[id] > 0
}

func (t *submitters) stop() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopped = true
	for _, timer := range t.timers {
		timer.Stop()
	}
}
