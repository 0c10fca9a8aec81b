package scheduler

import (
	"container/list"
	"slices"
)

// The ranks of a pool and of a user change with every launch, and either may be
// in many waitlists. So a change is only logged, and each list catches up when it
// is searched.

// rerankMark is a pool's or a user's place in a rerankLog.
type rerankMark struct {
	waitlisted int           // sets
	entry      *list.Element // while it has such sets
	rerankedAt int64         // a sequence number
}

func (mark *rerankMark) mark() *rerankMark { return mark }

// rerankLog holds the pools, or a pool's users, that have waitlisted sets. The one
// whose rank changed last is at the front.
type rerankLog[T interface{ mark() *rerankMark }] struct{ list.List }

// join counts a waitlisted set.
func (log *rerankLog[T]) join(owner T, sequence int64) {
	mark := owner.mark()
	if mark.waitlisted++; mark.waitlisted == 1 {
		mark.entry, mark.rerankedAt = log.PushFront(owner), sequence
	}
}

func (log *rerankLog[T]) leave(owner T) {
	mark := owner.mark()
	if mark.waitlisted--; mark.waitlisted == 0 {
		log.Remove(mark.entry)
		mark.entry = nil
	}
}

// noteReranked records that the ranks of the set's pool, which has waitlisted
// sets, and of its user may have changed.
func (m *TaskSetManager) noteReranked() {
	p, u := m.pool, m.user
	p.rerankedAt = m.s.pools.sequence
	m.s.waitlists.reranked.MoveToFront(p.entry)
	if u.waitlisted > 0 {
		u.rerankedAt = p.rerankedAt
		p.rerankedUsers.MoveToFront(u.entry)
	}
}

// replay updates those of a heap's waiters that have changed since a sequence number.
// It goes through the log or through the heap, whichever is shorter.
func replay[T interface {
	comparable
	mark() *rerankMark
}](s *TaskScheduler, log *rerankLog[T], since int64, h *waitHeap, waiters map[T]*waiter, update func(*waiter),
) {
	steps := 0
	for at := log.Front(); at != nil; at = at.Next() {
		owner, _ := at.Value.(T)
		if owner.mark().rerankedAt <= since {
			return
		}
		s.visits++
		if steps++; steps > len(h.nodes) {
			for _, n := range slices.Clone(h.nodes) {
				update(n.owner)
			}
			return
		}
		if w := waiters[owner]; w != nil {
			update(w)
		}
	}
}

// catchUp re-ranks the list's pools and users that have changed since it last did.
func (s *TaskScheduler) catchUp(l *waitlist) {
	since := l.rankedAt
	l.rankedAt = s.pools.sequence
	replay(s, &s.waitlists.reranked, since, &l.pools, l.byPool, func(w *waiter) {
		replay(s, &w.pool.rerankedUsers, since, &w.below, l.byUser, l.updateUser)
		l.updatePool(w)
	})
}

// waiterOf returns a user's node in the list, which it makes if need be.
func (l *waitlist) waiterOf(u *user) *waiter {
	if l.byPool[u.pool] == nil {
		w := newWaiter(l, nil)
		w.pool, l.byPool[u.pool] = u.pool, w
	}
	if l.byUser[u] == nil {
		w := newWaiter(l, l.byPool[u.pool])
		w.user, l.byUser[u] = u, w
	}
	return l.byUser[u]
}

// updateUser follows a change of a user's rank, or of its sets in the list. updatePool must follow.
func (l *waitlist) updateUser(w *waiter) {
	if w.below.empty() {
		w.parent.below.remove(w)
		delete(l.byUser, w.user)
		return
	}
	top := w.below.top()
	w.own.copyFrom(&top.easiest)
	w.node.rank = w.user.rankFor(&top.node.rank)
	w.parent.below.update(w)
}

// updatePool follows a change of a pool's rank, or of its users in the list.
func (l *waitlist) updatePool(w *waiter) {
	if w.below.empty() {
		l.pools.remove(w)
		delete(l.byPool, w.pool)
		return
	}
	w.own.copyFrom(&w.below.top().easiest)
	w.pool.rankInto(&w.node.rank)
	l.pools.update(w)
}
