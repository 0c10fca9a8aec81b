package scheduler

// waiter is a node of a waitlist: a pool, or a set within a pool.
type waiter struct {
	node rankNode[*waiter]
	own  threshold // for a pool, that of its sets merged
	// easiest is own merged with the thresholds of all nodes below it in the heap.
	easiest threshold

	list   *waitlist
	pool   *Pool
	sets   waitHeap        // of a pool
	set    *TaskSetManager // nil for a pool
	parent *waiter         // of a set: its pool
}

func newWaiter(list *waitlist, pool *Pool) *waiter {
	w := &waiter{list: list, pool: pool}
	w.node = newRankNode(w)
	return w
}

// waitHeap orders waiters by rank, and keeps their merged thresholds, so that a
// search can pass over a whole subtree of sets that a round has no room for.
type waitHeap struct {
	nodes rankHeap[*waiter]
}

func (h *waitHeap) empty() bool  { return len(h.nodes) == 0 }
func (h *waitHeap) top() *waiter { return h.nodes[0].owner }

// update adds a waiter, or follows a change of its rank or threshold.
func (h *waitHeap) update(w *waiter) {
	from := w.node.pos
	if from < 0 {
		from = len(h.nodes)
	}
	h.nodes.update(&w.node)
	h.mergeUpFrom(max(from, w.node.pos))
}

func (h *waitHeap) remove(w *waiter) {
	from, end := w.node.pos, len(h.nodes)-1
	moved := h.nodes[end]
	h.nodes.remove(&w.node)
	if from < end {
		h.mergeUpFrom(max(from, moved.pos))
	}
	if end > 0 {
		h.mergeUpFrom((end - 1) / 2)
	}
}

// mergeUpFrom recomputes easiest on the path from a position to the top.
func (h *waitHeap) mergeUpFrom(i int) {
	for ; ; i = (i - 1) / 2 {
		w := h.nodes[i].owner
		w.easiest.copyFrom(&w.own)
		for child := 2*i + 1; child <= 2*i+2 && child < len(h.nodes); child++ {
			w.easiest.merge(&h.nodes[child].owner.easiest)
		}
		if i == 0 {
			return
		}
	}
}

// bestSet returns the best-ranked set whose threshold is met, or nil.
func (h *waitHeap) bestSet(met func(*threshold) bool) *waiter { return h.search(0, nil, met) }

// search returns the better of best and the best set at or below position i.
func (h *waitHeap) search(i int, best *waiter, met func(*threshold) bool) *waiter {
	if i >= len(h.nodes) {
		return best
	}
	w := h.nodes[i].owner
	if best != nil {
		rival := best
		if w.set == nil {
			rival = best.parent
		}
		if rival.node.rank.before(&w.node.rank) {
			return best
		}
	}
	if !met(&w.easiest) {
		return best
	}
	if w.set == nil {
		if found := w.sets.bestSet(met); found != nil {
			return found
		}
	} else if met(&w.own) {
		return w
	}
	return h.search(2*i+2, h.search(2*i+1, best, met), met)
}
