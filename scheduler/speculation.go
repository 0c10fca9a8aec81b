package scheduler

import (
	"math"
	"slices"
	"time"
)

// recentDurations bounds what a set remembers of its run times, under a policy that forgets.
const recentDurations = 1024

// stragglers is a set's state for speculation.
type stragglers struct {
	marked    int
	recorded  int
	durations []time.Duration
	inOrder   int // how many of them an unbounded record has sorted
}

func (st *stragglers) sorted(bounded bool) []time.Duration {
	if bounded { // record relies on their order
		return slices.Sorted(slices.Values(st.durations))
	}
	const fewNew = 64
	if len(st.durations)-st.inOrder > fewNew {
		slices.Sort(st.durations)
		st.inOrder = len(st.durations)
	}
	for ; st.inOrder < len(st.durations); st.inOrder++ {
		d := st.durations[st.inOrder]
		i, _ := slices.BinarySearch(st.durations[:st.inOrder], d)
		copy(st.durations[i+1:], st.durations[i:st.inOrder])
		st.durations[i] = d
	}
	return st.durations
}

func (st *stragglers) record(runTime time.Duration, bounded bool) {
	if bounded && len(st.durations) == recentDurations {
		st.durations[st.recorded%recentDurations] = runTime
	} else {
		st.durations = append(st.durations, runTime)
	}
	st.recorded++
}

// CheckSpeculation marks the stragglers of the sets that speculate, so that
// rounds may copy them. Tick calls it.
func (s *TaskScheduler) CheckSpeculation(now time.Duration, out *Decisions) {
	for _, m := range s.watched {
		if m.mayStraggle() {
			m.markStragglers(now, out)
		}
	}
}

// mayStraggle says whether enough of the set has ended to judge the attempts that still run.
// The stages of a graph stay open until its last task has ended, so they go by the tasks that they have had.
func (m *TaskSetManager) mayStraggle() bool {
	return m.spec.Speculate && (m.sealed || m.spec.Group != 0) && len(m.attempts) > m.vacated && m.stragglers.recorded > 0 &&
		float64(m.succeeded+m.failed) >= math.Floor(m.s.cfg.Speculation.Quantile*float64(m.tasks.count()))
}

func (m *TaskSetManager) markStragglers(now time.Duration, out *Decisions) {
	cfg, st := m.s.cfg.Speculation, &m.stragglers
	// Spark counts in milliseconds, and a product of floats rounds by its unit.
	inMillis := func(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
	sorted := st.sorted(m.s.policy.recentMedian)
	threshold := max(cfg.Multiplier*inMillis(sorted[len(sorted)/2]), inMillis(cfg.MinRuntime))

	for _, slot := range m.s.attempts.inLaunchOrder(m.attempts) {
		a := m.s.attempts.at(slot)
		t := m.tasks.at(a.index)
		if a.queued || a.vacated || inMillis(now-a.since) <= threshold || t.running != 1 || t.is(taskEnded|taskStraggler) {
			continue
		}
		// With its last attempt spent on a copy, a task gets no more copies.
		if m.historyOf(a.index, t).failures >= m.spec.MaxAttempts {
			continue
		}
		t.flags |= taskStraggler
		st.marked++
		m.push(a.index, speculative)
		m.gainedWork(now)
		out.Speculatable = append(out.Speculatable, TaskRef{m.spec.ID, int(a.index)})
	}
	m.refresh()
}

func (m *TaskSetManager) unmark(t *task) {
	if t.is(taskStraggler) {
		t.flags &^= taskStraggler
		m.stragglers.marked--
	}
}

// noteHost remembers where an attempt that has ended ran.
func (m *TaskSetManager) noteHost(a *attempt, t *task) {
	if m.spec.Speculate && (!a.queued || t.is(taskHasHistory)) {
		if h := m.historyOf(a.index, t); !slices.Contains(h.ranOn, a.on.Host) {
			h.ranOn = append(h.ranOn, a.on.Host)
		}
	}
}

// barsCopy keeps a copy off the hosts that its task has run on. Under soft
// exclusion that is only the one where it runs now, and only if there is another.
func (m *TaskSetManager) barsCopy(index int32, h *taskHistory, on *executor) bool {
	if m.s.policy.softExclusion {
		if !m.hasOtherHost(index, func(host string) bool { return host != on.Host }) {
			return false
		}
	} else if slices.Contains(h.ranOn, on.Host) {
		return true
	}
	if t := m.tasks.at(index); t != nil {
		for slot := t.first; slot != 0; slot = m.s.attempts.at(slot).sibling {
			if m.s.attempts.at(slot).on.Host == on.Host {
				return true
			}
		}
	}
	return false
}
