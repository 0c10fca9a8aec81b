package store

import "weak"

// Evict forgets the ended jobs, as the garbage collector does in time. Nobody may hold one.
func (s *Store) Evict() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.recent[:])
	for _, e := range s.entries {
		e.loaded = weak.Pointer[Job]{}
	}
}
