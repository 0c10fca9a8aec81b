package client

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/actors/internal/needs"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

// VaryingNeeds are needs that differ between a job's tasks or attempts. They are written as on the command
// line, and may hold the command's placeholders, as in "{threads}". Memory and Timeout may be lists, as in
// "8G,16G": a task that fails for that limit runs again with the next value.
type VaryingNeeds = messages.VaryingNeeds

// ParseSize reads a number of bytes, such as 512M or 1.5GiB. Units are powers of 1024.
func ParseSize(text string) (uint64, error) { return needs.ParseSize(text) }

// ParseDuration reads a number of seconds, or a form such as 500ms or 1d12h.
func ParseDuration(text string) (time.Duration, error) { return needs.ParseDuration(text) }

// SetNeed reads the value of the option "cpus", "mem", "gpus", "timeout" or "estimate" as `muster run`
// does. A list, or a text with a placeholder, goes into Varying.
func (o *JobOptions) SetNeed(option, text string) error {
	switch option {
	case "cpus":
		return setNeed(&o.CPUs, &o.Varying.CPUs, text, func(text string) (int, error) {
			cores, err := needs.ParseCores(text)
			return int(cores), err
		})
	case "gpus":
		return setNeed(&o.GPUs, &o.Varying.GPUs, text, needs.ParseGPUs)
	case "estimate":
		return setNeed(&o.Estimate, &o.Varying.Estimate, text, needs.ParseDuration)
	case "mem":
		return setLimit(&o.Memory, &o.Varying.Memory, text, needs.ParseSize)
	case "timeout":
		return setLimit(&o.Timeout, &o.Varying.Timeout, text, needs.ParseDuration)
	}
	return fmt.Errorf("there is no need %q; use cpus, mem, gpus, timeout or estimate", option)
}

func setNeed[T any](plain *T, varying *string, text string, parse func(string) (T, error)) (err error) {
	if *plain, *varying = *new(T), ""; strings.Contains(text, "{") {
		*varying = text
		return nil
	}
	*plain, err = parse(text)
	return err
}

// setLimit is setNeed for a need that may be a list.
func setLimit[T uint64 | time.Duration](plain *T, varying *string, text string, parse func(string) (T, error)) error {
	if !strings.Contains(text, ",") || strings.Contains(text, "{") {
		return setNeed(plain, varying, text, parse)
	}
	*plain, *varying = 0, text
	_, err := needs.ParseList(text, parse)
	return err
}

func (o *JobOptions) varies() bool { return o.Varying != VaryingNeeds{} }

// varyingFlags names Varying to the user of a driver that lacks it.
const varyingFlags = "a list or a placeholder in --cpus, --mem, --gpus, --timeout or --estimate"

// needsSpec is as much of a spec as says what tasks need.
func (o *JobOptions) needsSpec(command *messages.Command) *messages.JobSpec {
	return &messages.JobSpec{Work: messages.Work{Command: command, Timeout: o.Timeout}, Scheduling: o.scheduling()}
}

// Needs returns a function that gives the limits of a task's first attempt in a job with these options,
// or says which of its values is not a valid need.
func (t *Template) Needs(o JobOptions) (func(Task) (TaskLimits, error), error) {
	resolver, err := needs.NewResolver(o.needsSpec(t.work))
	if err != nil {
		return nil, err
	}
	return func(task Task) (TaskLimits, error) {
		stage, _, err := resolver.Resolve(&messages.TaskInput{Args: task.Args}, task.Number)
		if err != nil {
			return TaskLimits{}, err
		}
		return limitsOf(stage, 0, 0), nil
	}, nil
}

// checkNeedsOf has the encoder refuse each task whose values are not valid needs in this job.
func (e *taskEncoder) checkNeedsOf(spec *messages.JobSpec) (err error) {
	if spec.Scheduling.Varying != nil {
		e.needs, err = needs.NewResolver(spec)
	}
	return err
}

func (e *taskEncoder) checkNeeds(number uint64) error {
	if e.needs == nil {
		return nil
	}
	if _, _, err := e.needs.Resolve(&e.input, number); err != nil {
		return fmt.Errorf("task %d (%.80s): %w", number, strings.Join(e.input.Args, " "), err)
	}
	return nil
}

// checkCells refuses new needs whose placeholders give no valid value for a task that runs after a change.
func (j *Job) checkCells(ctx context.Context, o *JobOptions, change *messages.JobChange) error {
	if v := o.Varying; !strings.Contains(v.CPUs+v.Memory+v.GPUs+v.Timeout+v.Estimate, "{") || j.client.IsLocal() {
		return nil
	}
	spec, err := j.commandSpec(ctx)
	if err != nil {
		return err
	}
	var e taskEncoder
	if err := e.checkNeedsOf(o.needsSpec(spec.Work.Command)); err != nil {
		return err
	}
	named, _ := task.Normalize(change.Tasks) // the driver refuses what is not valid
	for t, err := range j.allTasks(ctx, 0) {
		retried := task.InRanges(named, task.Number(t.Task)) || change.Kind == messages.ChangeRetry && len(named) == 0 && t.State != Succeeded
		if e.input.Args = t.Args; err == nil && (retried || t.State == Waiting || t.State == Running) {
			err = e.checkNeeds(t.Task)
		}
		if err != nil || t.Task == maxRehearsed {
			return err
		}
	}
	return nil
}

// limitsOf gives the limits of a task that has outgrown so many values of its lists.
func limitsOf(stage *messages.Stage, memoryStep, timeoutStep int) TaskLimits {
	l := TaskLimits{CPUs: int(max(stage.CPUs, 1)), GPUs: stage.GPUs, Resources: messages.Amounts(stage.Resources), Attempts: int(max(stage.MaxAttempts, 1))}
	if stage.MaxAttempts == math.MaxInt32 {
		l.Attempts = 0
	}
	if count := len(stage.Memory); count > 0 {
		l.Memory = stage.Memory[min(memoryStep, count-1)]
	}
	if count := len(stage.Timeouts); count > 0 {
		l.TimeoutSeconds = stage.Timeouts[min(timeoutStep, count-1)].Seconds()
	}
	return l
}

// describeNeeds sets the limits of the task's latest attempt, or of its next if it waits.
func (d *TaskDetail) describeNeeds(spec *messages.JobSpec) {
	stage := needs.Plain(spec)
	resolver, err := needs.NewResolver(spec)
	if err == nil {
		var own *messages.Stage
		own, _, err = resolver.Resolve(d.input, d.values().Number)
		stage = cmp.Or(own, stage)
	}
	if err != nil {
		d.Problem = err.Error()
	}
	// The attempt that ended last tells how far down its lists the task has come.
	var last AttemptInfo
	for _, a := range d.Attempts {
		if a.Outcome != Running {
			last = a
		}
	}
	step := func(lastStep int, outgrown messages.Cause) int {
		goesOn := d.State == Waiting || d.State == Running
		if lastStep >= 0 && goesOn && strings.HasPrefix(last.Cause, (&messages.Outcome{Cause: outgrown}).Describe()) {
			return lastStep + 1
		}
		return max(lastStep, 0)
	}
	lastTimeout := slices.IndexFunc(stage.Timeouts, func(limit time.Duration) bool { return limit.Seconds() == last.TimeoutSeconds })
	d.Limits = limitsOf(stage, step(slices.Index(stage.Memory, last.MemoryLimit), messages.OutOfMemory), step(lastTimeout, messages.TimedOut))
}
