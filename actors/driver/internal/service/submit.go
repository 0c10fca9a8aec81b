package service

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/journal"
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
	var in inputStream
	if first.Append != nil {
		in, err = s.openAppend(ctx, first.Append)
	} else {
		in.job, err = s.create(ctx, first, true)
	}
	if err != nil {
		return coded(err)
	}
	defer s.Tell(control.SubmitterLeft{Job: idOf(in.job)})
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	progress := inputProgress{added: make(chan struct{}, 1), stalled: make(chan error, 1)}
	go func() {
		if err := s.receiveInput(ctx, first, stream, in, progress); err != nil {
			fail(err)
		}
	}()
	err = s.acknowledgeInput(ctx, stream, in, progress, first.Attached)
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return coded(err)
}

// create finds a request's job, or makes it. With attended, the caller counts as the job's
// submitter until it sends SubmitterLeft.
func (s *Service) create(ctx context.Context, request *messages.SubmitRequest, attended bool) (*store.Job, error) {
	spec := request.Spec
	if spec == nil {
		return nil, invalid("a submission must begin with the job's spec")
	}
	if err := control.CheckSpec(spec); err != nil {
		return nil, err
	}
	s.creating.Lock()
	defer s.creating.Unlock()
	if request.Resume || s.Store.JobByKey(spec.Key) != nil {
		job, err := s.rejoin(spec)
		if err == nil && !request.Resume { // a crash may have come between the two jobs
			err = s.createOnDone(ctx, job)
		}
		if err == nil && attended {
			s.Tell(control.SubmitterJoined{Job: idOf(job)})
		}
		return job, err
	}
	if err := s.checkDependencies(spec, request.AfterSubmitted); err != nil {
		return nil, err
	}
	job, _, err := s.Store.Create(*spec)
	if err != nil {
		return nil, err
	}
	if err := s.createOnDone(ctx, job); err != nil {
		s.open(job, false) // it has no task, and is abandoned unless its submitter tries again
		return nil, err
	}
	// The control takes a job and its first tasks in one step. Blocks need its leave, so they come later.
	if !control.ReadsBlocks(spec) {
		_ = s.addInput(ctx, inputStream{job: job}, request) // if this fails, it is done again and the error shows then
	}
	s.open(job, attended)
	return job, nil
}

// open hands a new job to the control.
func (s *Service) open(job *store.Job, attended bool) {
	opened := journal.Open(s.Store, job, control.Submitted, s.Tell)
	opened.Attended = attended
	s.Tell(opened)
}

func (s *Service) tellInput(job *store.Job) { s.Tell(journal.InputOf(job)) }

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

func (s *Service) receiveInput(ctx context.Context, request *messages.SubmitRequest, stream submitStream, in inputStream, progress inputProgress) error {
	for {
		err := storePauses.While(ctx, mustWait, func() error {
			err := s.addInput(ctx, in, request)
			if errors.Is(err, store.ErrFull) {
				s.Tell(control.OutOfRoom{Job: idOf(in.job), Reason: err.Error()})
				offer(progress.stalled, err)
			}
			return err
		})
		s.tellInput(in.job)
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
func (s *Service) addInput(ctx context.Context, in inputStream, request *messages.SubmitRequest) (err error) {
	job, chunk := in.job, in.shift(request.Tasks)
	if chunk != nil {
		if err := control.CheckSize(job.Spec(), chunk.Next()); err != nil {
			return errors.Join(err, job.SealAfter(in.appends, err.Error()))
		}
	}
	if now := job.Summary(); now.Sealed || now.Appends != in.appends || job.Spec().AfterEach != 0 {
		return nil // a repeat; the acknowledgement says whether the job is whole
	}
	if chunk != nil {
		if control.ReadsBlocks(job.Spec()) {
			if chunk, err = s.spillBlocks(ctx, job, chunk); err != nil {
				return err
			}
		}
		if err := job.AppendTasks(ctx, chunk); err != nil {
			return err
		}
	}
	if !request.Seal {
		return nil
	}
	return job.SealAfter(in.appends, request.Broken)
}

func (s *Service) misfit(ctx context.Context, job *store.Job) (string, error) {
	return Ask(ctx, s, func(c *control.Control) string { return c.Misfit(idOf(job)) })
}

func (s *Service) acknowledgeInput(ctx context.Context, stream submitStream, in inputStream, progress inputProgress, attached bool) error {
	job := in.job
	capacity := uint64(0)
	if job.Spec().Work.Python != nil { // only its submitter cares, and finding out may ask the disk
		capacity = job.Room().Capacity
	}
	greeting, err := Ask(ctx, s, func(c *control.Control) *messages.SubmitReply {
		return &messages.SubmitReply{
			Job: job.ID(), Misfit: c.Misfit(idOf(job)), Warning: c.PoolWarning(job.Spec().Scheduling.Pool), AmpleBytes: c.AmpleBytes(capacity),
		}
	})
	if err != nil {
		return err
	}
	greeting.Base, greeting.OnDoneKey = in.base, onDoneSpec(job).Key
	if err := stream.Send(greeting); err != nil {
		return err
	}
	for {
		gather, cancel := context.WithTimeout(ctx, inputSyncInterval)
		if attached {
			<-gather.Done()
		} else {
			_ = job.Wait(gather, in.isClosed) // whatever else is wrong shows below
		}
		if cancel(); ctx.Err() != nil {
			return ctx.Err()
		}
		summary := job.Summary()
		if err := s.sync(ctx); err != nil {
			return err
		}
		reply := &messages.SubmitReply{Job: job.ID(), Synced: summary.Tasks - summary.Spawned - in.base, Durable: true, Done: in.isClosed(summary)}
		if reply.Broken, err = in.broken(summary); err != nil {
			return err
		}
		if reply.Done && job.Spec().Scheduling.Gang {
			s.tellInput(job) // the receiver may not have said so yet
			if reply.Misfit, err = s.misfit(ctx, job); err != nil {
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
