package scheduler

// waiter is a node of a waitlist: a pool, a user within a pool, a group of a user, or a set of either.
type waiter struct {
	node rankNode[*waiter]
	own  threshold // for all but a set, those of its sets merged
	// easiest is own merged with the thresholds of all nodes below it in the heap.
	easiest threshold

	list   *waitlist
	parent *waiter
	below  waitHeap // a pool's users, a user's sets and groups, or a group's sets
	// One of these four is set.
	pool  *Pool
	user  *user
	group *group
	set   *TaskSetManager
}

func newWaiter(list *waitlist, parent *waiter) *waiter {
	w := &waiter{list: list, parent: parent}
	w.node = newRankNode(w)
	return w
}

// rankBeside returns the rank that a set's waiter has among w and its peers. A
// user's own rank is that for its best set, and another may have a lower priority.
func (w *waiter) rankBeside(set *waiter) rank {
	switch job := set.job(); {
	case w.pool != nil:
		return job.parent.parent.node.rank
	case w.user != nil:
		return job.parent.user.rankFor(&job.node.rank)
	case w.job() == w:
		return job.node.rank
	}
	return set.node.rank
}

// job returns the node that stands for a set's waiter under its user.
func (w *waiter) job() *waiter {
	if w.parent != nil && w.parent.group != nil {
		return w.parent
	}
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
	var toBeat rank
	if best != nil {
		if toBeat = w.rankBeside(best); toBeat.before(&w.node.rank) {
			return best
		}
	}
	if !met(&w.easiest) {
		return best
	}
	if found := w.bestSet(met); found != nil {
		r := w.rankBeside(found)
		if r == w.node.rank {
			return found
		}
		if best == nil || r.before(&toBeat) {
			best = found
		}
	}
	return h.search(2*i+2, h.search(2*i+1, best, met), met)
}

// bestSet returns the best of the waiter's own sets whose threshold is met, or nil.
func (w *waiter) bestSet(met func(*threshold) bool) *waiter {
	switch {
	case w.pool != nil && w.pool.config.MaxShare > 0:
		return w.below.bestSet(func(t *threshold) bool { return w.pool.admits(t.load, t.priority) && met(t) })
	case w.group != nil && w.group.held():
		if found := w.below.bestSet(met); found != nil {
			found.set.s.waitlists.held.add(heldList, found.set)
		}
	case w.set == nil:
		return w.below.bestSet(met)
	case met(&w.own):
		return w
	}
	return nil
}
