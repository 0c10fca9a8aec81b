package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"strings"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/template"
	"github.com/muster/muster/actors/internal/umask"
	"github.com/muster/muster/messages"
)

// Command is a shell template that each task fills with its arguments, as `muster run` takes it.
type Command struct {
	// Words are joined with spaces. With none, each task's arguments are its command line.
	Words []string
	// Replace stands for {}. Plus allows {..}, {%suffix}, {#prefix} and {/old/new}.
	// Quote makes each word one literal argument. Columns names the arguments.
	Replace string
	Plus    bool
	Quote   bool
	Columns []string
	// Repeat repeats a word that holds {} for each argument, and lets a task be short of arguments.
	Repeat bool
	// Pipe appends no argument to a template without placeholders: tasks read their Stdin.
	Pipe bool
	// NoInput appends no argument either, for tasks that have neither Args nor Stdin.
	NoInput bool
	// Shell defaults to bash, or sh where there is none.
	Shell    string
	Pipefail bool

	// Env holds NAME=VALUE entries to add to the executor's environment.
	Env []string
	// Workdir is a template for the folder that a task runs in; by default, the current one.
	Workdir string
	// OKExits are the exit codes that count as success; by default, 0.
	OKExits []int
	// Prefer is a template for the comma-separated hosts that a task prefers.
	Prefer string
	// Stdout and Stderr are templates for files that take a task's output. Each appears, whole,
	// when its task succeeds.
	Stdout, Stderr string

	// Inputs and Outputs are templates for the files or folders that a task reads and makes. With either,
	// Stdout is an output too, a task that is up to date is skipped, and one fails if it lacks an input or
	// does not make an output. Rerun skips none.
	Inputs, Outputs []string
	Rerun           bool

	// With any of the following, tasks run in a scratch folder and need no shared disk. BaseFiles
	// are paths that every task finds there. TransferFiles are templates for a task's own input
	// and Returns for the files that it leaves to Result.SaveFiles.
	BaseFiles     []string
	TransferFiles []string
	Returns       []string

	// OnDone is a line of shell that runs as a job of its own whenever this one ends, however it ends.
	// It has the command's Env and folder, and variables named MUSTER_DONE_* that describe the end.
	OnDone string

	// leader is set by Job.Follow.
	leader *messages.Command
}

// Task is the input of one run of a Command.
type Task struct {
	Args []string
	// Prefer names hosts, beside those of Command.Prefer.
	Prefer []string
	// Stdin is what the command reads. It must not be changed once yielded.
	Stdin []byte
	// Number is what {#} and the task's result show. By default tasks count from 1.
	Number uint64
}

// Args makes one task of each value.
func Args(values ...string) iter.Seq2[Task, error] {
	return func(yield func(Task, error) bool) {
		for _, value := range values {
			if !yield(Task{Args: []string{value}}, nil) {
				return
			}
		}
	}
}

// Submit starts a job that runs command once for each of tasks, and returns as soon as the job
// exists. Tasks start while the rest are still being read, on another goroutine, for as long as ctx
// lasts. An error from tasks breaks the input off: the job fails once the tasks before it have ended.
// With JobOptions.AfterEach, tasks is not read and may be nil.
func (c *Client) Submit(ctx context.Context, command Command, tasks iter.Seq2[Task, error], o JobOptions) (*Job, error) {
	if o.AfterEach != "" {
		return c.submitAfterEach(ctx, &command, &o)
	}
	spec, encoder, err := c.prepareCommand(ctx, &command, &o)
	if err != nil {
		return nil, err
	}
	return c.submit(ctx, spec, submitOptions{keyed: o.Key != ""}, func(_ context.Context, s *submission, add func(*messages.TaskInput) error) error {
		if err := s.outgoing.sendFiles(spec.Work.Command.BaseFiles, ""); err != nil {
			return err
		}
		return encoder.encodeAll(s, tasks, add)
	})
}

// prepareCommand checks all that does not depend on a job's tasks.
func (c *Client) prepareCommand(ctx context.Context, command *Command, o *JobOptions) (jobSpec, *taskEncoder, error) {
	work, err := command.message()
	if err != nil {
		return jobSpec{}, nil, err
	}
	encoder, err := newTaskEncoder(command, work)
	if err == nil {
		err = encoder.checkNeedsOf(o.needsSpec(work))
	}
	if err != nil {
		return jobSpec{}, nil, err
	}
	if err := c.requireDeclared(command, o); err != nil {
		return jobSpec{}, nil, err
	}
	if !c.IsLocal() {
		work.Programs = command.findPrograms()
		work.Umask = &messages.Umask{User: userName(), Bits: umask.Current()}
	}
	spec, err := o.spec(ctx, c, messages.Work{Command: work})
	if err != nil {
		return jobSpec{}, nil, err
	}
	if spec.OnDone = command.OnDone; spec.OnDone != "" {
		err = c.require(api.FeatureChange, "--on-done")
	}
	return spec, encoder, err
}

func (c *Command) message() (*messages.Command, error) {
	dir, err := os.Getwd()
	if err != nil {
		return nil, fmt.Errorf("the current folder: %w", err)
	}
	m := &messages.Command{
		Words: c.Words, Replace: c.Replace, Plus: c.Plus, Quote: c.Quote, Columns: c.Columns, Pipe: c.Pipe || c.NoInput, NoInput: c.NoInput,
		Repeat: c.Repeat, Shell: c.Shell, Pipefail: c.Pipefail, Env: c.Env, Dir: dir, Workdir: c.Workdir,
		StdoutFile: c.Stdout, StderrFile: c.Stderr, Returns: c.Returns, Prefer: c.Prefer, TransferFiles: c.TransferFiles,
		Scratch: len(c.BaseFiles)+len(c.TransferFiles)+len(c.Returns) > 0,
		Inputs:  c.Inputs, Outputs: c.Outputs, Rerun: c.Rerun,
	}
	if c.declaresFiles() {
		m.Leader = c.leader
	}
	if err := checkDeclared(m); err != nil {
		return nil, err
	}
	if m.Scratch && c.Workdir != "" {
		return nil, errors.New("tasks that send or return files run in a scratch folder, so --workdir cannot apply; leave it out")
	}
	for _, entry := range c.Env {
		if !strings.Contains(entry, "=") || strings.Contains(entry, "\x00") {
			return nil, fmt.Errorf("the environment entry %q is not NAME=VALUE", entry)
		}
	}
	for _, code := range c.OKExits {
		m.OkExits = append(m.OkExits, clamp32(code))
	}
	return m, nil
}

// commandOf undoes message, but for the base files.
func commandOf(spec *messages.JobSpec) Command {
	m := spec.Work.Command
	c := Command{
		Words: m.Words, Replace: m.Replace, Plus: m.Plus, Quote: m.Quote, Columns: m.Columns, Pipe: m.Pipe && !m.NoInput, NoInput: m.NoInput,
		Repeat: m.Repeat, Shell: m.Shell, Pipefail: m.Pipefail, Env: m.Env, Workdir: m.Workdir,
		Stdout: m.StdoutFile, Stderr: m.StderrFile, Returns: m.Returns, Prefer: m.Prefer, TransferFiles: m.TransferFiles, OnDone: spec.OnDone,
		Inputs: m.Inputs, Outputs: m.Outputs, Rerun: m.Rerun,
	}
	for _, code := range m.OkExits {
		c.OKExits = append(c.OKExits, int(code))
	}
	return c
}

// Template is a parsed Command, for looking at what tasks would run.
type Template struct {
	command *template.Command
	syntax  template.Syntax
	work    *messages.Command
}

// Parse checks the command's template.
func (c *Command) Parse() (*Template, error) {
	m, err := c.message()
	if err != nil {
		return nil, err
	}
	syntax := template.SyntaxOf(m)
	command, err := template.Parse(c.Words, syntax)
	if err != nil {
		return nil, err
	}
	return &Template{command, syntax, m}, nil
}

// Line is the command line of the task with these arguments, this number and this slot.
func (t *Template) Line(args []string, number uint64, slot int) (string, error) {
	values := template.Values{Args: args, Number: number, Slot: slot}
	if err := t.command.Check(values); err != nil {
		return "", err
	}
	return t.command.Line(values), nil
}

// Variables lists the environment variables that the template reads but does not set.
func (t *Template) Variables() []string { return t.command.Variables() }

// Text parses a text that has the command's placeholders but is read by no shell, such as a tag.
func (t *Template) Text(text string) (func(args []string, number uint64, slot int) string, error) {
	parsed, err := template.ParseText(text, t.syntax)
	if err != nil {
		return nil, err
	}
	return func(args []string, number uint64, slot int) string {
		return parsed.Expand(template.Values{Args: args, Number: number, Slot: slot})
	}, nil
}
