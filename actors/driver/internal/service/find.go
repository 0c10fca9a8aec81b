package service

import (
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// maxNamedIDs bounds the ids that the refusal of an ambiguous name lists.
const maxNamedIDs = 10

func idOf(job *store.Job) control.JobID { return control.JobID(job.ID()) }

// Find resolves a reference to a job.
func (s *Service) Find(ref *messages.JobRef) (*store.Job, error) {
	job, err := s.lookUp(ref)
	switch {
	case err != nil:
		return nil, err
	case job.Unreadable() != nil: // a damaged job cannot say who it is, and can still be removed
		return job, readable(job)
	case ref.Submitted != 0 && ref.Submitted != job.Summary().Submitted.UnixNano():
		return nil, rpc.Errorf(rpc.ErrNotFound,
			"the driver no longer has this job: job %d is now another, as happens when a state folder is replaced or restored from a backup", job.ID())
	case ref.Run != 0 && !slices.Contains(job.Runs(), ref.Run):
		return nil, rpc.Errorf(rpc.ErrNotFound, "this run of job %d is over", job.ID())
	}
	return job, nil
}

// readable has the caller try again if a job could not be read just now.
func readable(job *store.Job) error {
	if store.Passing(job.Unreadable()) {
		return coded(job.Unreadable())
	}
	return nil
}

// wasRemoved reports whether a user typed the id of a job that was removed or has expired.
func (s *Service) wasRemoved(ref *messages.JobRef) bool {
	id, err := strconv.ParseUint(ref.Text, 10, 64)
	return err == nil && s.Store.Removed(id)
}

func (s *Service) lookUp(ref *messages.JobRef) (*store.Job, error) {
	var job *store.Job
	id, notNumber := strconv.ParseUint(ref.Text, 10, 64)
	switch {
	case ref.Key != "":
		if job = s.Store.JobByKey(ref.Key); job == nil {
			return nil, rpc.Errorf(rpc.ErrNotFound, "the driver no longer has this job: it was removed, or the driver has another state folder")
		}
		return job, nil
	case ref.ID != 0 || notNumber == nil:
		if job = s.Store.Job(max(id, ref.ID)); job == nil {
			return nil, control.NoSuchJob(control.JobID(max(id, ref.ID)))
		}
		return job, nil
	}
	if ref.NewestOf != "" && ref.Text != "" {
		if job = s.newestNamed(ref.Text, ref.NewestOf); job != nil {
			return job, nil
		}
	}
	named := s.Store.JobsNamed(ref.Text)
	switch {
	case len(named) == 0 || ref.Text == "":
		return nil, rpc.Errorf(rpc.ErrNotFound, "there is no job named %q; `muster status` lists the jobs", ref.Text)
	case len(named) == 1:
		return named[0], nil
	}
	var ids []string
	for _, job := range named[max(0, len(named)-maxNamedIDs):] {
		ids = append(ids, strconv.FormatUint(job.ID(), 10))
	}
	return nil, rpc.Errorf(rpc.ErrRefused, "the name %q is ambiguous: %d jobs have it; use an id, such as %s", ref.Text, len(named), strings.Join(ids, ", "))
}

// newestNamed is the user's newest job with a name. For a user who has none it is the newest of
// all, provided that they are all one person's. Otherwise it is nil.
func (s *Service) newestNamed(name, user string) *store.Job {
	var newest *store.Job
	oneOwner := true
	for job := range s.Store.Search(0, name, "") {
		switch owner := job.Spec().User; {
		case readable(job) != nil: // Find has the caller try again
			return job
		case job.Unreadable() != nil: // it may be the user's, and then an older job would be the wrong one
			return nil
		case owner == user:
			return job
		case newest == nil:
			newest = job
		case owner != newest.Spec().User:
			oneOwner = false
		}
	}
	if !oneOwner {
		return nil
	}
	return newest
}
