package service

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/messages"
)

// free deletes the large arguments and results that a Python program no longer needs.
func (s *Service) free(ctx context.Context, request *messages.FreeRequest) (*messages.Empty, error) {
	job, err := s.Find(&request.Job)
	if err != nil {
		return nil, err
	}
	if python := job.Spec().Work.Python; python == nil || python.Detached {
		return nil, invalid("job %d keeps its results until it is removed", job.ID())
	}
	if request.All {
		request.Blobs = slices.DeleteFunc(job.BlobNames(), func(name string) bool { return !messages.IsPythonValue(name) })
	}
	job.FreeInputs(request.Blobs)
	s.Tell(control.Freed{Job: idOf(job), Bytes: request.Output})
	return &messages.Empty{}, coded(s.sync(ctx)) // the deletion comes with a sync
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

// describePython gives a status what the job's spec lacks, since each call brings its own function and needs.
func describePython(s *messages.JobStatus, python *messages.Python, end *messages.JobEnd, activity *control.PythonActivity) {
	if s.Python = messages.PythonAttached; python.Detached {
		s.Python = messages.PythonDetached
	}
	s.Command = strings.TrimSuffix("python: "+cmp.Or(activity.Functions, FunctionsOf(python, end)), ": ")
	if n := activity.Needs; n != nil { // launchers go by these
		s.Needs.CPUs, s.Needs.Memory, s.Needs.GPUs, s.Needs.Resources = max(n.CPUs, 1), n.Memory, n.GPUs, messages.Amounts(n.Resources)
	}
}

// FunctionsOf names what the store knows of a Python job's functions: the first, until the job has an end.
func FunctionsOf(python *messages.Python, end *messages.JobEnd) string {
	if end == nil {
		return python.Label
	}
	return cmp.Or(end.Functions, python.Label)
}
