package client

import (
	"context"
	"iter"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/messages"
)

// Job is a handle on a job.
type Job struct {
	client *Client
	ref    messages.JobRef
	// submission is nil for a job that was looked up.
	submission *submission
	// whole, if not nil, has all the results and the end of a job of Map.
	whole *messages.ResultsReply
}

// ID is the job's id. Until Accepted returns, a power loss at the driver may change it.
func (j *Job) ID() uint64 {
	if j.submission != nil {
		return j.submission.id.Load()
	}
	return j.ref.ID
}

// Accepted waits until the job's whole input is on the driver's disk, after which the job needs
// this program no longer. It returns the error, if any, with which the input broke off. Until it
// is called, the driver takes the blocks of a Pipe command only a little ahead of its executors.
func (j *Job) Accepted(ctx context.Context) error {
	if j.submission == nil {
		return nil
	}
	j.submission.hurry()
	select {
	case <-j.submission.done:
		return j.submission.err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// OnDone is the job that runs the OnDone line of the Command that this one was submitted with. It is
// nil if there is none, and for a job that was looked up.
func (j *Job) OnDone() *Job {
	if j.submission == nil || j.submission.onDoneKey.Load() == nil {
		return nil
	}
	return &Job{client: j.client, ref: messages.JobRef{Key: *j.submission.onDoneKey.Load()}}
}

// Status says where the job stands.
func (j *Job) Status(ctx context.Context) (JobStatus, error) {
	return value(ask(ctx, j.client, api.Job, &j.ref))
}

// Wait waits for the job to end. Failed tasks are not an error: see the status.
func (j *Job) Wait(ctx context.Context) (status JobStatus, err error) {
	err = j.persist(ctx, func(ctx context.Context, _ func()) error {
		status, err = value(ask(ctx, j.client, api.Wait, &j.ref))
		return err
	})
	return status, err
}

// Why says what holds the job's waiting tasks back.
func (j *Job) Why(ctx context.Context) ([]WaitReason, error) {
	reply, err := value(ask(ctx, j.client, api.Why, &j.ref))
	return reply.Reasons, err
}

// Tasks lists at most limit tasks with numbers above after, in a given state or, if it is empty, in any.
func (j *Job) Tasks(ctx context.Context, state string, after uint64, limit int) ([]TaskInfo, error) {
	request := &messages.TasksRequest{Job: j.ref, State: state, After: after, Limit: clamp32(limit)}
	reply, err := value(ask(ctx, j.client, api.Tasks, request))
	return reply.Tasks, err
}

// allTasks lists the job's tasks but for the first few, page by page. It ends after an error.
func (j *Job) allTasks(ctx context.Context, skipped uint64) iter.Seq2[TaskInfo, error] {
	return func(yield func(TaskInfo, error) bool) {
		for after := skipped; ; {
			page, err := j.Tasks(ctx, "", after, 0)
			if err != nil {
				yield(TaskInfo{}, err)
			}
			if len(page) == 0 {
				return
			}
			for i := range page {
				if after = page[i].Task; !yield(page[i], nil) {
					return
				}
			}
		}
	}
}

// CancelOptions adjusts Job.Cancel.
type CancelOptions struct {
	// Force cancels another user's job.
	Force bool
	// Kill gives commands no grace period, also if an earlier Cancel has started one.
	Kill bool
}

// Cancel ends the job and stops its running tasks. A job that has ended stays as it is.
func (j *Job) Cancel(ctx context.Context, o CancelOptions) (JobStatus, error) {
	request := &messages.ChangeRequest{Job: j.ref, User: userName(), Force: o.Force, Kill: o.Kill}
	return value(ask(ctx, j.client, api.Cancel, request))
}

// Remove deletes an ended job with its results and output. With force it may be another user's.
func (j *Job) Remove(ctx context.Context, force bool) error {
	_, err := ask(ctx, j.client, api.Remove, &messages.ChangeRequest{Job: j.ref, User: userName(), Force: force})
	return err
}

// persist is Client.persist for a job that may still be in submission. It gives up when the
// submission does, and waits for the submission to restore a job that a power loss has taken.
func (j *Job) persist(ctx context.Context, call func(ctx context.Context, reached func()) error) error {
	ctx, cancel := j.client.bound(ctx)
	defer cancel()
	s := j.submission
	if s == nil {
		return j.client.persist(ctx, func(reached func()) error { return call(ctx, reached) })
	}
	defer context.AfterFunc(s.failed, cancel)()
	err := j.client.persist(ctx, func(reached func()) error {
		durable := s.durable.Load()
		return retryIfLost(call(ctx, reached), durable)
	})
	if err != nil && s.failed.Err() != nil {
		return context.Cause(s.failed)
	}
	return err
}

func value[T any](reply *T, err error) (T, error) {
	if err != nil {
		var none T
		return none, err
	}
	return *reply, nil
}
