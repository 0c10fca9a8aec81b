package scheduler

import (
	"slices"
	"time"
)

// Most launches are of a set's next new task, which prefers no place, on the first executor that its turn comes to,
// and most tasks succeed at their only attempt. The shortcuts here handle those cases with less work than the general
// code, and leave the same state behind, so they change no decision. Whatever they are unsure of, they leave to that
// code. A change to placeOne, take, launch, end or endTask must be made here too; a test compares the two ways.

// isPlain says that the set's tasks need only cores, and that no limit counts them.
func (m *TaskSetManager) isPlain() bool {
	return m.s.policy.shortcut && m.need.coresOnly && m.group == nil && !m.spec.Gang && m.spec.MaxRunning|m.pool.config.MaxShare == 0
}

// launchesPlainly says that its next launch is its next new task, and has no effect beyond that attempt.
func (m *TaskSetManager) launchesPlainly() bool {
	return m.isPlain() && m.locality.levels.at[0] == NoPref && m.locality.waitStart == never && m.spec.LaunchGap == 0 &&
		len(m.pending.places)|len(m.history)|len(m.pending.noPref[regular].pushed)|m.claiming.promised|m.starving.held == 0 &&
		m.pending.earmarks == nil && m.pool.limit.holder != m
}

// staysAlone says that a plain set was the only ready one before a launch or a success, and still is.
// Then it cannot have completed, and there is nothing to rank.
func (m *TaskSetManager) staysAlone() bool {
	return m.s.pools.stale == m && m.waiting > 0 && m.pool.waitlisted == 0
}

// roundByShortcut runs the round that follows most results: one executor has room for one task, and one set is ready.
// It reports false if it has done nothing.
func (s *TaskScheduler) roundByShortcut(now time.Duration, offers []*WorkerOffer, out *Decisions) bool {
	r, c, m := &s.round, &s.cluster, s.pools.stale
	if m == nil || len(offers) != 1 || len(c.changed) != 1 || len(s.waitlists.byKey) > 0 || m.locality.epoch != c.epoch {
		return false
	}
	e := c.changed[0]
	if offers[0] != &e.offer || e.offer.Cores != m.need.cpus || !m.launchesPlainly() || m.mayRefuse(now, e) || m.launchNew(now, e, 1, out) == 0 {
		return false
	}
	r.begin(false, s.roundBudget()-1)
	e.changed, c.changed = false, c.changed[:0]
	if !m.staysAlone() {
		m.refresh()
	}
	if e.MaxQueue > 0 {
		s.queueShortTasks(now, offers, out)
	}
	return true
}

// turnByShortcut goes on with the set's turn, and reports whether it has launched anything. If the set takes all the
// round's offers, it goes on for as long as it can, since ranking again after each launch would change nothing.
func (m *TaskSetManager) turnByShortcut(now time.Duration, out *Decisions) (launched bool) {
	r, t := &m.s.round, &m.turn
	if t.level > 0 || !m.launchesPlainly() {
		return false
	}
	if r.anyOrder && !t.placed { // growing these by doubling would cost as much as the launches
		launches := m.s.cluster.freeCores / m.need.cpus
		m.attempts, out.Launches = slices.Grow(m.attempts, launches), slices.Grow(out.Launches, min(launches, r.budget))
	}
	for t.visited < len(r.open) {
		e, most := r.open[t.at], 1
		if e.offer.Cores < m.need.cpus || m.mayRefuse(now, e) {
			break
		}
		if r.anyOrder {
			most = min(e.offer.Cores/m.need.cpus, r.budget)
		}
		count := m.launchNew(now, e, most, out)
		if count == 0 {
			break
		}
		if r.budget -= count; e.offer.Cores <= 0 {
			r.unfilled--
		}
		if e.offer.Cores <= 0 || !r.anyOrder {
			t.pass(len(r.open))
		}
		t.progress, t.placed, t.nearest, r.next = true, true, ProcessLocal, t.at
		if launched = true; !r.anyOrder || r.unfilled == 0 || r.budget <= 0 {
			break
		}
	}
	return launched
}

// launchNew launches up to so many tasks that have never run, on an executor that has room for them. It returns their number.
func (m *TaskSetManager) launchNew(now time.Duration, e *executor, most int, out *Decisions) (count int) {
	s, list := m.s, &m.pending.noPref[regular]
	for _, index := range list.fresh[:min(most, len(list.fresh))] {
		t := m.tasks.at(index)
		if index >= m.horizon || t == nil || *t != (task{}) {
			break
		}
		slot := s.attempts.add()
		a := s.attempts.at(slot)
		a.since, a.set, a.on, a.need, a.index, a.sibling = now, m, e, m.need, index, 0
		a.setPos, a.onPos, a.attemptState = int32(len(m.attempts)), int32(len(e.attempts)), attemptState{}
		*t = task{running: 1, attempts: 1, first: slot}
		m.attempts = append(m.attempts, slot)
		e.attempts = append(e.attempts, slot)
		l := out.addLaunch()
		*l = TaskDescription{}
		l.ID, l.Set, l.Index, l.Executor = a.id, m.spec.ID, int(index), e.ID
		count++
	}
	if count == 0 {
		return 0
	}
	cores := count * m.need.cpus
	list.fresh = list.fresh[count:]
	e.offer.addCores(-cores)
	m.waiting -= count
	m.cores += cores
	s.pools.sequence += int64(count - 1)
	m.addLoad(cores)
	m.idleSince, m.misses, m.refusedRoom, m.lengths.avoidingSince = now, 0, 0, never
	m.watch()
	return count
}

// succeedByShortcut is end and endTask for a task's only attempt. It reports false if it has done nothing.
func (m *TaskSetManager) succeedByShortcut(a *attempt, out *Decisions) bool {
	t, e := m.tasks.at(a.index), a.on
	if !m.isPlain() || t.flags != 0 || t.running > 1 || a.need != m.need || m.tasks.withdrawn > 0 ||
		a.queued || a.vacated || a.preempted || a.locality >= RackLocal {
		return false
	}
	t.flags, t.running, t.first = taskEnded|taskSucceeded, 0, 0
	m.unlist(a)
	e.offer.addCores(m.need.cpus)
	m.s.cluster.markChanged(e)
	m.cores -= m.need.cpus
	m.addLoad(-m.need.cpus)
	m.succeeded++
	out.Ended = append(out.Ended, TaskEnd{Set: m.spec.ID, Index: int(a.index), Attempt: a.id})
	if m.tasks.release(a.index) {
		m.pending.release(m.tasks.dropPage(a.index))
	}
	return true
}
