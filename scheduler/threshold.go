package scheduler

import (
	"math"
	"slices"
	"time"
)

// threshold is the least that a round must offer before a set is worth a turn.
// Meeting it does not promise a launch, but missing it rules one out.
//
// The thresholds of one waitlist name the same resources, so they can be merged
// into one that is as easy as the easiest in every respect. If a round misses
// the merged threshold, it misses them all.
type threshold struct {
	need need
	conditions
}

// conditions is the part of a threshold that is not about one task's resources.
type conditions struct {
	slots    int // that must be free at once: more than one for a gang
	load     int // that the launch adds to its pool
	estimate time.Duration
	// priority may let the set into reserved room; see TaskSetManager.standing.
	priority int
	// avoidsExcludedIn is the cluster's epoch in which the set is known to have
	// no use for excluded executors, or 0.
	avoidsExcludedIn int64
}

func (m *TaskSetManager) threshold() threshold {
	c := conditions{slots: 1, load: m.nextLoad(), estimate: m.spec.Estimate, priority: m.standing()}
	if !m.spec.Require { // a gang with required hosts waits for one of them at a time
		c.slots = m.launchesTogether()
	}
	if m.s.health.excludesAny() && m.hasChoice(notExcludedOnes) && m.usable().until == never {
		c.avoidsExcludedIn = m.s.cluster.epoch
	}
	return threshold{*m.need, c}
}

// The standings of a set for which room has been made, and of one for which it is held.
const promisedStanding, heldStanding = math.MaxInt, math.MaxInt - 1

// standing is the set's priority, or more than any if room is kept for it.
func (m *TaskSetManager) standing() int {
	switch {
	case m.claiming.promised > 0:
		return promisedStanding
	case m.starving.held > 0 || m.pool.limit.holder == m:
		return heldStanding
	}
	return m.spec.Priority
}

// copyFrom makes t equal to other without sharing its slices, which merge changes.
func (t *threshold) copyFrom(other *threshold) {
	devices := append(t.need.devices[:0], other.need.devices...)
	counted := append(t.need.counted[:0], other.need.counted...)
	*t = *other
	t.need.devices, t.need.counted = devices, counted
}

// merge lowers t wherever other is easier to meet.
func (t *threshold) merge(other *threshold) {
	t.need.memory = min(t.need.memory, other.need.memory)
	for i, d := range other.need.devices {
		own := &t.need.devices[i]
		own.count, own.share = min(own.count, d.count), min(own.share, d.share)
	}
	for i, c := range other.need.counted {
		t.need.counted[i].amount = min(t.need.counted[i].amount, c.amount)
	}
	t.need.coresOnly = t.need.coresOnly || other.need.coresOnly
	t.load = min(t.load, other.load)
	t.slots, t.estimate = min(t.slots, other.slots), min(t.estimate, other.estimate)
	t.priority, t.avoidsExcludedIn = max(t.priority, other.priority), min(t.avoidsExcludedIn, other.avoidsExcludedIn)
}

// suits applies the rules of TaskSetManager.unsuitable, as far as a threshold knows them.
func (t *threshold) suits(now time.Duration, e *executor) bool {
	return !e.draining && e.has(t.need.capability) && !e.endsWithin(now, t.estimate) &&
		(!e.excluded || t.avoidsExcludedIn != e.offer.cluster.epoch)
}

// hasRoomOn says whether one task might launch on the executor now.
func (t *threshold) hasRoomOn(now time.Duration, e *executor) bool {
	if !e.offer.fits(&t.need) || !t.suits(now, e) {
		return false
	}
	if len(e.promises) > 0 {
		if t.priority == promisedStanding {
			return true
		}
		if e.breaksPromises(&t.need, func(to *TaskSetManager) bool { return t.priority > to.spec.Priority }) {
			return false
		}
	}
	return e.hold.set == nil || t.priority > e.hold.set.spec.Priority || !e.hold.isBrokenBy(&t.need, &e.offer)
}

// meets says whether those of the executors that are open in the round, and pass
// the filter if there is one, meet a threshold. While tasks are being queued no
// core is free; there a set matters if it lacks nothing but cores, because it may
// then queue tasks itself or make the executor's queue drain.
func (r *round) meets(now time.Duration, t *threshold, executors []*executor, filter func(*executor) bool) bool {
	counts := func(e *executor) bool { return e.openIn == r.phase && (filter == nil || filter(e)) }
	if r.queueing {
		return slices.ContainsFunc(executors, func(e *executor) bool { return e.lacksOnlyCores(&t.need) && t.suits(now, e) && counts(e) })
	}
	lacking := t.slots
	for _, e := range executors {
		if t.hasRoomOn(now, e) && counts(e) {
			if lacking -= e.offer.slots(&t.need); lacking <= 0 {
				return true
			}
		}
	}
	return false
}
