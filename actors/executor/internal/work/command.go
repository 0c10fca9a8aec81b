package work

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/go-units"

	"github.com/muster/muster/actors/executor/internal/runner"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/actors/internal/template"
	"github.com/muster/muster/actors/internal/umask"
	"github.com/muster/muster/actors/internal/uptodate"
	"github.com/muster/muster/messages"
)

// command is a job's templates, parsed once.
type command struct {
	// env is what its tasks inherit and are sent.
	env []string
	*messages.Command
	template                *template.Command
	program                 *runner.Program
	workdir, stdout, stderr *template.Text
	returns                 []*template.Text
	hints                   hints
	umask                   umask.Mask
	declared                func() (*uptodate.Job, error)
}

func prepareCommand(j *Job) (*command, error) {
	c := &command{Command: j.Work.Command, umask: umaskOf(j.Work.Command.Umask)}
	syntax := template.SyntaxOf(c.Command)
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
	j.prepareDeclared(c)
	env := slices.Concat(os.Environ(), c.Env, []string{
		"MUSTER_JOB=" + strconv.FormatUint(j.Job, 10), "MUSTER_HOST=" + j.env.Host, "MUSTER_EXECUTOR=" + j.env.Executor, "PWD=" + c.Dir,
	})
	c.env = env
	if c.program, err = j.env.Runner.Prepare(c.template, j.withCPUs(env), c.Dir); err != nil {
		return nil, shellError{err}
	} else if j.env.Deployment != Local {
		c.hints.prepare(c)
	}
	return c, nil
}

func (j *Job) runCommand(ctx context.Context, a *Attempt, input *messages.TaskInput, outcome *messages.Outcome) error {
	limit := j.env.commandLimit()
	if err := limit.acquire(ctx); err != nil {
		return err
	}
	defer limit.release()
	var c *command
	err := j.env.retryShortage(ctx, func() (err error) {
		c, err = j.command()
		return err
	})
	if err != nil {
		return err
	}
	values := template.Values{Args: input.Args, Number: uint64(task.NumberOf(task.Index(a.Ref.Index), input)), Slot: a.Slot}
	declared, run, err := j.checkDeclared(ctx, a, c, values, input, outcome)
	if !run {
		return err
	}
	task := runner.Task{Values: values, Env: j.attemptEnv(a, values.Number), Timeout: j.timeoutOf(a), MemoryLimit: j.memoryOf(a), OutputLimit: int64(j.outputLimit)}
	task.Umask, task.Env = c.umask, append(task.Env, j.ownCPUs(a, c)...)
	room, err := j.claimRoom(ctx, a)
	if err != nil {
		return err
	}
	defer room.release()
	if room.isHeldBack() {
		return errHeldBack
	}
	task.OnSpoolError = func(err error, again func() error) error { return room.await(ctx, err, again) }
	files := taskFiles{job: j, command: c, room: room, values: values, dir: c.Dir}
	defer files.close()
	defer j.feedStdin(a, input.Data, &task)()
	var process *runner.Process
	err = j.env.retryStart(ctx, func() (err error) {
		if err = files.prepare(ctx, input, &task); err == nil {
			err = room.beforeCommand(ctx, &files)
		}
		if err == nil {
			process, err = c.program.Start(task)
		}
		if err != nil {
			files.closeOutputsForRetry()
		}
		return err
	})
	if err != nil {
		return err
	}
	defer process.Stdout().Close()
	defer process.Stderr().Close()
	a.ran = true
	a.start.Store(int64(j.env.Clock.at(process.Started())))
	a.setProcess(process)
	room.update(func() { room.process = process })
	j.env.live.add(j, a, process.Stdout(), process.Stderr())
	exit := j.env.await(process)
	j.env.live.remove(a)

	if err = j.describeExit(c, exit, outcome); err == nil && files.wasCrowdedOut(process, outcome) {
		err = errGaveWay
	} else if err == nil {
		err = declared.verify(ctx, j, outcome)
	}
	if err == nil {
		err = j.deliverResult(ctx, a, process, &files, outcome)
	}
	if err == nil {
		declared.record(ctx, outcome)
		c.hints.addTo(outcome)
	}
	if err != nil || outcome.Cause == messages.Exited {
		if a.mishap = files.mishap(); a.mishap == nil && j.env.Deployment != Local {
			a.mishap = declared.checkOutputFolders()
		}
	}
	if (err != nil || outcome.Cause != messages.Succeeded) && a.keepsOutput() {
		j.deliverStoppedOutput(a, process, &files, outcome)
	}
	return err
}

// deliverResult sends an ended command's output and, if it has succeeded, its files.
func (j *Job) deliverResult(ctx context.Context, a *Attempt, process *runner.Process, files *taskFiles, outcome *messages.Outcome) error {
	if outcome.Cause == messages.Killed || outcome.Cause == messages.OutputTooLong {
		return nil
	}
	if err := j.deliverOutput(ctx, a, process, files, outcome); err != nil {
		return undelivered(err, outcome)
	}
	if outcome.Cause != messages.Succeeded {
		return nil
	}
	// The spools are done with, and returning files may need their descriptors.
	process.Stdout().Close()
	process.Stderr().Close()
	return files.deliver(ctx, a, outcome)
}

func (j *Job) attemptEnv(a *Attempt, number uint64) []string {
	env := []string{"MUSTER_TASK=" + strconv.FormatUint(number, 10), "MUSTER_ATTEMPT=" + strconv.Itoa(int(a.Ref.Attempt))}
	p := a.Placement
	var gpus []string
	if p != nil {
		gpus = p.GPUs
	}
	env = append(env, j.env.GPUs.Env(gpus)...)
	if p != nil && len(p.Peers) > 0 {
		env = append(env, "MUSTER_RANK="+strconv.Itoa(int(p.Rank)), "MUSTER_GANG_SIZE="+strconv.Itoa(len(p.Peers)), "MUSTER_PEERS="+strings.Join(p.Peers, ","))
	}
	return env
}

// feedStdin gives a task its data, streaming a blob as it is read. It returns the clean-up.
func (j *Job) feedStdin(a *Attempt, data *messages.Data, task *runner.Task) func() {
	if data != nil && data.Blob != "" {
		ctx, cancel := a.beginInput()
		reader, writer := io.Pipe()
		go func() { writer.CloseWithError(j.blobs().Download(ctx, data.Blob, 0, writer)) }()
		task.Stdin = reader
		return func() {
			cancel()
			_ = reader.Close()
		}
	}
	if data != nil {
		task.Stdin = bytes.NewReader(data.Inline)
	}
	return func() {}
}

func overLimit(limit uint64) string {
	return "its output passed the limit of " + units.BytesSize(float64(limit)) + " per task; write to a file instead"
}

// describeExit turns the end of a process into an outcome.
func (j *Job) describeExit(c *command, exit runner.Exit, outcome *messages.Outcome) error {
	*outcome = messages.Outcome{ExitCode: int32(exit.Code), Signal: exit.Signal, Duration: exit.Duration, PeakMemory: exit.PeakMemory, CPUTime: exit.CPUTime}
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
		return fmt.Errorf("cannot keep its output: %w", exit.Err)
	case runner.InputFailed:
		return fmt.Errorf("cannot give it its input: %w", exit.Err)
	case runner.StartFailed:
		return exit.Err
	}
	if (outcome.Cause == messages.Exited || outcome.Cause == messages.Signalled) && j.env.endedWithExecutor(exit) {
		outcome.Cause = messages.Killed
	}
	return nil
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
