package client

import (
	"context"
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/template"
	"github.com/muster/muster/messages"
)

// AppendOptions adjusts Job.Append.
type AppendOptions struct {
	// Force adds to another user's job.
	Force bool
	// Columns names the new tasks' arguments. They are matched with the job's columns by name.
	Columns []string
}

// Append adds tasks to a job that runs a Command, also to one that has ended, and returns once they
// are on the driver's disk. It returns their numbers, of which Last is below First if there are none.
//
// A mistake in the first 100,000 tasks, or the first second's, adds nothing. After a later one, or
// once ctx ends, the tasks before it stay and the job fails unless another Append follows.
func (j *Job) Append(ctx context.Context, tasks iter.Seq2[Task, error], o AppendOptions) (TaskRange, error) {
	none := TaskRange{First: 1}
	a, err := j.prepareAppend(ctx, o)
	if err != nil {
		return none, err
	}
	ctx, cancel := j.client.bound(ctx)
	defer cancel()
	source := readAhead(ctx, a.columns.arrange(tasks))
	if err := a.rehearse(source); err != nil {
		return none, err
	}
	if source.isEmpty() && !a.before.Broken {
		return none, nil
	}
	// The submission outlasts ctx by a moment, in which it tells the driver that no more will come.
	sending, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	defer context.AfterFunc(ctx, func() { time.AfterFunc(cancelPatience, stop) })()
	options := submitOptions{keyed: true, appending: j.newChange(messages.ChangeAppend, o.Force)}
	job, err := j.client.submit(sending, jobSpec{JobSpec: a.spec}, options, func(ctx context.Context, s *submission, add func(*messages.TaskInput) error) error {
		if err := s.awaitOpening(ctx); err != nil {
			return err
		}
		if a.encoder.count = s.base; s.base > a.claimed { // another append has had its turn meanwhile
			if err := j.claimEarlierOutputs(ctx, &a); err != nil {
				return err
			}
		}
		return a.encoder.encodeAll(s, source.all(), add)
	})
	if err != nil {
		return none, err
	}
	err = job.Accepted(context.WithoutCancel(ctx))
	s := job.submission
	sent, whole := s.input.count()
	if err == nil && (s.synced < sent || !whole) {
		err = fmt.Errorf("job %d ended before it had all the new tasks", j.ID())
	}
	return TaskRange{First: s.base + 1, Last: s.base + min(s.synced, sent)}, err
}

// Command returns what the job's tasks run, without its BaseFiles.
func (j *Job) Command(ctx context.Context) (Command, error) {
	spec, err := j.commandSpec(ctx)
	if err != nil {
		return Command{}, err
	}
	return commandOf(spec), nil
}

func (j *Job) commandSpec(ctx context.Context) (*messages.JobSpec, error) {
	if err := j.client.require(api.FeatureChange, "appending to a job"); err != nil {
		return nil, err
	}
	spec, err := ask(ctx, j.client, api.Spec, &j.ref)
	if err == nil && spec.Work.Command == nil {
		return nil, fmt.Errorf("job %d runs a function, not a command", j.ID())
	}
	return spec, err
}

// appendix is what an append must know of its job.
type appendix struct {
	spec    *messages.JobSpec
	before  JobStatus
	columns columnOrder
	encoder *taskEncoder
	// outputs has the templates for the files that it and its followers write.
	outputs []string
	// claimed counts the job's tasks whose files the encoder knows.
	claimed uint64
}

func (j *Job) prepareAppend(ctx context.Context, o AppendOptions) (a appendix, err error) {
	if a.spec, err = j.commandSpec(ctx); err != nil {
		return a, err
	}
	if a.before, err = j.Status(ctx); err != nil {
		return a, err
	}
	if err := refuseAppend(j.ID(), a.spec); err != nil {
		return a, err
	}
	command, work := commandOf(a.spec), a.spec.Work.Command
	if work.Scratch && len(work.BaseFiles)+len(work.TransferFiles)+len(work.Returns) == 0 {
		return a, fmt.Errorf("job %d sends files with its tasks, and an older muster submitted it without saying which; submit a new job", j.ID())
	}
	if a.columns, err = matchColumns(command.Columns, o.Columns); err != nil {
		return a, err
	}
	if a.encoder, err = newTaskEncoder(&command, work); err != nil {
		return a, err
	}
	if err := a.encoder.checkNeedsOf(a.spec); err != nil {
		return a, err
	}
	a.encoder.needsHosts, a.outputs = a.spec.Scheduling.RequireHosts, command.outputNames()
	if err := j.addFollowers(ctx, &a); err != nil {
		return a, err
	}
	if here, _ := os.Getwd(); here != work.Dir && !work.Scratch && work.Workdir == "" {
		j.client.log.Warn().Msgf("job %d runs in %s, so relative paths among its new inputs start there", j.ID(), work.Dir)
	}
	return a, j.claimEarlierOutputs(ctx, &a)
}

// refuseAppend is for the jobs that do not take their tasks from an input.
func refuseAppend(id uint64, spec *messages.JobSpec) error {
	switch {
	case spec.Graph != messages.NoGraph:
		return fmt.Errorf("job %d is a graph, so --append cannot apply; submit the longer file, and the tasks that are up to date are skipped", id)
	case spec.AfterEach != 0:
		return fmt.Errorf("job %d takes its tasks from job %d; append to that one", id, spec.AfterEach)
	}
	return nil
}

// addFollowers has the new tasks checked for the jobs that will copy them, too.
func (j *Job) addFollowers(ctx context.Context, a *appendix) error {
	reply, err := ask(ctx, j.client, api.Followers, &j.ref)
	if err != nil {
		return err
	}
	for _, f := range reply.Followers {
		command := commandOf(f.Spec)
		e, err := newTaskEncoder(&command, f.Spec.Work.Command)
		if err == nil {
			err = e.checkNeedsOf(f.Spec)
		}
		if err != nil {
			return err
		}
		a.encoder.followers, a.outputs = append(a.encoder.followers, follower{f.ID, e}), append(a.outputs, command.outputNames()...)
	}
	return nil
}

// outputNames has the templates for all files that a task writes.
func (c *Command) outputNames() []string {
	return slices.Concat(c.Returns, c.Outputs, []string{c.Stdout, c.Stderr})
}

// claimEarlierOutputs keeps new tasks from writing the files of the job's others. It has to read
// those tasks, unless each name holds its task's number.
func (j *Job) claimEarlierOutputs(ctx context.Context, a *appendix) error {
	if !slices.ContainsFunc(a.outputs, func(name string) bool { return name != "" && name != os.DevNull && !strings.Contains(name, "{#}") }) {
		return nil
	}
	for task, err := range j.allTasks(ctx, a.claimed) {
		if err != nil {
			return err
		}
		a.claimed = task.Task
		values := template.Values{Args: task.Args, Number: task.Task, Slot: 1}
		_ = a.encoder.claimOutputs(values) // they were checked when they came
		for _, f := range a.encoder.followers {
			_ = f.claimOutputs(values)
		}
	}
	return nil
}

// rehearse finds the mistakes in the start of the input before the job is touched.
func (a *appendix) rehearse(source *lookahead) error {
	trial := a.encoder.clone()
	trial.count = a.before.Tasks
	for i := range source.ahead {
		if _, err := trial.check(&source.ahead[i]); err != nil {
			return err
		}
	}
	return source.failure
}
