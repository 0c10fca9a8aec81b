package control

import (
	"iter"
	"slices"
	"sort"

	"github.com/muster/muster/actors/internal/task"
)

// position is the scheduler's name for a task: its place in the order in which the job's tasks were
// loaded. It differs from the task's index after a restart or a retry, and when tasks are loaded out of order.
// A job with stages has a set for each, and the stage's number is the position's upper half.
type position int64

func firstPosition(stage int) position { return position(stage) << 32 }

func (p position) stage() int { return int(p >> 32) }

// inSet is the task's index in its set.
func (p position) inSet() int { return int(uint32(p)) }

// noPosition stands where an attempt has no task in the window.
const noPosition position = -1

const (
	// segmentTasks bounds a segment, so that a straggler holds on to little.
	segmentTasks = 4096
	// slotBytes is what a task costs for as long as its segment lasts.
	slotBytes = 9
	// openBytes is about what the scheduler spends on a task that has not ended, with its preferences.
	openBytes    = 55
	taskOverhead = slotBytes + openBytes
	// tolerableWaste is the size up to which a segment keeps the inputs of ended tasks, to spare copying.
	tolerableWaste = 32 << 10
)

// window holds the inputs of a job's tasks that are in the scheduler and have not ended.
type window struct {
	segments []*segment // by position
	// latest is the segment that was used last, or nil.
	latest *segment
	next   position
	// open counts its tasks, and bytes is their memory.
	open, bytes int
	// total is the sum of bytes over all jobs.
	total *int
}

// segment is tasks that were loaded together. They have consecutive positions and rising indexes.
type segment struct {
	first   position
	indexes []uint32
	// The input of task i is data[ends[i-1]:ends[i]].
	data []byte
	ends []uint32
	gone []bool
	// open counts the tasks that are not gone, and liveBytes their inputs.
	open, liveBytes int
}

func (s *segment) input(i int) []byte {
	start := uint32(0)
	if i > 0 {
		start = s.ends[i-1]
	}
	return s.data[start:s.ends[i]:s.ends[i]]
}

func (s *segment) cost() int { return cap(s.data) + cap(s.indexes)*slotBytes + s.open*openBytes }

func (w *window) charge(bytes int) {
	w.bytes += bytes
	*w.total += bytes
}

// add copies tasks, whose indexes rise, and returns the position of the first.
func (w *window) add(indexes []task.Index, inputs [][]byte) position {
	first := w.next
	w.addAt(first, indexes, inputs)
	w.next += position(len(indexes))
	return first
}

// addAt is add for the next positions of a stage.
func (w *window) addAt(first position, indexes []task.Index, inputs [][]byte) {
	for len(indexes) > 0 {
		count := min(len(indexes), segmentTasks)
		s := &segment{first: first, indexes: make([]uint32, count), ends: make([]uint32, count), gone: make([]bool, count), open: count}
		for _, input := range inputs[:count] {
			s.liveBytes += len(input)
		}
		s.data = make([]byte, 0, s.liveBytes)
		for i := range count {
			s.data = append(s.data, inputs[i]...)
			s.indexes[i], s.ends[i] = uint32(indexes[i]), uint32(len(s.data))
		}
		w.segments, first, w.open = slices.Insert(w.segments, w.search(first)+1, s), first+position(count), w.open+count
		w.charge(s.cost())
		indexes, inputs = indexes[count:], inputs[count:]
	}
}

// search returns the place in segments of the last one that starts at or before a position, or -1.
func (w *window) search(p position) int {
	return sort.Search(len(w.segments), func(i int) bool { return w.segments[i].first > p }) - 1
}

// locate returns nil if the window does not have the task.
func (w *window) locate(p position) (*segment, int) {
	s := w.latest
	if s == nil || p < s.first || p-s.first >= position(len(s.gone)) {
		at := w.search(p)
		if at < 0 {
			return nil, 0
		}
		s = w.segments[at]
		w.latest = s
	}
	if i := int(p - s.first); i < len(s.gone) && !s.gone[i] {
		return s, i
	}
	return nil, 0
}

// task returns the index and the input of a task that the window has. Nobody changes the input.
func (w *window) task(p position) (task.Index, []byte) {
	s, i := w.locate(p)
	return task.Index(s.indexes[i]), s.input(i)
}

func (w *window) has(p position) bool {
	s, _ := w.locate(p)
	return s != nil
}

// input is nil if the window does not have the task.
func (w *window) input(p position) []byte {
	if s, i := w.locate(p); s != nil {
		return s.input(i)
	}
	return nil
}

// positionOf returns noPosition if the window does not have the task.
func (w *window) positionOf(index task.Index) position {
	for _, s := range w.segments {
		if index < task.Index(s.indexes[0]) || index > task.Index(s.indexes[len(s.indexes)-1]) {
			continue
		}
		if i, found := slices.BinarySearch(s.indexes, uint32(index)); found && !s.gone[i] {
			return s.first + position(i)
		}
	}
	return noPosition
}

// release lets go of a task that the window has.
func (w *window) release(p position) {
	s, i := w.locate(p)
	s.gone[i], s.open, s.liveBytes = true, s.open-1, s.liveBytes-len(s.input(i))
	w.open--
	w.charge(-openBytes)
	switch waste := len(s.data) - s.liveBytes; {
	case s.open == 0:
		at := w.search(p)
		w.segments, w.latest = slices.Delete(w.segments, at, at+1), nil
		w.charge(-s.cost())
	case waste > max(s.liveBytes, tolerableWaste):
		w.compact(s)
	}
}

// compact frees the inputs of a segment's tasks that are gone, and all of those at its end.
func (w *window) compact(s *segment) {
	before, count := s.cost(), len(s.gone)
	for s.gone[count-1] {
		count--
	}
	data, ends := make([]byte, 0, s.liveBytes), make([]uint32, count)
	for i := range count {
		if !s.gone[i] {
			data = append(data, s.input(i)...)
		}
		ends[i] = uint32(len(data))
	}
	s.data, s.ends, s.indexes, s.gone = data, ends, slices.Clone(s.indexes[:count]), slices.Clone(s.gone[:count])
	w.charge(s.cost() - before)
}

// compactLast follows the release of the tasks that were added last.
func (w *window) compactLast() {
	if last := len(w.segments) - 1; last >= 0 && w.segments[last].open < len(w.segments[last].gone) {
		w.compact(w.segments[last])
	}
}

// backward yields the positions of its tasks, the last first. The loop may release them.
func (w *window) backward() iter.Seq[position] {
	return func(yield func(position) bool) {
		for _, s := range slices.Backward(slices.Clone(w.segments)) {
			for i := len(s.gone) - 1; i >= 0; i-- {
				if i < len(s.gone) && !s.gone[i] && !yield(s.first+position(i)) {
					return
				}
			}
		}
	}
}

func (w *window) clear() {
	w.charge(-w.bytes)
	w.segments, w.latest, w.open = nil, nil, 0
}
