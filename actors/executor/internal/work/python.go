package work

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/muster/muster/actors/executor/internal/runner"
	"github.com/muster/muster/actors/executor/internal/worker"
	"github.com/muster/muster/messages"
)

// pythonCall is an attempt of a Python call, on its way through Execute.
type pythonCall struct {
	job     *Job
	attempt *Attempt
	input   *messages.TaskInput
	// worker is nil until the call has one, and again once it has given that back.
	worker  *worker.Worker
	printed printed
}

var errNoFunction = errors.New("it has no Python function or no arguments")

func (j *Job) callPython(ctx context.Context, a *Attempt, input *messages.TaskInput, outcome *messages.Outcome) error {
	c := &pythonCall{job: j, attempt: a, input: input, worker: a.worker, printed: printed{job: j, attempt: a}}
	defer c.printed.close()
	defer c.release(false)
	j.env.activity.begun.Add(1)
	reply, err := c.run(ctx)
	j.env.activity.ended.Add(1)
	outcome.Duration = j.env.Clock.Now() - a.Started()
	var value pickledValue
	defer value.close()
	if err == nil {
		err = j.receiveValue(ctx, a, &reply, &value)
	}
	switch {
	case err == nil:
		c.release(true)
		describeReply(&reply, outcome)
	case errors.Is(err, worker.ErrDied), errors.Is(err, worker.ErrTimedOut):
		j.describeDeath(c.worker.Exit(c.printed.output()), err, outcome)
	case errors.Is(err, errOverLimit):
		outcome.Cause, outcome.ExitCode, outcome.Error = messages.OutputTooLong, messages.NoExitCode, overLimit(j.outputLimit)
		return nil
	default:
		if !a.ran {
			outcome.Duration = 0
		}
		return err
	}
	if ctx.Err() != nil && outcome.Cause != messages.Succeeded {
		c.printed.deliverTails(outcome)
		return nil
	}
	if err = c.printed.deliver(ctx, reply.Traceback, outcome); err == nil {
		outcome.Value, err = value.deliver(ctx, j, a)
	}
	if err != nil {
		return undelivered(err, outcome)
	}
	return nil
}

// run sends the call to a worker, unless a batch has, and waits for the reply.
func (c *pythonCall) run(ctx context.Context) (reply worker.Reply, err error) {
	for sent, mended := c.worker != nil, false; ; sent = false {
		if err = nil; sent {
			c.attempt.setProcess(c.worker.Process())
		} else {
			err = c.send(ctx)
		}
		if err == nil {
			reply, err = c.finish()
		}
		switch {
		case errors.Is(err, worker.ErrNotBegun):
			c.release(true)
		case worker.NeverBegan(err) && c.worker.Used() && ctx.Err() == nil: // it died while it was idle
			c.release(false)
		case err == nil && reply.Error != "" && !mended && c.worker.LostModules(): // only once, since the call may be the cleaner
			mended = true
			c.release(false)
		default:
			return reply, err
		}
	}
}

func (c *pythonCall) finish() (worker.Reply, error) {
	c.attempt.ran = true
	if env := c.job.env; env.Deployment == SlurmAllocation {
		defer env.allocation.track(c.worker.Process())()
	}
	return c.worker.Finish(c.printed.output(), c.job.timeoutOf(c.attempt))
}

func (c *pythonCall) send(ctx context.Context) (err error) {
	j, a, input := c.job, c.attempt, c.input
	if len(input.Parts) == 0 || input.Data == nil {
		return errNoFunction
	}
	call := worker.Call{Task: a.Ref.Index + 1, Attempt: a.Ref.Attempt, Parts: input.Parts, Argument: input.Data}
	if input.Values != nil {
		if call.Results, err = j.resultsTaken(ctx, a, input.Values); err != nil {
			return err
		}
	}
	if err := c.takeWorker(ctx); err != nil {
		return err
	}
	if err := c.sendBlobs(ctx, &call); err != nil {
		return err
	}
	c.worker.Add(&call)
	a.start.Store(int64(j.env.Clock.Now()))
	return c.worker.Send(j.Job, j.timeoutOf(a) > 0)
}

// sendBlobs gives the worker the large values that a call takes.
func (c *pythonCall) sendBlobs(ctx context.Context, call *worker.Call) (err error) {
	j, w := c.job, c.worker
	needed := func(name string) bool {
		return slices.ContainsFunc(call.Parts, func(part messages.Data) bool { return part.Blob == name })
	}
	for i := 0; i < len(call.Parts) && err == nil; i++ {
		if part := &call.Parts[i]; part.Blob != "" && !w.Holds(part.Blob) {
			err = w.Hold(part.Blob, int64(part.BlobSize), needed, func(to io.Writer) error { return j.copyCached(ctx, part, to) })
		}
	}
	for i := 0; i < len(call.Results) && err == nil; i++ {
		if result := call.Results[i]; result.Blob != "" {
			// Two calls may have the same result, and each of its uses must get a copy of its own.
			call.Results[i].Blob = strconv.Itoa(i)
			err = w.Lend(call.Results[i].Blob, int64(result.BlobSize), func(to io.Writer) error { return j.copyCached(ctx, &result, to) })
		}
	}
	if argument := call.Argument; argument.Blob != "" && err == nil {
		err = w.Lend(argument.Blob, int64(argument.BlobSize), func(to io.Writer) error {
			return j.blobs().Download(ctx, argument.Blob, 0, to)
		})
	}
	if err != nil {
		return fmt.Errorf("cannot fetch a value that it takes: %w", err)
	}
	return nil
}

// release gives the worker back, unless that has been done. One that a Stop may have reached is of no more use.
func (c *pythonCall) release(sound bool) {
	if c.worker != nil {
		stopped := c.attempt.dropProcess()
		c.job.env.Workers.Release(c.worker, sound && !stopped)
		c.worker = nil
	}
}

func describeReply(reply *worker.Reply, outcome *messages.Outcome) {
	if outcome.Duration = reply.Duration; reply.Error == "" {
		return
	}
	outcome.Cause, outcome.ExitCode, outcome.Error = messages.FunctionFailed, 1, clip(reply.Error)
	if reply.Missing {
		outcome.Fault = &messages.HostFault{Scope: messages.ScopeTask, Reason: outcome.Error}
	}
}

// describeDeath is for a worker that has ended during a call.
func (j *Job) describeDeath(exit runner.Exit, cause error, outcome *messages.Outcome) {
	outcome.ExitCode, outcome.Signal = int32(max(exit.Code, 1)), exit.Signal
	switch {
	case errors.Is(cause, worker.ErrTimedOut):
		outcome.Cause = messages.TimedOut
	case exit.Cause == runner.OutOfMemory:
		outcome.Cause, outcome.PeakMemory = messages.OutOfMemory, exit.PeakMemory
	case exit.Cause != runner.Stopped && j.env.endedWithExecutor(exit):
		outcome.Cause = messages.Killed
	case exit.Cause == runner.Signalled:
		outcome.Cause, outcome.Error = messages.Signalled, "its Python worker was killed by "+exit.Signal
	case exit.Cause == runner.Exited:
		outcome.Cause, outcome.Error = messages.Exited, fmt.Sprintf("its Python worker exited with status %d", exit.Code)
	default: // if a Stop has ended it, Execute says so instead
		outcome.Cause, outcome.Error = messages.Broken, "it closed the connection between its Python worker and the executor"
	}
}
