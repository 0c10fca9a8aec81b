package scheduler

import "slices"

// rank orders the members of a pool, or the pools: the lowest goes first.
type rank struct {
	class  int64 // priority, or whether a pool is short of its minimum share
	usage  int64 // load, for a pool per unit of weight; in a FIFO pool, the job's number
	tie    int64 // who was served longest ago, or the stage
	serial int64 // a set's order of submission
}

func (r *rank) before(o *rank) bool {
	switch {
	case r.class != o.class:
		return r.class < o.class
	case r.usage != o.usage:
		return r.usage < o.usage
	case r.tie != o.tie:
		return r.tie < o.tie
	}
	return r.serial < o.serial
}

type rankNode[T any] struct {
	rank  rank
	pos   int // in its heap, or -1
	owner T
}

func newRankNode[T any](owner T) rankNode[T] { return rankNode[T]{pos: -1, owner: owner} }

// rankHeap is a min-heap whose nodes know their position, so that a change of
// one rank costs a logarithm. container/heap would cost a call per comparison.
type rankHeap[T any] []*rankNode[T]

// update moves a node to where its rank belongs, adding it if it is absent.
func (h *rankHeap[T]) update(n *rankNode[T]) {
	if n.pos < 0 {
		n.pos = len(*h)
		*h = append(*h, n)
	}
	if len(*h) > 1 {
		h.sift(n)
	}
}

func (h *rankHeap[T]) remove(n *rankNode[T]) {
	if n.pos < 0 {
		return
	}
	end := len(*h) - 1
	last := (*h)[end]
	*h = slices.Delete(*h, end, end+1)
	if last != n {
		last.pos = n.pos
		h.sift(last)
	}
	n.pos = -1
}

func (h *rankHeap[T]) sift(n *rankNode[T]) {
	nodes, i := *h, n.pos
	for ; i > 0 && n.rank.before(&nodes[(i-1)/2].rank); i = (i - 1) / 2 {
		nodes[i] = nodes[(i-1)/2]
		nodes[i].pos = i
	}
	for child := 2*i + 1; child < len(nodes); child = 2*i + 1 {
		if child+1 < len(nodes) && nodes[child+1].rank.before(&nodes[child].rank) {
			child++
		}
		if !nodes[child].rank.before(&n.rank) {
			break
		}
		nodes[i] = nodes[child]
		nodes[i].pos, i = i, child
	}
	nodes[i], n.pos = n, i
}
