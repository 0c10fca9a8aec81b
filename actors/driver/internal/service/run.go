package service

import (
	"context"
	"runtime"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/messages"
)

// runPatience is how long a Run waits for its job. Until then the caller can neither cancel the
// job nor hear that no executor fits it.
const runPatience = 20 * time.Millisecond

// run takes a small job and returns its results in one round trip. It acknowledges nothing: a
// caller that gets no results submits the job again under the same key.
func (s *Service) run(ctx context.Context, request *messages.RunRequest) (*messages.ResultsReply, error) {
	if err := control.CheckSize(&request.Spec, request.Tasks.Next()); err != nil {
		return nil, err
	}
	whole := &messages.SubmitRequest{Spec: &request.Spec, Tasks: &request.Tasks, Seal: true}
	job, err := s.create(ctx, whole, false)
	if err != nil {
		return nil, coded(err)
	}
	runtime.Gosched() // the launch comes first
	patient, cancel := context.WithTimeout(ctx, runPatience)
	defer cancel()
	_ = job.Wait(patient, func(s store.Summary) bool { return s.End != nil || s.Failed > 0 }) // whatever else is wrong shows below
	if job.Summary().End == nil {
		return new(messages.ResultsReply), nil
	}
	reader := job.Results(false, 0)
	defer reader.Close()
	batch, err := reader.Next(ctx, false)
	if err != nil || batch.End == nil {
		return new(messages.ResultsReply), coded(err)
	}
	return &messages.ResultsReply{Results: batch.Results, End: batch.End}, nil
}
