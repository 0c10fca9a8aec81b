package scheduler

import (
	"container/list"
	"slices"
)

// The ranks of a pool, a user and a group change with every launch, and each may be
// in many waitlists. So a change is only logged, and each list catches up when it
// is searched.

// rerankMark is a pool's, a user's or a group's place in a rerankLog.
type rerankMark struct {
	waitlisted int           // sets
	entry      *list.Element // while it has such sets
	rerankedAt int64         // a sequence number
}

func (mark *rerankMark) mark() *rerankMark { return mark }

// rerankLog holds the pools, a pool's users or a user's groups that have waitlisted sets. The one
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
	if g := m.group; g != nil && g.waitlisted > 0 {
		g.rerankedAt = p.rerankedAt
		u.rerankedGroups.MoveToFront(g.entry)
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
		replay(s, &w.pool.rerankedUsers, since, &w.below, l.byUser, func(w *waiter) {
			if len(l.byGroup) > 0 {
				replay(s, &w.user.rerankedGroups, since, &w.below, l.byGroup, l.updateGroup)
			}
			l.updateUser(w)
		})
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

// parentOf returns the node under which a set waits: its group's, or else its user's.
func (l *waitlist) parentOf(m *TaskSetManager) *waiter {
	if m.group == nil {
		return l.waiterOf(m.user)
	}
	if l.byGroup == nil {
		l.byGroup = map[*group]*waiter{}
	}
	if l.byGroup[m.group] == nil {
		w := newWaiter(l, l.waiterOf(m.user))
		w.group, l.byGroup[m.group] = m.group, w
	}
	return l.byGroup[m.group]
}

// updateAbove follows a set's joining or leaving the list.
func (l *waitlist) updateAbove(set *waiter) {
	job := set.job()
	l.updateGroup(job)
	l.updateUser(job.parent)
	l.updatePool(job.parent.parent)
}

// updateGroup follows a change of a group's rank, or of its sets in the list, and
// does nothing to a set's node. updateUser must follow.
func (l *waitlist) updateGroup(w *waiter) {
	switch {
	case w.group == nil:
	case w.below.empty():
		w.parent.below.remove(w)
		delete(l.byGroup, w.group)
	default:
		top := w.below.top()
		w.own.copyFrom(&top.easiest)
		top.set.rankInto(&w.node.rank)
		w.parent.below.update(w)
	}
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
