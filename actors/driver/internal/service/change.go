package service

import (
	"context"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// verbs word the refusal to change another user's job.
var verbs = map[messages.ChangeKind]string{
	messages.ChangeUpdate: "update", messages.ChangePause: "pause", messages.ChangeResume: "resume", messages.ChangeRetry: "retry",
	messages.ChangeCancelTasks: "cancel tasks of", messages.ChangeRequeue: "requeue tasks of", messages.ChangeAppend: "append to",
}

// findOwn finds the job of a request, if the request's user may change it.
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

func (s *Service) cancel(ctx context.Context, request *messages.ChangeRequest) (*messages.JobStatus, error) {
	job, err := s.findOwn(request, "cancel")
	if err != nil {
		return nil, err
	}
	if _, err := Request(ctx, s, func(caller control.Caller) control.Cancel {
		return control.Cancel{Job: idOf(job), Reason: "cancelled by " + request.User, Kill: request.Kill, Caller: caller}
	}); err != nil {
		return nil, err
	}
	return s.status(ctx, job)
}

// findChangeable checks a request, and finds its job.
func (s *Service) findChangeable(request *messages.ChangeRequest) (*store.Job, error) {
	verb, known := verbs[request.Change.Kind]
	if !known || request.Change.Request < api.FirstRequest {
		return nil, invalid("this driver does not know the change %d with the request number %d", request.Change.Kind, request.Change.Request)
	}
	return s.findOwn(request, verb)
}

// applyChange returns once a change is on disk. A request that is repeated gets the outcome of the first time.
func (s *Service) applyChange(ctx context.Context, job *store.Job, event control.Change) (control.Outcome, error) {
	event.Job = idOf(job)
	if outcome, done, err := job.Requested(event.Request.Change.Request); err != nil {
		return control.Outcome{}, coded(err)
	} else if done {
		event.Recorded = (*control.Outcome)(&outcome)
	}
	reply, err := Request(ctx, s, func(caller control.Caller) control.Change {
		event.Caller = caller
		return event
	})
	if kind := event.Request.Change.Kind; err == nil && (kind == messages.ChangeRetry || kind == messages.ChangeAppend) {
		err = s.renewOnDone(ctx, job)
	}
	return reply.Outcome, err
}

func (s *Service) change(ctx context.Context, request *messages.ChangeRequest) (*messages.ChangeReply, error) {
	if request.Change.Kind == messages.ChangeAppend {
		return nil, invalid("an append must come with its tasks, as a submission")
	}
	job, err := s.findChangeable(request)
	if err != nil {
		return nil, err
	}
	var outcome control.Outcome
	var downstream []messages.Redone
	if request.Change.Downstream {
		outcome, downstream, err = s.retryDownstream(ctx, job, request)
	} else {
		outcome, err = s.applyChange(ctx, job, control.Change{Request: request})
	}
	if err != nil {
		return nil, err
	}
	status, err := s.status(ctx, job)
	if err != nil {
		return nil, err
	}
	warning, err := Ask(ctx, s, func(c *control.Control) string { return c.PoolWarning(request.Scheduling.Pool) })
	return &messages.ChangeReply{Status: *status, Tasks: outcome.Tasks, Warning: warning, Downstream: downstream}, err
}

// retry serves clients of the first release, which do not number their requests or repeat them.
func (s *Service) retry(ctx context.Context, request *messages.ChangeRequest) (*messages.JobStatus, error) {
	request.Change = api.NewChange(messages.ChangeRetry)
	reply, err := s.change(ctx, request)
	if err != nil {
		return nil, err
	}
	return &reply.Status, nil
}

func (s *Service) remove(ctx context.Context, request *messages.ChangeRequest) (*messages.Empty, error) {
	job, err := s.findOwn(request, "remove")
	if err == nil {
		_, err = Request(ctx, s, func(caller control.Caller) control.Remove { return control.Remove{Job: idOf(job), Caller: caller} })
	}
	return &messages.Empty{}, err
}

func (s *Service) drain(ctx context.Context, request *messages.DrainRequest) (*messages.ExecutorsReply, error) {
	reply, err := Request(ctx, s, func(caller control.Caller) control.Drain {
		return control.Drain{IDOrHost: request.Executor, Caller: caller}
	})
	return &messages.ExecutorsReply{Executors: reply.Executors}, err
}
