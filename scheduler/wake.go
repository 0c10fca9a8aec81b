package scheduler

import (
	"container/heap"
	"slices"
	"time"
)

// wakeState says when the scheduler must run although no executor has changed.
type wakeState struct {
	// roundDue says that a set may now want an executor that it has not just seen.
	roundDue bool
	// unblocked lists the sets whose MaxRunning or horizon has just let more tasks
	// go, and the stages that have gained some. Usually the next round launches those on the executor that reported a
	// result. A full round follows only if such a set is still ready after it.
	unblocked setList
	// relieved is the same for the pools with a MaxShare whose load has just fallen.
	relieved []*Pool
	// retryAt is when a full round is due because a wait ends, such as one for a preferred host.
	retryAt time.Duration
	checkAt time.Duration
	latest  time.Duration // the time of the last Tick or round
	timers  timerHeap
	// deadTimers counts those of sets that have been removed.
	deadTimers int
}

func (w *wakeState) retryBy(at time.Duration) { w.retryAt = min(w.retryAt, at) }

// reconsiderBy asks for a full round at a time, or after one check interval if
// that is sooner. It is for refusals based on estimates, which any result may change.
func (s *TaskScheduler) reconsiderBy(now, at time.Duration) {
	s.wake.retryBy(min(at, s.nextCheck(now)))
}

func (s *TaskScheduler) nextCheck(now time.Duration) time.Duration {
	return after(now, max(s.cfg.CheckInterval, time.Millisecond))
}

func (w *wakeState) noteUnblocked(m *TaskSetManager) { w.unblocked.add(unblockedList, m) }

func (w *wakeState) clearUnblocked(all bool) {
	for _, m := range slices.Backward(w.unblocked) {
		if !all && (m.ready() || m.group != nil && m.group.mayHaveWork()) && m.s.cluster.freeCores > 0 {
			w.roundDue = true
		}
		w.unblocked.remove(unblockedList, m)
	}
}

// forget drops the references to a set that is removed. Its timers stay until
// half of all timers are dead, so that removing many sets takes linear time.
func (w *wakeState) forget(m *TaskSetManager) {
	w.unblocked.remove(unblockedList, m)
	if w.deadTimers += m.timers; 2*w.deadTimers > len(w.timers) {
		m.s.visits += int64(len(w.timers))
		w.timers = slices.DeleteFunc(w.timers, func(t timer) bool { return t.set.removed() })
		w.deadTimers = 0
		heap.Init(&w.timers)
	}
}

func (m *TaskSetManager) removed() bool { return !m.isIn(poolList) }

func (s *TaskScheduler) fullRoundDue(now time.Duration) bool {
	w := &s.wake
	if len(s.cluster.changed) == 0 {
		return w.roundDue || s.round.unfinished || w.retryAt <= now || len(w.unblocked) > 0
	}
	return w.roundDue || s.round.unfinished || w.retryAt <= now || s.gangs > 0 && s.gangMayFit(now)
}

// NextWake returns when Tick and a round are next due if no event comes first.
// A time that is not after now means at once; ok is false if nothing is due.
func (s *TaskScheduler) NextWake() (at time.Duration, ok bool) {
	w := &s.wake
	if len(s.live) == 0 {
		return 0, false
	}
	if w.roundDue || s.round.unfinished || len(w.unblocked) > 0 || len(s.cluster.changed) > 0 {
		return 0, true
	}
	at = min(w.retryAt, w.checkAt, after(s.health.nextExpiry, 1))
	if s.preemption.asked {
		at = min(at, s.preemption.notBefore)
	}
	if len(w.timers) > 0 {
		at = min(at, w.timers[0].at)
	}
	return at, at != never
}

// Tick does what is due: it ends delays and exclusions, marks stragglers,
// reserves room and preempts. It is cheap when nothing is due.
func (s *TaskScheduler) Tick(now time.Duration, out *Decisions) {
	w := &s.wake
	w.latest = now
	for len(w.timers) > 0 && w.timers[0].at <= now {
		t := w.timers[0]
		heap.Pop(&w.timers)
		if t.set.removed() {
			w.deadTimers--
			continue
		}
		t.set.timers--
		t.set.expire(now, t.index)
	}
	s.expireExclusions(now)
	if now >= w.checkAt {
		s.check(now, out)
		if w.checkAt = never; len(s.live) > 0 {
			w.checkAt = s.nextCheck(now)
		}
	}
	if s.preemption.asked && now >= s.preemption.notBefore {
		s.preempt(now, out)
	}
}

// The indexes in the timers that end a set's sleep, and its holding out.
const wholeSet, endOfHoldOut = -1, -2

// sleep stops the set's launches until a time.
func (m *TaskSetManager) sleep(until time.Duration) {
	m.sleeping, m.wakesAt = true, until
	if m.group != nil {
		m.group.sleeper = m
	}
	m.setTimer(until, wholeSet)
}

// delay keeps a task off its lists until a time.
func (m *TaskSetManager) delay(index int32, t *task, until time.Duration) {
	t.flags |= taskDelayed
	m.delayed++
	m.historyOf(index, t).retryAt = until
	m.setTimer(until, index)
}

func (m *TaskSetManager) undelay(t *task) {
	if t.is(taskDelayed) {
		t.flags &^= taskDelayed
		m.delayed--
	}
}

func (m *TaskSetManager) setTimer(at time.Duration, index int32) {
	m.timers++
	heap.Push(&m.s.wake.timers, timer{at, m, index})
}

func (m *TaskSetManager) expire(now time.Duration, index int32) {
	if index == wholeSet {
		m.sleeping = now < m.wakesAt
		m.s.wake.roundDue = true
	} else if index == endOfHoldOut {
		m.expireHoldOut(now)
	} else if t := m.tasks.at(index); t != nil && t.is(taskDelayed) && m.history[index].retryAt <= now {
		m.undelay(t)
		m.gainedWork(now)
		m.push(index, regular)
	}
	m.refresh()
}

type timer struct {
	at    time.Duration
	set   *TaskSetManager
	index int32
}

type timerHeap []timer

func (h *timerHeap) Len() int           { return len(*h) }
func (h *timerHeap) Less(i, j int) bool { return (*h)[i].at < (*h)[j].at }
func (h *timerHeap) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *timerHeap) Push(t any)         { *h = append(*h, t.(timer)) }

// Pop returns nothing: the caller has read the top.
func (h *timerHeap) Pop() any {
	*h = slices.Delete(*h, len(*h)-1, len(*h))
	return nil
}
