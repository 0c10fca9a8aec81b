package service

import (
	"context"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// change has the control carry out a user's request on a job that the user may change.
func change[Event any](ctx context.Context, s *Service, request *messages.ChangeRequest, verb string,
	makeEvent func(control.JobID, control.Caller) Event,
) (*store.Job, error) {
	job, err := s.Find(&request.Job)
	if err != nil {
		return nil, err
	}
	// The owner of a damaged job is not known.
	if owner := job.Spec().User; owner != "" && owner != request.User && !request.Force {
		return nil, rpc.Errorf(rpc.ErrRefused, "job %d was submitted by %s; use --force to %s it anyway", job.ID(), owner, verb)
	}
	_, err = Request(ctx, s, func(caller control.Caller) Event { return makeEvent(idOf(job), caller) })
	return job, err
}

func (s *Service) cancel(ctx context.Context, request *messages.ChangeRequest) (*messages.JobStatus, error) {
	job, err := change(ctx, s, request, "cancel", func(id control.JobID, caller control.Caller) control.Cancel {
		return control.Cancel{Job: id, Reason: "cancelled by " + request.User, Kill: request.Kill, Caller: caller}
	})
	if err != nil {
		return nil, err
	}
	return s.status(ctx, job)
}

func (s *Service) retry(ctx context.Context, request *messages.ChangeRequest) (*messages.JobStatus, error) {
	job, err := change(ctx, s, request, "retry", func(id control.JobID, caller control.Caller) control.Retry {
		return control.Retry{Job: id, Limits: request.Scheduling, Timeout: request.Timeout, Caller: caller}
	})
	if err != nil {
		return nil, err
	}
	return s.status(ctx, job)
}

func (s *Service) remove(ctx context.Context, request *messages.ChangeRequest) (*messages.Empty, error) {
	_, err := change(ctx, s, request, "remove", func(id control.JobID, caller control.Caller) control.Remove {
		return control.Remove{Job: id, Caller: caller}
	})
	return &messages.Empty{}, err
}

func (s *Service) drain(ctx context.Context, request *messages.DrainRequest) (*messages.ExecutorsReply, error) {
	reply, err := Request(ctx, s, func(caller control.Caller) control.Drain {
		return control.Drain{IDOrHost: request.Executor, Caller: caller}
	})
	return &messages.ExecutorsReply{Executors: reply.Executors}, err
}
