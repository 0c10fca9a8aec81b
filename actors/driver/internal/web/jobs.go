package web

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/service"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/web/joblist"
	"github.com/muster/muster/messages"
)

const (
	jobsPerPage = 20
	maxListed   = 1000
)

func jobFilter(q *query) joblist.Filter {
	f := joblist.Filter{Search: strings.TrimSpace(q.Get("search")), Name: q.Get("name"), User: q.Get("user"), Pool: q.Get("pool"), State: q.choice("state", joblist.States()...)}
	if q.choice("unfinished", "true", "false") == "true" {
		f.State = cmp.Or(f.State, joblist.Unfinished)
	}
	return f
}

func (s *Server) jobs(r *http.Request) ([]messages.JobStatus, error) {
	q := queryOf(r)
	filter, before, limit := jobFilter(q), q.number("before"), q.count("limit")
	if q.err != nil {
		return nil, q.err
	}
	if unfinished := (joblist.Filter{State: joblist.Unfinished}); filter == unfinished || filter == (joblist.Filter{}) { // the store knows these
		reply, err := s.Service.Jobs(r.Context(), &messages.JobsRequest{Before: before, Limit: limit, Unfinished: filter == unfinished})
		if err != nil {
			return nil, err
		}
		return list(reply.Jobs), nil
	}
	page, err := s.pageOfJobs(r.Context(), filter, before, min(int(cmp.Or(limit, maxListed)), maxListed))
	return page.Jobs, err
}

// jobPage is a page of the jobs that match, with the way to its neighbours.
type jobPage struct {
	Jobs []messages.JobStatus `json:"jobs"`
	// Total counts the jobs on all pages, and Offset those on the pages before this one.
	Total  int `json:"total"`
	Offset int `json:"offset"`
	// Newer is the parameter "before" of the previous page, or 0 if that is the first.
	Newer uint64   `json:"newer"`
	Users []string `json:"users"`
	Pools []string `json:"pools"`
}

func (s *Server) jobList(r *http.Request) (jobPage, error) {
	q := queryOf(r)
	filter, before := jobFilter(q), q.number("before")
	if q.err != nil {
		return jobPage{}, q.err
	}
	return s.pageOfJobs(r.Context(), filter, before, jobsPerPage)
}

func (s *Server) pageOfJobs(ctx context.Context, filter joblist.Filter, before uint64, size int) (page jobPage, err error) {
	var running map[control.JobID]uint64
	if filter.State == messages.StateRunning || filter.State == messages.StateWaiting {
		if running, err = service.Ask(ctx, s.Service, (*control.Control).RunningCounts); err != nil {
			return page, err
		}
	}
	found := s.jobIndex.Find(filter, func(job uint64) uint64 { return running[control.JobID(job)] })
	page = jobPage{Total: len(found.IDs), Users: list(found.Users), Pools: list(found.Pools)}
	for before != 0 && page.Offset < page.Total && found.IDs[page.Offset] >= before {
		page.Offset++
	}
	if page.Offset > size {
		page.Newer = found.IDs[page.Offset-size-1]
	}
	page.Jobs, err = s.briefStatuses(ctx, found.IDs[page.Offset:min(page.Offset+size, page.Total)])
	return page, err
}

// briefStatuses leaves out the failures, and the jobs that are gone.
func (s *Server) briefStatuses(ctx context.Context, ids []uint64) ([]messages.JobStatus, error) {
	var jobs []*store.Job
	for _, id := range ids {
		if job := s.Service.Store.Job(id); job != nil {
			jobs = append(jobs, job)
		}
	}
	statuses, err := s.Service.Statuses(ctx, jobs)
	for i := range statuses {
		statuses[i].Failures = nil
	}
	return list(statuses), err
}

// pipeline is a job with the jobs that it is linked to. Jobs is empty if there are none.
type pipeline struct {
	Jobs    []messages.JobStatus `json:"jobs"`
	Links   []joblist.Link       `json:"links"`
	Omitted int                  `json:"omitted"`
}

func (s *Server) pipeline(r *http.Request) (p pipeline, err error) {
	job, err := s.Service.Find(jobOf(r))
	if err != nil {
		return p, err
	}
	found := s.jobIndex.Pipeline(job.ID())
	if len(found.Links) == 0 {
		found.IDs = nil
	}
	p.Jobs, err = s.briefStatuses(r.Context(), found.IDs)
	p.Omitted = found.Omitted
	p.Links = list(slices.DeleteFunc(found.Links, func(link joblist.Link) bool { return s.Service.Store.Removed(link.From) }))
	return p, err
}
