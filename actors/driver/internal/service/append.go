package service

import (
	"context"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/messages"
)

// An inputStream is the tasks that one submission sends to a job: its first input, or one append.
// The submitter counts them from 0 either way.
type inputStream struct {
	job *store.Job
	// base is the number of tasks that came before it, and appends which of the job's appends it is.
	base, appends uint64
	// request is the number of the append's request, or 0.
	request uint64
}

// isClosed reports whether the stream takes no more tasks.
func (in inputStream) isClosed(now store.Summary) bool {
	return now.Sealed || now.End != nil || now.Appends != in.appends || in.job.Spec().AfterEach != 0
}

// broken says why the stream broke off, if it did.
func (in inputStream) broken(now store.Summary) (string, error) {
	if in.request != 0 {
		outcome, _, err := in.job.Requested(in.request)
		return outcome.Broken, err
	}
	if now.FirstBroken {
		return now.Broken, nil
	}
	return "", nil
}

// shift gives the tasks of a chunk their indexes in the job.
func (in inputStream) shift(chunk *messages.TaskChunk) *messages.TaskChunk {
	if chunk == nil || in.base == 0 {
		return chunk
	}
	shifted := *chunk
	shifted.First += in.base
	return &shifted
}

// openAppend opens a job for more input, or finds the append that the same request has opened.
// The caller counts as the job's submitter until it sends SubmitterLeft.
func (s *Service) openAppend(ctx context.Context, request *messages.ChangeRequest) (inputStream, error) {
	if request.Change.Kind != messages.ChangeAppend {
		return inputStream{}, invalid("a submission cannot make the change %v", request.Change.Kind)
	}
	job, err := s.findChangeable(request)
	if err != nil {
		return inputStream{}, err
	}
	outcome, err := s.applyChange(ctx, job, control.Change{Request: request})
	if err != nil {
		return inputStream{}, err
	}
	if err := s.extendFollowers(ctx, job); err != nil {
		return inputStream{}, err
	}
	s.Tell(control.SubmitterJoined{Job: idOf(job)})
	return inputStream{job: job, base: outcome.Tasks, appends: outcome.Append, request: request.Change.Request}, nil
}
