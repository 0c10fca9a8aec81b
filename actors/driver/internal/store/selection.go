package store

import "github.com/muster/muster/actors/internal/task"

// A Selection is the tasks of a job that passed a filter at one moment. It takes a bit for each task.
type Selection struct {
	// first is the index of the first bit, and end the number of the job's tasks.
	first, end uint64
	words      []uint64
}

// Select reads no task. A Memory store leaves out the tasks that it has forgotten.
func (j *Job) Select(filter Filter) (Selection, error) {
	if err := j.index(); err != nil {
		return Selection{}, err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	pages := &j.state.pages
	s := Selection{first: pages.first * pageSize, end: j.state.tasks, words: make([]uint64, len(pages.pages)*pageSize/64)}
	for at := range s.words {
		if p := pages.pages[at/(pageSize/64)]; p != nil {
			s.words[at] = filter.match(p, uint64(at%(pageSize/64)))
		}
	}
	return s, nil
}

// Has reports whether a task is in the selection.
func (s *Selection) Has(index task.Index) bool {
	at := uint64(index) - s.first
	return uint64(index) >= s.first && uint64(index) < s.end && at/64 < uint64(len(s.words)) && s.words[at/64]&(1<<(at%64)) != 0
}
