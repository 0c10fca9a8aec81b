package work

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/messages"
)

// maxRestagings bounds the calls that run again because a broadcast's file has gone, in case the function removes it.
const maxRestagings = 1024

func (j *Job) callFunction(ctx context.Context, a *Attempt, input *messages.TaskInput, outcome *messages.Outcome) error {
	task := &call.Task{
		Job: j.Job, Number: a.Ref.Index + 1, Attempt: int(a.Ref.Attempt), Host: j.env.Host, Executor: j.env.Executor, Placement: a.Placement,
	}
	callee, err := j.prepareCall(ctx, a, input.Node, task)
	if err != nil {
		return err
	}
	argument, err := j.fetch(ctx, input.Data)
	if err != nil {
		return fmt.Errorf("cannot fetch its argument: %w", err)
	}
	if input.Values != nil {
		if argument, err = j.fillArgument(ctx, a, argument, input.Values); err != nil {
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
	if task.Broadcasts != nil || len(argument) > messages.InlineBytes || input.Values != nil && len(input.Values.Results) == 0 {
		a.start.Store(int64(j.env.Clock.Now()))
	}
	reply := j.invoke(callCtx, a, callee.handler, argument, outcome)
	switch {
	case outcome.Cause != messages.Succeeded && callee.lostBroadcast() && j.restagings.Add(1) <= maxRestagings:
		*outcome = messages.Outcome{Cause: messages.Killed, Duration: outcome.Duration, Error: "the file of a broadcast value was removed"}
	case timeout > 0 && outcome.Duration >= timeout:
		*outcome = messages.Outcome{Cause: messages.TimedOut, Duration: outcome.Duration}
	case task.Added != nil:
		return j.deliverContinuation(ctx, a, task.Added, outcome)
	case j.outputLimit > 0 && uint64(len(reply)) > j.outputLimit:
		outcome.Cause, outcome.Error = messages.OutputTooLong, overLimit(j.outputLimit)
	default:
		err = j.deliverReply(ctx, a, reply, outcome)
		if err == nil && task.Graph != nil && outcome.Cause == messages.Succeeded && len(reply) > messages.InlineBytes {
			j.keepResult(ctx, outcome.Stdout, reply)
		}
	}
	return err
}

// callee is the function that an attempt calls, and the folders that have its broadcast values.
type callee struct {
	handler call.Handler
	folders []stagedFolder
}

type stagedFolder struct {
	shared *sharedFiles
	staged *stagedFiles
}

// lostBroadcast reports whether the file of a value has gone. If so, the next attempt fetches it again.
func (c *callee) lostBroadcast() bool {
	return slices.ContainsFunc(c.folders, func(f stagedFolder) bool { return !f.shared.verify(f.staged) })
}

// prepareCall finds a task's function, and gives the task its broadcast values. node is nil outside a graph.
func (j *Job) prepareCall(ctx context.Context, a *Attempt, node *messages.Node, task *call.Task) (callee, error) {
	switch files := j.Work.Function.Broadcasts; {
	case node != nil:
		return j.prepareGraphCall(ctx, a, node, task)
	case j.handler == nil:
		return callee{}, errors.New("this executor does not have the job's function")
	case len(files) > 0:
		staged, err := j.broadcasts(ctx, a, &j.shared, files)
		if err != nil {
			return callee{}, err
		}
		task.Broadcasts = staged.broadcasts
		return callee{j.handler, []stagedFolder{{&j.shared, staged}}}, nil
	}
	return callee{handler: j.handler}, nil
}

// deliverReply puts a function's reply into its outcome, as a blob if it is large.
func (j *Job) deliverReply(ctx context.Context, a *Attempt, reply []byte, outcome *messages.Outcome) (err error) {
	switch {
	case len(reply) > messages.InlineBytes:
		a.owner.Sending()
		if outcome.Stdout, err = j.upload(ctx, blobName(a, stdoutPart), bytes.NewReader(reply), int64(len(reply)), a.owner.Delivering); err != nil {
			return undelivered(err, outcome)
		}
	case len(reply) > 0:
		outcome.Stdout = &messages.Data{Inline: reply}
	}
	return nil
}

// broadcasts fetches broadcast values into a folder, unless an earlier attempt has.
func (j *Job) broadcasts(ctx context.Context, a *Attempt, folder *sharedFiles, files []messages.File) (staged *stagedFiles, err error) {
	if staged = folder.staged.Load(); staged != nil {
		return staged, nil
	}
	room, err := j.claimRoom(ctx, a)
	if err != nil {
		return nil, err
	}
	defer room.release()
	err = j.env.retryShortage(ctx, func() error {
		return room.fill(ctx, func() (err error) {
			staged, err = folder.stage(ctx, j, files)
			return err
		}, func() {})
	})
	return staged, err
}

// invoke calls the function; a panic fails only its task.
func (j *Job) invoke(ctx context.Context, a *Attempt, handler call.Handler, argument []byte, outcome *messages.Outcome) []byte {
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
	reply, err := handler(ctx, argument)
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
	err := j.blobs().Download(ctx, data.Blob, 0, whole)
	return whole.Bytes(), err
}
