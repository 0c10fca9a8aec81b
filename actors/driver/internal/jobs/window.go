package jobs

import (
	"bytes"
	"slices"
	"sort"
)

// Window holds the inputs of the tasks that are loaded and have not ended.
type Window struct {
	stretches []*stretch
	loaded    int
	nextIndex uint64
	// meanBytes is the mean size of an input in the latest stretch.
	meanBytes int
	// keepEnded is for a gang, whose members all run again when one fails.
	keepEnded bool
}

// stretch is the tasks of one load.
type stretch struct {
	first   int
	indexes []uint64
	inputs  [][]byte
	open    int
}

// Add appends tasks and returns the position of the first. It keeps the slices.
func (w *Window) Add(indexes []uint64, inputs [][]byte) int {
	first := w.loaded
	if len(indexes) == 0 {
		return first
	}
	w.stretches = append(w.stretches, &stretch{first: first, indexes: indexes, inputs: inputs, open: len(indexes)})
	w.loaded += len(indexes)
	w.nextIndex = indexes[len(indexes)-1] + 1
	total := 0
	for _, input := range inputs {
		total += len(input)
	}
	w.meanBytes = total / len(inputs)
	return first
}

// Loaded is the number of tasks that have been added.
func (w *Window) Loaded() int { return w.loaded }

// NextIndex is one more than the highest index that has been added.
func (w *Window) NextIndex() uint64 { return w.nextIndex }

// find returns the place in stretches of the one that holds a position, or -1.
func (w *Window) find(position int) int {
	i := sort.Search(len(w.stretches), func(i int) bool { return w.stretches[i].first > position }) - 1
	if i < 0 || position >= w.stretches[i].first+len(w.stretches[i].indexes) {
		return -1
	}
	return i
}

// Task returns the index and the input of a task that has not ended.
func (w *Window) Task(position int) (index uint64, input []byte) {
	s := w.stretches[w.find(position)]
	return s.indexes[position-s.first], s.inputs[position-s.first]
}

// Position returns the position of the first task held whose index is at least index, or Loaded if
// there is none. exact says that it has that very index; the task may have ended all the same.
func (w *Window) Position(index uint64) (position int, exact bool) {
	i := sort.Search(len(w.stretches), func(i int) bool {
		indexes := w.stretches[i].indexes
		return indexes[len(indexes)-1] >= index
	})
	if i == len(w.stretches) {
		return w.loaded, false
	}
	offset, exact := slices.BinarySearch(w.stretches[i].indexes, index)
	return w.stretches[i].first + offset, exact
}

// sparseStretch is the number of open tasks at which a long stretch stops sharing the buffer that
// it was loaded in, so that a few stragglers do not hold on to all of it.
const sparseStretch = 16

func (w *Window) release(position int) {
	if w.keepEnded {
		return
	}
	i := w.find(position)
	s := w.stretches[i]
	s.inputs[position-s.first] = nil
	switch s.open--; {
	case s.open == 0:
		w.stretches = slices.Delete(w.stretches, i, i+1)
	case s.open == sparseStretch && len(s.inputs) > 4*sparseStretch:
		for k, input := range s.inputs {
			s.inputs[k] = bytes.Clone(input)
		}
	}
}

const (
	// The waiting tasks of all jobs together stay near these bounds.
	sharedTasks = 1 << 20
	sharedBytes = 128 << 20
	// A job looks this far ahead for a task that suits a free slot. It is twice what the scheduler
	// queues on executors, so that one that comes back for more always finds a whole batch.
	maxLookahead = 180_000
	minLookahead = 32
)

// Room is how many more tasks should be loaded, given how many have not started and how many jobs
// share the driver. It is 0 until a quarter of the window is free, so that tasks come in large batches.
// Until the size of its inputs is known, a job asks for no more than one load.
func (w *Window) Room(unstarted, jobs int) int {
	if w.keepEnded || w.loaded == 0 {
		return 1
	}
	lookahead := min(sharedTasks, sharedBytes/(w.meanBytes+1)) / jobs
	if lookahead = min(max(lookahead, minLookahead), maxLookahead); unstarted > lookahead*3/4 {
		return 0
	}
	return lookahead - unstarted
}
