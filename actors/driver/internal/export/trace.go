package export

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/web/digest"
)

// event is a member of traceEvents in the Trace Event format. Its times are in microseconds.
type event struct {
	Name     string    `json:"name"`
	Category string    `json:"cat,omitempty"`
	Phase    string    `json:"ph"`
	Time     int64     `json:"ts"`
	Duration *int64    `json:"dur,omitempty"`
	Process  int       `json:"pid"`
	Thread   int       `json:"tid"`
	Args     eventArgs `json:"args"`
}

type eventArgs struct {
	Name     string   `json:"name,omitempty"`
	Task     uint64   `json:"task,omitempty"`
	Attempt  int32    `json:"attempt,omitempty"`
	Args     []string `json:"args,omitempty"`
	Outcome  string   `json:"outcome,omitempty"`
	Locality string   `json:"locality,omitempty"`
	Copy     bool     `json:"copy,omitempty"`
}

// trace shows each executor as a process and each of its slots as a thread.
type trace struct {
	w         *bufio.Writer
	origin    int64
	separator string
	processes map[string]int
	// threads holds the thread id of each process and track. Viewers want it unique across processes.
	threads map[[2]int]int
	ids     int
}

func writeTrace(ctx context.Context, w *bufio.Writer, job *store.Job) error {
	t := trace{w: w, origin: job.Summary().Submitted.UnixNano(), processes: map[string]int{}, threads: map[[2]int]int{}}
	_, _ = w.WriteString(`{"displayTimeUnit":"ms","traceEvents":[`)
	if err := eachAttempt(ctx, job, t.add); err != nil {
		return err
	}
	_, err := w.WriteString("\n]}\n")
	return err
}

func (t *trace) add(a *attempt) error {
	if a.Executor == "" {
		return nil // it was failed without running
	}
	process, thread := t.place(a)
	// Both ends are rounded alike, so that neighbours never overlap.
	from, to := max(a.start-t.origin, 0)/1e3, max(a.start+int64(a.Outcome.Duration)-t.origin, 0)/1e3
	return t.write(event{
		Name: fmt.Sprintf("task %d", a.Index+1), Category: digest.OutcomeOf(a.Outcome.Cause).String(), Phase: "X",
		Time: from, Duration: new(to - from), Process: process, Thread: thread,
		Args: eventArgs{Task: a.Index + 1, Attempt: a.Attempt, Args: a.args, Outcome: a.Outcome.Describe(), Locality: a.Locality, Copy: a.Speculative},
	})
}

// place names a process or a thread when it first appears.
func (t *trace) place(a *attempt) (process, thread int) {
	if process = t.processes[a.Executor]; process == 0 {
		t.ids++
		process, t.processes[a.Executor] = t.ids, t.ids
		_ = t.write(event{Name: "process_name", Phase: "M", Process: process, Args: eventArgs{Name: a.Host + " (" + a.Executor + ")"}})
	}
	key := [2]int{process, a.track}
	if thread = t.threads[key]; thread == 0 {
		t.ids++
		thread, t.threads[key] = t.ids, t.ids
		_ = t.write(event{Name: "thread_name", Phase: "M", Process: process, Thread: thread, Args: eventArgs{Name: fmt.Sprintf("slot %d", a.track+1)}})
	}
	return process, thread
}

func (t *trace) write(e event) error {
	_, _ = t.w.WriteString(t.separator + "\n")
	t.separator = ","
	return writeJSON(t.w, e)
}

func writeJSON[T any](w *bufio.Writer, value T) error {
	text, err := json.Marshal(value)
	if err == nil {
		_, err = w.Write(text)
	}
	return err
}
