package client

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

// Result is how a task ended. In a local job its output and files can be read only until the
// next result is asked for.
type Result struct {
	// Number is the task's, from 1.
	Number uint64
	Args   []string
	// ID and Stage are those of a Step, whose command is the one of Args.
	ID, Stage string
	// Failure is nil if the task succeeded. Err gives it as an error.
	Failure *TaskError
	// Skipped says that it has succeeded without running, because it was up to date. It has no output.
	Skipped bool
	// ExitCode is as a shell reports it: 128+n after signal n, which Signal names.
	ExitCode int
	Signal   string

	// Attempt counts from 1. Slot is what {%} was.
	Attempt, Slot  int
	Host, Executor string
	// Locality is process, node, rack or any; it is empty for a task with no preference.
	Locality    string
	Speculative bool
	Started     time.Time
	Duration    time.Duration
	// PeakMemory is in bytes.
	PeakMemory uint64
	// CPUTime is the user and system time of a command, or 0 if it is not known.
	CPUTime time.Duration
	// Hint is advice from the executor, such as that it found another program than the submitter's PATH would.
	// Of the tasks that succeed, only the first on each executor has that. Each has its own warning about
	// Command.Outputs, such as that it left one untouched.
	Hint string

	Stdout, Stderr Output
	files          []messages.File
	filesAhead     *readahead
}

// Err is the task's Failure, or nil.
func (r *Result) Err() error {
	if r.Failure == nil {
		return nil
	}
	return r.Failure
}

func newResult(job *Job, m *messages.TaskResult) Result {
	var input messages.TaskInput
	_ = input.Unmarshal(m.Input) // if it is garbled, the task has failed and says so
	o := &m.Outcome
	r := Result{
		Number: uint64(task.NumberOf(task.Index(m.Index), &input)), Args: input.Args, ExitCode: int(o.ExitCode), Signal: o.Signal,
		Attempt: int(m.Attempt), Slot: int(o.Slot), Host: m.Host, Executor: m.Executor, Locality: m.Locality,
		Speculative: m.Speculative, Started: time.Unix(0, m.Started), Duration: o.Duration, PeakMemory: o.PeakMemory, Hint: o.Hint,
		CPUTime: o.CPUTime,
		Stdout:  Output{job: job, data: o.Stdout}, Stderr: Output{job: job, data: o.Stderr}, files: o.Files, Skipped: o.Skipped,
	}
	r.ID, r.Stage = namesOf(&input)
	if o.Cause != messages.Succeeded {
		r.Failure = newTaskError(r.Number, m)
	}
	return r
}

// FailureKind sorts the ways in which a task fails.
type FailureKind string

// The kinds of failure.
const (
	Exited        FailureKind = "exit"
	Signalled     FailureKind = "signal"
	TimedOut      FailureKind = "timeout"
	OutOfMemory   FailureKind = "memory"
	ReturnedError FailureKind = "error"
	Panicked      FailureKind = "panic"
	// Other covers muster's own reasons, such as a missing folder or too much output.
	Other FailureKind = "other"
)

var failureKinds = map[messages.Cause]FailureKind{
	messages.Exited: Exited, messages.Signalled: Signalled, messages.TimedOut: TimedOut,
	messages.OutOfMemory: OutOfMemory, messages.FunctionFailed: ReturnedError, messages.FunctionPanicked: Panicked,
}

// TaskError says why a task failed. For a function it wraps the error that the function returned.
type TaskError struct {
	Task uint64
	Host string
	Kind FailureKind
	// Reason is one line, the same for tasks that failed alike.
	Reason string
	// Stack is where a function panicked.
	Stack string
	// MemoryLimit or TimeLimit is the limit that stopped a task whose limits are not simply its job's.
	MemoryLimit uint64
	TimeLimit   time.Duration

	wrapped error
}

func newTaskError(number uint64, m *messages.TaskResult) *TaskError {
	o := &m.Outcome
	return &TaskError{
		Task: number, Host: m.Host, Kind: cmp.Or(failureKinds[o.Cause], Other), Reason: o.Describe(), MemoryLimit: o.MemoryLimit, TimeLimit: o.TimeLimit,
	}
}

func (e *TaskError) Error() string {
	text := fmt.Sprintf("task %d: %s", e.Task, e.Reason)
	if e.Stack != "" {
		text += "\n\n" + e.Stack
	}
	return text
}

// Unwrap returns the function's error, or nil.
func (e *TaskError) Unwrap() error { return e.wrapped }

// Output is one stream of a task. A long one is fetched when it is read. If that happens within the loop
// over the results, those that follow it are fetched meanwhile.
type Output struct {
	job  *Job
	data *messages.Data
	// from is where this view starts; shown is how much was passed to ResultOptions.Live.
	from, shown uint64
	ahead       *readahead
}

// Len is the length in bytes.
func (o Output) Len() int64 { return int64(o.data.Len() - o.from) }

// Rest is the part that ResultOptions.Live was not given.
func (o Output) Rest() Output {
	o.from = min(o.shown, o.data.Len())
	return o
}

// CopyTo writes the output to w.
func (o Output) CopyTo(ctx context.Context, w io.Writer) error {
	switch {
	case o.Len() == 0:
		return nil
	case o.data.Blob == "":
		_, err := w.Write(o.data.Inline[o.from:])
		return err
	}
	if content, ok := o.ahead.read(ctx, o.data.Blob, o.from); ok {
		_, err := w.Write(content)
		return err
	}
	ctx, cancel := o.job.client.bound(ctx)
	defer cancel()
	return o.job.client.explain(o.job.blobs().Download(ctx, o.data.Blob, o.from, w))
}

// Bytes returns the whole output.
func (o Output) Bytes(ctx context.Context) ([]byte, error) {
	if o.data != nil && o.data.Blob == "" {
		return o.data.Inline[o.from:], nil
	}
	whole := bytes.NewBuffer(make([]byte, 0, o.Len()))
	err := o.CopyTo(ctx, whole)
	return whole.Bytes(), err
}
