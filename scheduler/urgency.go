package scheduler

import (
	"fmt"
	"math"
	"time"
)

// taskKey orders the tasks of a group: the lowest goes first. Its high half falls
// as urgency rises, and its low half counts the group's tasks as they are added.
type taskKey int64

// afterAll is later than any urgency.
const afterAll = taskKey(math.MaxInt32) << 32

func newTaskKey(urgency float32, added uint32) taskKey {
	if urgency == 0 || math.IsNaN(float64(urgency)) {
		return taskKey(added)
	}
	// Floats of one sign order as their bits do.
	size := taskKey(math.Float32bits(urgency) &^ (1 << 31))
	if urgency > 0 {
		size = -size
	}
	return size<<32 | taskKey(added)
}

// entry is the task's entry in a pending list. Within a set, indexes are in order of adding.
func (k taskKey) entry(index int32) entry { return entry(k>>32+1<<31)<<32 | entry(index) }

func (tt *taskTable) key(index int32) taskKey {
	p, i := tt.locate(index)
	return p.keys[i]
}

// nextKey is the key of a member's most urgent waiting task. Members that have
// only copies of stragglers to launch come last, the oldest first.
func (m *TaskSetManager) nextKey() taskKey {
	if index, ok := m.pending.all[regular].firstWaiting(&m.tasks, m.horizon); ok {
		return m.tasks.key(index)
	}
	return afterAll | taskKey(uint32(m.submission))
}

// AddUrgentTasks is AddTasks for a set of a group, with one task for each urgency.
// Of the group's waiting tasks the most urgent launches first, and of equally urgent
// ones the first added. AddTasks gives such a set's tasks an urgency of 0.
func (s *TaskScheduler) AddUrgentTasks(now time.Duration, id SetID, urgency []float32, prefer [][]Location) error {
	m, err := s.openSet(id, len(urgency), prefer)
	switch {
	case err != nil:
		return err
	case m.group == nil:
		return fmt.Errorf("task set %d is in no group, so its tasks have no urgency", id)
	case m.live:
		m.addToGroup(now, len(urgency), urgency, prefer)
	}
	return nil
}

// addToGroup is addTasks for a member. urgency may be empty.
func (m *TaskSetManager) addToGroup(now time.Duration, count int, urgency []float32, prefer [][]Location) {
	if count == 0 {
		return
	}
	var places []placeID
	for i := range count {
		index, p := m.tasks.end, m.tasks.lastPage()
		if len(prefer) > 0 && len(prefer[i]) > 0 {
			places = m.resolve(places[:0], prefer[i])
			m.tasks.addPreferring(places, count-i)
		} else {
			m.notePlainTasks()
			m.tasks.add(1)
		}
		var u float32
		if len(urgency) > 0 {
			u = urgency[i]
		}
		p.keys = append(p.keys, newTaskKey(u, m.group.added))
		m.group.added++
		m.push(index, regular)
	}
	m.gainedWork(now)
	m.waiting += count
	m.refresh()
}

// Rerank gives new urgencies to the tasks of a group's set that have not ended.
// It does nothing to any other set.
func (s *TaskScheduler) Rerank(id SetID, urgency func(index int) float32) {
	m := s.sets[id]
	if m == nil || m.group == nil || !m.live || m.waiting+len(m.attempts) == 0 {
		return
	}
	m.tasks.eachUnended(0, MaxTasks, func(index int32) {
		p, i := m.tasks.locate(index)
		p.keys[i] = newTaskKey(urgency(int(index)), uint32(p.keys[i]))
	})
	m.pending.clearRegular()
	m.listWaiting(0)
	m.refresh()
}

// moveHorizon keeps the tasks past a member's horizon off its lists, where an urgent
// one would hide those beneath it. A pause hides them all, and so needs no change.
func (m *TaskSetManager) moveHorizon() {
	from := m.member.listedBelow
	if m.horizon == 0 || !m.live {
		return
	}
	if m.member.listedBelow = m.horizon; m.horizon < min(from, m.tasks.end) {
		m.pending.clearRegular()
		from = 0
	}
	m.listWaiting(from)
}

// listWaiting puts a member's waiting tasks from an index on into its lists.
func (m *TaskSetManager) listWaiting(from int32) {
	m.tasks.eachUnended(from, m.member.listedBelow, func(index int32) {
		if m.tasks.waits(index) {
			m.push(index, regular)
		}
	})
}

// eachUnended visits the tasks from one index up to another that have not ended.
func (tt *taskTable) eachUnended(from, to int32, visit func(index int32)) {
	for index := int(max(from, tt.base)); index < int(min(to, tt.end)); index++ {
		if p, i := tt.locate(int32(index)); p == nil {
			index += pageSize - 1 - i
		} else if !p.tasks[i].is(taskEnded) {
			visit(int32(index))
		}
	}
}

// recycle forgets the ended tasks of a member that has no others, since there may be
// thousands like it. It keeps small buffers, so that a chain of tasks allocates nothing.
func (m *TaskSetManager) recycle() {
	const small = 64
	tt := &m.tasks
	if len(m.pending.places) > 0 || len(tt.pages) != 1 || tt.pages[0] != &tt.firstPage || cap(tt.firstPage.tasks) > small {
		m.shrinkIfEmpty()
		return
	}
	p := &tt.firstPage
	tt.base, p.tasks, p.keys, p.released = tt.end, p.tasks[:0], p.keys[:0], 0
	m.pending.all[regular].pushed = m.pending.all[regular].pushed[:0]
	m.pending.noPref[regular].pushed = m.pending.noPref[regular].pushed[:0]
}
