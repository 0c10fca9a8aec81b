package service

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/task"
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

func needs(s *messages.Scheduling) messages.TaskNeeds {
	return messages.TaskNeeds{
		CPUs: max(s.CPUs, 1), Memory: s.Memory, GPUs: s.GPUs, Resources: messages.Amounts(s.Resources),
		EstimateSeconds: s.Estimate.Seconds(), Gang: s.Gang, RequireHosts: s.RequireHosts, MaxRunning: s.MaxRunning,
	}
}

func limits(spec *messages.JobSpec) messages.JobLimits {
	s := &spec.Scheduling
	return messages.JobLimits{
		TimeoutSeconds: spec.Work.Timeout.Seconds(), Attempts: cmp.Or(s.MaxAttempts, 1), RetryDelaySeconds: s.RetryDelay.Seconds(),
		DelaySeconds: s.LaunchGap.Seconds(), Priority: s.Priority, Speculate: s.Speculate,
		Preemptible: s.Preemptible, GraceSeconds: spec.Work.Grace.Seconds(), Varying: s.Varying,
	}
}

func jobStatus(job *store.Job, summary store.Summary, activity control.Activity) messages.JobStatus {
	spec := job.Spec()
	s := messages.JobStatus{
		ID: job.ID(), Name: spec.Name, Tasks: summary.Tasks, Succeeded: summary.Succeeded, Failed: summary.Failed, Sealed: summary.Sealed,
		User: spec.User, Pool: cmp.Or(spec.Scheduling.Pool, scheduler.DefaultPool), After: spec.After,
		Submitted: summary.Submitted, Failures: summary.Failures, Needs: needs(&spec.Scheduling), Limits: limits(spec),
		IdleSeconds: spec.Idle.Seconds(), Skipped: summary.Skipped, AlsoAfter: spec.AlsoAfter, AfterAny: spec.AfterAny, AfterEach: spec.AfterEach, Graph: spec.Graph != messages.NoGraph,
	}
	if c := spec.Work.Command; c != nil {
		s.Command = strings.Join(c.Words, " ")
		s.Command = cutAtCharacter(s.Command, maxShownCommand)
	} else if python := spec.Work.Python; python != nil {
		describePython(&s, python, summary.End, &activity.Python)
	} else if f := spec.Work.Function; f != nil { // a damaged job has none of these
		s.Command, s.Needs.Function = f.Name, f.Label()
	}
	left := s.Tasks - s.Succeeded - s.Failed
	if end := summary.End; end != nil {
		s.State, s.Cancelled, s.Ended, s.Stopping = control.StateName(end.State), left, &summary.Ended, activity.Running
		s.Reason, s.Halted, s.HaltExitCode, s.Broken, s.HeldBack = end.Reason, end.Halted, end.HaltExitCode, end.Broken, end.HeldBack
		return s
	}
	s.Retrying = activity.Retrying
	left -= summary.Cancelled
	s.Running, s.Blocked, s.Cancelled, s.Paused = min(activity.Running, left), activity.Blocked, summary.Cancelled, summary.Paused
	s.State, s.Waiting = StateOf(&summary, s.Running), left-s.Running
	s.Dependent = min(activity.Dependent, s.Waiting)
	f := &activity.Forecast
	s.Guessed, s.Stalled, s.Straggling, s.TasksPerSecond = f.Guessed, f.Stalled && s.Waiting+s.Running > 0, f.Straggling, f.Rate
	if s.Sealed {
		s.SecondsLeft = f.Seconds
	} else {
		s.BacklogSeconds = f.Seconds
	}
	return s
}

// StateOf is the state that a job's status shows, given how many of its attempts run.
func StateOf(summary *store.Summary, running uint64) string {
	switch {
	case summary.End != nil:
		return control.StateName(summary.End.State)
	case running == 0 && (summary.Paused || summary.Succeeded+summary.Failed == 0):
		return messages.StateWaiting
	}
	return messages.StateRunning
}

func cutAtCharacter(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	end := bytes
	for end > bytes-utf8.UTFMax && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end]
}

// Statuses says where some jobs stand.
func (s *Service) Statuses(ctx context.Context, jobs []*store.Job) ([]messages.JobStatus, error) {
	runs := make([]uint64, len(jobs))
	for i, job := range jobs {
		if err := readable(job); err != nil {
			return nil, err
		}
		runs[i] = job.Run()
	}
	activities, err := Ask(ctx, s, func(c *control.Control) []control.Activity { return c.Activities(runs) })
	if err != nil {
		return nil, err
	}
	statuses := make([]messages.JobStatus, len(jobs))
	for i, job := range jobs {
		statuses[i] = jobStatus(job, job.Summary(), activities[i])
	}
	return statuses, nil
}

func (s *Service) status(ctx context.Context, job *store.Job) (*messages.JobStatus, error) {
	statuses, err := s.Statuses(ctx, []*store.Job{job})
	if err != nil {
		return nil, err
	}
	return &statuses[0], nil
}

// Job says where a job stands.
func (s *Service) Job(ctx context.Context, ref *messages.JobRef) (*messages.JobStatus, error) {
	job, err := s.Find(ref)
	if err != nil && ref.AcceptRemoved && s.wasRemoved(ref) {
		return &messages.JobStatus{}, nil
	}
	if err != nil {
		return nil, err
	}
	return s.status(ctx, job)
}

func (s *Service) spec(_ context.Context, ref *messages.JobRef) (*messages.JobSpec, error) {
	job, err := s.Find(ref)
	if err != nil {
		return nil, err
	}
	return job.Spec(), job.Unreadable()
}

// wait returns a job's status once the job has ended and that is on disk.
func (s *Service) wait(ctx context.Context, ref *messages.JobRef) (*messages.JobStatus, error) {
	job, err := s.Find(ref)
	if err != nil {
		return nil, err
	}
	var ended store.Summary
	if err := job.Wait(ctx, func(now store.Summary) bool { ended = now; return now.End != nil }); err != nil {
		return nil, coded(err)
	}
	status := jobStatus(job, ended, control.Activity{})
	return &status, coded(s.sync(ctx))
}

// Jobs lists a page of jobs, without their failures.
func (s *Service) Jobs(ctx context.Context, request *messages.JobsRequest) (*messages.JobsReply, error) {
	var jobs []*store.Job
	if request.Unfinished {
		jobs = slices.DeleteFunc(s.Store.Unfinished(), func(j *store.Job) bool { return request.Before != 0 && j.ID() >= request.Before })
		jobs = jobs[max(0, len(jobs)-pageSize(request.Limit)):]
		slices.Reverse(jobs)
	} else {
		jobs = s.pageOfJobs(request)
	}
	statuses, err := s.Statuses(ctx, jobs)
	for i := range statuses {
		statuses[i].Failures = nil
	}
	return &messages.JobsReply{Jobs: statuses}, err
}

func (s *Service) pageOfJobs(request *messages.JobsRequest) (jobs []*store.Job) {
	size := pageSize(request.Limit)
	if request.User == "" && request.Name == "" {
		return s.Store.Jobs(request.Before, size)
	}
	for job := range s.Store.Search(request.Before, request.Name, request.User) {
		// The owner of a damaged job is not known. One that can be read later has the caller try again.
		if damaged := job.Unreadable() != nil && readable(job) == nil; damaged && request.User != "" {
			continue
		}
		if jobs = append(jobs, job); len(jobs) == size {
			break
		}
	}
	return jobs
}

// Why says what holds a job's waiting tasks back.
func (s *Service) Why(ctx context.Context, ref *messages.JobRef) (*messages.WhyReply, error) {
	job, err := s.Find(ref)
	if err != nil {
		return nil, err
	}
	reasons, err := Ask(ctx, s, func(c *control.Control) []messages.WaitReason { return c.Why(idOf(job)) })
	if job.Summary().End != nil {
		reasons = nil
	}
	for i := range reasons {
		if reasons[i].Rule == control.RuleDependency {
			reasons[i].Text = withTaskIDs(job, reasons[i].Text)
		}
	}
	return &messages.WhyReply{Reasons: reasons}, err
}

// withTaskIDs adds its id to each "task N" of a text, since the control knows only numbers.
func withTaskIDs(job *store.Job, text string) string {
	return regexp.MustCompile(`\btask \d+`).ReplaceAllStringFunc(text, func(mention string) string {
		number, _ := strconv.ParseUint(strings.TrimPrefix(mention, "task "), 10, 64)
		var input messages.TaskInput
		if found, err := job.Task(task.Number(number).Index()); err != nil || input.Unmarshal(found.Input) != nil || input.Node == nil || input.Node.ID == "" {
			return mention
		}
		return fmt.Sprintf("%s (%s)", mention, input.Node.ID)
	})
}

// RunningTasks lists a job's attempts that have started and not ended.
func (s *Service) RunningTasks(ctx context.Context, job *store.Job) ([]control.RunningTask, error) {
	run := job.Run()
	return Ask(ctx, s, func(c *control.Control) []control.RunningTask { return c.RunningTasks(run) })
}

func (s *Service) executors(ctx context.Context, _ *messages.Empty) (*messages.ExecutorsReply, error) {
	executors, err := Ask(ctx, s, (*control.Control).Executors)
	return &messages.ExecutorsReply{Executors: executors}, err
}

func (s *Service) pools(ctx context.Context, _ *messages.Empty) (*messages.PoolsReply, error) {
	pools, err := Ask(ctx, s, (*control.Control).Pools)
	return &messages.PoolsReply{Pools: pools}, err
}
