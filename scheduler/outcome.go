package scheduler

import "time"

// Failure says how an attempt ended without success.
type Failure uint8

// The kinds of failure.
const (
	// FailError counts toward TaskSet.MaxAttempts.
	FailError Failure = iota
	// FailKilled is not counted: the attempt was killed, or its launch was lost.
	FailKilled
	// FailReturned is not counted: the attempt came back from a queue. Its
	// executor queues no more until another of its attempts ends.
	FailReturned
	// FailFatal aborts the set.
	FailFatal
	// failCrashed counts toward Config.MaxExecutorLosses.
	failCrashed
)

// taskHistory is kept only for the tasks that have failed, straggled or been preempted.
type taskHistory struct {
	failures, losses int
	preemptions      int
	failedOn         []failureSite
	ranOn            []string // the hosts of attempts that have ended, if the set speculates
	retryAt          time.Duration
	barred           []*executor // see BarTask
}

func (m *TaskSetManager) historyOf(index int32, t *task) *taskHistory {
	if !t.is(taskHasHistory) {
		if m.history == nil {
			m.history = map[int32]*taskHistory{}
		}
		t.flags |= taskHasHistory
		m.history[index] = &taskHistory{}
	}
	return m.history[index]
}

// Finish ends an attempt that succeeded after running for runTime. If it is the
// task's first success, a TaskEnd is appended and its other attempts are killed.
func (s *TaskScheduler) Finish(now time.Duration, id AttemptID, runTime time.Duration, out *Decisions) {
	s.succeed(now, id, runTime, true, out)
}

// Skip is Finish for a task that was up to date and did not run. Its runTime may let
// the set's tasks be queued, but says nothing about stragglers or the speeds of hosts.
func (s *TaskScheduler) Skip(now time.Duration, id AttemptID, runTime time.Duration, out *Decisions) {
	s.succeed(now, id, runTime, false, out)
}

func (s *TaskScheduler) succeed(now time.Duration, id AttemptID, runTime time.Duration, ran bool, out *Decisions) {
	slot := s.attempts.find(id)
	if slot == 0 {
		return
	}
	a := s.attempts.at(slot)
	m := a.set
	if len(s.contenders.sets) != 1 { // a set that runs alone stays in the cache
		m.prefetch()
	}
	if a.on.stalled = false; ran {
		a.on.lastSuccess = now
	}
	if m.succeedByShortcut(a, out) {
		m.measure(a, runTime, ran)
		s.attempts.remove(slot, a)
		if !m.staysAlone() || m.spec.Speculate {
			m.afterEvent(now, out)
		}
		return
	}
	t := m.end(slot, a)
	if ran && t.is(taskHasHistory) {
		m.noteHost(a, t)
		if !t.is(taskEnded) {
			m.history[a.index].failures = 0
			s.blameOtherHosts(now, m.history[a.index], a.on)
		}
	}
	if t.is(taskEnded) {
		m.freeEnded(a.index, t)
	} else {
		m.measure(a, runTime, ran)
		m.endTask(a.index, t, id, CauseSucceeded, out)
	}
	s.attempts.remove(slot, a)
	m.afterEvent(now, out)
}

// Fail ends an attempt that did not succeed. The task waits again unless a TaskEnd is appended.
func (s *TaskScheduler) Fail(now time.Duration, id AttemptID, failure Failure, out *Decisions) {
	if slot := s.attempts.find(id); slot != 0 {
		s.attempts.at(slot).set.fail(now, slot, failure, out)
	}
}

func (m *TaskSetManager) fail(now time.Duration, slot int32, failure Failure, out *Decisions) {
	hadWork := m.waiting > 0 && !m.allHeld
	a := *m.s.attempts.at(slot)
	t := m.end(slot, &a)
	m.s.attempts.remove(slot, m.s.attempts.at(slot))
	a.on.stalled = failure == FailReturned
	if !hadWork {
		m.idleSince, m.s.wake.roundDue = now, true
	}
	m.noteHost(&a, t)
	endedBefore := t.is(taskEnded)
	switch {
	case !m.live:
		if failure == FailError && !endedBefore && t.running == 0 && !m.spec.AbortOnFailure {
			m.endTask(a.index, t, a.id, CauseFailed, out)
			if m.spec.Gang {
				m.failGang(out)
			}
		}
	case failure == FailFatal:
		m.abort(AbortFatal, out)
	case m.spec.Gang && m.spec.AbortOnFailure && (!a.spared || failure != FailKilled):
		m.abort(AbortBarrier, out)
	case endedBefore && m.s.policy.softExclusion: // another attempt has already decided the task
	case m.spec.Gang:
		m.failGangMember(now, &a, t, failure, out)
	default:
		m.retry(now, &a, t, failure, out)
	}
	if endedBefore {
		m.freeEnded(a.index, t)
	}
	m.afterEvent(now, out)
}

// retry counts a failure, and then ends the task or lets it wait again.
func (m *TaskSetManager) retry(now time.Duration, a *attempt, t *task, failure Failure, out *Decisions) {
	cause, exhausted := m.count(now, a, t, failure)
	var wait time.Duration
	if failure == FailError {
		wait = m.s.retryWait(&m.spec, m.history[a.index].failures)
	}
	switch {
	case exhausted && m.spec.AbortOnFailure:
		if t.running == 0 && !t.is(taskEnded) {
			m.endTask(a.index, t, a.id, cause, out)
		}
		m.abort(AbortMaxFailures, out)
	case t.is(taskEnded):
	case exhausted && t.running == 0: // otherwise the attempt that still runs decides
		m.endTask(a.index, t, a.id, cause, out)
	case wait > 0 && t.running == 0:
		m.delay(a.index, t, after(now, wait))
	default:
		m.gainedWork(now)
		m.push(a.index, regular)
	}
}

// count records a failure, and says whether the task has used up its chances.
func (m *TaskSetManager) count(now time.Duration, a *attempt, t *task, failure Failure) (cause Cause, exhausted bool) {
	if failure == FailError {
		h := m.historyOf(a.index, t)
		h.failures++
		m.recordFailure(now, h, a)
		return CauseFailed, h.failures >= m.spec.MaxAttempts
	}
	// The driver knows only roughly when a queued attempt starts, so a crash is not
	// counted against one. Its task is never queued again, and a second crash counts.
	if failure == failCrashed && !a.pipelined {
		h, limit := m.historyOf(a.index, t), m.s.cfg.MaxExecutorLosses
		h.losses++
		return CauseExecutorsLost, limit > 0 && h.losses >= limit
	}
	return CauseFailed, false
}

// endTask ends a task for good and asks for its attempts to be killed.
func (m *TaskSetManager) endTask(index int32, t *task, by AttemptID, cause Cause, out *Decisions) {
	reported := t.is(taskReported)
	if !reported {
		out.Ended = append(out.Ended, TaskEnd{Set: m.spec.ID, Index: int(index), Attempt: by, Cause: cause})
	}
	for slot := t.first; slot != 0; slot = m.s.attempts.at(slot).sibling {
		m.s.attempts.at(slot).kill(out)
	}
	m.markEnded(index, t, reported || cause == CauseSucceeded)
}

func (m *TaskSetManager) markEnded(index int32, t *task, succeeded bool) {
	m.undelay(t)
	if t.running == 0 {
		m.waiting--
	}
	t.flags |= taskEnded
	if succeeded {
		t.flags |= taskSucceeded
		m.succeeded++
	} else {
		m.failed++
	}
	m.freeEnded(index, t)
}

// freeEnded frees what an ended task holds, once its last attempt has gone. Under
// Spark's policy the history and the straggler mark stay, because Spark's later
// decisions depend on them.
func (m *TaskSetManager) freeEnded(index int32, t *task) {
	if t.is(taskHasHistory) && m.s.policy.softExclusion {
		m.unmark(t)
		t.flags &^= taskHasHistory
		delete(m.history, index)
	}
	if t.running == 0 && !m.spec.Gang {
		if m.tasks.release(index) {
			m.pending.release(m.tasks.dropPage(index))
		}
		if m.tasks.withdrawn > 0 {
			m.shrinkIfEmpty()
		}
	}
}

// FailTask fails a task for good, with CauseRejected, and asks for its attempts
// to be killed. For a launch that was never sent, call Fail with FailKilled next.
func (s *TaskScheduler) FailTask(now time.Duration, id SetID, index int, out *Decisions) {
	m := s.sets[id]
	if m == nil {
		return
	}
	t := m.tasks.unended(index)
	if t == nil {
		return
	}
	m.endTask(int32(index), t, NoAttempt, CauseRejected, out)
	if m.spec.Gang {
		m.failGang(out)
	}
	if m.spec.AbortOnFailure {
		m.abort(AbortMaxFailures, out)
	}
	m.afterEvent(now, out)
}

// RestoreFailures sets the number of counted failures that a task has had.
func (s *TaskScheduler) RestoreFailures(id SetID, index, failures int) {
	m := s.sets[id]
	if m == nil {
		return
	}
	if t := m.tasks.unended(index); t != nil {
		h := m.historyOf(int32(index), t)
		m.gang.failures += failures - h.failures
		h.failures = failures
		t.attempts = max(t.attempts, uint16(min(max(failures, 0), 1<<16-1)))
	}
}

// RestoreEnded says that a waiting task ended before a restart. It yields no
// TaskEnd, but may complete the set.
func (s *TaskScheduler) RestoreEnded(now time.Duration, id SetID, index int, succeeded bool, out *Decisions) {
	m := s.sets[id]
	if m == nil {
		return
	}
	if t := m.tasks.unended(index); t != nil && t.running == 0 {
		m.markEnded(int32(index), t, succeeded)
		m.afterEvent(now, out)
	}
}
