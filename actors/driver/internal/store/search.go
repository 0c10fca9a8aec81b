package store

import (
	"iter"
	"slices"
)

// Search yields the jobs with ids below before that have a name and a user, newest first. A zero
// value lifts its condition. It also yields the jobs that may match but cannot be read to tell.
//
// The catalog knows names but not users. So the first search for a user reads each job that it
// passes, and notes the owner for later searches.
func (s *Store) Search(before uint64, name, user string) iter.Seq[*Job] {
	nameHash, userHash := uint32(hashText(name)), uint32(hashText(user))
	mayMatch := func(e *entry) bool {
		return (before == 0 || e.slot.id < before) && (name == "" || e.slot.nameHash == nameHash) &&
			(user == "" || e.userHash == 0 || e.userHash == userHash)
	}
	return func(yield func(*Job) bool) {
		for _, id := range slices.Backward(s.ids(mayMatch)) {
			job := s.Job(id)
			if job == nil {
				continue
			}
			spec := job.Spec()
			s.noteUser(job, spec.User)
			matches := (name == "" || spec.Name == name) && (user == "" || spec.User == user)
			if (matches || job.unreadable != nil) && !yield(job) {
				return
			}
		}
	}
}

func (s *Store) noteUser(job *Job, user string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	job.entry.userHash = uint32(hashText(user))
}
