package scheduler

import (
	"cmp"
	"iter"
	"math"
	"slices"
)

// byJob splits sets, in which the members of a group are together, into jobs.
func byJob(sets []*TaskSetManager) iter.Seq[[]*TaskSetManager] {
	return func(yield func([]*TaskSetManager) bool) {
		for from, to := 0, 1; from < len(sets); from, to = to, to+1 {
			for to < len(sets) && sets[to].sameJob(sets[from]) {
				to++
			}
			if !yield(sets[from:to]) {
				return
			}
		}
	}
}

func countJobs(sets []*TaskSetManager) (n int) {
	for range byJob(sets) {
		n++
	}
	return n
}

// byGroup brings the members of each group together, and leaves other sets alike.
func byGroup(a, b *TaskSetManager) int { return cmp.Compare(a.spec.Group, b.spec.Group) }

// jobEntitlement is that of one set, or of the members of one group together.
func jobEntitlement(sets []*TaskSetManager) entitlement {
	first := sets[0]
	if first.group == nil {
		return first.entitlement()
	}
	var demand, held, widest float64
	free := first.spec.MaxRunning - first.group.attempts
	for _, m := range sets {
		own := m.entitlement().demand
		demand, held = demand+own, held+float64(m.cores)
		if own > float64(m.cores) {
			widest = max(widest, float64(m.need.cpus))
		}
	}
	if first.spec.MaxRunning > 0 {
		demand = min(demand, held+float64(max(free, 0))*widest)
	}
	return entitlement{weight: 1, demand: demand}
}

// shareWithinJob divides a job's share among its sets. Each member of a group is due what it
// holds, and the rest goes by urgency. A wide member that has been passed over is also due what
// less urgent ones with other needs hold, since they would take each core again as it frees.
func shareWithinJob(share float64, sets []*TaskSetManager) {
	g := sets[0].group
	if g == nil {
		sets[0].starving.due = share
		return
	}
	g.due = share
	behind, behindByNeed, narrowest := g.load, map[*need]int{}, g.load
	for _, m := range sets {
		if behindByNeed[m.need] += m.load; m.load > 0 {
			narrowest = min(narrowest, m.need.cpus)
		}
	}
	overShare := float64(g.load-narrowest) >= share-shareSlack // by a whole task
	slices.SortFunc(sets, func(a, b *TaskSetManager) int { return cmp.Compare(a.nextKey(), b.nextKey()) })
	claimed := float64(g.load)
	for _, m := range sets {
		behind -= m.load
		behindByNeed[m.need] -= m.load
		taken, load, cpus := claimed, float64(m.load), float64(m.need.cpus)
		if m.member.passedOver && m.wide() && !overShare {
			taken -= float64(behind - behindByNeed[m.need])
		}
		wanted := max(m.entitlement().demand-load, 0)
		more := min(wanted, max(share-taken, 0))
		if taken > 0 { // only a job's first task may be wider than its share
			more = math.Floor((more+shareSlack)/cpus) * cpus
		}
		m.starving.due = load + more
		claimed += wanted
	}
}

// plansItsLimit says whether a preemption plan has room for as many tasks as a group may launch.
func (g *group) plansItsLimit() bool {
	spec := &g.members[0].spec
	return spec.LaunchGap > 0 && g.plannedTasks > 0 || spec.MaxRunning > 0 && g.attempts+g.plannedTasks >= spec.MaxRunning
}
