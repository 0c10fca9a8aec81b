package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/actors/internal/rerun"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/actors/internal/taskenv"
	"github.com/muster/muster/actors/internal/template"
	"github.com/muster/muster/messages"
)

// AttemptInfo is one attempt of a task, running or ended.
type AttemptInfo = messages.AttemptInfo

// TaskDetail is what one task runs, and how its attempts went. It marshals to the JSON that `muster show` prints.
// The variables and limits are those of its latest attempt or, while it waits, the job's present ones.
type TaskDetail struct {
	Job   uint64   `json:"job"`
	Task  uint64   `json:"task"`
	State string   `json:"state"`
	Args  []string `json:"args,omitempty"`

	// These are those of a Step. After has all the tasks that it depends on.
	ID    string      `json:"id,omitempty"`
	Stage string      `json:"stage,omitempty"`
	After []TaskRange `json:"after,omitempty"`

	// Command is the expanded template. If no executor could run it, it is empty and Problem says why.
	Command string `json:"command,omitempty"`
	Problem string `json:"problem,omitempty"`
	Shell   string `json:"shell,omitempty"`
	// Folder is where the command runs. With Scratch it runs in a folder of its own, which has files from this one.
	Folder  string `json:"folder,omitempty"`
	Scratch bool   `json:"scratch,omitempty"`
	// Env has the variables that were sent. With EnvHidden, their values are empty.
	Env        map[string]string `json:"env,omitempty"`
	EnvHidden  bool              `json:"env_hidden,omitempty"`
	StdinBytes uint64            `json:"stdin_bytes,omitempty"`
	StdoutFile string            `json:"stdout_file,omitempty"`
	StderrFile string            `json:"stderr_file,omitempty"`
	// Inputs and Outputs are the files that it declares.
	Inputs  []string `json:"inputs,omitempty"`
	Outputs []string `json:"outputs,omitempty"`

	// Function names a Go function, with its version after an @. Input is its argument.
	Function string          `json:"function,omitempty"`
	Input    json.RawMessage `json:"input,omitempty"`

	Limits TaskLimits `json:"limits"`
	// Attempts are oldest first. Of very many, OmittedAttempts come before these.
	Attempts        []AttemptInfo `json:"attempts"`
	OmittedAttempts uint64        `json:"omitted_attempts,omitempty"`

	job      *Job
	spec     *messages.JobSpec
	input    *messages.TaskInput
	expanded *rerun.Task
}

// TaskLimits is what each attempt of a task gets, and how often it may fail.
type TaskLimits struct {
	CPUs int `json:"cpus"`
	// Memory is in bytes.
	Memory         uint64           `json:"memory,omitempty"`
	GPUs           float64          `json:"gpus,omitempty"`
	Resources      map[string]int64 `json:"resources,omitempty"`
	TimeoutSeconds float64          `json:"timeout_seconds,omitempty"`
	// Attempts is 0 for a task that is tried without end.
	Attempts int `json:"attempts"`
}

// Inspect describes the task at a position, from 1, in any state. Variables may hold secrets, so
// the values of another user's are hidden unless force is set.
func (j *Job) Inspect(ctx context.Context, number uint64, force bool) (*TaskDetail, error) {
	if err := j.client.require(api.FeatureInspect, "`muster show`"); err != nil {
		return nil, err
	}
	reply, err := ask(ctx, j.client, api.Inspect, &messages.InspectRequest{Job: j.ref, Task: number})
	if err != nil {
		return nil, err
	}
	spec := reply.Spec
	if spec == nil {
		if spec, err = ask(ctx, j.client, api.Spec, &j.ref); err != nil {
			return nil, err
		}
	}
	d := &TaskDetail{
		Job: j.ID(), Task: number, State: reply.State, Args: reply.Input.Args,
		Attempts: append([]AttemptInfo{}, reply.Attempts...), OmittedAttempts: reply.OmittedAttempts,
		job: j, spec: spec, input: &reply.Input,
	}
	d.describeNeeds(spec)
	if err := d.describeStep(); err != nil {
		return nil, err
	}
	if f := spec.Work.Function; f != nil {
		var stage messages.Stage
		if node := reply.Input.Node; node != nil && stage.Unmarshal(node.Stage) == nil && stage.Function != nil {
			f = stage.Function
		}
		d.Function = f.Label()
		if d.Input, err = (Output{job: j, data: call.PlainArgument(&reply.Input)}).JSON(ctx); err != nil {
			return nil, fmt.Errorf("the input of task %d: %w", number, err)
		}
	} else if python := spec.Work.Python; python != nil {
		d.Function, d.Stage, d.Folder = d.Stage, "", python.Dir
		d.describeVariables(python.Env, force || spec.User == userName())
	} else if c := spec.Work.Command; c != nil {
		d.describeCommand(c, force || spec.User == userName())
		if err := d.describeDeclared(ctx); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// modelAttempt is the attempt that the command and the script are made after: the one that
// succeeded if nothing has run since, and otherwise the latest.
func (d *TaskDetail) modelAttempt() AttemptInfo {
	model := AttemptInfo{Attempt: 1}
	for _, a := range d.Attempts {
		// The copy that loses a race is recorded after the one that won.
		if lostRace := model.Outcome == Succeeded && a.Outcome != Running && a.Outcome != Succeeded && d.State == Succeeded; !lostRace {
			model = a
		}
	}
	model.Slot = max(model.Slot, 1)
	return model
}

func (d *TaskDetail) values() template.Values {
	number := task.NumberOf(task.Number(d.Task).Index(), d.input)
	return template.Values{Args: d.input.Args, Number: uint64(number), Slot: int(d.modelAttempt().Slot)}
}

func (d *TaskDetail) describeCommand(c *messages.Command, showValues bool) {
	expanded, err := rerun.Expand(c, d.input, d.values())
	if err != nil {
		d.Problem = err.Error()
	}
	d.expanded, d.Command, d.Folder, d.StdoutFile, d.StderrFile = expanded, expanded.Line, expanded.Dir, expanded.Stdout, expanded.Stderr
	d.Shell, d.Scratch, d.StdinBytes = c.Shell, c.Scratch, d.input.Data.Len()
	d.describeVariables(c.Env, showValues)
}

func (d *TaskDetail) describeVariables(env []string, showValues bool) {
	d.Env, d.EnvHidden = map[string]string{}, !showValues && len(env) > 0
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		if d.EnvHidden {
			value = ""
		}
		d.Env[name] = value
	}
}

// WriteScript writes bash that runs the task again by hand, in its folder and with its variables, its
// standard input and its output files. A refusal comes before any output.
func (d *TaskDetail) WriteScript(ctx context.Context, to io.Writer) error {
	switch {
	case d.expanded == nil:
		return fmt.Errorf("job %d calls the function %s, which only its own program can run, so there is no script", d.Job, d.Function)
	case d.Problem != "":
		return fmt.Errorf("task %d cannot run: %s", d.Task, d.Problem)
	case d.EnvHidden:
		return fmt.Errorf("job %d belongs to %s, and its script holds variables that may be secrets; use --force to see them", d.Job, d.spec.User)
	}
	around := rerun.Surroundings{Comments: d.scriptComments(), Env: d.attemptEnv()}
	if data := d.input.Data; data.Len() > 0 {
		if err := d.checkBlock(ctx); err != nil {
			return err
		}
		around.Stdin = func(w io.Writer) error { return Output{job: d.job, data: data}.CopyTo(ctx, w) }
	}
	return d.expanded.WriteScript(to, around)
}

// checkBlock makes sure that the driver still has the task's standard input.
func (d *TaskDetail) checkBlock(ctx context.Context) error {
	data := d.input.Data
	if data.Blob == "" {
		return nil
	}
	err := d.job.blobs().Download(ctx, data.Blob, data.BlobSize, io.Discard)
	if errors.Is(err, ErrNotFound) {
		return fmt.Errorf("the block of %d bytes that task %d read is gone: the driver deletes a block once its task has succeeded; "+
			"`muster show %d %[2]d` has the command to feed by hand", data.BlobSize, d.Task, d.Job)
	}
	return d.job.client.explain(err)
}

// attemptEnv has those of the variables that an executor sets which are on record.
func (d *TaskDetail) attemptEnv() []string {
	a, v := d.modelAttempt(), d.values()
	env := []string{
		fmt.Sprint("MUSTER_JOB=", d.Job), fmt.Sprint("MUSTER_TASK=", v.Number), fmt.Sprint("MUSTER_ATTEMPT=", a.Attempt),
		"MUSTER_HOST=" + a.Host, "MUSTER_EXECUTOR=" + a.Executor, fmt.Sprint("PARALLEL_SEQ=", v.Number), fmt.Sprint("PARALLEL_JOBSLOT=", v.Slot),
	}
	env = append(env, taskenv.CPUs(d.spec.Scheduling.CPUs, d.spec.Work.Command.Env)...)
	if d.spec.Scheduling.Gang {
		env = append(env, fmt.Sprint("MUSTER_RANK=", d.Task-1))
	}
	return env
}

// scriptComments say where the script differs from an executor.
func (d *TaskDetail) scriptComments() []string {
	comments := []string{fmt.Sprintf("Task %d of muster job %d.", d.Task, d.Job)}
	note := func(applies bool, comment string) {
		if applies {
			comments = append(comments, comment)
		}
	}
	note(d.Limits.Memory > 0 || d.Limits.TimeoutSeconds > 0, "Its limits on time and memory do not apply here.")
	note(d.Scratch, "An executor runs it in a scratch folder with copies of its files. Here it runs among the originals.")
	note(d.Limits.GPUs > 0, "An executor also sets CUDA_VISIBLE_DEVICES to the task's GPUs.")
	note(d.spec.Scheduling.Gang, "An executor also sets MUSTER_GANG_SIZE and MUSTER_PEERS for the task's gang.")
	return comments
}
