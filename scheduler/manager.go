package scheduler

import "time"

// TaskSetManager follows one TaskSet from submission to removal. It delegates
// to small types for its tasks, pending lists, locality, speculation and failures.
type TaskSetManager struct {
	// What every decision reads comes first: with thousands of sets, a decision
	// costs about as much as the cache lines that it touches.
	s     *TaskScheduler
	need  *need
	pool  *Pool
	user  *user
	group *group // or nil
	node  rankNode[*TaskSetManager]

	live, sealed bool
	// allHeld says that a round found each waiting task to be in its retry delay or
	// past the horizon. It is cleared when that may have changed.
	allHeld bool
	// sleeping says that the set waits for its launch gap, or a gang for its retry
	// delay, until wakesAt.
	sleeping      bool
	skipped       bool // it has placed all that it can in this phase of the round
	waitlisted    bool
	listed        uint16 // a bit for each listName
	hasPlainTasks bool   // ones without preferences
	horizon       int32
	misses        int32 // rounds that had no room for it since it last launched or left the waitlists
	refusedRoom   int32 // rounds whose room it passed over since it last launched or tried to hold out

	waiting, succeeded, failed int
	attempts                   []int32 // slots in the attempt table
	// load is what counts toward its share.
	load  int
	cores int // that its attempts hold, queued ones too
	// servedAt is the sequence number of its submission, or of its last launch or end.
	servedAt   int64
	submission int64
	// idleSince is its last launch, or when it last gained work after having none.
	idleSince time.Duration

	turn       turn
	lengths    taskLengths
	locality   localityState
	history    map[int32]*taskHistory
	tasks      taskTable
	spec       TaskSet
	gang       gangState
	starving   starvation
	claiming   claimState
	stragglers stragglers
	exclusions setExclusions
	barred     map[*executor]bool // see BarSet
	pending    pendingTasks

	queued, vacated int // attempts
	delayed, timers int
	wakesAt         time.Duration
	shared          *sharedNeed
	ownUsable       usableExecutors // if it has conditions beyond its need
	listPos         [listNames]int32

	waiters      []*waiter     // its nodes in the waitlists
	holdsOut     *holdOut      // while those lists cover only some of the room that it fits in
	holdOutTimer time.Duration // its earliest timer of that kind
	slotsLacking int           // while it is unfit
	member       membership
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
		submission: s.submissions, servedAt: s.pools.nextSequence(), idleSince: now,
		tasks: taskTable{first: first, end: first, base: first},
	}
	m.node = newRankNode(m)
	m.exclusions.deadline, m.starving.since = never, never
	m.lengths.avoidingSince, m.holdOutTimer = never, never
	m.claiming.arrivedAt = s.attempts.next
	return m
}

// prefetch reads from each cache line that a finish and a launch will need, so
// that the misses overlap instead of following one another. Go has no prefetch
// instruction; the sum is stored only so that the reads are not optimised away.
func (m *TaskSetManager) prefetch() {
	sum := m.waiting + m.load + int(m.turn.round) + m.lengths.log.samples + m.locality.remote + len(m.tasks.pages) +
		m.tasks.firstPage.released + m.spec.Priority + m.spec.MaxRunning + m.stragglers.marked + len(m.exclusions.executors) + len(m.pending.places)
	if fresh := m.pending.noPref[regular].fresh; len(fresh) > 0 {
		sum += int(fresh[0]) + int(m.attempts[0])
		if t := m.tasks.at(fresh[0]); t != nil {
			sum += int(t.flags)
		}
	}
	m.s.round.prefetched = sum
}

func (m *TaskSetManager) capped() bool {
	return m.spec.MaxRunning > 0 && m.jobAttempts() >= m.spec.MaxRunning
}

func (m *TaskSetManager) hasTaskToLaunch() bool {
	return m.live && !m.allHeld && m.horizon != 0 && m.waiting+m.stragglers.marked != 0
}

// ready says whether the set would take a slot that suits it.
func (m *TaskSetManager) ready() bool {
	if m.group != nil {
		return m.hasTaskToLaunch() && !m.group.held()
	}
	return m.readyAlone()
}

// readyAlone is ready for a set that has no group. It calls nothing, so that refresh can inline it.
func (m *TaskSetManager) readyAlone() bool {
	if !m.live || m.allHeld || m.sleeping || m.horizon == 0 || m.waiting+m.stragglers.marked == 0 {
		return false
	}
	if m.spec.Gang {
		return m.sealed && len(m.attempts) == 0 && m.horizon >= m.tasks.end
	}
	return m.spec.MaxRunning <= 0 || len(m.attempts) < m.spec.MaxRunning
}

// gainedWork is called when tasks are about to become available. An ordinary
// round offers only the executors that have gained room, so it asks for a full
// round if the new tasks might run, or queue, on one of the others.
func (m *TaskSetManager) gainedWork(now time.Duration) {
	idle := m.allHeld || m.waiting == 0
	if idle {
		m.idleSince = now
		m.s.preemption.ask()
	}
	switch free := m.s.cluster.freeCores > 0; {
	case free && m.group != nil && len(m.pending.places) == 0:
		// A stage gains a task when another ends, which has usually left room for it.
		m.s.wake.noteUnblocked(m)
	case free || idle:
		m.s.wake.roundDue = true
	}
	m.allHeld = false
}

// weightOf is what an attempt with a need adds to the load.
func (s *TaskScheduler) weightOf(n *need) int {
	if s.policy.shareByCores {
		return n.cpus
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
	s.live.remove(liveList, m)
	if m.spec.Gang {
		s.gangs--
	}
	s.watched.remove(watchedList, m)
	s.releaseHolds(m)
	m.notePreemptible()
}

// afterEvent follows each event of a set: it completes it, removes it or ranks it anew.
func (m *TaskSetManager) afterEvent(now time.Duration, out *Decisions) {
	if m.gang.broken && m.live && len(m.attempts) == 0 {
		m.restartGang(now)
	}
	if m.live && m.sealed && m.succeeded+m.failed == m.tasks.count() {
		m.retire()
		m.s.noteCompleted(now, m)
		out.Completed = append(out.Completed, m.spec.ID)
	}
	m.watch()
	m.refresh()
	if len(m.attempts) > 0 {
		return
	}
	if m.live {
		if m.group != nil && m.waiting+m.stragglers.marked == 0 {
			m.recycle()
		}
		return
	}
	s := m.s
	delete(s.sets, m.spec.ID)
	s.pools.remove(m)
	s.releaseNeed(m)
	s.wake.forget(m)
	if m.group != nil {
		s.leaveGroup(m)
	}
	if m.succeeded == m.tasks.count() {
		s.handOverFailures(now, m)
	}
	out.Removed = append(out.Removed, m.spec.ID)
}
