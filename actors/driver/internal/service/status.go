package service

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

const (
	// maxPage bounds the jobs or tasks of one reply.
	maxPage = 1000
	// maxShownCommand bounds a job's command in its status.
	maxShownCommand = 1024
)

func pageSize(asked int32) int {
	if asked <= 0 {
		return maxPage
	}
	return min(int(asked), maxPage)
}

var endStates = map[messages.JobState]string{
	messages.JobSucceeded: messages.StateSucceeded, messages.JobFailed: messages.StateFailed, messages.JobCancelled: messages.StateCancelled,
}

func needs(s *messages.Scheduling) messages.TaskNeeds {
	return messages.TaskNeeds{
		CPUs: max(s.CPUs, 1), Memory: s.Memory, GPUs: s.GPUs, Resources: messages.Amounts(s.Resources),
		EstimateSeconds: s.Estimate.Seconds(), Gang: s.Gang, RequireHosts: s.RequireHosts, MaxRunning: s.MaxRunning,
	}
}

func jobStatus(job *store.Job, summary store.Summary, running uint64) messages.JobStatus {
	spec := job.Spec()
	s := messages.JobStatus{
		ID: job.ID(), Name: spec.Name, Tasks: summary.Tasks, Succeeded: summary.Succeeded, Failed: summary.Failed, Sealed: summary.Sealed,
		User: spec.User, Pool: cmp.Or(spec.Scheduling.Pool, scheduler.DefaultPool), After: spec.After,
		Submitted: summary.Submitted, Failures: summary.Failures, Needs: needs(&spec.Scheduling),
	}
	if c := spec.Work.Command; c != nil {
		s.Command = strings.Join(c.Words, " ")
		s.Command = s.Command[:min(len(s.Command), maxShownCommand)]
	} else if f := spec.Work.Function; f != nil { // a damaged job has neither
		s.Command, s.Needs.Function = f.Name, f.Label()
	}
	left := s.Tasks - s.Succeeded - s.Failed
	if end := summary.End; end != nil {
		s.State, s.Cancelled, s.Ended = endStates[end.State], left, &summary.Ended
		s.Reason, s.Halted, s.HaltExitCode, s.Broken = end.Reason, end.Halted, end.HaltExitCode, end.Broken
		return s
	}
	s.Running = min(running, left)
	if s.State, s.Waiting = messages.StateRunning, left-s.Running; s.Waiting == s.Tasks {
		s.State = messages.StateWaiting
	}
	return s
}

func (s *Service) statuses(ctx context.Context, jobs []*store.Job) ([]messages.JobStatus, error) {
	runs := make([]uint64, len(jobs))
	for i, job := range jobs {
		runs[i] = job.Run()
	}
	running, err := s.Backend.Running(ctx, runs)
	if err != nil {
		return nil, err
	}
	statuses := make([]messages.JobStatus, len(jobs))
	for i, job := range jobs {
		statuses[i] = jobStatus(job, job.Summary(), running[i])
		if statuses[i].Ended != nil {
			statuses[i].Stopping = running[i]
		}
		statuses[i].Blocked = statuses[i].Ended == nil && s.dependencyText(statuses[i].After) != ""
	}
	return statuses, nil
}

// Job says where a job stands.
func (s *Service) Job(ctx context.Context, ref *messages.JobRef) (*messages.JobStatus, error) {
	job, err := s.Find(ref)
	if err != nil {
		return nil, err
	}
	statuses, err := s.statuses(ctx, []*store.Job{job})
	if err != nil {
		return nil, err
	}
	return &statuses[0], nil
}

// Jobs lists a page of jobs, without their failures.
func (s *Service) Jobs(ctx context.Context, request *messages.JobsRequest) (*messages.JobsReply, error) {
	var jobs []*store.Job
	if request.Unfinished {
		jobs = slices.DeleteFunc(s.Store.Unfinished(), func(j *store.Job) bool { return request.Before != 0 && j.ID() >= request.Before })
		jobs = jobs[max(0, len(jobs)-pageSize(request.Limit)):]
		slices.Reverse(jobs)
	} else {
		jobs = s.Store.Jobs(request.Before, pageSize(request.Limit))
	}
	statuses, err := s.statuses(ctx, jobs)
	for i := range statuses {
		statuses[i].Failures = nil
	}
	return &messages.JobsReply{Jobs: statuses}, err
}

// Why says what holds a job's waiting tasks back.
func (s *Service) Why(ctx context.Context, ref *messages.JobRef) (*messages.WhyReply, error) {
	job, err := s.Find(ref)
	if err != nil {
		return nil, err
	}
	status, err := s.Job(ctx, &messages.JobRef{ID: job.ID()})
	if err != nil || status.Ended != nil {
		return &messages.WhyReply{}, err
	}
	if text := s.dependencyText(status.After); text != "" {
		return &messages.WhyReply{Reasons: []messages.WaitReason{{Rule: "after", Tasks: status.Waiting, Text: text}}}, nil
	}
	reasons, err := s.Backend.Why(ctx, job.Run())
	if err == nil && len(reasons) == 0 && status.Waiting > 0 { // no task may be loaded yet
		var misfit string
		if misfit, err = s.Backend.Misfit(ctx, job.Run(), 1); misfit != "" {
			reasons = append(reasons, messages.WaitReason{Rule: string(scheduler.RuleTooLarge), Tasks: status.Waiting, Text: misfit})
		}
	}
	unexplained := status.Waiting
	for _, reason := range reasons {
		unexplained -= min(reason.Tasks, unexplained)
	}
	if at := slices.IndexFunc(reasons, holdsWholeJob); at >= 0 {
		reasons[at].Tasks += unexplained
	} else if unexplained > 0 {
		text := fmt.Sprintf("later tasks (%d) wait their turn: the driver schedules a window of each job at a time", unexplained)
		reasons = append(reasons, messages.WaitReason{Rule: "window", Tasks: unexplained, Text: text})
	}
	if !status.Sealed {
		text := "the rest of the job's input has not arrived yet"
		if !s.submitters.attended(job.ID()) {
			text = fmt.Sprintf("the submitter has gone before sending all input; the job fails unless it is back within %v", s.AbandonAfter)
		}
		reasons = append(reasons, messages.WaitReason{Rule: "input", Text: text})
	}
	return &messages.WhyReply{Reasons: reasons}, err
}

// holdsWholeJob reports whether a reason is also that of the tasks which are not loaded.
func holdsWholeJob(reason messages.WaitReason) bool {
	return reason.Rule == "store" || reason.Rule == "restart" || reason.Rule == "halt"
}

func (s *Service) dependencyText(id uint64) string {
	before := s.Store.Job(id)
	if before == nil {
		return ""
	}
	switch end := before.Summary().End; {
	case end == nil:
		return fmt.Sprintf("waiting for job %d to succeed", id)
	case end.State != messages.JobSucceeded:
		return fmt.Sprintf("job %d must succeed first, but its state is %s; `muster retry %d` runs it again", id, endStates[end.State], id)
	}
	return ""
}

func (s *Service) executors(ctx context.Context, _ *messages.Empty) (*messages.ExecutorsReply, error) {
	executors, err := s.Backend.Executors(ctx)
	return &messages.ExecutorsReply{Executors: executors}, err
}

func (s *Service) pools(ctx context.Context, _ *messages.Empty) (*messages.PoolsReply, error) {
	pools, err := s.Backend.Pools(ctx)
	return &messages.PoolsReply{Pools: pools}, err
}
