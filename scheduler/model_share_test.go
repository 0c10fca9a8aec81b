package scheduler

import (
	"slices"
	"time"
)

// The parts of the model that concern updates, users, maximum shares and preemption.

func (m *model) changePool() {
	m.pool = PoolConfig{
		Name: "a", Mode: pick(m, FIFO, FAIR), Weight: pick(m, 1, 3), MinShare: pick(m, 0, 2), MaxShare: pick(m, 0, 2, 5), Preemptible: m.oneIn(3),
	}
	m.must(m.s.SetPools([]PoolConfig{m.pool}))
}

func (m *model) update(set *modelSet) {
	switch m.random.IntN(7) {
	case 0:
		set.Pool = pick(m, "", "a", "b")
	case 1:
		set.Priority, set.Preemptible = pick(m, -1, 0, 1), m.oneIn(2)
	case 2, 3:
		set.Request = m.randomRequest()
	case 4:
		set.Estimate, set.RetryDelay = pick(m, 0, 5*time.Second), 0
		clear(set.notBefore)
	case 5:
		if !set.Gang {
			set.MaxRunning, set.LaunchGap = pick(m, 0, 2), 0
		}
	default:
		m.s.Reopen(set.ID)
		set.sealed = set.sealed && set.Gang
	}
	m.must(m.s.Update(m.now, set.TaskSet))
	for _, stage := range m.jobOf(set) {
		stage.takeShared(&set.TaskSet)
	}
	m.seen["updated"]++
}

func (m *model) coresOfPool(name string) (cores int) {
	for _, a := range m.attempts {
		if m.sets[a.Set].Pool == name && !a.vacated {
			cores += max(a.held.CPUs, 1)
		}
	}
	return cores
}

func (m *model) checkPreemption(k Kill) {
	a, victim, gainer := m.attempts[k.ID], m.sets[k.Set], m.sets[k.For]
	victim.preemptions[k.Index]++
	killedToo := func(other *modelAttempt) bool {
		return slices.ContainsFunc(m.out.Kills, func(k Kill) bool { return k.ID == other.ID && k.Preempted })
	}
	for rule, holds := range map[string]bool{
		"its set is preemptible":      (victim.Preemptible || victim.Pool == "a" && m.pool.Preemptible) && !victim.Unstoppable && !victim.over,
		"it holds room and may go":    !a.killed && !a.vacated && !a.spared,
		"another live set gains":      !slices.Contains(m.jobOf(victim), gainer) && !gainer.over && gainer.horizon > 0,
		"a higher priority stays":     gainer.Pool != victim.Pool || gainer.Priority >= victim.Priority,
		"its task gets to end":        victim.preemptions[k.Index] <= maxPreemptions,
		"a gang goes whole":           !victim.Gang || !slices.ContainsFunc(m.attemptsOf(k.Set), func(a *modelAttempt) bool { return !killedToo(a) }),
		"the set that gains can wait": len(gainer.ended) < gainer.Tasks,
	} {
		m.require(holds, "%+v breaks the rule that %s", k, rule)
	}
	if m.seen["preempted"]++; victim.Gang {
		m.seen["gang preempted"]++
	}
}

// checkRanking compares the loads, and what the heaps and waitlists find, with a scan.
func (m *model) checkRanking() {
	loads := map[*usage]int{}
	var best *TaskSetManager
	better := func(set, than *TaskSetManager) *TaskSetManager {
		if than == nil {
			return set
		}
		if a, b := set.claim(), than.claim(); a.before(&b) {
			return set
		}
		return than
	}
	for _, set := range m.s.sets {
		loads[&set.user.usage] += set.load
		loads[&set.pool.usage] += set.load
		if set.group != nil {
			loads[&set.group.usage] += set.load
		}
		if set.ready() && !set.waitlisted && !set.isIn(unfitList) {
			best = better(set, best)
		}
	}
	for u, load := range loads {
		m.require(u.load == load && u.planned == 0, "a user or pool has %+v, but its sets hold %d", *u, load)
	}
	m.require(m.s.pools.best() == best, "the ranking does not have the best claim on top")

	met := func(t *threshold) bool { return t.need.memory == 0 && t.estimate == 0 }
	for _, l := range m.s.waitlists.byKey {
		var want, got *TaskSetManager
		for _, set := range m.s.sets {
			for _, w := range set.waiters {
				admitted := set.pool.config.MaxShare == 0 || set.pool.admits(w.own.load, w.own.priority)
				if w.list == l && set.ready() && admitted && met(&w.own) {
					want = better(set, want)
				}
			}
		}
		m.s.catchUp(l)
		if w := l.pools.bestSet(met); w != nil {
			got = w.set
		}
		m.require(got == want, "waitlist %+v does not find the best claim", l.key)
	}
}

func (m *model) checkPromises() {
	tasks, cores := map[*TaskSetManager]int{}, map[*Pool]int{}
	for _, o := range m.s.cluster.offers {
		for _, r := range o.owner.promises {
			tasks[r.set] += r.tasks
			cores[r.set.pool] += r.tasks * r.set.need.cpus
			m.require(r.set.live && r.tasks > 0, "set %d has a promise of %d tasks", r.set.spec.ID, r.tasks)
		}
	}
	for id, set := range m.s.sets {
		m.require(set.claiming.promised == tasks[set] && set.pool.limit.promised == cores[set.pool], "the promises to set %d do not add up", id)
	}
}
