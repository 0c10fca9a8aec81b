package scheduler

import (
	"slices"
	"time"
)

// A promise is a reservation of room that preemption frees. Without it the room
// could go back to a victim. It differs from the reservations of a review in that
// an executor may have several, and that they last until they are used. A set takes
// its promised room whatever the executor's speed and its own locality wait.

// claimState is a set's part in preemption.
type claimState struct {
	promised  int         // tasks
	executors []*executor // that have promises to it
	load      int         // as starvation.load
	// quietSince is when a pass first found no victim left on those executors.
	quietSince time.Duration
	// arrivedAt is the id of the first attempt, of any set, since the set was
	// submitted, resumed or updated.
	arrivedAt AttemptID
	// The set has had victims, but waited for short tasks to end, in every pass from the
	// time since to the one before heldBackIn.
	since      time.Duration
	heldBackIn int64
	failedIn   int64 // one more than the preemption.sweep in which a pass found it no room
	planned    int   // see usage.planned
	losses     lossRecord
	conceded   []concession
}

// arrive follows a change that may give the set a claim that it did not have.
func (m *TaskSetManager) arrive() {
	m.claiming.arrivedAt, m.claiming.failedIn, m.jobLosses().to = m.s.attempts.next, 0, nil
	m.claiming.conceded = nil
	m.s.preemption.ask()
}

// promiseTo returns the position of the set's promise, or -1.
func (e *executor) promiseTo(m *TaskSetManager) int {
	return slices.IndexFunc(e.promises, func(r reservation) bool { return r.set == m })
}

// breaksPromises says whether a task would take promised room, other than from
// sets that yield to it.
func (e *executor) breaksPromises(want *need, yields func(*TaskSetManager) bool) bool {
	var buffer [4]reservation
	kept := buffer[:0]
	for _, r := range e.promises {
		if !yields(r.set) {
			kept = append(kept, r)
		}
	}
	return len(kept) > 0 && breaks(want, &e.offer, kept...)
}

// promise holds room for one more task.
func (m *TaskSetManager) promise(on *executor) {
	c := &m.claiming
	if i := on.promiseTo(m); i >= 0 {
		on.promises[i].tasks++
	} else {
		on.promises, c.executors = append(on.promises, reservation{m, 1}), append(c.executors, on)
	}
	c.promised++
	c.quietSince, c.load = never, m.load
	m.pool.limit.promised += m.need.cpus
	m.s.preemption.promised.add(promisedList, m)
}

// usePromise follows a launch. One on another executor uses up a promise too, or
// the set would end with more than its share; one that replaces an attempt does not.
func (m *TaskSetManager) usePromise(on *executor) {
	c := &m.claiming
	if m.load <= c.load && m.waiting >= c.promised {
		return
	}
	c.load = m.load
	i := on.promiseTo(m)
	if i < 0 {
		on = c.executors[len(c.executors)-1]
		i = on.promiseTo(m)
		m.s.wake.roundDue = true
	}
	m.s.cluster.markChanged(on) // a promise of one device bars all of its kind
	c.promised--
	m.pool.limit.promised -= m.need.cpus
	if on.promises[i].tasks--; on.promises[i].tasks == 0 {
		on.promises = slices.Delete(on.promises, i, i+1)
		c.executors = slices.DeleteFunc(c.executors, func(e *executor) bool { return e == on })
	}
	if c.promised == 0 || m.waiting == 0 {
		m.dropPromises()
	}
}

func (m *TaskSetManager) dropPromises() {
	if !m.isIn(promisedList) {
		return
	}
	c := &m.claiming
	for _, e := range c.executors {
		e.promises = slices.DeleteFunc(e.promises, func(r reservation) bool { return r.set == m })
	}
	m.pool.limit.promised -= c.promised * m.need.cpus
	c.promised, c.executors, m.s.wake.roundDue = 0, nil, true
	m.s.preemption.promised.remove(promisedList, m)
}

// victimsLeft counts the preempted attempts that still hold room promised to the
// set, on an executor or under its pool's MaxShare.
func (m *TaskSetManager) victimsLeft() (n int) {
	if m.claiming.promised == 0 {
		return 0
	}
	count := func(e *executor, counts func(*attempt) bool) {
		for _, slot := range e.attempts {
			if a := m.s.attempts.at(slot); a.preempted && !a.vacated && counts(a) {
				n++
			}
		}
	}
	for _, e := range m.claiming.executors {
		count(e, func(*attempt) bool { return true })
	}
	if n == 0 && m.atMaxShare() {
		for _, o := range m.s.cluster.offers {
			count(o.owner, func(a *attempt) bool { return a.set.pool == m.pool })
		}
	}
	return n
}

// expirePromises drops those that a set has not used a moment after its victims ended.
func (s *TaskScheduler) expirePromises(now time.Duration) {
	for _, m := range slices.Backward(s.preemption.promised) {
		c := &m.claiming
		if m.victimsLeft() > 0 {
			c.quietSince = never
		} else {
			c.quietSince = min(c.quietSince, now)
		}
		if !m.wantsRoom() || c.quietSince <= now-moment {
			m.dropPromises()
		}
	}
}
