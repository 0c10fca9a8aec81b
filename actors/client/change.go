package client

import (
	"context"
	"errors"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// Each change of this file is on the driver's disk when its call returns. The call fails at once if
// the driver is away. If the driver goes away during it, the change is sent again and acts once.

// TaskRange is the tasks from First to Last, both included. Tasks are numbered from 1.
type TaskRange = messages.TaskRange

// Pause starts no more of the job's tasks until Resume. Running tasks finish. With force the job
// may be another user's.
func (j *Job) Pause(ctx context.Context, force bool) (JobStatus, error) {
	reply, err := j.change(ctx, "pausing a job", j.newChange(messages.ChangePause, force))
	return reply.Status, err
}

// Resume lets a paused job go on. With force the job may be another user's.
func (j *Job) Resume(ctx context.Context, force bool) (JobStatus, error) {
	reply, err := j.change(ctx, "resuming a job", j.newChange(messages.ChangeResume, force))
	return reply.Status, err
}

// UpdateOptions says what Job.Update changes.
type UpdateOptions struct {
	// Force changes another user's job.
	Force bool
	// Limits replaces those of the job's needs, limits and timeouts that are set in it. Its Name,
	// Key, Halt, RequireHosts, Speculate, Gang, NoPipelining and the jobs to run after are not read.
	Limits JobOptions
	// Env holds NAME=VALUE entries to add to a command's environment.
	Env []string
	// Unset takes options back before the others are set. It holds names of the flags of
	// `muster update`, such as "mem", or "resource:NAME" or "env:NAME" for one of several.
	Unset []string
}

// Update changes the options of a job that has not ended. Attempts that have started keep the old ones.
func (j *Job) Update(ctx context.Context, o UpdateOptions) (JobStatus, error) {
	request := j.newChange(messages.ChangeUpdate, o.Force)
	if err := o.fill(ctx, j, request); err != nil {
		return JobStatus{}, err
	}
	reply, err := j.change(ctx, "updating a job", request)
	return reply.Status, err
}

func (o *UpdateOptions) fill(ctx context.Context, j *Job, request *messages.ChangeRequest) error {
	request.Scheduling, request.Timeout, request.Grace = o.Limits.scheduling(), o.Limits.Timeout, o.Limits.Grace
	request.Env, request.Unset = o.Env, o.Unset
	if err := o.Limits.check(j.client); err != nil {
		return err
	}
	return j.checkCells(ctx, &o.Limits, &request.Change)
}

// RetryOptions adjusts Job.Retry and Job.RetryTasks. Its members are those of UpdateOptions.
type RetryOptions struct {
	Force      bool
	Limits     JobOptions
	Env, Unset []string
}

// Retry runs the job's failed and cancelled tasks again, also while its others still run.
func (j *Job) Retry(ctx context.Context, o RetryOptions) (JobStatus, error) {
	reply, err := j.retry(ctx, nil, o)
	return reply.Status, err
}

// RetryTasks runs the named tasks again, also those that have succeeded, which keep their output
// until they succeed once more. With none named it is Retry. It returns how many run again.
func (j *Job) RetryTasks(ctx context.Context, tasks []TaskRange, o RetryOptions) (uint64, error) {
	reply, err := j.retry(ctx, tasks, o)
	return reply.Tasks, err
}

func (j *Job) retry(ctx context.Context, tasks []TaskRange, o RetryOptions) (reply messages.ChangeReply, err error) {
	request := j.newChange(messages.ChangeRetry, o.Force)
	request.Change.Tasks = tasks
	if err := (*UpdateOptions)(&o).fill(ctx, j, request); err != nil {
		return reply, err
	}
	plain := len(tasks)+len(o.Env)+len(o.Unset) == 0 && !o.Limits.preempts()
	if !plain || j.client.has(api.FeatureChange) {
		return j.change(ctx, "retry with --tasks, --env, --unset, --preemptible or --grace", request)
	}
	before, err := j.Status(ctx)
	if err == nil {
		reply.Tasks = before.Tasks - before.Succeeded
		reply.Status, err = value(ask(ctx, j.client, api.Retry, request))
	}
	return reply, err
}

// CancelTasksOptions says which tasks Job.CancelTasks cancels. Set either Tasks or Waiting.
type CancelTasksOptions struct {
	// Force changes another user's job.
	Force bool
	// Tasks names tasks. Those that run are stopped, and those that have ended stay as they are.
	Tasks []TaskRange
	// Waiting is all the tasks that no executor has.
	Waiting bool
	// Kill gives commands no grace period.
	Kill bool
}

// CancelTasks cancels some of the job's tasks and returns how many. The others go on.
func (j *Job) CancelTasks(ctx context.Context, o CancelTasksOptions) (uint64, error) {
	if o.Waiting == (len(o.Tasks) > 0) {
		return 0, errors.New("name either the tasks to cancel or the waiting ones")
	}
	request := j.newChange(messages.ChangeCancelTasks, o.Force)
	request.Change.Tasks, request.Waiting, request.Kill = o.Tasks, o.Waiting, o.Kill
	reply, err := j.change(ctx, "cancelling single tasks", request)
	return reply.Tasks, err
}

// RequeueOptions says which tasks Job.Requeue stops. Set either Tasks or Running.
type RequeueOptions struct {
	// Force changes another user's job.
	Force bool
	// Tasks names tasks, of which only those that run are concerned.
	Tasks []TaskRange
	// Running is so many of the tasks that started last.
	Running int
}

// Requeue stops running tasks so that they run again, and returns how many. This costs them no
// attempt. A command gets TERM and the job's Grace, and a gang is stopped whole.
func (j *Job) Requeue(ctx context.Context, o RequeueOptions) (uint64, error) {
	if (o.Running > 0) == (len(o.Tasks) > 0) {
		return 0, errors.New("name either the tasks to requeue or how many of the running ones")
	}
	request := j.newChange(messages.ChangeRequeue, o.Force)
	request.Change.Tasks, request.Running = o.Tasks, uint64(max(o.Running, 0))
	reply, err := j.change(ctx, "requeueing tasks", request)
	return reply.Tasks, err
}

func (j *Job) newChange(kind messages.ChangeKind, force bool) *messages.ChangeRequest {
	return &messages.ChangeRequest{Job: j.ref, User: userName(), Force: force, Change: api.NewChange(kind)}
}

// change sends a request until the driver has answered it. what names it, for a driver that is too old.
func (j *Job) change(ctx context.Context, what string, request *messages.ChangeRequest) (reply messages.ChangeReply, err error) {
	if err := j.client.require(api.FeatureChange, what); err != nil {
		return reply, err
	}
	if _, err := ask(ctx, j.client, api.Hello, &messages.HelloRequest{}); err != nil {
		return reply, err
	}
	err = j.persist(ctx, func(ctx context.Context, _ func()) error {
		reply, err = value(rpc.Call(ctx, j.client.conn, api.Change, request))
		return err
	})
	if reply.Warning != "" {
		j.client.log.Warn().Msg(reply.Warning)
	}
	return reply, err
}
