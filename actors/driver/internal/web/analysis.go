package web

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/web/digest"
	"github.com/muster/muster/actors/driver/internal/web/exact"
	"github.com/muster/muster/actors/internal/task"
)

// This file has the routes that feed the charts of a job's page.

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
	Behind bool `json:"behind"`
	// Elapsed leaves out the time between the job's end and its retry.
	Elapsed     float64 `json:"elapsed_seconds"`
	SecondsLeft float64 `json:"seconds_left,omitempty"`
	// Command is the job's template, in a form that JSON does not alter.
	Command string `json:"command"`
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
	statuses, err := s.Service.Statuses(r.Context(), []*store.Job{job})
	if err != nil {
		return a, err
	}
	now, status := time.Now(), &statuses[0]
	a.Elapsed, a.SecondsLeft = cmp.Or(status.Ended, &now).Sub(status.Submitted).Seconds()-status.IdleSeconds, status.SecondsLeft
	if c := job.Spec().Work.Command; c != nil {
		a.Command = exact.Text(strings.Join(c.Words, " "))
	}
	err = s.withDigest(r.Context(), job, func(d *digest.Digest, behind bool) {
		a.Analysis, a.Behind = d.Analysis(running, now, inputOf), behind
	})
	return a, err
}

func (s *Server) timeline(r *http.Request) (t digest.Timeline, err error) {
	q := queryOf(r)
	view := digest.View{
		From: q.seconds("from"), To: q.seconds("to"), Match: q.Get("match"), Host: q.Get("host"), Offset: int(q.count("offset")),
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

func (s *Server) stages(r *http.Request) (stages digest.Stages, err error) {
	job, running, err := s.running(r)
	if err != nil {
		return stages, err
	}
	var cancelled func(task.Index) bool
	if job.Summary().Cancelled > 0 {
		selection, err := job.Select(store.Cancelled)
		if err != nil {
			return stages, err
		}
		cancelled = selection.Has
	}
	now := time.Now()
	err = s.withDigest(r.Context(), job, func(d *digest.Digest, _ bool) { stages = d.Stages(running, now, cancelled) })
	return stages, err
}
