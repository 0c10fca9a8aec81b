package service

import (
	"context"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/messages"
)

// onDoneSpec is the job that follows a job's current run. It has no key if the job has no --on-done.
func onDoneSpec(job *store.Job) messages.JobSpec {
	if spec := job.Spec(); spec.OnDone != "" {
		return control.OnDoneSpec(idOf(job), job.Run(), spec)
	}
	return messages.JobSpec{}
}

// createOnDone makes that job, or completes one that a crash has cut short. The caller holds creating.
func (s *Service) createOnDone(ctx context.Context, job *store.Job) error {
	spec := onDoneSpec(job)
	if spec.Key == "" {
		return nil
	}
	follower, created, err := s.Store.Create(spec)
	if err != nil {
		return err
	}
	line := new(messages.TaskChunk)
	line.Add(control.OnDoneTask(job.Spec()))
	err = s.addInput(ctx, inputStream{job: follower}, &messages.SubmitRequest{Tasks: line, Seal: true})
	if created {
		s.open(follower, false)
	} else {
		s.tellInput(follower)
	}
	return err
}

// renewOnDone has --on-done follow a job that has ended once and now runs again.
func (s *Service) renewOnDone(ctx context.Context, job *store.Job) error {
	if job.Spec().OnDone == "" {
		return nil
	}
	s.creating.Lock()
	err := s.createOnDone(ctx, job)
	s.creating.Unlock()
	if err == nil {
		err = s.sync(ctx)
	}
	return coded(err)
}
