package scheduler

import (
	"cmp"
	"math/bits"
	"slices"
	"time"
)

// reservation holds room on an executor for a starved set. Without it, narrow
// tasks would take each core as it frees, and a wide task would never see enough.
type reservation struct {
	set   *TaskSetManager
	tasks int
}

// starvation says how long and by how much a set has been short of its share.
type starvation struct {
	since time.Duration // never while it has its share
	due   float64       // its share of cores at the last review
	owed  int           // tasks
	held  int           // tasks that reservations hold room for
	// load is the set's load when room was reserved. A launch that does not raise the
	// load above it only replaces an attempt that ended, and leaves the reservation.
	load int
}

// blocks says whether the reservation keeps a set off its executor. It yields
// to a higher priority in the same pool.
func (r reservation) blocks(m *TaskSetManager, o *WorkerOffer) bool {
	return r.set != m && !m.outranks(r.set) && r.isBrokenBy(m.need, o)
}

// outranks says whether the set has a higher priority than another in the same pool.
func (m *TaskSetManager) outranks(other *TaskSetManager) bool {
	return m.pool == other.pool && m.spec.Priority > other.spec.Priority
}

// isBrokenBy says whether a task would leave the offer with less than is held.
func (r reservation) isBrokenBy(want *need, o *WorkerOffer) bool { return breaks(want, o, r) }

// breaks says whether a task would leave the offer with less than some reservations hold together.
func breaks(want *need, o *WorkerOffer, holds ...reservation) bool {
	cores, memory := o.Cores-want.cpus, o.Memory-want.memory
	for _, r := range holds {
		cores, memory = cores-r.tasks*r.set.need.cpus, memory-int64(r.tasks)*r.set.need.memory
		for _, d := range r.set.need.devices {
			if slices.ContainsFunc(want.devices, func(w deviceNeed) bool { return w.kind == d.kind }) {
				return true
			}
		}
	}
	for _, w := range want.counted {
		var held int64
		for _, r := range holds {
			if i := slices.IndexFunc(r.set.need.counted, func(c countedNeed) bool { return c.name == w.name }); i >= 0 {
				held += int64(r.tasks) * r.set.need.counted[i].amount
			}
		}
		if o.counted[w.name]-w.amount < held {
			return true
		}
	}
	return cores < 0 || want.memory > 0 && memory < 0
}

func (m *TaskSetManager) wide() bool { return m.spec.Gang || m.need.cpus > 1 || !m.need.coresOnly }

// A review computes the share of every contender, so its cost grows with their
// number. Each check therefore earns an allowance of sets, and a review waits
// until the allowance covers it. Up to setsPerCheck contenders are reviewed at
// every check, and 20,000 at every fortieth. An allowance that is not needed is
// saved, so that the first wide set to arrive is served without that delay.
const setsPerCheck, savedReviews = 512, 8

type reviews struct {
	number    int64
	allowance int
	// contested says that a wide set waited at the last review, so that sets may be counted as starving.
	contested bool
}

// reserve reviews the reservations, if there can be any and a review is affordable.
func (s *TaskScheduler) reserve(now time.Duration) {
	rv, sets := &s.reviews, len(s.contenders.sets)
	rv.allowance = min(rv.allowance+setsPerCheck, savedReviews*max(len(s.live), sets))
	switch {
	case s.contenders.wide == 0 && !rv.contested && len(s.reserved)+len(s.limitHeld) == 0:
	case rv.allowance >= sets:
		rv.allowance -= sets
		s.review(now)
	default:
		for _, e := range slices.Clone(s.reserved) {
			if m := e.hold.set; m != nil && !m.mayStarve() {
				s.releaseHolds(m)
			}
		}
	}
}

func (m *TaskSetManager) wantsRoom() bool { return m.ready() && m.waiting > 0 && m.runnable() }

// mayStarve is wantsRoom, but also true of a stage that its group's limits hold because other
// stages have overtaken it. They would do so again each time that the limits let a task go.
func (m *TaskSetManager) mayStarve() bool {
	return m.wantsRoom() || m.group != nil && m.member.passedOver && m.hasTaskToLaunch() && m.waiting > 0 && m.runnable()
}

// review deals out the reservations anew, to the longest starved first. Narrow
// sets stand in the same line, or a stream of wide ones would starve them.
func (s *TaskScheduler) review(now time.Duration) {
	s.reviews.number++
	before := make(map[*executor]reservation, len(s.reserved))
	for _, e := range s.reserved {
		before[e] = e.hold
		e.hold.set.starving.held, e.hold = 0, reservation{}
	}
	s.reserved = nil

	budget := max(s.cfg.RoundBudget, len(s.cluster.offers))
	starved := s.withinUserShares(s.starved(now))
	s.holdLimits(starved)
	for _, m := range starved {
		if m.claiming.promised > 0 || m.atMaxShare() { // more room on executors would not help it
			continue
		}
		// Sets that differ in nothing that holdRoom reads must not use up the budget.
		ordinary := !m.spec.Gang && !m.spec.Require && m.spec.Estimate == 0 && len(m.attempts) == 0
		if ordinary && m.shared.noRoomIn == s.reviews.number {
			continue
		}
		// A gang that must wait for older reservations lets no younger ones in.
		if budget -= len(s.cluster.offers); budget < 0 || !s.holdRoom(now, m) {
			break
		}
		if ordinary && m.starving.held == 0 {
			m.shared.noRoomIn = s.reviews.number
		}
		if m.waitlisted && !m.thresholdIsCurrent() { // the room held for it must not keep it out
			m.joinWaitlists()
		}
	}
	for e, hold := range before {
		if e.hold != hold {
			s.wake.roundDue = true
		}
	}
}

// starved returns the sets that have long been short of their shares, the
// longest first, if any of them is wide.
func (s *TaskScheduler) starved(now time.Duration) []*TaskSetManager {
	s.visits += int64(len(s.contenders.sets))
	wideSetWaits := false
	for _, m := range slices.Backward(s.contenders.sets) {
		if (m.ready() || m.group != nil && m.hasTaskToLaunch()) && !m.isIn(unfitList) && !m.markIfUnfit() && m.wide() && m.waiting > 0 {
			wideSetWaits = true
		}
	}
	contested := wideSetWaits && len(s.contenders.sets) > 1
	if s.reviews.contested = contested; contested {
		s.computeShares()
	}
	var starved []*TaskSetManager
	for _, m := range s.contenders.sets {
		st := &m.starving
		if !contested || !m.mayStarve() || m.keepsConcession() {
			st.since = never
		} else if st.owed = m.tasksOwed(st.due); st.owed == 0 {
			st.since = never
		} else if st.since = min(st.since, m.idleSince); now-st.since >= s.cfg.ReserveAfter {
			starved = append(starved, m)
		}
	}
	if !slices.ContainsFunc(starved, (*TaskSetManager).wide) {
		return nil
	}
	slices.SortFunc(starved, func(a, b *TaskSetManager) int {
		return cmp.Or(cmp.Compare(a.starving.since, b.starving.since), cmp.Compare(a.submission, b.submission))
	})
	return starved
}

// tasksOwed returns how many more tasks the set's share covers. Any share at
// all covers the first.
func (m *TaskSetManager) tasksOwed(due float64) int {
	switch {
	case due < shareSlack:
		return 0
	case m.load == 0:
		return max(m.launchesTogether(), min(int(due+shareSlack)/m.need.cpus, m.waiting))
	}
	return max(0, min((int(due+shareSlack)-m.load)/m.need.cpus, m.waiting))
}

// holdRoom reserves on the executors that are nearest to having room. It
// returns false if a gang could launch but for other reservations.
func (s *TaskScheduler) holdRoom(now time.Duration, m *TaskSetManager) bool {
	tasks := m.starving.owed
	m.starving.load = m.load
	own := map[*executor]int{}
	for _, slot := range m.attempts {
		if a := s.attempts.at(slot); !a.vacated {
			own[a.on]++
		}
	}
	var candidates []*executor
	room, taken := 0, 0
	for _, o := range s.cluster.offers {
		e := o.owner
		slots := e.idle.slots(m.need) - own[e]
		switch {
		case slots <= 0 || m.unsuitable(now, e) != "" || !m.wantsHost(e):
		case !m.spec.Gang && o.fits(m.need): // it has room, and waits for another reason
		case e.hold.set != nil:
			taken += slots
		default:
			candidates = append(candidates, e)
			room += slots
		}
	}
	if m.spec.Gang && room < tasks {
		return room+taken < tasks
	}
	slices.SortStableFunc(candidates, func(a, b *executor) int {
		return cmp.Compare(b.offer.fractionalSlots(m.need), a.offer.fractionalSlots(m.need))
	})
	// A reserved executor may be stuck on a long task. So each time the wait doubles,
	// room is held for the owed tasks once more, on further executors.
	tasks *= max(1, bits.Len64(uint64((now-m.starving.since)/max(s.cfg.ReserveAfter, time.Millisecond))))
	for _, e := range candidates {
		if m.starving.held == tasks {
			break
		}
		e.hold = reservation{m, min(tasks-m.starving.held, e.idle.slots(m.need)-own[e])}
		m.starving.held += e.hold.tasks
		s.reserved = append(s.reserved, e)
	}
	return true
}

// wantsHost says whether hard preferences leave the executor to a waiting task.
func (m *TaskSetManager) wantsHost(e *executor) bool {
	if !m.spec.Require {
		return true
	}
	for _, l := range []*taskList{m.pending.hosts.list(e.Host, regular), &m.pending.noPref[regular]} {
		if l != nil {
			if _, ok := l.firstWaiting(&m.tasks, m.horizon); ok {
				return true
			}
		}
	}
	return false
}

// fractionalSlots is the number of tasks, in fractions too, that the scarcest of an
// offer's resources would serve. Holding room only raises it, so a reservation
// stays where it is unless another executor gets nearer by itself.
func (o *WorkerOffer) fractionalSlots(n *need) float64 {
	near := float64(o.Cores) / float64(n.cpus)
	if n.memory > 0 {
		near = min(near, float64(o.Memory)/float64(n.memory))
	}
	for _, c := range n.counted {
		near = min(near, float64(o.counted[c.name])/float64(c.amount))
	}
	for _, d := range n.devices {
		var free float64
		for _, have := range o.devices[d.kind] {
			free += float64(have.free)
		}
		near = min(near, free/float64(d.share)/float64(d.count))
	}
	return near
}

// useHold gives up the room for one task, which has launched.
func (s *TaskScheduler) useHold(m *TaskSetManager, on *executor) {
	st := &m.starving
	if m.load <= st.load && m.waiting > 0 {
		return
	}
	st.since, st.load = never, m.load
	if st.owed--; st.owed <= 0 || m.waiting == 0 || m.spec.Gang {
		s.releaseReservations(m)
		return
	}
	if on.hold.set != m {
		for _, on = range slices.Backward(s.reserved) {
			if on.hold.set == m {
				break
			}
		}
	}
	m.starving.held--
	if on.hold.tasks--; on.hold.tasks == 0 {
		on.hold = reservation{}
		s.reserved = slices.DeleteFunc(s.reserved, func(e *executor) bool { return e == on })
	}
	s.wake.roundDue = true
}

// releaseHolds gives up all the room that is kept for a set.
func (s *TaskScheduler) releaseHolds(m *TaskSetManager) {
	m.dropPromises()
	m.releaseLimitHold()
	s.releaseReservations(m)
}

func (s *TaskScheduler) releaseReservations(m *TaskSetManager) {
	if m.starving.held == 0 {
		return
	}
	m.starving.held, s.wake.roundDue = 0, true
	s.reserved = slices.DeleteFunc(s.reserved, func(e *executor) bool {
		if e.hold.set == m {
			e.hold = reservation{}
		}
		return e.hold.set == nil
	})
}
