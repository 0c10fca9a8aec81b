package work

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/runner"
	"github.com/muster/muster/actors/internal/runner/template"
	"github.com/muster/muster/messages"
)

// busyPause is how long an attempt waits when the machine has no process or descriptor to spare.
const busyPause = 20 * time.Millisecond

// command is a job's templates, parsed once.
type command struct {
	*messages.Command
	template                *template.Command
	program                 *runner.Program
	workdir, stdout, stderr *template.Text
	returns                 []*template.Text
}

func prepareCommand(j *Job) (*command, error) {
	c := &command{Command: j.Work.Command}
	syntax := api.Syntax(c.Command)
	var err error
	c.template, err = template.Parse(c.Words, syntax)
	parse := func(text string) (parsed *template.Text) {
		if text != "" && err == nil {
			parsed, err = template.ParseText(text, syntax)
		}
		return parsed
	}
	c.workdir, c.stdout, c.stderr = parse(c.Workdir), parse(c.StdoutFile), parse(c.StderrFile)
	for _, text := range c.Returns {
		if parsed := parse(text); parsed != nil {
			c.returns = append(c.returns, parsed)
		}
	}
	if err != nil {
		return nil, err
	}
	env := slices.Concat(os.Environ(), c.Env, []string{
		"MUSTER_JOB=" + strconv.FormatUint(j.Job, 10), "MUSTER_HOST=" + j.env.Host, "MUSTER_EXECUTOR=" + j.env.Executor, "PWD=" + c.Dir,
	})
	c.program, err = j.env.Runner.Prepare(c.template, env, c.Dir)
	return c, err
}

func (j *Job) runCommand(ctx context.Context, a *Attempt, input *messages.TaskInput, awaitCommit func(context.Context) bool, outcome *messages.Outcome) error {
	c, err := j.command()
	if err != nil {
		return err
	}
	values := template.Values{Args: input.Args, Number: api.TaskNumber(a.Ref.Index, input), Slot: a.Slot}
	task := runner.Task{Values: values, Env: attemptEnv(a, values.Number), Timeout: j.Work.Timeout, MemoryLimit: j.Memory, OutputLimit: int64(j.outputLimit)}
	files := taskFiles{job: j, command: c, values: values, dir: c.Dir}
	defer files.close()
	if err := files.prepare(ctx, input, &task); err != nil {
		return err
	}
	defer j.feedStdin(ctx, input.Data, &task)()

	process, err := start(ctx, c.program, &task)
	if err != nil {
		return err
	}
	defer process.Stdout().Close()
	defer process.Stderr().Close()
	a.ran = true
	a.start.Store(int64(j.env.Clock.at(process.Started())))
	a.setProcess(process)
	j.env.live.add(j, a, process)
	exit := process.Wait()
	j.env.live.remove(a)

	if err := j.describeExit(c, exit, outcome); err != nil || outcome.Cause == messages.Killed {
		return err
	}
	if err := j.collect(ctx, a, process, &files, outcome); err != nil {
		return undelivered(err, outcome)
	}
	if outcome.Cause != messages.Succeeded {
		return nil
	}
	return files.deliver(ctx, a, awaitCommit, outcome)
}

func attemptEnv(a *Attempt, number uint64) []string {
	env := []string{"MUSTER_TASK=" + strconv.FormatUint(number, 10), "MUSTER_ATTEMPT=" + strconv.Itoa(int(a.Ref.Attempt))}
	p := a.Placement
	if p != nil && len(p.GPUs) > 0 {
		env = append(env, "CUDA_VISIBLE_DEVICES="+strings.Join(p.GPUs, ","))
	}
	if p != nil && len(p.Peers) > 0 {
		env = append(env, "MUSTER_RANK="+strconv.Itoa(int(p.Rank)), "MUSTER_GANG_SIZE="+strconv.Itoa(len(p.Peers)), "MUSTER_PEERS="+strings.Join(p.Peers, ","))
	}
	return env
}

// feedStdin gives a task its data, streaming a blob as it is read. It returns the clean-up.
func (j *Job) feedStdin(ctx context.Context, data *messages.Data, task *runner.Task) func() {
	if data != nil && data.Blob != "" {
		reader, writer := io.Pipe()
		go func() { writer.CloseWithError(api.Download(ctx, j.env.Driver.Conn, j.ref(), data.Blob, 0, writer)) }()
		task.Stdin = reader
		return func() { _ = reader.Close() }
	}
	if data != nil {
		task.Stdin = bytes.NewReader(data.Inline)
	}
	return func() {}
}

// start waits out a machine that is short of processes or descriptors, which is not the task's fault.
func start(ctx context.Context, program *runner.Program, task *runner.Task) (*runner.Process, error) {
	for {
		process, err := program.Start(*task)
		if !errors.Is(err, runner.ErrBusy) {
			return process, err
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(busyPause):
		}
	}
}

func overLimit(limit uint64) string {
	return "its output passed the limit of " + units.BytesSize(float64(limit)) + " per task; write to a file instead"
}

// describeExit turns the end of a process into an outcome.
func (j *Job) describeExit(c *command, exit runner.Exit, outcome *messages.Outcome) error {
	*outcome = messages.Outcome{ExitCode: int32(exit.Code), Signal: exit.Signal, Duration: exit.Duration, PeakMemory: exit.PeakMemory}
	switch exit.Cause {
	case runner.Exited:
		if !slices.Contains(c.OkExits, outcome.ExitCode) && (exit.Code != 0 || len(c.OkExits) > 0) {
			outcome.Cause = messages.Exited
		}
	case runner.Signalled:
		outcome.Cause = messages.Signalled
	case runner.TimedOut:
		outcome.Cause = messages.TimedOut
	case runner.OutOfMemory:
		outcome.Cause = messages.OutOfMemory
	case runner.OutputOverLimit:
		outcome.Cause, outcome.Error = messages.OutputTooLong, overLimit(j.outputLimit)
	case runner.Stopped:
		outcome.Cause = messages.Killed
	case runner.SpoolFailed:
		if errors.Is(exit.Err, runner.ErrBusy) {
			outcome.Cause = messages.Killed
			return nil
		}
		return fmt.Errorf("cannot keep its output: %w", exit.Err)
	case runner.InputFailed:
		return fmt.Errorf("cannot give it its input: %w", exit.Err)
	}
	if (outcome.Cause == messages.Exited || outcome.Cause == messages.Signalled) && j.env.endedWithExecutor(exit) {
		outcome.Cause = messages.Killed
	}
	return nil
}

// collect puts an ended process's output into its outcome.
func (j *Job) collect(ctx context.Context, a *Attempt, process *runner.Process, files *taskFiles, outcome *messages.Outcome) (err error) {
	if outcome.Cause == messages.OutputTooLong {
		return nil
	}
	if outcome.Stdout, err = j.output(ctx, a, "out", process.Stdout()); err != nil {
		return err
	}
	if outcome.Stderr, err = j.output(ctx, a, "err", process.Stderr()); err == nil && outcome.Cause != messages.Succeeded && outcome.Stderr == nil {
		outcome.Stderr = files.stderrTail()
	}
	return err
}

func (j *Job) output(ctx context.Context, a *Attempt, part string, captured *runner.Output) (*messages.Data, error) {
	size := captured.Size()
	if size == 0 {
		return nil, nil
	}
	if inline, small := captured.Bytes(); small {
		return &messages.Data{Inline: inline}, nil
	}
	return j.deliverSpool(ctx, blobName(a, part), captured.TakeFile(), size)
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
