package store

import (
	"slices"
	"time"
)

// expiryBatch is how many expired jobs share the syncs of one removal.
const expiryBatch = 1024

// Remove deletes an ended job for good, also on a full disk. Its readers get ErrRemoved.
func (s *Store) Remove(job *Job) error {
	if err := job.condemn(); err != nil {
		return err
	}
	return s.remove([]*Job{job})
}

// Expired lists the ids of the jobs that ended longer ago than Retention. It does no I/O.
func (s *Store) Expired(now time.Time) []uint64 {
	deadline := now.Add(-s.options.Retention)
	return s.ids(func(e *entry) bool {
		if e.pinned == nil {
			return time.Unix(0, e.slot.ended).Before(deadline)
		}
		ended := e.pinned.endedAt()
		return !ended.IsZero() && ended.Before(deadline)
	})
}

// Expire removes jobs that Expired has listed, except any that have run again since.
func (s *Store) Expire(expired []uint64, now time.Time) error {
	deadline := now.Add(-s.options.Retention)
	for ids := range slices.Chunk(expired, expiryBatch) {
		jobs := slices.DeleteFunc(s.load(ids), func(job *Job) bool {
			return !job.endedAt().Before(deadline) || job.condemn() != nil
		})
		if err := s.remove(jobs); err != nil {
			return err
		}
	}
	return nil
}

// condemn stops every further use of an ended job.
func (j *Job) condemn() error {
	j.writing.Lock()
	defer j.writing.Unlock()
	if j.gone != nil {
		return j.gone
	}
	if j.state.end == nil {
		return ErrRunning
	}
	j.setGone(ErrRemoved)
	return nil
}

func (s *Store) remove(jobs []*Job) error {
	if err := s.removeAccounted(jobs); err != nil {
		for _, job := range jobs {
			job.writing.Lock()
			job.setGone(nil)
			job.writing.Unlock()
		}
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, job := range jobs {
		if at, found := s.search(job.id); found && at < len(s.entries)/2 {
			// Old jobs go first, so closing the gap from the front moves little.
			copy(s.entries[1:], s.entries[:at])
			s.entries[0], s.entries = nil, s.entries[1:]
		} else if found {
			s.entries = slices.Delete(s.entries, at, at+1)
		}
		if hash := job.entry.slot.keyHash; s.byKey[hash] == job.entry {
			delete(s.byKey, hash)
		}
	}
	return nil
}
