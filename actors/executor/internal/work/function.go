package work

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/muster/muster/actors/internal/blob"
	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/messages"
)

func (j *Job) callFunction(ctx context.Context, a *Attempt, input *messages.TaskInput, outcome *messages.Outcome) error {
	if j.handler == nil {
		return errors.New("this executor does not have the job's function")
	}
	argument, err := j.fetch(ctx, input.Data)
	if err != nil {
		return fmt.Errorf("cannot fetch its argument: %w", err)
	}
	task := &call.Task{
		Job: j.Job, Number: a.Ref.Index + 1, Attempt: int(a.Ref.Attempt), Host: j.env.Host, Executor: j.env.Executor, Placement: a.Placement,
	}
	if len(j.Work.Function.Broadcasts) > 0 {
		if task.Broadcasts, err = j.broadcasts(ctx); err != nil {
			return err
		}
	}
	callCtx, timeout := call.WithTask(ctx, task), j.timeoutOf(a)
	if timeout > 0 {
		var cancel context.CancelFunc
		callCtx, cancel = context.WithTimeout(callCtx, timeout)
		defer cancel()
	}
	// Only a download takes long enough to be worth another reading of the clock.
	if task.Broadcasts != nil || input.Data != nil && input.Data.Blob != "" {
		a.start.Store(int64(j.env.Clock.Now()))
	}
	reply := j.invoke(callCtx, a, argument, outcome)
	switch {
	case timeout > 0 && outcome.Duration >= timeout:
		*outcome = messages.Outcome{Cause: messages.TimedOut, Duration: outcome.Duration}
	case j.outputLimit > 0 && uint64(len(reply)) > j.outputLimit:
		outcome.Cause, outcome.Error = messages.OutputTooLong, overLimit(j.outputLimit)
	case len(reply) > messages.InlineBytes:
		if outcome.Stdout, err = j.upload(ctx, blobName(a, stdoutPart), bytes.NewReader(reply), int64(len(reply)), a.owner.Delivering); err != nil {
			return undelivered(err, outcome)
		}
	case len(reply) > 0:
		outcome.Stdout = &messages.Data{Inline: reply}
	}
	return nil
}

// broadcasts fetches the job's broadcast values, unless an earlier attempt has.
func (j *Job) broadcasts(ctx context.Context) (map[string]*call.Broadcast, error) {
	if !j.shared.staged.Load() {
		err := j.env.retryShortage(ctx, func() error {
			_, err := j.shared.stage(ctx, j, j.Work.Function.Broadcasts)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return j.shared.broadcasts, nil
}

// invoke calls the function; a panic fails only its task.
func (j *Job) invoke(ctx context.Context, a *Attempt, argument []byte, outcome *messages.Outcome) []byte {
	a.ran = true
	j.env.activity.begun.Add(1)
	defer func() {
		j.env.activity.ended.Add(1)
		outcome.Duration = j.env.Clock.Now() - a.Started()
		if value := recover(); value != nil {
			stack := debug.Stack()
			outcome.Cause, outcome.Error = messages.FunctionPanicked, clip(fmt.Sprint("panic: ", value))
			outcome.Stderr = &messages.Data{Inline: stack[:min(len(stack), messages.InlineBytes)]}
		}
	}()
	reply, err := j.handler(ctx, argument)
	if err != nil {
		outcome.Cause, outcome.Error = messages.FunctionFailed, clip(err.Error())
	}
	return reply
}

// Exited is the outcome of a function that ended its goroutine.
func (j *Job) Exited(a *Attempt) *messages.Outcome {
	return &messages.Outcome{Cause: messages.FunctionPanicked, Error: "the function called runtime.Goexit", Duration: j.env.Clock.Now() - a.Started()}
}

func (j *Job) fetch(ctx context.Context, data *messages.Data) ([]byte, error) {
	switch {
	case data == nil:
		return nil, nil
	case data.Blob == "":
		return data.Inline, nil
	}
	whole := bytes.NewBuffer(make([]byte, 0, data.BlobSize))
	err := blob.Download(ctx, j.env.Driver.Conn, j.ref(), data.Blob, 0, whole)
	return whole.Bytes(), err
}
