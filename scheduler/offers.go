package scheduler

import (
	"slices"
	"time"
)

// round is the state of one call of ResourceOffers, and the buffers it reuses.
type round struct {
	number int64
	all    bool
	// A round has two phases: placing tasks on free cores, and queueing them behind
	// busy ones. phase numbers the phases of all rounds.
	phase    int64
	queueing bool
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

	// unfinished says that the last full round ran out of budget, so another is due.
	// Sets that refuse everything could use up the budget of every round, and those
	// behind them would never be tried. So full rounds that run out of budget and
	// launch nothing share one value of pass, and skip the sets already refused in it.
	unfinished bool
	pass       int64

	prefetched int // see TaskSetManager.prefetch

	made      []*WorkerOffer
	queue     []*TaskSetManager
	skipped   []*TaskSetManager
	kept      []entry
	tentative []placement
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
	launched := s.attempts.next
	switch {
	case !all && s.roundByShortcut(now, offers, out):
	case s.policy.rerank:
		s.beginRound(now, offers, all)
		s.placeByRank(now, out)
		s.queueShortTasks(now, offers, out)
	default:
		s.beginRound(now, offers, all)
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
	if len(s.wake.unblocked) > 0 {
		s.wake.clearUnblocked(all)
	}
	if len(s.wake.relieved) > 0 {
		s.clearRelieved(all)
	}
	if len(s.waitlists.held) > 0 {
		s.waitlists.dismissHeld()
	}
}

func (s *TaskScheduler) beginRound(now time.Duration, offers []*WorkerOffer, all bool) {
	r, c := &s.round, &s.cluster
	r.begin(all, s.roundBudget())
	switch {
	case all && !r.unfinished:
		s.wake.roundDue, s.wake.retryAt = false, never
	case all && len(c.changed)+len(s.wake.unblocked)+len(s.wake.relieved) > 0:
		s.wake.roundDue = true // the sets that this round skips have not seen these changes
	}
	for _, o := range offers {
		e := o.owner
		if e.offeredIn != r.number && o.Cores > 0 && !e.draining {
			r.openExecutor(e)
		}
		e.offeredIn = r.number
	}
	r.unfilled = len(r.open)
	s.findCandidates(now)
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

func (s *TaskScheduler) roundBudget() int {
	if s.cfg.RoundBudget <= 0 || !s.policy.rerank {
		return 1 << 62
	}
	return s.cfg.RoundBudget
}

func (r *round) begin(all bool, budget int) {
	r.number++
	r.all, r.budget = all, budget
	r.beginPhase(false)
}

// beginPhase starts a phase with no open executor. Once they have been chosen, findCandidates follows.
func (r *round) beginPhase(queueing bool) {
	r.phase++
	r.queueing, r.open, r.next = queueing, r.open[:0], 0
}

func (r *round) openExecutor(e *executor) {
	r.open, e.openIn = append(r.open, e), r.phase
}

// nextSet returns the set with the best claim among those that are still in the phase, or nil.
func (s *TaskScheduler) nextSet(now time.Duration) *TaskSetManager {
	s.visits++
	if len(s.waitlists.candidates) > 0 {
		return s.bestWithWaitlisted(now)
	}
	return s.pools.best()
}

// bestTakesAll says that the order of the offers does not matter, because one
// set has tasks for them all. Filling them one by one, in their own order, is
// easiest on the cache.
func (s *TaskScheduler) bestTakesAll() bool {
	m := s.pools.best()
	return m != nil && s.pools.readySets == 1 && len(s.waitlists.candidates) == 0 && m.waiting >= s.cluster.freeCores &&
		m.horizon == MaxTasks && m.spec.MaxRunning == 0 && m.spec.LaunchGap == 0 && !m.spec.Gang && m.pool.config.MaxShare == 0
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
		if m.atMaxShare() {
			continue
		}
		m.beginTurn()
		if m.spec.Gang {
			m.placeGang(now, out)
			continue
		}
		var p placement
		for !m.capped() && !m.asleep() && !m.atMaxShare() && m.placeOne(now, &p) {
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
		m := s.nextSet(now)
		if m == nil {
			break
		}
		if m.turn.round != r.number {
			if r.all && m.turn.refusedIn == r.pass {
				r.skip(m)
				continue
			}
			m.beginTurn()
		}
		switch {
		case m.atMaxShare():
			s.refused(now, m)
		case m.spec.Gang && m.placeGang(now, out):
			m.refresh()
		case m.turnByShortcut(now, out):
			if !m.staysAlone() {
				m.refresh()
			}
		case !m.spec.Gang && m.placeOne(now, &p):
			m.launch(now, &p, out)
			m.refresh()
		default:
			s.refused(now, m)
		}
	}
	if len(r.skipped)+len(s.waitlists.candidates) > 0 {
		s.endPhase()
	}
}

// refused takes a set that can place no more out of this phase of the round: for
// longer if it lacks room or holds out, and otherwise only until endPhase.
func (s *TaskScheduler) refused(now time.Duration, m *TaskSetManager) {
	r := &s.round
	if r.all {
		m.turn.refusedIn = r.pass
	}
	if m.missesThreshold(now) {
		if !m.waitForRoom() {
			r.skip(m)
		}
		return
	}
	// Which host a gang lacks must be noted now, before other sets fill the rest.
	if m.spec.Gang && m.spec.Require && m.hostsOfBlockedMember() != nil {
		m.joinWaitlists()
		return
	}
	if m.checkAllHeld(); m.allHeld || !m.tryHoldOut(now) {
		r.skip(m)
	}
}

// checkAllHeld updates allHeld. If it becomes true, the next refresh takes the set out of the ranking.
func (m *TaskSetManager) checkAllHeld() {
	if m.stragglers.marked == 0 {
		_, found := m.pending.all[regular].firstWaiting(&m.tasks, m.horizon)
		m.allHeld = !found
	}
}

func (r *round) skip(m *TaskSetManager) {
	m.skipped = true
	r.skipped = append(r.skipped, m)
	m.refresh()
}

// endPhase returns the skipped sets to the ranking.
func (s *TaskScheduler) endPhase() {
	r, ws := &s.round, &s.waitlists
	for i, m := range r.skipped {
		m.skipped, r.skipped[i] = false, nil
		m.refresh()
	}
	r.skipped = r.skipped[:0]
	ws.candidates = slices.Delete(ws.candidates, 0, len(ws.candidates))
}
