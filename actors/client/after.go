package client

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/messages"
)

// findEarlier looks up the jobs that this one waits for, and names them in its spec.
func (o *JobOptions) findEarlier(ctx context.Context, c *Client, spec *jobSpec) (err error) {
	if spec.after, err = c.findAll(ctx, append([]string{o.After}, o.AlsoAfter...)); err != nil {
		return err
	}
	afterAny, err := c.findAll(ctx, o.AfterAny)
	if err != nil {
		return err
	}
	if ids := idsOf(spec.after); len(ids) > 0 {
		spec.After, spec.AlsoAfter = ids[0], ids[1:]
	}
	// A job that must succeed must also end.
	spec.AfterAny = slices.DeleteFunc(idsOf(afterAny), func(id uint64) bool { return id == spec.After || slices.Contains(spec.AlsoAfter, id) })
	if len(spec.AlsoAfter)+len(spec.AfterAny) > 0 {
		return c.require(api.FeaturePipelines, "--after-any, or several jobs for --after")
	}
	return nil
}

func idsOf(jobs []*Job) (ids []uint64) {
	for _, job := range jobs {
		ids = append(ids, job.ID())
	}
	return ids
}

// findAll returns each job once. A text that is not a job's name may be several ids and names with commas between them.
func (c *Client) findAll(ctx context.Context, texts []string) (jobs []*Job, err error) {
	found := map[uint64]bool{}
	find := func(text string) error {
		job, err := c.NewestJob(ctx, text)
		if err == nil && !found[job.ID()] {
			found[job.ID()], jobs = true, append(jobs, job)
		}
		return err
	}
	for _, text := range texts {
		if text == "" {
			continue
		}
		err := find(text)
		if errors.Is(err, ErrNotFound) && strings.Contains(text, ",") {
			for part := range strings.SplitSeq(text, ",") {
				// An empty part is likely a variable that was not set, and the job would start too early.
				if part = strings.TrimSpace(part); part == "" {
					return nil, fmt.Errorf("the jobs to run after: the list %q has an empty place", text)
				}
				if err = find(part); err != nil {
					break
				}
			}
		}
		if err != nil {
			return nil, fmt.Errorf("the job to run after: %w", err)
		}
	}
	return jobs, nil
}

// Follow prepares a Command to be submitted with this job as its JobOptions.AfterEach: it gives the
// command the job's columns. It returns the tasks that the job has now. Submit does this by itself, so
// call it only to look at the command or its tasks beforehand.
func (j *Job) Follow(ctx context.Context, command *Command) (iter.Seq2[Task, error], error) {
	if j.client.IsLocal() {
		return nil, errors.New("a local job does not keep its tasks, so --after-each needs a driver")
	}
	if err := j.client.require(api.FeaturePipelines, "--after-each"); err != nil {
		return nil, err
	}
	spec, err := ask(ctx, j.client, api.Spec, &j.ref)
	if err != nil {
		return nil, err
	}
	earlier, lack := spec.Work.Command, ""
	switch {
	case command.Pipe || command.NoInput || len(command.TransferFiles) > 0:
		return nil, errors.New("--after-each takes its input from the earlier job, so --pipe, --once and --transferfile cannot apply")
	case earlier == nil:
		lack = "runs a function"
	case spec.Graph != messages.NoGraph:
		lack = "is a graph"
	case earlier.Pipe && !earlier.NoInput:
		lack = "reads the blocks of --pipe"
	}
	if lack != "" {
		return nil, fmt.Errorf("job %d %s, so it has no values for --after-each; use --after", j.ID(), lack)
	}
	command.Columns, command.Repeat, command.leader = earlier.Columns, earlier.Repeat, outputsOf(earlier)
	return func(yield func(Task, error) bool) {
		for task, err := range j.allTasks(ctx, 0) {
			if !yield(Task{Args: task.Args, Number: task.Task}, err) {
				return
			}
		}
	}, nil
}

// outputsOf is as much of a command as names its tasks' declared outputs.
func outputsOf(m *messages.Command) *messages.Command {
	if len(m.Inputs)+len(m.Outputs) == 0 {
		return new(messages.Command)
	}
	return &messages.Command{
		Replace: m.Replace, Plus: m.Plus, Quote: m.Quote, Columns: m.Columns, Pipe: m.Pipe, Repeat: m.Repeat,
		Dir: m.Dir, Workdir: m.Workdir, Outputs: m.Outputs, StdoutFile: m.StdoutFile,
	}
}

// maxRehearsed bounds the tasks of an earlier job that are checked before a job follows it, which keeps a submission quick.
const maxRehearsed = 100_000

// submitAfterEach sends only the spec, since the driver copies the earlier job's tasks.
func (c *Client) submitAfterEach(ctx context.Context, command *Command, o *JobOptions) (*Job, error) {
	if o.Gang {
		return nil, errors.New("--after-each starts each task by itself, so --gang cannot apply; use --after")
	}
	earlier, err := c.NewestJob(ctx, o.AfterEach)
	if err != nil {
		return nil, fmt.Errorf("the job to run after: %w", err)
	}
	tasks, err := earlier.Follow(ctx, command)
	if err != nil {
		return nil, err
	}
	spec, encoder, err := c.prepareCommand(ctx, command, o)
	if err != nil {
		return nil, err
	}
	spec.AfterEach = earlier.ID()
	for task, err := range tasks {
		if err == nil {
			_, err = encoder.check(&task)
		}
		if err != nil {
			return nil, err
		}
		if task.Number == maxRehearsed {
			break
		}
	}
	return c.submit(ctx, spec, submitOptions{keyed: o.Key != ""}, func(_ context.Context, s *submission, _ func(*messages.TaskInput) error) error {
		return s.outgoing.sendFiles(spec.Work.Command.BaseFiles, "")
	})
}

// Redone says how many tasks of a job run again.
type Redone = messages.Redone

// RetryDownstream is RetryTasks for the named tasks and for all that depend on them: their descendants in a
// graph, and the tasks of jobs that run after this one. It lists the jobs that it has changed, with this one first.
func (j *Job) RetryDownstream(ctx context.Context, tasks []TaskRange, o RetryOptions) ([]Redone, error) {
	if len(tasks) == 0 {
		return nil, errors.New("name the tasks to run again with what depends on them")
	}
	if err := j.client.require(api.FeaturePipelines, "--downstream"); err != nil {
		return nil, err
	}
	request := j.newChange(messages.ChangeRetry, o.Force)
	request.Change.Tasks, request.Change.Downstream = tasks, true
	if err := (*UpdateOptions)(&o).fill(ctx, j, request); err != nil {
		return nil, err
	}
	reply, err := j.change(ctx, "--downstream", request)
	if err != nil {
		return nil, err
	}
	return append([]Redone{{Job: j.ID(), Tasks: reply.Tasks}}, reply.Downstream...), nil
}
