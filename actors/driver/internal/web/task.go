package web

import (
	"cmp"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/web/digest"
	"github.com/muster/muster/actors/driver/internal/web/exact"
	"github.com/muster/muster/actors/internal/rerun"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/actors/internal/template"
	"github.com/muster/muster/messages"
)

// shownAttempts bounds the attempts of one task; the latest are shown.
const shownAttempts = 100

type taskDetail struct {
	Task     task.Number     `json:"task"`
	State    string          `json:"state"`
	Args     []string        `json:"args"`
	Prefer   []string        `json:"prefer"`
	Attempts []attemptDetail `json:"attempts"`
	// QuotedArgs has each argument as a word of bash, which JSON does not alter.
	QuotedArgs []string `json:"quoted_args"`
	ID         string   `json:"id,omitempty"`
	Stage      string   `json:"stage,omitempty"`
	// Command has the task's values filled in, and Escaped says that it has bytes that are not UTF-8.
	// If no executor could run it, Problem says why.
	Command string `json:"command,omitempty"`
	Escaped bool   `json:"escaped,omitempty"`
	Problem string `json:"problem,omitempty"`
	Folder  string `json:"folder,omitempty"`
	Waits   *waits `json:"waits,omitempty"`
}

type attemptDetail struct {
	Attempt     int32     `json:"attempt"`
	Outcome     string    `json:"outcome"`
	Cause       string    `json:"cause,omitempty"`
	Error       string    `json:"error,omitempty"`
	Final       bool      `json:"final"`
	Copy        bool      `json:"copy"`
	Skipped     bool      `json:"skipped,omitempty"`
	Preempted   bool      `json:"preempted,omitempty"`
	Unreachable bool      `json:"unreachable,omitempty"`
	Hint        string    `json:"hint,omitempty"`
	Host        string    `json:"host"`
	Executor    string    `json:"executor"`
	Locality    string    `json:"locality,omitempty"`
	Started     time.Time `json:"started"`
	Seconds     float64   `json:"seconds"`
	PeakMemory  uint64    `json:"peak_memory,omitempty"`
	Stdout      *tail     `json:"stdout,omitempty"`
	Stderr      *tail     `json:"stderr,omitempty"`
}

func (s *Server) findTask(job *store.Job, r *http.Request) (store.Task, error) {
	number, err := strconv.ParseUint(r.PathValue("task"), 10, 64)
	if tasks := job.Summary().Tasks; err != nil || number == 0 || number > tasks {
		return store.Task{}, rpc.Errorf(rpc.ErrNotFound, "job %d has no task %q; it has %d, numbered from 1", job.ID(), r.PathValue("task"), tasks)
	}
	stored, err := job.Task(task.Number(number).Index())
	if errors.Is(err, store.ErrNoTask) {
		err = rpc.Errorf(rpc.ErrNotFound, "task %d is no longer kept: a local run remembers only its latest tasks", number)
	}
	return stored, err
}

func (s *Server) task(r *http.Request) (*taskDetail, error) {
	job, running, err := s.running(r)
	if err != nil {
		return nil, err
	}
	stored, err := s.findTask(job, r)
	if err != nil {
		return nil, err
	}
	var input messages.TaskInput
	_ = input.Unmarshal(stored.Input) // a garbled task is shown without arguments
	detail := &taskDetail{Task: stored.Index.Number(), State: messages.StateWaiting, Args: list(input.Args), Prefer: list(input.Prefer), Attempts: []attemptDetail{}}
	for i := max(0, len(stored.Attempts)-shownAttempts); i < len(stored.Attempts); i++ {
		detail.Attempts = append(detail.Attempts, describeAttempt(job, &stored.Attempts[i]))
	}
	switch {
	case stored.State == store.Succeeded:
		detail.State = messages.StateSucceeded
	case stored.State == store.Failed:
		detail.State = messages.StateFailed
	case stored.State == store.Cancelled || job.Summary().End != nil:
		detail.State = messages.StateCancelled
	default:
		detail.addRunning(running)
	}
	detail.describeInput(job, &input, stored.Attempts)
	if stored.State == store.NoResult && detail.State != messages.StateRunning {
		detail.Waits, err = s.waitsOf(r.Context(), job, stored.Index)
	}
	return detail, err
}

// describeInput fills the command in as for the attempt that gave the task its result, or else as it would be now.
func (t *taskDetail) describeInput(job *store.Job, input *messages.TaskInput, attempts []messages.TaskResult) {
	t.QuotedArgs = make([]string, len(input.Args))
	for i, arg := range input.Args {
		t.QuotedArgs[i] = exact.Quote(arg)
	}
	if node := input.Node; node != nil {
		var stage messages.Stage
		_ = stage.Unmarshal(node.Stage) // a garbled stage has no name
		t.ID, t.Stage = exact.Text(node.ID), exact.Text(exact.Shorten(stage.Label()))
	}
	command := job.Spec().Work.Command
	if command == nil {
		return
	}
	values := template.Values{Args: input.Args, Number: uint64(task.NumberOf(t.Task.Index(), input)), Slot: 1}
	if at := slices.IndexFunc(attempts, func(a messages.TaskResult) bool { return !a.Superseded }); at >= 0 {
		values.Slot = int(cmp.Or(attempts[at].Outcome.Slot, 1))
	}
	expanded, err := rerun.Expand(command, input, values)
	if err != nil {
		t.Problem = err.Error()
	}
	t.Command, t.Folder = exact.Text(expanded.Line), exact.Text(expanded.Dir)
	t.Escaped = t.Command != expanded.Line
}

func (t *taskDetail) addRunning(running []digest.Live) {
	for i := range running {
		if a := &running[i]; a.Index.Number() == t.Task {
			t.State = messages.StateRunning
			t.Attempts = append(t.Attempts, attemptDetail{
				Attempt: a.Attempt, Outcome: digest.Running.String(), Copy: a.Speculative, Host: a.Host, Executor: a.Executor,
				Locality: a.Locality, Started: time.Now().Add(-a.Elapsed), Seconds: a.Elapsed.Seconds(), Unreachable: a.Unreachable,
			})
		}
	}
}

func describeAttempt(job *store.Job, r *messages.TaskResult) attemptDetail {
	o := &r.Outcome
	a := attemptDetail{
		Attempt: r.Attempt, Outcome: digest.OutcomeOf(o.Cause).String(), Error: o.Error, Final: !r.Superseded, Copy: r.Speculative,
		Host: r.Host, Executor: r.Executor, Locality: r.Locality, Started: time.Unix(0, r.Started), Seconds: o.Duration.Seconds(),
		PeakMemory: o.PeakMemory, Stderr: stderrOf(job, o), Hint: o.Hint,
		Skipped: o.Skipped, Preempted: digest.Classify(o) == digest.Preempted,
	}
	if o.Cause != messages.Succeeded {
		a.Cause = o.Describe()
	}
	if job.Spec().Work.InProcesses() {
		a.Stdout = tailOf(job, o.Stdout, 0)
	} else if o.Cause == messages.Succeeded {
		a.Stdout = &tail{Bytes: o.Stdout.Len()}
	}
	return a
}
