package service

import (
	"cmp"
	"context"
	"slices"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// findOwn finds a job that the requester may change.
func (s *Service) findOwn(request *messages.ChangeRequest, verb string) (*store.Job, error) {
	job, err := s.Find(&request.Job)
	if err != nil {
		return nil, err
	}
	// The owner of a damaged job is not known.
	if owner := job.Spec().User; owner != "" && owner != request.User && !request.Force {
		return nil, rpc.Errorf(rpc.ErrRefused, "job %d was submitted by %s; use --force to %s it anyway", job.ID(), owner, verb)
	}
	return job, nil
}

func hasEnded(s store.Summary) bool { return s.End != nil }

// settled returns a job's status once the job has ended and that is on disk.
func (s *Service) settled(ctx context.Context, job *store.Job) (*messages.JobStatus, error) {
	var ended store.Summary
	if err := job.Wait(ctx, func(now store.Summary) bool { ended = now; return hasEnded(now) }); err != nil {
		return nil, coded(err)
	}
	status := jobStatus(job, ended, 0)
	return &status, coded(s.whenRoom(ctx, s.Store.Sync))
}

func (s *Service) wait(ctx context.Context, ref *messages.JobRef) (*messages.JobStatus, error) {
	job, err := s.Find(ref)
	if err != nil {
		return nil, err
	}
	return s.settled(ctx, job)
}

func (s *Service) cancel(ctx context.Context, request *messages.ChangeRequest) (*messages.JobStatus, error) {
	s.changing.Lock() // the backend must have been told of the job
	job, err := s.findOwn(request, "cancel")
	if err == nil {
		s.Backend.Cancel(job.Run(), "cancelled by "+request.User, request.Kill)
	}
	s.changing.Unlock()
	if err != nil {
		return nil, err
	}
	return s.settled(ctx, job)
}

func (s *Service) retry(ctx context.Context, request *messages.ChangeRequest) (*messages.JobStatus, error) {
	job, err := s.reopen(request)
	if err != nil {
		return nil, coded(err)
	}
	if err := s.whenRoom(ctx, s.Store.Sync); err != nil {
		return nil, coded(err)
	}
	return s.Job(ctx, &messages.JobRef{ID: job.ID()})
}

func (s *Service) reopen(request *messages.ChangeRequest) (*store.Job, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	job, err := s.findOwn(request, "retry")
	if err != nil {
		return nil, err
	}
	spec, summary := retrySpec(*job.Spec(), request), job.Summary()
	switch {
	case summary.End == nil:
		return nil, rpc.Errorf(rpc.ErrRefused, "job %d has not ended; wait for it or cancel it first", job.ID())
	case spec.Work.Command == nil && spec.Work.Function == nil: // it is damaged
		return nil, rpc.Errorf(rpc.ErrRefused, "%s", summary.End.Reason)
	case summary.End.State == messages.JobSucceeded:
		return nil, rpc.Errorf(rpc.ErrRefused, "job %d has succeeded, so there is nothing to retry", job.ID())
	case !summary.Sealed || summary.Broken != "" && summary.Succeeded == summary.Tasks:
		return nil, rpc.Errorf(rpc.ErrRefused, "job %d never got all of its input; submit it again", job.ID())
	case spec.Scheduling.Gang && summary.Succeeded > 0 && summary.Succeeded < summary.Tasks:
		return nil, rpc.Errorf(rpc.ErrRefused, "job %d is a gang of which a part has succeeded, and a gang runs only whole; submit it again", job.ID())
	}
	if err := cmp.Or(validate(&spec), validateCount(&spec, summary.Tasks)); err != nil {
		return nil, err
	}
	if err := job.Reopen(spec); err != nil {
		return nil, err
	}
	s.Backend.Open(job)
	return job, nil
}

// retrySpec replaces the limits that a request sets.
func retrySpec(spec messages.JobSpec, request *messages.ChangeRequest) messages.JobSpec {
	s, given := &spec.Scheduling, &request.Scheduling
	spec.Work.Timeout = cmp.Or(request.Timeout, spec.Work.Timeout)
	s.Pool, s.Priority = cmp.Or(given.Pool, s.Pool), cmp.Or(given.Priority, s.Priority)
	s.CPUs, s.Memory, s.GPUs = cmp.Or(given.CPUs, s.CPUs), cmp.Or(given.Memory, s.Memory), cmp.Or(given.GPUs, s.GPUs)
	s.MaxAttempts, s.RetryDelay = cmp.Or(given.MaxAttempts, s.MaxAttempts), cmp.Or(given.RetryDelay, s.RetryDelay)
	s.MaxRunning, s.LaunchGap = cmp.Or(given.MaxRunning, s.MaxRunning), cmp.Or(given.LaunchGap, s.LaunchGap)
	s.LocalityWait, s.Estimate = cmp.Or(given.LocalityWait, s.LocalityWait), cmp.Or(given.Estimate, s.Estimate)
	s.Resources = append(slices.DeleteFunc(slices.Clone(s.Resources), func(old messages.Resource) bool {
		return slices.ContainsFunc(given.Resources, func(r messages.Resource) bool { return r.Name == old.Name })
	}), given.Resources...)
	if spec.Halt != nil && spec.Halt.OnSuccess {
		spec.Halt = nil // the successes that stand would halt it at once
	}
	return spec
}

func (s *Service) remove(_ context.Context, request *messages.ChangeRequest) (*messages.Empty, error) {
	s.changing.Lock()
	defer s.changing.Unlock()
	job, err := s.findOwn(request, "remove")
	if err != nil {
		return nil, err
	}
	end := job.Summary().End
	if end == nil {
		return nil, rpc.Errorf(rpc.ErrRefused, "job %d has not ended; cancel it first", job.ID())
	}
	for _, other := range s.Store.Unfinished() {
		if other.Spec().After == job.ID() && end.State != messages.JobSucceeded {
			return nil, rpc.Errorf(rpc.ErrRefused, "job %d waits for job %d to succeed; cancel it first", other.ID(), job.ID())
		}
	}
	return &messages.Empty{}, coded(s.Store.Remove(job))
}

func (s *Service) drain(ctx context.Context, request *messages.DrainRequest) (*messages.ExecutorsReply, error) {
	drained, err := s.Backend.Drain(ctx, request.Executor)
	if err == nil && len(drained) == 0 {
		err = rpc.Errorf(rpc.ErrNotFound, "no executor has the id or host %q; `muster executors` lists them", request.Executor)
	}
	return &messages.ExecutorsReply{Executors: drained}, err
}
