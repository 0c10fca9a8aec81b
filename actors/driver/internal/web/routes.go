package web

import (
	"cmp"
	"fmt"
	"net/http"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/export"
	"github.com/muster/muster/actors/driver/internal/service"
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
	api("jobs/{job}/stages", answer(s.stages))
	api("jobs/{job}/pipeline", answer(s.pipeline))
	api("jobs/{job}/export", s.export)
	api("drivers", answer(func(*http.Request) ([]messages.DriverStatus, error) { return s.Drivers(), nil }))
	api("executors", answer(s.executors))
	api("pools", answer(s.pools))
	api("usage", answer(s.usage))
	api("driver", answer(s.about))
	api("joblist", answer(s.jobList))
	api("fleet", answer(s.fleet))
	api("overview", answer(s.overview))
	if s.Local {
		api("end", s.farewell.ServeHTTP)
	}
	api("", func(w http.ResponseWriter, r *http.Request) {
		refuse(w, r, http.StatusNotFound, "there is no such route; try jobs, executors or pools under "+apiRoot)
	})
	mux.HandleFunc("GET /metrics", s.metrics)
	mux.Handle("GET /", pageFiles())
	return mux
}

func jobOf(r *http.Request) *messages.JobRef { return &messages.JobRef{Text: r.PathValue("job")} }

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

func (s *Server) executors(r *http.Request) ([]messages.ExecutorStatus, error) {
	return service.Ask(r.Context(), s.Service, (*control.Control).Executors)
}

func (s *Server) pools(r *http.Request) ([]messages.PoolStatus, error) {
	return service.Ask(r.Context(), s.Service, (*control.Control).Pools)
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
