package scheduler

import (
	"maps"
	"slices"
	"time"
)

// Reopen unseals a live set that is no gang, so that it does not complete, and
// AddTasks and Seal can follow. It does nothing to any other set.
func (s *TaskScheduler) Reopen(id SetID) {
	if m := s.sets[id]; m != nil && m.live && !m.spec.Gang {
		m.sealed = false
	}
}

// Update gives the live set set.ID a new Pool, Priority, Request, MaxAttempts,
// RetryDelay, LocalityWait, MaxRunning, LaunchGap, Estimate, Preemptible and
// NoPipelining, and ignores the other fields. Attempts keep what they hold. A
// waiting task that has failed MaxAttempts times already gets one more attempt.
// In a group, Pool, Priority, MaxRunning, LaunchGap and Preemptible change for all its sets.
// Update does nothing to a set that is gone or not live. On error nothing has changed.
func (s *TaskScheduler) Update(now time.Duration, set TaskSet) error {
	m := s.sets[set.ID]
	if m == nil || !m.live {
		return nil
	}
	n, err := newNeed(set.Request)
	if err != nil {
		return err
	}
	if m.spec.Gang {
		set.MaxRunning, set.LaunchGap = 0, 0
	}
	if m.group != nil {
		m.group.update(now, &set)
	}
	m.leaveScheduling()
	if n.key() != m.shared.key {
		s.releaseNeed(m)
		m.need = n
		s.shareNeed(m)
	}
	old, spec := m.spec, &m.spec
	spec.takeShared(&set)
	spec.MaxAttempts, spec.RetryDelay = max(set.MaxAttempts, 1), set.RetryDelay
	spec.LocalityWait, spec.Estimate, spec.NoPipelining = set.LocalityWait, set.Estimate, set.NoPipelining
	m.applySettings(now, &old)
	m.refresh()
	return nil
}

// applySettings follows a change of the spec of a set that has left scheduling.
func (m *TaskSetManager) applySettings(now time.Duration, old *TaskSet) {
	s := m.s
	if s.pools.builder.poolFor(m.spec.Pool).Name != m.pool.config.Name {
		m.changePool()
	}
	m.retime(now, old)
	m.notePreemptible()
	m.arrive()
	m.ownUsable.epoch, m.turn.refusedIn = 0, 0
	s.wake.roundDue = true
}

// leaveScheduling takes the set out of all that is ordered or keyed by its need
// or rank. The next refresh puts it back.
func (m *TaskSetManager) leaveScheduling() {
	s := m.s
	s.releaseHolds(m)
	if !s.policy.rerank {
		return
	}
	m.leaveWaitlists()
	s.unfit.remove(unfitList, m)
	s.pools.update(m, false)
	if m.isIn(contenderList) {
		s.contenders.toggle(m)
	}
}

// changePool moves the set, and its load, to the pool that its spec names.
func (m *TaskSetManager) changePool() {
	s, load := m.s, m.load
	m.addLoad(-load)
	if m.pool.waitlisted > 0 {
		m.noteReranked()
	}
	if s.policy.rerank {
		s.pools.update(m, false) // ranks the old pool anew
	}
	s.pools.remove(m)
	s.pools.add(m)
	m.addLoad(load)
}

// retime makes the waits that began under the old settings as long as the new ones say.
func (m *TaskSetManager) retime(now time.Duration, old *TaskSet) {
	moved := func(until, was, is time.Duration) time.Duration { return max(after(until-was, max(is, 0)), now) }
	was, is := old.LaunchGap, m.spec.LaunchGap
	if m.spec.Gang {
		was, is = m.s.retryWait(old, m.gang.failures), m.s.retryWait(&m.spec, m.gang.failures)
	}
	if m.sleeping && was != is {
		m.sleep(moved(m.wakesAt, was, is))
	}
	if m.delayed == 0 {
		return
	}
	for _, index := range slices.Sorted(maps.Keys(m.history)) {
		h, t := m.history[index], m.tasks.at(index)
		was, is = m.s.retryWait(old, h.failures), m.s.retryWait(&m.spec, h.failures)
		if t != nil && t.is(taskDelayed) && was != is {
			h.retryAt = moved(h.retryAt, was, is)
			m.setTimer(h.retryAt, index)
		}
	}
}
