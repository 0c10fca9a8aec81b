package client

import (
	"context"
	"fmt"

	"github.com/muster/muster/actors/internal/account"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/messages"
)

// What a driver tells about itself. Each marshals to the JSON that the commands print.
type (
	// JobStatus is where a job stands.
	JobStatus = messages.JobStatus
	// FailureGroup counts the tasks of a job that failed in the same way.
	FailureGroup = messages.FailureGroup
	// TaskNeeds is what a job asks of an executor for each of its tasks.
	TaskNeeds = messages.TaskNeeds
	// JobLimits is how a job's tasks are run, beside what they need.
	JobLimits = messages.JobLimits
	// RetryingTasks counts the tasks that have failed and have attempts left.
	RetryingTasks = messages.RetryingTasks
	// TaskInfo is where a task stands.
	TaskInfo = messages.TaskInfo
	// WaitReason is one thing that holds tasks back.
	WaitReason = messages.WaitReason
	// ExecutorStatus is what an executor has and does.
	ExecutorStatus = messages.ExecutorStatus
	// PoolStatus is a pool's settings and its share of the cluster.
	PoolStatus = messages.PoolStatus
)

// The values of JobStatus.State and TaskInfo.State.
const (
	Waiting   = messages.StateWaiting
	Running   = messages.StateRunning
	Succeeded = messages.StateSucceeded
	Failed    = messages.StateFailed
	Cancelled = messages.StateCancelled
)

// Job finds a job by its id or its name. A name that several jobs share is refused. The handle stays with
// that job: if a driver with other state gives its id to another, calls fail with ErrNotFound.
func (c *Client) Job(ctx context.Context, idOrName string) (*Job, error) {
	return c.findJob(ctx, idOrName, "")
}

// NewestJob is Job, except that a name which jobs share means the caller's newest job of that name. If
// the caller has none, it means the newest as long as they are all one user's, and is refused otherwise.
// A driver of the first release refuses every shared name.
func (c *Client) NewestJob(ctx context.Context, idOrName string) (*Job, error) {
	return c.findJob(ctx, idOrName, userName())
}

func (c *Client) findJob(ctx context.Context, idOrName, newestOf string) (*Job, error) {
	status, err := ask(ctx, c, api.Job, &messages.JobRef{Text: idOrName, NewestOf: newestOf, AcceptRemoved: true})
	if err != nil {
		return nil, err
	}
	if status.ID == 0 {
		return nil, fmt.Errorf("there is no job %s: %w", idOrName, ErrRemoved)
	}
	return &Job{client: c, ref: messages.JobRef{ID: status.ID, Submitted: status.Submitted.UnixNano()}}, nil
}

// Jobs lists at most limit jobs, newest first. If before is not 0, only lower ids are listed.
func (c *Client) Jobs(ctx context.Context, before uint64, limit int) ([]JobStatus, error) {
	return c.JobsMatching(ctx, JobFilter{}, before, limit)
}

// JobFilter selects jobs. A member that is empty selects all.
type JobFilter struct {
	// User is who submitted the job, and Name is its whole name.
	User, Name string
}

// JobsMatching is Jobs for those that pass a filter.
func (c *Client) JobsMatching(ctx context.Context, filter JobFilter, before uint64, limit int) ([]JobStatus, error) {
	if filter != (JobFilter{}) {
		if err := c.require(api.FeatureJobFilter, "listing jobs by --user or --name"); err != nil {
			return nil, err
		}
	}
	reply, err := ask(ctx, c, api.Jobs, &messages.JobsRequest{Before: before, Limit: clamp32(limit), User: filter.User, Name: filter.Name})
	if err != nil {
		return nil, err
	}
	return reply.Jobs, nil
}

// Unfinished lists all the jobs that have not ended, newest first.
func (c *Client) Unfinished(ctx context.Context) (jobs []JobStatus, err error) {
	for before := uint64(0); ; before = jobs[len(jobs)-1].ID {
		reply, err := ask(ctx, c, api.Jobs, &messages.JobsRequest{Before: before, Unfinished: true})
		if err != nil {
			return nil, err
		}
		if len(reply.Jobs) == 0 {
			return jobs, nil
		}
		jobs = append(jobs, reply.Jobs...)
	}
}

// Executors lists the executors that are members of the cluster.
func (c *Client) Executors(ctx context.Context) ([]ExecutorStatus, error) {
	reply, err := ask(ctx, c, api.Executors, &messages.Empty{})
	if err != nil {
		return nil, err
	}
	return reply.Executors, nil
}

// Pools lists the pools that are configured or have jobs.
func (c *Client) Pools(ctx context.Context) ([]PoolStatus, error) {
	reply, err := ask(ctx, c, api.Pools, &messages.Empty{})
	if err != nil {
		return nil, err
	}
	return reply.Pools, nil
}

// Drain tells an executor, or all those of a host, to finish what has started and leave.
func (c *Client) Drain(ctx context.Context, idOrHost string) ([]ExecutorStatus, error) {
	reply, err := ask(ctx, c, api.Drain, &messages.DrainRequest{Executor: idOrHost})
	if err != nil {
		return nil, err
	}
	return reply.Executors, nil
}

// userName is who jobs are recorded under. It guards against slips, not against holders of the secret.
var userName = account.Name
