package service

import (
	"context"
	"slices"
	"strings"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/messages"
)

// free deletes the large arguments and results that a Python program no longer needs.
func (s *Service) free(_ context.Context, request *messages.FreeRequest) (*messages.Empty, error) {
	job, err := s.Find(&request.Job)
	if err != nil {
		return nil, err
	}
	if python := job.Spec().Work.Python; python == nil || python.Detached {
		return nil, invalid("job %d keeps its results until it is removed", job.ID())
	}
	job.FreeInputs(request.Blobs)
	s.Tell(control.Freed{Job: idOf(job), Bytes: request.Output})
	return &messages.Empty{}, nil
}

// cancelled tells a Python program which of its futures will get no result.
func (s *Service) cancelled(_ context.Context, ref *messages.JobRef) (*messages.CancelledReply, error) {
	job, err := s.Find(ref)
	if err != nil {
		return nil, err
	}
	tasks, err := job.CancelledTasks()
	return &messages.CancelledReply{Tasks: messages.PackRanges(tasks)}, coded(err)
}

// pythonCommand is what listings show in place of a command. functions is empty for a job that has ended.
func pythonCommand(python *messages.Python, functions []string) string {
	if python.Label != "" && !slices.Contains(functions, python.Label) {
		functions = slices.Insert(functions, 0, python.Label)
	}
	return strings.TrimSuffix("python: "+strings.Join(functions, ", "), ": ")
}
