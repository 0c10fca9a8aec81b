package scheduler

import "slices"

// entry is a task's index in the low half, under its position in the list.
type entry uint64

func (e entry) index() int32 { return int32(uint32(e)) }

// inOrder returns an entry that sorts by the task's index.
func inOrder(index int32) entry { return entry(1<<31+uint64(index))<<32 | entry(index) }

// onTop returns an entry that sorts before every inOrder entry and every earlier
// push, which is where Spark puts a task that waits again.
func onTop(index int32, push uint32) entry { return entry(1<<31-1-push)<<32 | entry(index) }

// taskList is a pending list. A launch leaves its task's entries in the other
// lists; they are dropped when they are reached, or when the list has doubled.
type taskList struct {
	fresh   []int32 // ascending: tasks as they were added
	pushed  []entry // a min-heap that comes before fresh: tasks that wait again
	purgeAt int
}

func (l *taskList) len() int { return len(l.fresh) + len(l.pushed) }

// peek returns the top entry that is below the horizon.
func (l *taskList) peek(horizon int32) (e entry, ok bool) {
	if len(l.pushed) > 0 && l.pushed[0].index() < horizon {
		return l.pushed[0], true
	}
	if len(l.fresh) > 0 && l.fresh[0] < horizon {
		return inOrder(l.fresh[0]), true
	}
	return 0, false
}

// drop deletes the entry that peek has just returned.
func (l *taskList) drop(e entry) {
	if len(l.pushed) == 0 || l.pushed[0] != e {
		l.fresh = l.fresh[1:]
		return
	}
	last := len(l.pushed) - 1
	moved, heap := l.pushed[last], l.pushed[:last]
	l.pushed = heap
	for i := 0; i < last; {
		child := 2*i + 1
		if child+1 < last && heap[child+1] < heap[child] {
			child++
		}
		if child >= last || moved <= heap[child] {
			heap[i] = moved
			return
		}
		heap[i], i = heap[child], child
	}
}

func (l *taskList) push(e entry) {
	i := len(l.pushed)
	l.pushed = append(l.pushed, e)
	for ; i > 0 && e < l.pushed[(i-1)/2]; i = (i - 1) / 2 {
		l.pushed[i] = l.pushed[(i-1)/2]
	}
	l.pushed[i] = e
}

// extend appends the tasks from first to the end of the table.
func (l *taskList) extend(tasks *taskTable, first int32) {
	l.trim(tasks)
	l.fresh = slices.Grow(l.fresh, int(tasks.end-first))
	for index := first; index < tasks.end; index++ {
		l.fresh = append(l.fresh, index)
	}
}

// firstWaiting returns the top waiting task below the horizon, and drops the
// stale entries above it.
func (l *taskList) firstWaiting(tasks *taskTable, horizon int32) (index int32, ok bool) {
	for {
		e, ok := l.peek(horizon)
		if !ok || tasks.waits(e.index()) {
			return e.index(), ok
		}
		l.drop(e)
	}
}

// findWaiting returns the top waiting task and changes nothing. Spark's decisions
// depend on stale entries, so a mere question must not drop them.
func (l *taskList) findWaiting(tasks *taskTable) (index int32, ok bool) {
	var top entry
	for _, e := range l.pushed {
		if tasks.waits(e.index()) && (!ok || e < top) {
			top, ok = e, true
		}
	}
	if ok {
		return top.index(), true
	}
	if i := slices.IndexFunc(l.fresh, tasks.waits); i >= 0 {
		return l.fresh[i], true
	}
	return 0, false
}

// waiting returns the first waiting tasks below the horizon, up to a number of them.
func (l *taskList) waiting(tasks *taskTable, horizon int32, most int) (indexes []int32) {
	l.firstWaiting(tasks, horizon)
	slices.Sort(l.pushed) // a sorted slice is a heap
	l.pushed = slices.Compact(l.pushed)
	for _, e := range l.pushed {
		if len(indexes) < most && e.index() < horizon && tasks.waits(e.index()) {
			indexes = append(indexes, e.index())
		}
	}
	for _, index := range l.fresh {
		if len(indexes) >= most || index >= horizon {
			break
		}
		if _, pushed := slices.BinarySearch(l.pushed, inOrder(index)); !pushed && tasks.waits(index) {
			indexes = append(indexes, index)
		}
	}
	return indexes
}

// trim drops stale and repeated entries if the list has doubled since it last
// did. Otherwise a list that nothing takes from, such as that of an absent host,
// would grow with every task that ever passed through the set.
func (l *taskList) trim(tasks *taskTable) {
	const slack = 64
	if l.len() < l.purgeAt+slack {
		return
	}
	l.fresh = slices.DeleteFunc(l.fresh, func(index int32) bool { return !tasks.waits(index) })
	l.pushed = slices.DeleteFunc(l.pushed, func(e entry) bool { return !tasks.waits(e.index()) })
	slices.Sort(l.pushed) // a sorted slice is a heap
	l.pushed = slices.Compact(l.pushed)
	l.purgeAt = 2 * l.len()
}
