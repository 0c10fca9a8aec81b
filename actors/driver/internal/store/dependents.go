package store

import (
	"slices"

	"github.com/muster/muster/messages"
)

// Dependents lists the jobs that run after one in any way, oldest first. Like Search, it reads each
// later job the first time, and notes those that run after none.
func (s *Store) Dependents(id uint64) (dependents []*Job, err error) {
	for _, later := range s.ids(func(e *entry) bool { return e.slot.id > id && !e.independent }) {
		job := s.Job(later)
		if job == nil {
			continue
		} else if Passing(job.unreadable) {
			return nil, job.unreadable
		}
		before := runsAfter(job.Spec())
		s.mu.Lock()
		job.entry.independent = len(before) == 0
		s.mu.Unlock()
		if slices.Contains(before, id) {
			dependents = append(dependents, job)
		}
	}
	return dependents, nil
}

func runsAfter(spec *messages.JobSpec) []uint64 {
	return slices.DeleteFunc(slices.Concat([]uint64{spec.After, spec.AfterEach}, spec.AlsoAfter, spec.AfterAny), func(id uint64) bool { return id == 0 })
}

// Successes reads on through the successes that are on disk and still stand, from 0 or the cursor that
// it returned before. more says that it has stopped short of the last.
func (j *Job) Successes(cursor uint64) (successes []messages.TaskResult, next uint64, more bool, err error) {
	if err := j.indexIfChanged(); err != nil {
		return nil, cursor, false, err
	}
	j.mu.Lock()
	synced, standing, err := max(j.synced, cursor), j.standings(), j.usable()
	j.mu.Unlock()
	if err != nil {
		return nil, cursor, false, err
	}
	successes, next, err = j.readResults(extent{cursor, synced}, func(r foundResult) (wanted, superseded bool) {
		state, _ := standing(r)
		return state && r.flags&flagFailed == 0, false
	})
	return successes, next, next < synced, err
}
