package graphfile

import (
	"container/heap"
	"fmt"
	"slices"
	"strings"
)

// sorter places tasks in the file's order, except that a task is put off until its parents are placed.
// Such a task waits in a list of the first parent that it lacks, so no reverse edges are needed.
type sorter struct {
	*Graph
	// cursor is the position in links of the parent that a task waits for.
	cursor []uint32
	// firstWaiter and nextWaiter link the tasks that wait for one parent.
	firstWaiter, nextWaiter []int32
	// woken has the tasks to look at again, with the earliest in the file on top.
	woken indexHeap
}

// sort sets order and place, or describes a cycle.
func (g *Graph) sort() error {
	count := len(g.tasks)
	g.order, g.place = make([]int32, 0, count), slices.Repeat([]int32{none}, count)
	s := &sorter{Graph: g, cursor: make([]uint32, count), firstWaiter: slices.Clone(g.place), nextWaiter: make([]int32, count)}
	for index := range int32(count) {
		s.cursor[index] = g.tasks[index].after
		s.placeOrPutOff(index)
		for len(s.woken) > 0 {
			s.placeOrPutOff(heap.Pop(&s.woken).(int32)) //nolint:forcetypeassert // the heap has nothing else
		}
	}
	if stuck := slices.Index(g.place, none); stuck >= 0 {
		return s.describeCycle(int32(stuck))
	}
	return nil
}

func (s *sorter) placeOrPutOff(index int32) {
	for t := &s.tasks[index]; s.cursor[index] < t.outputs; s.cursor[index]++ {
		if parent := s.awaited(index); parent != none && s.place[parent] == none {
			s.nextWaiter[index], s.firstWaiter[parent] = s.firstWaiter[parent], index
			return
		}
	}
	s.place[index], s.order = int32(len(s.order)), append(s.order, index)
	for waiter := s.firstWaiter[index]; waiter != none; waiter = s.nextWaiter[waiter] {
		heap.Push(&s.woken, waiter)
	}
}

func (s *sorter) awaited(index int32) int32 { return s.parent(&s.tasks[index], s.cursor[index]) }

// shownLinks is how much of a long cycle is written out.
const shownLinks = 20

// describeCycle follows what a task that was never placed waits for, which must lead into a cycle.
func (s *sorter) describeCycle(index int32) error {
	seen := make([]bool, len(s.tasks))
	for ; !seen[index]; index = s.awaited(index) {
		seen[index] = true
	}
	first, length := index, 1
	for next := s.awaited(index); next != index; next = s.awaited(next) {
		first, length = min(first, next), length+1
	}
	var links []string
	for index = first; len(links) < min(length, shownLinks); index = s.awaited(index) {
		link := "is after "
		if position := s.cursor[index]; position >= s.tasks[index].inputs {
			link = fmt.Sprintf("reads %q from ", s.files.text(s.links[position]))
		}
		links = append(links, link+s.name(s.awaited(index)))
	}
	if length > shownLinks {
		links = append(links, fmt.Sprintf("leads back to the first in %d more steps", length-shownLinks))
	}
	return errorAt(s.tasks[first].line, "the graph has a cycle: %s %s", s.name(first), strings.Join(links, ", which "))
}

type indexHeap []int32

func (h indexHeap) Len() int           { return len(h) }
func (h indexHeap) Less(i, j int) bool { return h[i] < h[j] }
func (h indexHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *indexHeap) Push(index any)    { *h = append(*h, index.(int32)) } //nolint:forcetypeassert // only indexes are pushed
func (h *indexHeap) Pop() any {
	last := (*h)[len(*h)-1]
	*h = (*h)[:len(*h)-1]
	return last
}
