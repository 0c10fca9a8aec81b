package scheduler

import (
	"slices"
	"time"
)

const (
	// Each executor in turn is given a run of consecutive tasks, worth 1/runsPerQueue of
	// QueuedWork. If tasks were dealt out one at a time, each executor of a large cluster
	// would get only a few per round, and so only a few per message.
	runsPerQueue, longestRun = 8, 256
	// A queue deeper than this holds only half of QueuedWork. That still fills its messages,
	// and it drains sooner when another job needs the executor.
	deepQueue = 16
	// clusterQueue is shared evenly among all cores, which bounds the driver's memory and keeps a
	// few executors from taking all the tasks in sight. Each core may still have deepQueue.
	clusterQueue = 90_000
)

// mayQueue says whether the set's tasks are of a kind that can be queued, and have been measured.
func (m *TaskSetManager) mayQueue() bool {
	plain := m.need.cpus == 1 && m.need.coresOnly && len(m.pending.hosts.byName) == 0
	return plain && m.lengths.short.samples > 0 && !m.spec.NoPipelining && !m.spec.Gang && m.spec.LaunchGap <= 0
}

// queueDepth returns how many of the set's tasks may wait behind one core of an executor that is near.
func (m *TaskSetManager) queueDepth() float64 {
	length := &m.lengths.short
	if !m.mayQueue() {
		return 0
	}
	depth := float64(m.s.cfg.QueuedWork) / max(length.mean, 1)
	if depth < 1 {
		return 0
	}
	if depth > deepQueue {
		depth = max(min(depth/2, clusterQueue/float64(m.s.cluster.cores)), deepQueue)
	}
	return min(depth, m.provenDepth())
}

// provenDepth bounds a queue at first, since a few short tasks prove little.
func (m *TaskSetManager) provenDepth() float64 { return 4 * float64(m.lengths.short.samples) }

// queueShortTasks is the second phase of a round. It queues tasks behind running
// attempts, so that a core does not idle while a result and a launch travel.
func (s *TaskScheduler) queueShortTasks(now time.Duration, offers []*WorkerOffer, out *Decisions) {
	r := &s.round
	// A set that has not yet seen all the offers may find a free core among them.
	if !s.policy.pipeline || !r.all && s.cluster.freeCores > 0 && (s.wake.roundDue || len(s.wake.unblocked)+len(s.wake.relieved) > 0) {
		return
	}
	r.beginPhase(true)
	for _, o := range offers {
		if e := o.owner; o.Cores <= 0 && -o.Cores < e.MaxQueue && !e.stalled && !e.draining && e.hold.set == nil && len(e.promises) == 0 {
			r.openExecutor(e)
		}
	}
	if len(r.open) == 0 {
		return
	}
	r.run = 0
	s.findCandidates(now)
	for len(r.open) > 0 && r.budget > 0 {
		m := s.nextSet(now)
		if m == nil {
			break
		}
		if !m.queueOne(now, out) {
			s.stopQueueing(now, m)
		}
	}
	s.endPhase()
}

// nextToQueue returns the set's next task if that may be queued.
func (m *TaskSetManager) nextToQueue() (index int32, ok bool) {
	index, ok = m.pending.noPref[regular].firstWaiting(&m.tasks, m.horizon)
	return index, ok && !m.tasks.at(index).is(taskNeverQueue|taskHasHistory)
}

func (m *TaskSetManager) queueOne(now time.Duration, out *Decisions) bool {
	r, depth := &m.s.round, m.queueDepth()
	if depth == 0 && (m.s.cluster.longestRoundTrip == 0 || !m.mayQueue()) || m.atMaxShare() {
		return false
	}
	index, ok := m.nextToQueue()
	if !ok {
		return false
	}
	run := int(min(float64(m.s.cfg.QueuedWork/runsPerQueue)/max(m.lengths.short.mean, 1), longestRun))
	for range r.open {
		if r.next >= len(r.open) {
			r.next = 0
		}
		e := r.open[r.next]
		queue, depth := 1-e.offer.Cores, depth
		if e.roundTrip > 0 {
			depth = m.distantDepth(depth, e.roundTrip)
		}
		full := queue > e.MaxQueue || float64(queue) > depth*float64(e.Capacity.Cores) || m.refusal(now, e) != ""
		if r.run++; full || r.run >= run {
			r.next, r.run = r.next+1, 0
		}
		if full {
			continue
		}
		if m.pending.earmarks != nil {
			if own, ok := m.earmarked(&m.pending.noPref[regular], e); ok {
				index = own
			}
		}
		r.budget--
		e.offer.addCores(-1)
		m.launch(now, &placement{on: e, index: index, queued: true}, out)
		m.refresh()
		return true
	}
	return false
}

// stopQueueing takes a set that can queue no more out of the phase. If its tasks
// need free cores, the queues of the executors that could run them must drain, so
// those are closed to the sets with weaker claims.
func (s *TaskScheduler) stopQueueing(now time.Duration, m *TaskSetManager) {
	r := &s.round
	if m.missesThreshold(now) {
		if !m.waitForRoom() {
			r.skip(m)
		}
		return
	}
	if _, queues := m.nextToQueue(); queues && m.queueDepth() > 0 {
		// Its own queues are full, so there is as much work queued as there should be.
		r.closeExecutors(func(e *executor) bool { return m.refusal(now, e) == "" })
	} else if m.checkAllHeld(); !m.allHeld && (!m.spec.Gang || m.runnable()) {
		r.closeExecutors(func(e *executor) bool {
			return e.lacksOnlyCores(m.need) && m.unsuitable(now, e) == "" && m.wantsHost(e)
		})
	}
	if len(r.open) == 0 { // the phase is over, so the set need not leave the ranking
		return
	}
	// A waitlisted set that has closed all the executors it could use will not be found again.
	if !m.waitlisted || m.allHeld || !m.thresholdIsCurrent() || !m.missesThreshold(now) {
		r.skip(m)
	}
}

// closeExecutors queues nothing more on some executors in this round.
func (r *round) closeExecutors(which func(*executor) bool) {
	r.open = slices.DeleteFunc(r.open, func(e *executor) bool {
		if which(e) {
			e.openIn = 0
		}
		return e.openIn == 0
	})
}
