package scheduler

import "time"

// matching assigns the members of a gang to the hosts that they require, as a bipartite matching
// by augmenting paths. Taking members in order is not enough: one that has a choice of hosts may
// take the only slot of another.
type matching struct {
	m      *TaskSetManager
	now    time.Duration
	placed []placement
	// open is the executors that would take members, and byHost the same by host name.
	open   []*executor
	byHost map[string][]*executor
	// assigned has, for each executor, its positions in placed.
	assigned map[*executor][]int
	tried    map[*executor]bool
}

// matchTheRest places the members that have no tentative placement, moving others where that makes
// room. It stops at the first for which there is no way.
func (m *TaskSetManager) matchTheRest(now time.Duration, placed []placement) []placement {
	s := matching{m: m, now: now, placed: placed, byHost: map[string][]*executor{}, assigned: map[*executor][]int{}, tried: map[*executor]bool{}}
	for _, e := range m.s.round.open {
		if m.refusal(now, e) == "" {
			s.open, s.byHost[e.Host] = append(s.open, e), append(s.byHost[e.Host], e)
		}
	}
	for i := range placed {
		s.assigned[placed[i].on] = append(s.assigned[placed[i].on], i)
	}
	for index := m.tasks.first; index < m.tasks.end; index++ {
		t := m.tasks.at(index)
		if t.is(taskEnded | taskTentative) {
			continue
		}
		if clear(s.tried); int(index) >= int(m.horizon) || !m.tasks.waits(index) || !s.assign(index) {
			break
		}
		t.flags |= taskTentative
	}
	return s.placed
}

// assign finds a member a slot on an executor that this search has not tried.
func (s *matching) assign(index int32) bool {
	places := s.m.tasks.preferred(index)
	if len(places) == 0 {
		return s.assignAmong(index, s.open, ProcessLocal)
	}
	for _, id := range places {
		if p := s.m.pending.places[id]; p.level == &s.m.pending.hosts && s.assignAmong(index, s.byHost[p.name], NodeLocal) {
			return true
		}
	}
	return false
}

func (s *matching) assignAmong(index int32, executors []*executor, locality TaskLocality) bool {
	m, r := s.m, &s.m.s.round
	for _, e := range executors {
		if r.budget--; s.tried[e] || len(m.history) > 0 && m.avoids(s.now, index, regular, e) {
			continue
		}
		s.tried[e] = true
		if e.offer.fits(m.need) {
			s.assigned[e] = append(s.assigned[e], len(s.placed))
			s.placed = append(s.placed, placement{on: e, devices: e.offer.take(m.need), index: index, locality: locality})
			if e.offer.Cores <= 0 {
				r.unfilled--
			}
			return true
		}
		for _, i := range s.assigned[e] {
			if s.assign(s.placed[i].index) {
				s.placed[i].index, s.placed[i].locality = index, locality
				return true
			}
		}
	}
	return false
}
