package service

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/web/digest"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

// maxListedAttempts bounds the ended attempts that are listed for one task, which may be retried without end.
const maxListedAttempts = 1000

// activity is what a job's stored tasks do not say about themselves.
type activity struct {
	end      *messages.JobEnd
	attempts []control.RunningTask
	running  map[task.Index]control.RunningTask
	asOf     time.Time
}

func (s *Service) activityOf(ctx context.Context, job *store.Job) (a activity, err error) {
	a = activity{end: job.Summary().End, running: map[task.Index]control.RunningTask{}, asOf: time.Now()}
	a.attempts, err = s.RunningTasks(ctx, job)
	for _, attempt := range a.attempts {
		if a.end == nil {
			a.running[attempt.Index] = attempt
		}
	}
	return a, err
}

// describe says of a task what the call Tasks would.
func (a *activity) describe(stored store.Task) messages.TaskInfo {
	page := taskPage{request: new(messages.TasksRequest), end: a.end, running: a.running}
	page.add(stored)
	return page.tasks[0]
}

// inspect gives one task's input and attempts.
func (s *Service) inspect(ctx context.Context, request *messages.InspectRequest) (*messages.InspectReply, error) {
	job, err := s.Find(&request.Job)
	if err != nil {
		return nil, err
	}
	if tasks := job.Summary().Tasks; request.Task == 0 || request.Task > tasks {
		return nil, rpc.Errorf(rpc.ErrNotFound, "job %d has no task %d: it has %d, numbered from 1", job.ID(), request.Task, tasks)
	}
	now, err := s.activityOf(ctx, job)
	if err != nil {
		return nil, err
	}
	stored, err := job.Task(task.Number(request.Task).Index())
	if err != nil {
		return nil, coded(err)
	}
	omitted := max(0, len(stored.Attempts)-maxListedAttempts)
	reply := &messages.InspectReply{State: now.describe(stored).State, OmittedAttempts: uint64(omitted)}
	if err := reply.Input.Unmarshal(stored.Input); err != nil {
		return nil, fmt.Errorf("the input of task %d is garbled: %w", request.Task, err)
	}
	for i := omitted; i < len(stored.Attempts); i++ {
		reply.Attempts = append(reply.Attempts, endedAttempt(&stored.Attempts[i]))
	}
	for _, a := range now.attempts {
		if started := now.asOf.Add(-a.Elapsed); a.Index == stored.Index && !hasEnded(&a, started, stored.Attempts) {
			reply.Attempts = append(reply.Attempts, messages.AttemptInfo{
				Attempt: a.Attempt, Outcome: digest.Running.String(), Host: a.Host, Executor: a.Executor,
				Started: started.UTC(), Seconds: a.Elapsed.Seconds(), Speculative: a.Speculative,
			})
		}
	}
	if reply.State != messages.StateWaiting {
		reply.Spec, err = specOf(job, &stored, now)
	}
	return reply, coded(err)
}

// specOf is the spec of the attempt on which a task's state rests, or nil if that is plainly the present one.
func specOf(job *store.Job, stored *store.Task, now activity) (*messages.JobSpec, error) {
	if a, runs := now.running[stored.Index]; runs {
		// This errs on the late side, since a change often starts tasks within a millisecond.
		return job.SpecAt(messages.AttemptID{}, time.Now().Add(-a.Elapsed).UnixNano())
	}
	if len(stored.Attempts) == 0 {
		return nil, nil
	}
	at := slices.IndexFunc(stored.Attempts, func(a messages.TaskResult) bool { return !a.Superseded })
	if at < 0 {
		at = len(stored.Attempts) - 1
	}
	return job.SpecAt(stored.Attempts[at].ID, stored.Attempts[at].Started)
}

// hasEnded reports whether an attempt has been recorded since it was seen to run. Its number alone
// does not tell, since a task that was retried may have had an attempt with the same number before.
func hasEnded(a *control.RunningTask, started time.Time, recorded []messages.TaskResult) bool {
	for i := range recorded {
		r := &recorded[i]
		if r.Attempt == a.Attempt && r.Executor == a.Executor && time.Unix(0, r.Started).Add(r.Outcome.Duration).After(started) {
			return true
		}
	}
	return false
}

func endedAttempt(r *messages.TaskResult) messages.AttemptInfo {
	o := &r.Outcome
	info := messages.AttemptInfo{
		Attempt: r.Attempt, Outcome: digest.OutcomeOf(o.Cause).String(), Host: r.Host, Executor: r.Executor,
		Started: time.Unix(0, r.Started).UTC(), Seconds: o.Duration.Seconds(), PeakMemory: o.PeakMemory, Slot: o.Slot, Speculative: r.Speculative,
		CPUSeconds: o.CPUTime.Seconds(), MemoryLimit: o.MemoryLimit, TimeoutSeconds: o.TimeLimit.Seconds(),
	}
	if o.Cause != messages.Succeeded {
		info.Cause = o.Describe()
	} else {
		info.Skipped, info.Warning = o.Skipped, o.Hint
	}
	return info
}
