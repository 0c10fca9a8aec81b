package scheduler

// Withdraw takes a waiting task out of its set with no TaskEnd, as if it had
// never been added; the caller may add it again later under a new index. It
// refuses (false) a task that has an attempt, has ended, has a history of
// failures or preemptions, or belongs to a gang or a set that is not live. It reopens a sealed
// set, so that AddTasks and Seal can follow.
func (s *TaskScheduler) Withdraw(id SetID, index int) bool {
	m := s.sets[id]
	if m == nil || !m.live || m.spec.Gang {
		return false
	}
	t := m.tasks.unended(index)
	if t == nil || t.running > 0 || m.hasFailed(int32(index), t) {
		return false
	}
	m.unmark(t)
	delete(m.history, int32(index))
	t.flags = taskEnded
	m.sealed = false
	m.tasks.withdrawn++
	if m.waiting--; m.waiting == 0 {
		m.pending.clearRegular()
		s.releaseHolds(m)
	}
	m.freeEnded(int32(index), t)
	m.refresh()
	return true
}

// hasFailed says whether the task has a past that counts against it, which it
// would shed by coming back under a new index. Having been on an executor that
// crashed is such a past: a task that forgot it could crash executors for ever.
func (m *TaskSetManager) hasFailed(index int32, t *task) bool {
	h := m.history[index]
	return t.is(taskNeverQueue) || h != nil && h.failures+h.losses+h.preemptions+len(h.failedOn) > 0
}

// shrinkIfEmpty frees the partly filled last page, the lists and the places of
// a set that has no task left. A set that has withdrawn tasks may stay so for
// long, and there may be thousands like it.
func (m *TaskSetManager) shrinkIfEmpty() {
	if m.waiting > 0 || len(m.attempts) > 0 {
		return
	}
	m.tasks.dropPages()
	m.pending = pendingTasks{}
	m.hasPlainTasks, m.locality.epoch, m.ownUsable.epoch = false, 0, 0
}

// clearRegular empties the lists of waiting tasks, when all their entries are stale.
func (pt *pendingTasks) clearRegular() {
	pt.noPref[regular], pt.all[regular] = taskList{}, taskList{}
	for _, level := range []*placeLevel{&pt.executors, &pt.hosts, &pt.racks} {
		for _, p := range level.nonEmpty {
			p.lists[regular], p.pos = taskList{}, -1
		}
		level.nonEmpty = nil
	}
}
