package web

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/export"
	"github.com/muster/muster/actors/driver/internal/service"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/web/digest"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

const apiRoot = "/api/v1/"

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	api := func(path string, handler http.HandlerFunc) { mux.Handle("GET "+apiRoot+path, handler) }
	api("jobs", answer(s.jobs))
	api("jobs/{job}", answer(s.job))
	api("jobs/{job}/why", answer(s.why))
	api("jobs/{job}/tasks", answer(s.tasks))
	api("jobs/{job}/tasks/{task}", answer(s.task))
	api("jobs/{job}/tasks/{task}/{stream}", s.output)
	api("jobs/{job}/analysis", answer(s.analysis))
	api("jobs/{job}/timeline", answer(s.timeline))
	api("jobs/{job}/export", s.export)
	api("executors", answer(s.executors))
	api("pools", answer(s.pools))
	api("fleet", answer(s.fleet))
	api("overview", answer(s.overview))
	api("", func(w http.ResponseWriter, r *http.Request) {
		refuse(w, r, http.StatusNotFound, "there is no such route; try jobs, executors or pools under "+apiRoot)
	})
	mux.HandleFunc("GET /metrics", s.metrics)
	mux.Handle("GET /", pageFiles())
	return mux
}

func jobOf(r *http.Request) *messages.JobRef { return &messages.JobRef{Text: r.PathValue("job")} }

func (s *Server) jobs(r *http.Request) ([]messages.JobStatus, error) {
	q := queryOf(r)
	request := &messages.JobsRequest{Before: q.number("before"), Limit: q.count("limit"), Unfinished: q.choice("unfinished", "true", "false") == "true"}
	if q.err != nil {
		return nil, q.err
	}
	reply, err := s.Service.Jobs(r.Context(), request)
	if err != nil {
		return nil, err
	}
	return list(reply.Jobs), nil
}

func (s *Server) job(r *http.Request) (*messages.JobStatus, error) {
	return s.Service.Job(r.Context(), jobOf(r))
}

func (s *Server) why(r *http.Request) ([]messages.WaitReason, error) {
	reply, err := s.Service.Why(r.Context(), jobOf(r))
	if err != nil {
		return nil, err
	}
	return list(reply.Reasons), nil
}

func (s *Server) tasks(r *http.Request) ([]messages.TaskInfo, error) {
	q := queryOf(r)
	request := &messages.TasksRequest{Job: *jobOf(r), State: q.Get("state"), After: q.number("after"), Limit: q.count("limit")}
	if q.err != nil {
		return nil, q.err
	}
	reply, err := s.Service.Tasks(r.Context(), request)
	if err != nil {
		return nil, err
	}
	return list(reply.Tasks), nil
}

func (s *Server) executors(r *http.Request) ([]messages.ExecutorStatus, error) {
	return service.Ask(r.Context(), s.Service, (*control.Control).Executors)
}

func (s *Server) pools(r *http.Request) ([]messages.PoolStatus, error) {
	return service.Ask(r.Context(), s.Service, (*control.Control).Pools)
}

// running finds a request's job and the attempts that it has running, oldest first.
func (s *Server) running(r *http.Request) (*store.Job, []digest.Live, error) {
	job, err := s.Service.Find(jobOf(r))
	if err != nil || job.Summary().End != nil {
		return job, nil, err
	}
	attempts, err := s.Service.RunningTasks(r.Context(), job)
	live := make([]digest.Live, len(attempts))
	for i := range attempts {
		live[i] = digest.Live(attempts[i])
	}
	slices.SortFunc(live, func(a, b digest.Live) int {
		return cmp.Or(cmp.Compare(b.Elapsed, a.Elapsed), cmp.Compare(a.Index, b.Index))
	})
	return job, live, err
}

type analysis struct {
	digest.Analysis
	// Behind says that more attempts are waiting to be read.
	Behind      bool    `json:"behind"`
	Elapsed     float64 `json:"elapsed_seconds"`
	SecondsLeft float64 `json:"seconds_left,omitempty"`
}

func (s *Server) analysis(r *http.Request) (a analysis, err error) {
	job, running, err := s.running(r)
	if err != nil {
		return a, err
	}
	inputOf := func(index uint64) []byte {
		stored, _ := job.Task(task.Index(index)) // one that cannot be read is named by its number alone
		return stored.Input
	}
	now, summary := time.Now(), job.Summary()
	if a.Elapsed = summary.Ended.Sub(summary.Submitted).Seconds(); summary.End == nil {
		a.Elapsed = now.Sub(summary.Submitted).Seconds()
	}
	err = s.withDigest(r.Context(), job, func(d *digest.Digest, behind bool) {
		a.Analysis, a.Behind = d.Analysis(running, now, inputOf), behind
	})
	return a, err
}

func (s *Server) timeline(r *http.Request) (t digest.Timeline, err error) {
	q := queryOf(r)
	view := digest.View{
		From: q.seconds("from"), To: q.seconds("to"), Match: q.Get("match"), Offset: int(q.count("offset")),
		Order: q.choice("order", digest.ByHost, digest.ByFailures, digest.BySlowness),
	}
	job, running, err := s.running(r)
	if err := cmp.Or(q.err, err); err != nil {
		return t, err
	}
	now := time.Now()
	err = s.withDigest(r.Context(), job, func(d *digest.Digest, _ bool) { t = d.Timeline(view, running, now) })
	return t, err
}

func (s *Server) export(w http.ResponseWriter, r *http.Request) {
	job, err := s.Service.Find(jobOf(r))
	if err != nil {
		fail(w, r, err)
		return
	}
	format := cmp.Or(r.URL.Query().Get("format"), export.Trace)
	extension := map[string]string{export.Trace: "trace.json", export.CSV: "csv", export.Workload: "jsonl"}[format]
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Content-Disposition", fmt.Sprintf("attachment; filename=job-%d.%s", job.ID(), extension))
	body := &startedWriter{to: w}
	if err := s.Service.Export(r.Context(), body, job, format); err != nil && body.started {
		panic(http.ErrAbortHandler) // a file that was cut short must not pass for whole
	} else if err != nil {
		fail(w, r, err)
	}
}

type startedWriter struct {
	to      http.ResponseWriter
	started bool
}

func (w *startedWriter) Write(p []byte) (int, error) {
	w.started = true
	return w.to.Write(p)
}
