package scheduler

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// A set holds out when it passes over free room: it waits for the places that its tasks
// prefer, or shuns some executors. It holds few cores, so it ranks high, and each round
// would ask it again. Instead it joins waitlists that cover only the executors that it
// would take. Like any waitlisted set it returns to the ranking when it changes. It
// also returns when its wait ends, and when the executors change in a way that may end it.

// inCrowd is the number of contenders from which a set may hold out on an estimate, such as
// the automatic locality wait. Among fewer, it is worth asking again as estimates move.
const inCrowd = 128

// holdOut is the room that a set would take.
type holdOut struct {
	hosts   []string // "" stands for any
	racks   []string
	shunned []*executor // in order of ID
	until   time.Duration
	// needsChoice says that it shuns executors only for as long as it has others.
	needsChoice bool
}

// tryHoldOut follows a refusal of room that the set fits in. It returns false if the set must stay in the ranking.
func (m *TaskSetManager) tryHoldOut(now time.Duration) bool {
	if m.refusedRoom++; int(m.refusedRoom) < m.patience(true) || m.claiming.promised > 0 {
		return false
	}
	m.refusedRoom = 0
	h := &holdOut{until: never}
	m.findPlaces(now, h)
	m.findShunned(now, h)
	if r, t := &m.s.round, m.threshold(); r.meets(now, t.within(h), r.open, h.takes) {
		return false // some other rule refused it
	}
	m.joinWaitlistsFor(h)
	if m.holdsOut = h; h.needsChoice {
		m.s.choosy.add(choosyList, m)
	}
	if h.until < m.holdOutTimer {
		m.holdOutTimer = h.until
		m.setTimer(h.until, endOfHoldOut)
	}
	return true
}

func (h *holdOut) anywhere() bool { return len(h.hosts) == 1 && h.hosts[0] == "" }

func (h *holdOut) takes(e *executor) bool {
	return (h.anywhere() || slices.Contains(h.hosts, e.Host) || slices.Contains(h.racks, e.Rack)) && !slices.Contains(h.shunned, e)
}

// within adapts a gang's threshold to lists that cover the places of only one member.
func (t *threshold) within(h *holdOut) *threshold {
	if !h.anywhere() {
		t.slots = 1
	}
	return t
}

// shunnedKey is equal for the same executors. Their names and IDs may be used again, but not their addresses.
func (h *holdOut) shunnedKey() string {
	var key strings.Builder
	for _, e := range h.shunned {
		fmt.Fprintf(&key, "%p", e)
	}
	return key.String()
}

func (s *TaskScheduler) crowded() bool { return len(s.contenders.sets) >= inCrowd }

// findPlaces notes the hosts and racks that the set's locality wait, or Require, leaves it.
func (m *TaskSetManager) findPlaces(now time.Duration, h *holdOut) {
	h.hosts = m.awaitedHosts()
	pt, onEstimate := &m.pending, m.spec.LocalityWait == 0 && !m.spec.Gang
	if m.spec.Require || m.locality.waitStart == never || m.stragglers.marked > 0 || len(pt.executors.byName) > 0 || onEstimate && !m.s.crowded() {
		return
	}
	level, until := m.weighedLevel(now)
	switch _, plain := pt.noPref[regular].firstWaiting(&m.tasks, m.horizon); {
	case level == Any:
	case m.spec.Gang:
		if hosts := m.hostsOfBlockedMember(); hosts != nil && level < RackLocal {
			h.hosts, h.until = hosts, until
		}
	case !plain:
		if h.hosts, h.until = m.awaited(&pt.hosts), until; level == RackLocal {
			h.racks = m.awaited(&pt.racks)
		}
	}
}

// findShunned notes the executors that the set refuses whatever room they have.
func (m *TaskSetManager) findShunned(now time.Duration, h *holdOut) {
	s, tasks := m.s, m.tasksWithPasts()
	avoidsSlow := m.lengths.avoidingSince != never && s.crowded()
	if len(m.barred)+len(tasks) == 0 && !avoidsSlow && !s.health.excludesAny() {
		return
	}
	for _, o := range s.cluster.offers {
		e, until := o.owner, time.Duration(0)
		barsTask := func(index int32) bool { return slices.Contains(m.history[index].barred, e) }
		if m.isBarredFrom(e) || len(tasks) > 0 && !slices.ContainsFunc(tasks, func(index int32) bool { return !barsTask(index) }) {
			h.shunned = append(h.shunned, e)
			continue
		}
		switch {
		case e.excluded && m.hasChoice(notExcludedOnes):
			until = never
		case len(tasks) > 0:
			until = never
			for _, index := range tasks {
				if !barsTask(index) {
					until = min(until, m.retriesElsewhereUntil(index, m.history[index], e))
				}
			}
		}
		if avoidsSlow && e.speed.slow {
			until = max(until, m.avoidsSlowUntil(now, e))
		}
		if now < until {
			h.shunned, h.needsChoice = append(h.shunned, e), true
			h.until = min(h.until, until, after(m.usable().until, 1))
		}
	}
	slices.SortFunc(h.shunned, func(a, b *executor) int { return int(a.ID - b.ID) })
}

// tasksWithPasts returns all the tasks that an executor would look at, if each has a history, and otherwise none.
func (m *TaskSetManager) tasksWithPasts() []int32 {
	if len(m.history) == 0 || m.stragglers.marked > 0 {
		return nil
	}
	most := maxPassedOver
	if len(m.pending.places) > 0 { // each place has a list of its own
		most = len(m.history) + 1
	}
	tasks := m.pending.all[regular].waiting(&m.tasks, m.horizon, most)
	if slices.ContainsFunc(tasks, func(index int32) bool { return m.history[index] == nil }) {
		return nil
	}
	return tasks
}

// stopHoldingOut is the part of leaveWaitlists for a set that holds out.
func (m *TaskSetManager) stopHoldingOut() {
	if loc := &m.locality; loc.waitStart != never && m.s.cluster.freeCores > 0 {
		loc.lastRejection = m.s.wake.latest // it has gone on passing over slots, unasked
	}
	m.holdsOut = nil
	m.s.choosy.remove(choosyList, m)
}

// expireHoldOut follows a timer, which may be that of an earlier wait. The set then holds out anew.
func (m *TaskSetManager) expireHoldOut(now time.Duration) {
	if now >= m.holdOutTimer {
		m.holdOutTimer = never
	}
	if m.holdsOut != nil {
		m.s.wake.roundDue = true
	}
}

// recallChoosy returns to the ranking the sets that may have lost their choice of executors.
func (s *TaskScheduler) recallChoosy() {
	for _, m := range slices.Backward(s.choosy) {
		s.visits++
		m.refresh()
	}
}

// recallWaitingFor returns to the ranking the sets that hold out for a lost executor's host or rack, if it was the last there.
func (s *TaskScheduler) recallWaitingFor(lost *executor) {
	hostGone, rackGone := len(s.cluster.hosts[lost.Host]) == 0, lost.Rack != "" && s.cluster.racks[lost.Rack] == 0
	if len(s.waitlists.byKey) == 0 || !hostGone && !rackGone {
		return
	}
	for _, m := range s.live {
		if pt := &m.pending; m.holdsOut != nil && (hostGone && pt.hosts.byName[lost.Host] != nil || rackGone && pt.racks.byName[lost.Rack] != nil) {
			m.refresh()
		}
	}
}
