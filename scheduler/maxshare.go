package scheduler

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A pool's MaxShare is room like an executor's: sets that it has none for go to
// the waitlists, and part of it can be held for a starved set or promised to one
// that has preempted.

type limitState struct {
	holder   *TaskSetManager // the starved set for whose next launch room is held
	promised int             // load
	relieved bool            // the pool is in wakeState.relieved
}

// admits says whether the pool, which has a MaxShare, has room for more load from
// a set of some standing.
func (p *Pool) admits(load, standing int) bool {
	if standing < promisedStanding {
		load += p.limit.promised
	}
	if holder := p.limit.holder; holder != nil && standing <= holder.spec.Priority {
		load += holder.nextLoad()
	}
	return p.load+load <= p.config.MaxShare
}

// nextLoad is what the set's next launch adds to its load.
func (m *TaskSetManager) nextLoad() int { return m.launchesTogether() * m.s.weightOf(m.need) }

// atMaxShare says whether its pool's MaxShare stops the set's next launch.
func (m *TaskSetManager) atMaxShare() bool { return m.pool.config.MaxShare > 0 && !m.admitted() }

func (m *TaskSetManager) admitted() bool { return m.pool.admits(m.nextLoad(), m.standing()) }

// exceedsMaxShare says whether it would do so even if the pool ran nothing.
func (m *TaskSetManager) exceedsMaxShare() bool {
	return m.pool.config.MaxShare > 0 && m.nextLoad() > m.pool.config.MaxShare
}

// holdLimits holds room under each MaxShare for the first of the starved sets in
// that pool. Narrow tasks would otherwise take each core that the pool gives back.
func (s *TaskScheduler) holdLimits(starved []*TaskSetManager) {
	before := map[*Pool]*TaskSetManager{}
	for _, p := range s.limitHeld {
		before[p], p.limit.holder = p.limit.holder, nil
	}
	s.limitHeld = nil
	for _, m := range starved {
		if p := m.pool; p.config.MaxShare > 0 && p.limit.holder == nil {
			p.limit.holder, m.starving.load, s.limitHeld = m, m.load, append(s.limitHeld, p)
			if m.waitlisted && !m.thresholdIsCurrent() {
				m.joinWaitlists()
			}
		}
	}
	for p, holder := range before {
		if p.limit.holder != holder {
			s.wake.roundDue = true
		}
	}
}

// useLimitHold follows a launch of the holder. One that only replaces an attempt leaves the hold.
func (m *TaskSetManager) useLimitHold() {
	if m.load > m.starving.load || m.waiting == 0 || m.starving.since == never {
		m.starving.since = never
		m.releaseLimitHold()
	}
}

func (m *TaskSetManager) releaseLimitHold() {
	if s, p := m.s, m.pool; p.limit.holder == m {
		p.limit.holder, s.wake.roundDue = nil, true
		s.limitHeld = slices.DeleteFunc(s.limitHeld, func(other *Pool) bool { return other == p })
	}
}

func (w *wakeState) noteRelieved(p *Pool) {
	if !p.limit.relieved {
		p.limit.relieved, w.relieved = true, append(w.relieved, p)
	}
}

// clearRelieved asks for a full round if a round left room under a MaxShare that
// a set might use on an executor that was not offered.
func (s *TaskScheduler) clearRelieved(all bool) {
	for _, p := range s.wake.relieved {
		p.limit.relieved = false
		if !all && p.load < p.config.MaxShare && (p.best != nil || p.waitlisted > 0 || !s.policy.rerank) && s.cluster.freeCores > 0 {
			s.wake.roundDue = true
		}
	}
	s.wake.relieved = slices.Delete(s.wake.relieved, 0, len(s.wake.relieved))
}

func exceedsText(pool *PoolConfig, n *need, tasks int, gang bool) string {
	want := tasksWant(tasks) + " " + plural(n.cpus, "cpu")
	if gang {
		want = fmt.Sprintf("a gang of %s wants %s at once", plural(tasks, "task"), plural(tasks*n.cpus, "cpu"))
	}
	return fmt.Sprintf("%s; pool %s has a maxShare of %d", want, pool.Name, pool.MaxShare)
}

// widerPoolAdvice ends a sentence with a command that moves the set to a pool that it fits in, if there is one.
func (m *TaskSetManager) widerPoolAdvice() string {
	tree := &m.s.pools
	for _, name := range append([]string{DefaultPool}, slices.Sorted(maps.Keys(tree.configured))...) {
		if limit := tree.builder.poolFor(name).MaxShare; (limit == 0 || limit >= m.nextLoad()) && !strings.ContainsFunc(name, needsQuoting) {
			return "; `muster update JOB --pool " + name + "` moves the job"
		}
	}
	return ""
}

func (m *TaskSetManager) atMaxShareText() string {
	p := m.pool
	text := fmt.Sprintf("pool %s holds %s and has a maxShare of %d", p.config.Name, plural(p.load, "core"), p.config.MaxShare)
	switch {
	case p.load >= p.config.MaxShare:
	case p.load+m.nextLoad() > p.config.MaxShare:
		text += fmt.Sprintf("; this job needs %d at once", m.nextLoad())
	default:
		text += "; the rest is held for another job"
	}
	return text
}
