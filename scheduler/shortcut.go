package scheduler

import (
	"slices"
	"time"
)

// Most launches are of a set's next new task, which prefers no place, on the first executor that its turn comes to,
// and most tasks succeed at their only attempt. The shortcuts here handle those cases with less work than the general
// code, and leave the same state behind, so they change no decision. Whatever they are unsure of, they leave to that code.

// launchByShortcut reports whether it has launched anything. If the set takes all the round's offers, it goes on
// for as long as it can, since ranking again after each launch would change nothing.
func (m *TaskSetManager) launchByShortcut(now time.Duration, out *Decisions) (launched bool) {
	r, t, list := &m.s.round, &m.turn, &m.pending.noPref[regular]
	if !m.s.policy.shortcut || t.level > 0 || m.locality.levels.at[0] != NoPref || m.locality.waitStart != never ||
		len(m.pending.places)+len(m.history)+len(list.pushed) > 0 || !m.need.coresOnly {
		return false
	}
	repeats := r.anyOrder && m.group == nil && m.claiming.promised+m.starving.held == 0
	if repeats {
		m.expectLaunches(out)
	}
	var p placement
	for t.visited < len(r.open) && len(list.fresh) > 0 {
		p.on, p.index = r.open[t.at], list.fresh[0]
		if p.on.offer.Cores < m.need.cpus || m.mayRefuse(now, p.on) || p.index >= m.horizon {
			break
		}
		if next := m.tasks.at(p.index); next == nil || next.flags != 0 || next.running > 0 {
			break
		}
		list.fresh = list.fresh[1:]
		r.budget--
		p.on.offer.addCores(-m.need.cpus)
		if p.on.offer.Cores <= 0 {
			r.unfilled--
		}
		if p.on.offer.Cores <= 0 || !r.anyOrder {
			t.pass(len(r.open))
		}
		t.progress, t.placed, t.nearest, r.next = true, true, ProcessLocal, t.at
		m.lengths.avoidingSince = never
		m.launch(now, &p, out)
		if launched = true; !repeats || r.unfilled == 0 || r.budget <= 0 {
			break
		}
	}
	return launched
}

// expectLaunches grows the lists of a set that takes all the round's offers at once, and not by doubling.
func (m *TaskSetManager) expectLaunches(out *Decisions) {
	if r := &m.s.round; !m.turn.placed {
		launches := m.s.cluster.freeCores / m.need.cpus
		m.attempts = slices.Grow(m.attempts, launches)
		out.Launches = slices.Grow(out.Launches, min(launches, r.budget))
	}
}

// succeedByShortcut is endTask for a task that has had no other attempt. It reports false if it has done nothing.
func (m *TaskSetManager) succeedByShortcut(a *attempt, t *task, out *Decisions) bool {
	if !m.s.policy.shortcut || t.flags != 0 || t.running > 0 || m.spec.Gang || m.tasks.withdrawn > 0 {
		return false
	}
	out.Ended = append(out.Ended, TaskEnd{Set: m.spec.ID, Index: int(a.index), Attempt: a.id})
	t.flags = taskEnded | taskSucceeded
	m.waiting--
	m.succeeded++
	if m.tasks.release(a.index) {
		m.pending.release(m.tasks.dropPage(a.index))
	}
	return true
}

// staysAlone says that the set was the only ready one before a launch or a success, and still is. Then it cannot have
// completed, and there is nothing to rank.
func (m *TaskSetManager) staysAlone() bool {
	return m.s.pools.stale == m && m.waiting > 0 && m.spec.MaxRunning == 0 && !m.sleeping && m.pool.waitlisted == 0 && m.s.policy.shortcut
}
