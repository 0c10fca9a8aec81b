package scheduler

import (
	"cmp"
	"slices"
	"time"
)

// gangState is for a set whose tasks launch together: a barrier set, to Spark.
type gangState struct {
	// broken says that a member has gone and the others are being killed.
	broken bool
	// counted says that this break was a counted failure.
	counted     bool
	failures    int
	preemptions int
}

// placeGang takes a whole turn with tentative placements, and launches them
// only if every member has one.
func (m *TaskSetManager) placeGang(now time.Duration, out *Decisions) bool {
	r := &m.s.round
	size, slots := m.tasks.count(), 0
	for _, e := range r.open {
		if !e.excluded || m.s.policy.softExclusion {
			slots += e.offer.slots(m.need)
		}
	}
	r.budget -= len(r.open)
	if slots < size || !m.sealed {
		return false
	}
	if m.succeeded > 0 && len(m.attempts) == 0 { // some had ended before a restart
		m.reopenMembers()
	}
	placed := r.tentative[:0]
	for p := (placement{}); m.placeOne(now, &p); {
		m.tasks.at(p.index).flags |= taskTentative
		placed = append(placed, p)
	}
	if m.spec.Require && len(placed) < size-m.failed {
		placed = m.matchTheRest(now, placed)
	}
	whole := len(placed) == size-m.failed
	slices.SortFunc(placed, func(a, b placement) int { return cmp.Compare(a.index, b.index) })
	if len(placed) > 0 || !m.s.policy.rerank {
		m.endTurn(now, out)
	}
	for i := range placed {
		p := &placed[i]
		m.tasks.at(p.index).flags &^= taskTentative
		if whole {
			m.launch(now, p, out)
			continue
		}
		if p.on.offer.Cores <= 0 {
			r.unfilled++
		}
		p.on.offer.add(m.need, p.devices, 1)
		m.push(p.index, regular)
	}
	if !whole && m.spec.Require { // the hosts that it lacks may not be among this round's offers
		m.s.reconsiderBy(now, never)
	}
	clear(placed)
	r.tentative = placed
	return whole
}

// failGangMember breaks the gang, or fails it if that was its last chance.
// Members that fail after the break may do so because of it, and count for nothing.
func (m *TaskSetManager) failGangMember(now time.Duration, a *attempt, t *task, failure Failure, out *Decisions) {
	if m.gang.broken {
		return
	}
	cause, exhausted := m.count(now, a, t, failure)
	if failure == FailError {
		m.gang.failures++
		exhausted = m.gang.failures >= m.spec.MaxAttempts
	}
	if exhausted {
		m.endTask(a.index, t, a.id, cause, out)
		m.failGang(out)
		return
	}
	m.gang.broken, m.gang.counted = true, failure == FailError
	m.killAll(out)
}

func (m *TaskSetManager) failGang(out *Decisions) {
	for index := m.tasks.first; index < m.tasks.end; index++ {
		if t := m.tasks.at(index); !t.is(taskEnded) {
			m.endTask(index, t, NoAttempt, CauseGangFailed, out)
		}
	}
}

// restartGang lets a broken gang wait again, once its last member has gone.
func (m *TaskSetManager) restartGang(now time.Duration) {
	if m.succeeded+m.failed < m.tasks.count() {
		m.reopenMembers()
	}
	if wait := m.s.retryWait(&m.spec, m.gang.failures); m.gang.counted && wait > 0 {
		m.sleep(after(now, wait))
	}
	m.gang.broken, m.gang.counted, m.allHeld = false, false, false
	m.idleSince, m.s.wake.roundDue = now, true
	if m.s.policy.weighLocality {
		m.locality.waitStart = never
	}
}

// reopenMembers makes the members that succeeded wait again: their peers need them.
func (m *TaskSetManager) reopenMembers() {
	for index := m.tasks.first; index < m.tasks.end; index++ {
		t := m.tasks.at(index)
		if t.is(taskSucceeded) {
			t.flags = t.flags&^(taskEnded|taskSucceeded) | taskReported
			m.succeeded--
			m.waiting++
		}
		if !t.is(taskEnded) {
			m.push(index, regular)
		}
	}
}

// adoptionTime is how long a gang that is partly adopted waits for its other members to be reported.
const adoptionTime = 10 * time.Second

// partlyAdopted says whether some members of a gang run while others wait.
func (m *TaskSetManager) partlyAdopted() bool {
	return m.spec.Gang && len(m.attempts) > 0 && m.waiting > 0
}

// checkAdopted breaks a gang of which only some members came back after a restart.
func (m *TaskSetManager) checkAdopted(now time.Duration, out *Decisions) {
	if m.sealed && m.horizon >= m.tasks.end && !m.gang.broken && now-m.idleSince >= adoptionTime {
		m.gang.broken = true
		m.killAll(out)
	}
}

// gangMayFit says whether the executors that have gained room may complete the
// room for a gang, which must then see the offers of all executors.
func (s *TaskScheduler) gangMayFit(now time.Duration) bool {
	if !s.policy.rerank { // Spark's policy keeps no waitlists
		return slices.ContainsFunc(s.live, func(m *TaskSetManager) bool {
			return m.spec.Gang && m.ready() && s.cluster.freeCores/m.need.cpus >= m.tasks.count()
		})
	}
	ws := &s.waitlists
	for _, e := range s.cluster.changed {
		mayFit := func(l *waitlist) bool {
			t := &l.pools.top().easiest
			return l.key.gang && s.cluster.freeCores >= t.slots*t.need.cpus && t.hasRoomOn(now, e) && l.covers(e)
		}
		if slices.ContainsFunc(ws.anywhere, mayFit) || slices.ContainsFunc(ws.byHost[e.Host], mayFit) {
			return true
		}
	}
	return false
}

// hostsOfBlockedMember returns the hosts that some member requires, if none of
// them has room for it. The gang cannot launch before one of them has.
func (m *TaskSetManager) hostsOfBlockedMember() []string {
	hasRoom := func(host string) bool {
		return slices.ContainsFunc(m.s.cluster.hosts[host], func(e *executor) bool { return !e.draining && e.offer.fits(m.need) })
	}
	var hosts []string
	for index := m.tasks.first; index < m.tasks.end; index++ {
		hosts = hosts[:0]
		for _, id := range m.tasks.preferred(index) {
			if p := m.pending.places[id]; p.level == &m.pending.hosts {
				hosts = append(hosts, p.name)
			}
		}
		if len(hosts) > 0 && m.tasks.waits(index) && !slices.ContainsFunc(hosts, hasRoom) {
			return hosts
		}
	}
	return nil
}
