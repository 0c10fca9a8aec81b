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

// maxRestagings bounds the calls that run again because a broadcast's file has gone, in case the function removes it.
const maxRestagings = 1024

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
	var staged *stagedFiles
	if len(j.Work.Function.Broadcasts) > 0 {
		if staged, err = j.broadcasts(ctx, a); err != nil {
			return err
		}
		task.Broadcasts = staged.broadcasts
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
	case outcome.Cause != messages.Succeeded && staged != nil && !j.shared.verify(staged) && j.restagings.Add(1) <= maxRestagings:
		*outcome = messages.Outcome{Cause: messages.Killed, Duration: outcome.Duration, Error: "the file of a broadcast value was removed"}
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
func (j *Job) broadcasts(ctx context.Context, a *Attempt) (staged *stagedFiles, err error) {
	if staged = j.shared.staged.Load(); staged != nil {
		return staged, nil
	}
	room, err := j.claimRoom(ctx, a)
	if err != nil {
		return nil, err
	}
	defer room.release()
	err = j.env.retryShortage(ctx, func() error {
		return room.fill(ctx, func() (err error) {
			staged, err = j.shared.stage(ctx, j, j.Work.Function.Broadcasts)
			return err
		}, func() {})
	})
	return staged, err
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
