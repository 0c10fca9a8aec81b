package scheduler

import (
	"slices"
	"time"
)

// round is the state of one call of ResourceOffers, and the buffers it reuses.
type round struct {
	number   int64
	all      bool
	anyOrder bool // see bestTakesAll
	// open is the executors that had a free core when the round began, and
	// unfilled the number of them that still have.
	open     []*executor
	unfilled int
	// next is where in open a set's turn begins, so that small sets spread out.
	next int
	// run counts the tasks that have been queued in a row on the executor at next.
	run    int
	budget int

	// unfinished says that the last round ran out of budget. If it also placed
	// nothing, pass has not risen, and the next skips the sets that it tried.
	unfinished bool
	pass       int64

	prefetched int

	made       []*WorkerOffer
	queue      []*TaskSetManager
	asideSets  []*TaskSetManager
	asideNeeds []*needGroup
	kept       []entry
	tentative  []placement
}

// MakeOffers returns the offers for the next round: those of all executors when
// a full round is due, and otherwise those that changed. The slice is valid
// until the next call of any method but ResourceOffers.
func (s *TaskScheduler) MakeOffers(now time.Duration) (offers []*WorkerOffer, all bool) {
	c := &s.cluster
	if s.fullRoundDue(now) {
		return c.offers, true
	}
	r := &s.round
	r.made = r.made[:0]
	for _, e := range c.changed {
		r.made = append(r.made, &e.offer)
	}
	return r.made, len(r.made) == len(c.offers)
}

// ResourceOffers places waiting tasks on the offers. all says that they are
// those of every executor.
func (s *TaskScheduler) ResourceOffers(now time.Duration, offers []*WorkerOffer, all bool, out *Decisions) {
	r := &s.round
	s.wake.latest = now
	s.expireExclusions(now)
	s.beginRound(offers, all)
	launched := s.attempts.next
	if s.policy.rerank {
		s.placeByRank(now, out)
		s.queueShortTasks(now, offers, out)
	} else {
		s.placeInTurns(now, out)
	}

	s.cluster.joined = false
	exhausted := r.budget <= 0
	if all {
		if !exhausted || s.attempts.next != launched {
			r.pass++
		}
		r.unfinished = exhausted
	} else if exhausted {
		s.wake.roundDue = true
	}
	s.wake.endRound(all)
}

func (s *TaskScheduler) beginRound(offers []*WorkerOffer, all bool) {
	r, c := &s.round, &s.cluster
	r.number++
	r.all, r.next, r.open = all, 0, r.open[:0]
	if r.budget = s.cfg.RoundBudget; r.budget <= 0 || !s.policy.rerank {
		r.budget = 1 << 62
	}
	switch {
	case all && !r.unfinished:
		s.wake.roundDue, s.wake.retryAt = false, never
	case all && len(c.changed)+len(s.wake.woken) > 0:
		s.wake.roundDue = true // sets that this round skips have not seen those
	}
	for _, o := range offers {
		e := o.owner
		if e.offeredIn != r.number && o.Cores > 0 && !e.draining {
			r.open = append(r.open, e)
		}
		e.offeredIn = r.number
	}
	r.unfilled = len(r.open)
	r.anyOrder = len(r.open) > 1 && s.bestTakesAll()
	if s.cfg.Shuffle && len(r.open) > 1 && !r.anyOrder {
		s.random.Shuffle(len(r.open), func(i, j int) { r.open[i], r.open[j] = r.open[j], r.open[i] })
	}
	still := c.changed[:0]
	for _, e := range c.changed {
		if e.changed = e.offeredIn != r.number; e.changed {
			still = append(still, e)
		}
	}
	c.changed = still
}

// bestTakesAll says that the order of the offers does not matter, because one
// set has tasks for them all. Filling them one by one, in their own order, is
// easiest on the cache.
func (s *TaskScheduler) bestTakesAll() bool {
	m := s.pools.best()
	return m != nil && s.pools.readySets == 1 && m.waiting >= s.cluster.freeCores &&
		m.horizon == MaxTasks && m.spec.MaxRunning == 0 && m.spec.LaunchGap == 0 && !m.spec.Gang
}

// placeInTurns is Spark's round: the sets are sorted once, and each takes all it can.
func (s *TaskScheduler) placeInTurns(now time.Duration, out *Decisions) {
	r := &s.round
	r.queue = s.pools.inOrder(r.queue[:0], func(m *TaskSetManager) bool { return m.live && m.pending.hasEntries() })
	if s.cluster.joined {
		for _, m := range r.queue {
			m.recomputeLevels()
		}
	}
	for _, m := range r.queue {
		m.beginTurn()
		if m.spec.Gang {
			m.placeGang(now, out)
			continue
		}
		var p placement
		for !m.capped() && !m.gapped && m.placeOne(now, &p) {
			m.launch(now, &p, out)
		}
		m.endTurn(now, out)
	}
	clear(r.queue)
}

// placeByRank gives each slot to the set that has the best claim at that moment.
func (s *TaskScheduler) placeByRank(now time.Duration, out *Decisions) {
	r := &s.round
	var p placement
	for r.unfilled > 0 && r.budget > 0 {
		m := s.pools.best()
		if m == nil {
			break
		}
		if m.turn.round != r.number {
			if r.all && m.turn.refusedIn == r.pass {
				r.setAside(m)
				continue
			}
			m.beginTurn()
		}
		switch {
		case m.spec.Gang && m.placeGang(now, out):
			m.refresh()
		case !m.spec.Gang && m.placeOne(now, &p):
			m.launch(now, &p, out)
			m.refresh()
		default:
			s.refused(m)
		}
	}
	s.restoreAside()
}

// refused takes a set that can place no more out of the round.
func (s *TaskScheduler) refused(m *TaskSetManager) {
	r := &s.round
	if r.all {
		m.turn.refusedIn = r.pass
	}
	if !slices.ContainsFunc(r.open, func(e *executor) bool { return e.offer.fits(m.need) && e.has(m.need.capability) }) {
		m.group.aside = true
		r.asideNeeds = append(r.asideNeeds, m.group)
		s.pools.refresh(m.group)
		return
	}
	m.checkDry()
	r.setAside(m)
}

// checkDry takes a set out of the ranking if it has nothing that could launch.
func (m *TaskSetManager) checkDry() {
	if m.stragglers.marked == 0 {
		_, found := m.pending.all[regular].firstWaiting(&m.tasks, m.horizon)
		m.dry = !found
	}
}

func (r *round) setAside(m *TaskSetManager) {
	m.aside = true
	r.asideSets = append(r.asideSets, m)
	m.refresh()
}

func (s *TaskScheduler) restoreAside() {
	r := &s.round
	for i, g := range r.asideNeeds {
		g.aside, r.asideNeeds[i] = false, nil
		s.pools.refresh(g)
	}
	for i, m := range r.asideSets {
		m.aside, r.asideSets[i] = false, nil
		m.refresh()
	}
	r.asideNeeds, r.asideSets = r.asideNeeds[:0], r.asideSets[:0]
}
