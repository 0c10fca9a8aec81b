package scheduler

// listName names a list that a set may be in. A set is in one list of each name at most.
type listName uint8

const (
	liveList listName = iota
	poolList
	unblockedList
	watchedList
	contenderList
	unfitList
	preemptibleList
	promisedList
	groupList
	choosyList
	heldList
	listNames
)

// setList is a collection of sets, in no particular order, to which adding and
// removing cost the same however many it holds. Each set stores its own position.
type setList []*TaskSetManager

func (m *TaskSetManager) isIn(name listName) bool { return m.listed&(1<<name) != 0 }

// add does nothing if the set is there already.
func (l *setList) add(name listName, m *TaskSetManager) {
	if !m.isIn(name) {
		m.listed |= 1 << name
		m.listPos[name] = int32(len(*l))
		*l = append(*l, m)
	}
}

// remove moves the last set into the gap, so a loop that removes must run
// backward. It does nothing if the set is not there.
func (l *setList) remove(name listName, m *TaskSetManager) {
	if !m.isIn(name) {
		return
	}
	m.listed &^= 1 << name
	sets, last := *l, len(*l)-1
	if moved := sets[last]; moved != m {
		sets[m.listPos[name]], moved.listPos[name] = moved, m.listPos[name]
	}
	sets[last] = nil
	*l = sets[:last]
}
