package scheduler

import "time"

// seating matches the members of a gang to the hosts that they require. Taking them in order is not
// enough: one that has a choice may take the only slot of another.
type seating struct {
	m      *TaskSetManager
	now    time.Duration
	placed []placement
	// open is the executors that would take members, and byHost the same by host name.
	open   []*executor
	byHost map[string][]*executor
	// seats has, for each executor, its positions in placed.
	seats map[*executor][]int
	tried map[*executor]bool
}

// seatTheRest places the members that have no tentative placement, moving others where that makes
// room. It stops at the first for which there is no way.
func (m *TaskSetManager) seatTheRest(now time.Duration, placed []placement) []placement {
	s := seating{m: m, now: now, placed: placed, byHost: map[string][]*executor{}, seats: map[*executor][]int{}, tried: map[*executor]bool{}}
	for _, e := range m.s.round.open {
		if m.refusal(now, e) == "" {
			s.open, s.byHost[e.Host] = append(s.open, e), append(s.byHost[e.Host], e)
		}
	}
	for i := range placed {
		s.seats[placed[i].on] = append(s.seats[placed[i].on], i)
	}
	for index := m.tasks.first; index < m.tasks.end; index++ {
		t := m.tasks.at(index)
		if t.is(taskEnded | taskTentative) {
			continue
		}
		if clear(s.tried); int(index) >= int(m.horizon) || !m.tasks.waits(index) || !s.seat(index) {
			break
		}
		t.flags |= taskTentative
	}
	return s.placed
}

// seat finds a member a slot on an executor that this search has not tried.
func (s *seating) seat(index int32) bool {
	places := s.m.tasks.preferred(index)
	if len(places) == 0 {
		return s.seatAmong(index, s.open, ProcessLocal)
	}
	for _, id := range places {
		if p := s.m.pending.places[id]; p.level == &s.m.pending.hosts && s.seatAmong(index, s.byHost[p.name], NodeLocal) {
			return true
		}
	}
	return false
}

func (s *seating) seatAmong(index int32, executors []*executor, locality TaskLocality) bool {
	m, r := s.m, &s.m.s.round
	for _, e := range executors {
		if r.budget--; s.tried[e] || len(m.history) > 0 && m.avoids(s.now, index, regular, e) {
			continue
		}
		s.tried[e] = true
		if e.offer.fits(m.need) {
			s.seats[e] = append(s.seats[e], len(s.placed))
			s.placed = append(s.placed, placement{on: e, devices: e.offer.take(m.need), index: index, locality: locality})
			if e.offer.Cores <= 0 {
				r.unfilled--
			}
			return true
		}
		for _, i := range s.seats[e] {
			if s.seat(s.placed[i].index) {
				s.placed[i].index, s.placed[i].locality = index, locality
				return true
			}
		}
	}
	return false
}
