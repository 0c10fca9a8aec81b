package scheduler

import (
	"slices"
	"time"
)

// An executor's host may lack what tasks need, such as their folder or room on its disk. The
// caller learns of that and keeps work away in three ways: from all sets with SetSick, from one
// set with BarSet, and from one task with BarTask.

// RuleHostFault keeps a set off an executor that is sick, or from which it is barred.
const RuleHostFault Rule = "host-fault"

// SetSick marks an executor as sick or well. Like an excluded one, a sick executor gets only the
// tasks of sets that have no other.
func (s *TaskScheduler) SetSick(id ExecutorID, sick bool) {
	if e := s.cluster.find(id); e != nil && e.sick != sick {
		e.sick = sick
		e.excluded = s.health.excludes(e)
		s.health.anySick = slices.ContainsFunc(s.cluster.offers, func(o *WorkerOffer) bool { return o.owner.sick })
		s.clusterChanged()
	}
}

func (h *health) excludes(e *executor) bool { return e.sick || h.excludedUntil(e) != notExcluded }

func (h *health) excludesAny() bool { return h.nextExpiry != never || h.anySick }

// BarSet replaces the executors that a set must not launch on. The caller must leave it others.
func (s *TaskScheduler) BarSet(now time.Duration, id SetID, from []ExecutorID) {
	m := s.sets[id]
	if m == nil || !m.live {
		return
	}
	barred := map[*executor]bool{}
	changed := false
	for _, e := range s.cluster.findAll(from) {
		barred[e], changed = true, changed || !m.barred[e]
	}
	if changed || len(barred) != len(m.barred) {
		m.barred = barred
		m.leaveScheduling()
		s.clusterChanged()
		m.gainedWork(now)
		m.refresh()
	}
}

// BarTask replaces the executors that one task must not launch on. The caller must leave it others.
func (s *TaskScheduler) BarTask(id SetID, index int, from []ExecutorID) {
	m := s.sets[id]
	if m == nil || !m.live {
		return
	}
	if t := m.tasks.unended(index); t != nil {
		h, barred := m.historyOf(int32(index), t), s.cluster.findAll(from)
		if !slices.Equal(h.barred, barred) {
			h.barred, s.wake.roundDue = barred, true
			m.refresh()
		}
	}
}

func (c *cluster) findAll(ids []ExecutorID) (found []*executor) {
	for _, id := range ids {
		if e := c.find(id); e != nil {
			found = append(found, e)
		}
	}
	return found
}

// IdleSlots is how many tasks like the given one an executor has room for when it is idle, if it
// has their capability, stays for long enough and is on a host that they require. An index of -1
// stands for any task of the set. Draining, exclusions, sickness and bars are not considered.
func (s *TaskScheduler) IdleSlots(now time.Duration, id SetID, index int, on ExecutorID) int {
	m, e := s.sets[id], s.cluster.find(on)
	if m == nil || e == nil || !e.has(m.need.capability) || e.endsWithin(now, m.spec.Estimate) {
		return 0
	}
	if m.spec.Require && index >= 0 && m.tasks.unended(index) != nil {
		places := m.tasks.preferred(int32(index))
		if len(places) > 0 && !slices.ContainsFunc(places, func(id placeID) bool {
			p := m.pending.places[id]
			return p.level == &m.pending.hosts && p.name == e.Host
		}) {
			return 0
		}
	}
	return e.idle.slots(m.need)
}

func (m *TaskSetManager) isBarredFrom(e *executor) bool { return len(m.barred) > 0 && m.barred[e] }
