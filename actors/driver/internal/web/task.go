package web

import (
	"bytes"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/web/digest"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

const (
	// tailBytes is how much of the end of each stream comes with an attempt.
	tailBytes = 32 << 10
	// shownAttempts bounds the attempts of one task; the latest are shown.
	shownAttempts = 100
)

type taskDetail struct {
	Task     task.Number     `json:"task"`
	State    string          `json:"state"`
	Args     []string        `json:"args"`
	Prefer   []string        `json:"prefer"`
	Attempts []attemptDetail `json:"attempts"`
}

type attemptDetail struct {
	Attempt    int32     `json:"attempt"`
	Outcome    string    `json:"outcome"`
	Cause      string    `json:"cause,omitempty"`
	Error      string    `json:"error,omitempty"`
	Final      bool      `json:"final"`
	Copy       bool      `json:"copy"`
	Host       string    `json:"host"`
	Executor   string    `json:"executor"`
	Locality   string    `json:"locality,omitempty"`
	Started    time.Time `json:"started"`
	Seconds    float64   `json:"seconds"`
	PeakMemory uint64    `json:"peak_memory,omitempty"`
	Stdout     *tail     `json:"stdout,omitempty"`
	Stderr     *tail     `json:"stderr,omitempty"`
}

// tail is the end of a stream. Its text is empty for a function's result, and once a local run has let go of it.
type tail struct {
	Bytes uint64 `json:"bytes"`
	Text  string `json:"text"`
	Cut   bool   `json:"cut"`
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
	return detail, nil
}

func (t *taskDetail) addRunning(running []digest.Live) {
	for i := range running {
		if a := &running[i]; a.Index.Number() == t.Task {
			t.State = messages.StateRunning
			t.Attempts = append(t.Attempts, attemptDetail{
				Attempt: a.Attempt, Outcome: digest.Running.String(), Copy: a.Speculative, Host: a.Host, Executor: a.Executor,
				Locality: a.Locality, Started: time.Now().Add(-a.Elapsed), Seconds: a.Elapsed.Seconds(),
			})
		}
	}
}

func describeAttempt(job *store.Job, r *messages.TaskResult) attemptDetail {
	o := &r.Outcome
	a := attemptDetail{
		Attempt: r.Attempt, Outcome: digest.OutcomeOf(o.Cause).String(), Error: o.Error, Final: !r.Superseded, Copy: r.Speculative,
		Host: r.Host, Executor: r.Executor, Locality: r.Locality, Started: time.Unix(0, r.Started), Seconds: o.Duration.Seconds(),
		PeakMemory: o.PeakMemory, Stderr: tailOf(job, o.Stderr),
	}
	if o.Cause != messages.Succeeded {
		a.Cause = o.Describe()
	}
	if job.Spec().Work.Command != nil {
		a.Stdout = tailOf(job, o.Stdout)
	} else if o.Cause == messages.Succeeded {
		a.Stdout = &tail{Bytes: o.Stdout.Len()}
	}
	return a
}

func tailOf(job *store.Job, data *messages.Data) *tail {
	if data.Len() == 0 {
		return nil
	}
	t := &tail{Bytes: data.Len(), Cut: data.Len() > tailBytes}
	_ = readData(job, data, func(content *io.SectionReader) { // the empty text says that it is gone
		end := make([]byte, min(content.Size(), tailBytes))
		n, _ := content.ReadAt(end, content.Size()-int64(len(end)))
		t.Text = string(end[:n])
	})
	return t
}

func readData(job *store.Job, data *messages.Data, read func(*io.SectionReader)) error {
	if data == nil {
		data = new(messages.Data)
	}
	if data.Blob == "" {
		read(io.NewSectionReader(bytes.NewReader(data.Inline), 0, int64(len(data.Inline))))
		return nil
	}
	blob, err := job.OpenBlob(data.Blob)
	if err != nil {
		return err
	}
	read(io.NewSectionReader(blob, 0, blob.Size()))
	return blob.Close()
}

// output sends a whole stream of a task's result.
func (s *Server) output(w http.ResponseWriter, r *http.Request) {
	job, data, err := s.findOutput(r)
	if err == nil {
		err = readData(job, data, func(content *io.SectionReader) {
			w.Header().Set("Content-Type", "text/plain; charset=utf-8")
			http.ServeContent(w, r, "", time.Time{}, content)
		})
	}
	if err != nil {
		fail(w, r, err)
	}
}

func (s *Server) findOutput(r *http.Request) (*store.Job, *messages.Data, error) {
	job, err := s.Service.Find(jobOf(r))
	if err != nil {
		return nil, nil, err
	}
	stored, err := s.findTask(job, r)
	switch stream := r.PathValue("stream"); {
	case err != nil:
		return nil, nil, err
	case stored.Result == nil:
		return nil, nil, rpc.Errorf(rpc.ErrNotFound, "task %d has no result yet", stored.Index.Number())
	case stream == "stdout":
		return job, stored.Result.Outcome.Stdout, nil
	case stream == "stderr":
		return job, stored.Result.Outcome.Stderr, nil
	default:
		return nil, nil, rpc.Errorf(rpc.ErrNotFound, "there is no stream %q; use stdout or stderr", stream)
	}
}
