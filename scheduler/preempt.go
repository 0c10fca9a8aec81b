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

	// A pass stops taking up claimants after passBudget steps, of which looking at a set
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
// preemptible set's, best claim first. Where shares are even there are none, and
// finding that out takes no look at the attempts.
func (s *TaskScheduler) claimants() []*TaskSetManager {
	type mostHeld struct{ lowestPriority, byUser int }
	byPool, bySet := map[*Pool]mostHeld{}, map[*user]int{}
	var highest *Pool
	for _, m := range s.contenders.sets {
		if m.load == 0 || !m.isIn(preemptibleList) {
			continue
		}
		most, seen := byPool[m.pool]
		if !seen || m.spec.Priority < most.lowestPriority {
			most.lowestPriority = m.spec.Priority
		}
		most.byUser = max(most.byUser, m.user.load)
		byPool[m.pool], bySet[m.user] = most, max(bySet[m.user], m.load)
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
			p.config.Mode == FAIR && (m.user.load+more < most.byUser || m.load+more < bySet[m.user]) {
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

// level orders pools as their ranks do: up to 1 within the minimum share, and by weight above it.
func (p *Pool) level(load int) float64 {
	if p.config.MinShare > 0 && load <= p.config.MinShare {
		return float64(load) / float64(p.config.MinShare)
	}
	return 1 + float64(load)/float64(p.config.Weight)
}

// mayTake says whether the set, for its next launch, has a right to a victim's room.
// Fair shares are compared where the two sets part: as pools, as users or as sets.
// The victim's side must be left with no less than the claimant's will have, so
// that it has no right to take the room back. A wide task or a gang cannot give
// way in part, and may leave its side with less, but only for a set that arrived
// after it began, and so only once for each.
func (m *TaskSetManager) mayTake(v *victim) bool {
	other, more := v.set, m.nextLoad()
	var mine, theirs, left float64
	switch p := other.pool; {
	case other == m:
		return false
	case p != m.pool:
		load := p.load + p.planned
		mine, theirs, left = m.pool.level(m.pool.load+m.pool.planned+more), p.level(load), p.level(load-v.cores)
		if load-v.cores < p.config.MinShare && mine > left {
			return false
		}
	case m.spec.Priority != other.spec.Priority || p.config.Mode == FIFO:
		return m.outranks(other)
	case m.user != other.user:
		mine, theirs = float64(m.user.load+m.user.planned+more), float64(other.user.load+other.user.planned)
		left = theirs - float64(v.cores)
	default:
		mine, theirs = float64(m.load+m.claiming.planned+more), float64(other.load+other.claiming.planned)
		left = theirs - float64(v.cores)
	}
	return mine < theirs && (mine <= left || v.id < m.claiming.arrivedAt)
}

// kill preempts a victim's attempts for a set.
func (v *victim) kill(forSet SetID, out *Decisions) {
	m := v.set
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
		out.Kills = append(out.Kills, Kill{ID: a.id, Set: m.spec.ID, Index: int(a.index), Executor: a.on.ID, Preempted: true, For: forSet})
	}
}
