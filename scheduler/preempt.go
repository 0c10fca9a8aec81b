package scheduler

import (
	"slices"
	"time"
)

// A pass of preemption plays a round in advance, on copies of the offers (plan.go).
// A claimant's task takes room that is free or is being freed, or else that of the
// victims that lose least (victims.go). Only once a task, or a whole gang, is sure
// of its room are they killed, and the room promised to it (promise.go).

const (
	// moment is how long it is worth waiting for room to free by itself.
	moment = 250 * time.Millisecond
	// maxPreemptions is how often a task or a gang gives way before it may run to its end.
	maxPreemptions = 5

	// A pass stops taking up claimants after passBudget steps, of which looking at a set or an executor
	// takes stepsPerSet. The next follows no sooner than stepGap for each step, which keeps
	// passes to a few percent of the time, and no later than longestGap.
	passBudget, stepsPerSet = 1 << 20, 20
	stepGap, longestGap     = time.Microsecond, 400 * time.Millisecond
)

type preemption struct {
	sets     setList // the live ones that are preemptible
	promised setList
	// asked says that a pass is due at notBefore.
	asked     bool
	notBefore time.Duration
	pass      int64
	// sweep is the same for passes that ran out of budget and the one that follows, so
	// that they skip the claimants for which they have found no room.
	sweep int64
}

// ask makes a pass due, if one could do anything.
func (p *preemption) ask() {
	if len(p.sets)+len(p.promised) > 0 {
		p.asked = true
	}
}

func (m *TaskSetManager) preemptible() bool {
	return (m.spec.Preemptible || m.pool.config.Preemptible) && !m.spec.Unstoppable && m.live && m.s.policy.preempt
}

// notePreemptible follows whatever may change whether the set is preemptible.
func (m *TaskSetManager) notePreemptible() {
	if m.preemptible() {
		m.s.preemption.sets.add(preemptibleList, m)
	} else {
		m.s.preemption.sets.remove(preemptibleList, m)
	}
}

// preempt runs a pass.
func (s *TaskScheduler) preempt(now time.Duration, out *Decisions) {
	state := &s.preemption
	state.pass++
	s.expirePromises(now)
	state.asked = false
	if len(s.contenders.sets) < 2 {
		return
	}
	p := plan{s: s, now: now, out: out, steps: stepsPerSet * len(s.contenders.sets)}
	s.visits += int64(len(s.contenders.sets))
	if claimants := s.claimants(); len(claimants) == 0 || p.serve(claimants) {
		state.sweep++
	} else {
		state.asked = true
	}
	state.notBefore = after(now, min(time.Duration(p.steps)*stepGap, longestGap))
}

// claimants returns the sets that wait for room and may have a right to some
// preemptible set's, best claim first. Where only cores are at stake and shares are even
// there are none, and finding that out takes no look at the attempts.
func (s *TaskScheduler) claimants() []*TaskSetManager {
	type mostHeld struct{ lowestPriority, byUser int }
	byPool, bySet := map[*Pool]mostHeld{}, map[*user]int{}
	var highest *Pool
	var beyondCores []*TaskSetManager // of up to two jobs that hold more than cores
	for _, m := range s.contenders.sets {
		if m.load == 0 || !m.isIn(preemptibleList) {
			continue
		}
		if !m.need.coresOnly && (len(beyondCores) == 0 || len(beyondCores) == 1 && !m.sameJob(beyondCores[0])) {
			beyondCores = append(beyondCores, m)
		}
		most, seen := byPool[m.pool]
		if !seen || m.spec.Priority < most.lowestPriority {
			most.lowestPriority = m.spec.Priority
		}
		most.byUser = max(most.byUser, m.user.load)
		byPool[m.pool], bySet[m.user] = most, max(bySet[m.user], m.jobLoad())
		if highest == nil || m.pool.level(m.pool.load) > highest.level(highest.load) {
			highest = m.pool
		}
	}
	if highest == nil {
		return nil
	}
	type ranked struct {
		set *TaskSetManager
		claim
	}
	var found []*ranked
	for _, m := range s.contenders.sets {
		if m.waiting <= m.claiming.promised || m.claiming.failedIn > s.preemption.sweep || !m.wantsRoom() {
			continue
		}
		p, more := m.pool, m.nextLoad()
		most, inPool := byPool[p]
		if p.level(p.load+more) < highest.level(highest.load) && p != highest || inPool && m.spec.Priority > most.lowestPriority ||
			p.config.Mode == FAIR && (m.user.load+more < most.byUser || m.jobLoad()+more < bySet[m.user]) ||
			!m.need.coresOnly && slices.ContainsFunc(beyondCores, func(other *TaskSetManager) bool { return !m.sameJob(other) }) {
			found = append(found, &ranked{m, m.claim()})
		}
	}
	slices.SortFunc(found, func(a, b *ranked) int {
		if a.before(&b.claim) {
			return -1
		}
		return 1
	})
	sets := make([]*TaskSetManager, len(found))
	for i, c := range found {
		sets[i] = c.set
	}
	return sets
}

// kill preempts a victim's attempts for a set.
func (v *victim) kill(to *TaskSetManager, out *Decisions) {
	m := v.set
	m.jobLosses().add(to, len(v.slots))
	if m.spec.Gang {
		m.gang.broken = true
		m.gang.preemptions++
	}
	for _, slot := range v.slots {
		a := m.s.attempts.at(slot)
		a.spared, a.preempted = true, true
		if !m.spec.Gang {
			m.historyOf(a.index, m.tasks.at(a.index)).preemptions++
		}
		out.Kills = append(out.Kills, Kill{ID: a.id, Set: m.spec.ID, Index: int(a.index), Executor: a.on.ID, Preempted: true, For: to.spec.ID})
	}
}
