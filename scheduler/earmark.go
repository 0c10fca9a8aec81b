package scheduler

import "slices"

// An earmark says on which executor a waiting task will probably run, so that its files can go there early.
// It holds no core and promises nothing. When the set gets a core, the earmarks only choose which of its next
// few tasks takes it, so they change neither shares nor balance.

// overtakersPerCore bounds how many later tasks may start before one that is earmarked for a busy executor.
const overtakersPerCore = 4

// earmarks are those of one set.
type earmarks struct {
	byExecutor map[*executor][]earmark
	// from is, for each list, the index after the last task that was earmarked.
	from map[*taskList]int32
}

type earmark struct {
	list  *taskList
	index int32
}

// Earmark chooses the tasks that are to follow a set's attempts on an executor, one for each attempt
// that has none yet, and returns their indexes.
func (s *TaskScheduler) Earmark(id SetID, on ExecutorID) (indexes []int) {
	m, e := s.sets[id], s.cluster.find(on)
	if m == nil || e == nil || e.draining || !m.hasTaskToLaunch() || !m.mayReorder() {
		return nil
	}
	pt := &m.pending
	if pt.earmarks == nil {
		pt.earmarks = &earmarks{byExecutor: map[*executor][]earmark{}, from: map[*taskList]int32{}}
	}
	marks := slices.DeleteFunc(pt.earmarks.byExecutor[e], func(mark earmark) bool { return !m.isUntried(mark.index) })
	wanted := min(m.attemptsOn(e), e.Capacity.Cores)
	for _, l := range []*taskList{pt.hosts.list(e.Host, regular), &pt.noPref[regular]} {
		for l != nil && len(marks) < wanted {
			index, ok := m.firstUnmarked(l)
			if !ok {
				break
			}
			pt.earmarks.from[l] = index + 1
			marks, indexes = append(marks, earmark{l, index}), append(indexes, int(index))
		}
	}
	if pt.earmarks.byExecutor[e] = marks; len(marks) == 0 {
		delete(pt.earmarks.byExecutor, e)
	}
	return indexes
}

// mayReorder is false where the order of starts matters, or where the next core may be on any executor.
func (m *TaskSetManager) mayReorder() bool {
	paced := m.spec.MaxRunning > 0 || m.spec.LaunchGap > 0
	return !m.spec.Gang && m.group == nil && (!paced || len(m.s.cluster.offers) == 1)
}

func (m *TaskSetManager) attemptsOn(e *executor) (count int) {
	for _, slot := range e.attempts {
		if m.s.attempts.at(slot).set == m {
			count++
		}
	}
	return count
}

// isUntried says whether a task waits for its first attempt, and so could run anywhere.
func (m *TaskSetManager) isUntried(index int32) bool {
	return m.tasks.waits(index) && !m.tasks.at(index).is(taskHasHistory|taskNeverQueue|taskTentative)
}

func (m *TaskSetManager) firstUnmarked(l *taskList) (index int32, ok bool) {
	m.dropStale(l)
	start, _ := slices.BinarySearch(l.fresh, m.pending.earmarks.from[l])
	for _, index := range l.fresh[start:] {
		if index >= m.horizon {
			break
		} else if m.isUntried(index) {
			return index, true
		}
	}
	return 0, false
}

func (m *TaskSetManager) dropStale(l *taskList) { l.firstWaiting(&m.tasks, m.horizon) }

// earmarked returns the task that an executor should take in place of a list's first: one of its own,
// or else one that is nobody's. Tasks that wait again, and those that were overtaken too often, go first.
func (m *TaskSetManager) earmarked(l *taskList, on *executor) (index int32, ok bool) {
	all := m.pending.earmarks
	if _, used := all.from[l]; !used || !m.mayReorder() {
		return 0, false
	}
	if m.dropStale(l); len(l.pushed) > 0 {
		return 0, false
	}
	own := all.byExecutor[on]
	if i := slices.IndexFunc(own, func(mark earmark) bool { return mark.list == l && m.isUntried(mark.index) }); i >= 0 {
		index = own[i].index
	} else if index, ok = m.firstUnmarked(l); !ok {
		return 0, false
	}
	overtaken, _ := slices.BinarySearch(l.fresh, index)
	return index, index < m.horizon && overtaken <= overtakersPerCore*m.s.cluster.cores
}
