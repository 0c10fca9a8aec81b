package scheduler

import "time"

// turn is how far a set has come through the offers of a round: for each of its
// locality levels it makes passes until one places nothing. It can stop after
// any placement and go on later.
type turn struct {
	round     int64
	refusedIn int64 // the value of round.pass in which the set was last refused
	level     int   // in localityState.levels
	at        int   // in round.open
	visited   int   // in this pass
	progress  bool  // this pass has placed a task

	placed, rejected bool
	nearest          TaskLocality
}

func (m *TaskSetManager) beginTurn() {
	s := m.s
	m.turn = turn{round: s.round.number, refusedIn: m.turn.refusedIn, nearest: Any}
	if s.policy.rerank {
		m.turn.at = s.round.next
	}
	if s.policy.weighLocality && m.locality.epoch != s.cluster.epoch {
		m.recomputeLevels()
	}
}

// pass moves on to the next of so many open executors.
func (t *turn) pass(open int) {
	if t.at++; t.at == open {
		t.at = 0
	}
	t.visited++
}

// placeOne finds the next task and offer, and deducts the one from the other.
func (m *TaskSetManager) placeOne(now time.Duration, p *placement) bool {
	r, t := &m.s.round, &m.turn
	for t.level < m.locality.levels.count && r.unfilled > 0 {
		if t.visited == len(r.open) {
			if !t.progress {
				t.level++
			}
			t.visited, t.progress = 0, false
			continue
		}
		at := t.at
		e := r.open[at]
		t.pass(len(r.open))
		r.budget--
		if !e.offer.fits(m.need) || m.refusal(now, e) != "" || !m.try(now, e, m.locality.levels.at[t.level], p) {
			continue
		}
		if p.devices = e.offer.take(m.need); e.offer.Cores <= 0 {
			r.unfilled--
		} else if r.anyOrder && len(m.pending.places) == 0 {
			t.at, t.visited = at, t.visited-1
		}
		t.progress, t.placed, t.nearest = true, true, min(t.nearest, p.locality)
		r.next = t.at
		if !e.speed.slow {
			m.lengths.avoidingSince = never
		}
		return true
	}
	return false
}

// try looks for a task for one executor, no farther away than limit.
func (m *TaskSetManager) try(now time.Duration, on *executor, limit TaskLocality, p *placement) bool {
	reach := m.reach(now, limit)
	if len(on.promises) > 0 && !m.spec.Require && on.promiseTo(m) >= 0 {
		reach = limit // attempts were killed for this slot
	}
	kind := regular
	index, locality, found := m.take(now, kind, on, reach)
	if !found && m.stragglers.marked > 0 {
		kind = speculative
		index, locality, found = m.take(now, kind, on, reach)
	}
	if !found {
		if limit == Any && m.pending.hasEntries() {
			m.rejectOffer(now, reach)
		}
		return false
	}
	p.on, p.index, p.locality, p.speculative = on, index, locality, kind == speculative
	if locality < RackLocal {
		m.placedLocally(now)
	}
	return true
}

// endTurn does Spark's bookkeeping after a set's turn: it may restart the locality
// wait, and tests whether a set that launched nothing is excluded everywhere.
func (m *TaskSetManager) endTurn(now time.Duration, out *Decisions) {
	if !m.s.policy.weighLocality {
		m.resetLocalityWait(now)
	}
	switch {
	case m.s.policy.softExclusion:
	case m.turn.placed:
		m.s.health.deadlineEpoch++
	default:
		m.testUnschedulable(now, out)
	}
}
