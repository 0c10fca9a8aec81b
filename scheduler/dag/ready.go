package dag

import "slices"

// Each stage keeps its ready tasks in a heap of its own, so that the tasks of a stage that cannot be
// placed never stand in the way of another's.

func (g *Graph) makeReady(index int) {
	g.setState(index, Ready)
	t := &g.tasks[index]
	s := &g.stages[t.stage]
	if s.count++; !s.woken {
		s.woken, g.woken = true, append(g.woken, int(t.stage))
	}
	if t.queued {
		return
	}
	t.queued, s.ready = true, append(s.ready, int32(index))
	for at := len(s.ready) - 1; at > 0 && g.before(s.ready[at], s.ready[(at-1)/2]); at = (at - 1) / 2 {
		s.ready[at], s.ready[(at-1)/2] = s.ready[(at-1)/2], s.ready[at]
	}
}

func (g *Graph) before(a, b int32) bool {
	ua, ub := g.tasks[a].urgency, g.tasks[b].urgency
	return ua > ub || ua == ub && a < b
}

func (g *Graph) siftDown(heap []int32, at int) {
	for child := 2*at + 1; child < len(heap); at, child = child, 2*child+1 {
		if child+1 < len(heap) && g.before(heap[child+1], heap[child]) {
			child++
		}
		if !g.before(heap[child], heap[at]) {
			return
		}
		heap[at], heap[child] = heap[child], heap[at]
	}
}

// reorder follows a change of urgencies. It drops the tasks that are no longer ready, which passes do not pay for.
func (g *Graph) reorder(s *stage) {
	s.ready = slices.DeleteFunc(s.ready, func(index int32) bool {
		t := &g.tasks[index]
		t.queued = t.state == Ready
		return !t.queued
	})
	for at := len(s.ready)/2 - 1; at >= 0; at-- {
		g.siftDown(s.ready, at)
	}
}

// Woken appends the stages that have gained ready tasks since it was last called.
func (g *Graph) Woken(stages []int) []int {
	for _, number := range g.woken {
		g.stages[number].woken = false
	}
	stages, g.woken = append(stages, g.woken...), g.woken[:0]
	return stages
}

// Next is a stage's most urgent ready task. It stays ready until Take.
func (g *Graph) Next(stage int) (index int, found bool) {
	if stage >= len(g.stages) || g.stages[stage].count == 0 {
		return 0, false
	}
	s := &g.stages[stage]
	for top := &g.tasks[s.ready[0]]; top.state != Ready; top = &g.tasks[s.ready[0]] {
		last := len(s.ready) - 1
		top.queued, s.ready[0], s.ready = false, s.ready[last], s.ready[:last]
		g.siftDown(s.ready, 0)
	}
	return int(s.ready[0]), true
}

// Take notes that a task which has not ended is being run. It need not be ready.
func (g *Graph) Take(index int) { g.setState(index, Taken) }

// PutBack undoes Take.
func (g *Graph) PutBack(index int) {
	t := &g.tasks[index]
	g.setState(index, Blocked)
	// A task that was taken while it was blocked may still be in the list of the parent that it watched.
	if t.watched == none || g.done.Has(int(t.watched)) {
		g.watchOrRelease(index)
	}
}
