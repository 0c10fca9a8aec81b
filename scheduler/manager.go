package scheduler

import (
	"slices"
	"time"
)

// TaskSetManager follows one TaskSet from submission to removal. It delegates
// to small types for its tasks, pending lists, locality, speculation and failures.
type TaskSetManager struct {
	s     *TaskScheduler
	need  *need
	group *needGroup
	node  rankNode[*TaskSetManager]

	live, sealed bool
	// dry says that each waiting task sits out a delay or is past the horizon.
	dry bool
	// gapped says that the gap since the last launch, or a gang's retry delay, has not passed.
	gapped        bool
	aside         bool // it has placed all that it can in this round
	woken         bool // it is in wakeState.woken
	hasPlainTasks bool // ones without preferences
	horizon       int32

	waiting, succeeded, failed int
	queued, delayed, timers    int
	attempts                   []int32 // slots in the attempt table
	// load is what counts toward its share.
	load int
	// servedAt is the number of attempts that had launched, in all sets, at its last launch.
	servedAt AttemptID
	// idleSince is its last launch, or when it last gained work after having none.
	idleSince time.Duration
	gapEnds   time.Duration
	starving  starvation

	turn     turn
	lengths  taskLengths
	tasks    taskTable
	locality localityState
	pending  pendingTasks
	history  map[int32]*taskHistory

	spec       TaskSet
	stragglers stragglers
	exclusions setExclusions
	gang       gangState
	choices    choices
	submission int64
	livePos    int // in TaskScheduler.live
	poolPos    int // in Pool.members
}

func newTaskSetManager(s *TaskScheduler, now time.Duration, set TaskSet, n *need) *TaskSetManager {
	first := int32(set.FirstIndex)
	set.Prefer, set.Request = nil, Request{}
	set.MaxAttempts = max(set.MaxAttempts, 1)
	if set.Gang {
		set.Speculate, set.MaxRunning, set.LaunchGap = false, 0, 0
	}
	m := &TaskSetManager{
		s: s, spec: set, need: n, live: true, horizon: MaxTasks,
		submission: s.submissions, servedAt: s.attempts.next, idleSince: now,
		tasks: taskTable{first: first, end: first, base: first},
	}
	m.node = newRankNode(m)
	m.exclusions.deadline, m.starving.since = never, never
	m.lengths.avoidingSince = never
	return m
}

func (m *TaskSetManager) capped() bool {
	return m.spec.MaxRunning > 0 && len(m.attempts) >= m.spec.MaxRunning
}

// ready says whether the set would take a slot that suits it.
func (m *TaskSetManager) ready() bool {
	if !m.live || m.dry || m.gapped || m.waiting+m.stragglers.marked == 0 {
		return false
	}
	if m.spec.Gang {
		return m.sealed && len(m.attempts) == 0 && m.horizon >= m.tasks.end
	}
	return !m.capped()
}

// gainedWork asks for a full round if tasks that are about to wait might run on
// an executor that has not changed.
func (m *TaskSetManager) gainedWork(now time.Duration) {
	idle := m.dry || m.waiting == 0
	if idle {
		m.idleSince = now
	}
	if idle || m.s.cluster.freeCores > 0 {
		m.s.wake.roundDue = true
	}
	m.dry = false
}

// weightOfAttempt is what one attempt adds to the load.
func (m *TaskSetManager) weightOfAttempt() int {
	if m.s.policy.shareByCores {
		return m.need.cpus
	}
	return 1
}

func (m *TaskSetManager) killAll(out *Decisions) {
	for _, slot := range m.s.attempts.inLaunchOrder(m.attempts) {
		m.s.attempts.at(slot).kill(out)
	}
}

func (m *TaskSetManager) abort(reason AbortReason, out *Decisions) {
	if m.live {
		m.retire()
		out.Aborted = append(out.Aborted, Abort{m.spec.ID, reason})
	}
}

// retire ends the set's life; it stays until its attempts have ended.
func (m *TaskSetManager) retire() {
	s := m.s
	m.live = false
	last := len(s.live) - 1
	s.live[m.livePos], s.live[last].livePos = s.live[last], m.livePos
	s.live = slices.Delete(s.live, last, last+1)
	if m.spec.Gang {
		s.gangs = slices.DeleteFunc(s.gangs, func(other *TaskSetManager) bool { return other == m })
	}
	s.releaseHolds(m)
}

// settle follows each event of a set: it completes it, removes it or ranks it anew.
func (m *TaskSetManager) settle(now time.Duration, out *Decisions) {
	if m.gang.broken && m.live && len(m.attempts) == 0 {
		m.restartGang(now)
	}
	if m.live && m.sealed && m.succeeded+m.failed == m.tasks.count() {
		m.retire()
		m.s.noteCompleted(now, m)
		out.Completed = append(out.Completed, m.spec.ID)
	}
	m.refresh()
	if m.live || len(m.attempts) > 0 {
		return
	}
	s := m.s
	delete(s.sets, m.spec.ID)
	s.pools.remove(m)
	s.wake.forget(m)
	if m.succeeded == m.tasks.count() {
		s.handOverFailures(now, m)
	}
	out.Removed = append(out.Removed, m.spec.ID)
}
