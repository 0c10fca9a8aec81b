package scheduler

import (
	"cmp"
	"math"
	"slices"
)

// entitlement is what a Schedulable brings to the sharing out of cores.
type entitlement struct {
	weight, minShare, demand float64
	// had is the cores that a user has been given for sets of higher priority.
	had float64
}

func (m *TaskSetManager) entitlement() entitlement {
	running := m.occupying()
	tasks := running
	if m.live && !m.allHeld && m.horizon > 0 && m.runnable() {
		tasks += m.queued + m.waiting
		if m.spec.MaxRunning > 0 {
			tasks = min(tasks, max(m.spec.MaxRunning-m.vacated, 0))
		}
		tasks = min(tasks, m.usable().slots)
	}
	// Attempts that were launched before an Update may hold more or less than the need.
	demand := float64(m.cores-m.queued) + float64(tasks-running)*float64(m.need.cpus)
	return entitlement{weight: 1, demand: max(demand, 0)}
}

func (p *Pool) entitlement() entitlement {
	return p.entitlementFor(slices.SortedStableFunc(slices.Values(p.members), byGroup))
}

// entitlementFor takes sets in which the members of a group are together.
func (p *Pool) entitlementFor(sets []*TaskSetManager) entitlement {
	e := entitlement{weight: float64(p.config.Weight), minShare: float64(p.config.MinShare)}
	for job := range byJob(sets) {
		e.demand += jobEntitlement(job).demand
	}
	if p.config.MaxShare > 0 {
		e.demand = min(e.demand, float64(p.config.MaxShare))
	}
	return e
}

func entitlements[T Schedulable](members []T) []entitlement {
	claims := make([]entitlement, len(members))
	for i, member := range members {
		claims[i] = member.entitlement()
	}
	return claims
}

// shareAt returns the share at a level of supply. Up to level 1 the minimum
// shares fill, and above it the weights count.
func (e entitlement) shareAt(level float64) float64 {
	return min(e.demand, max(e.minShare*min(level, 1), e.weight*(level-1)-e.had))
}

// shareOut divides cores as the fair order does in the long run: minimum shares
// first, then in proportion to weight, and to none more than it wants.
func shareOut(cores float64, claims []entitlement) []float64 {
	shares := make([]float64, len(claims))
	if len(claims) == 1 {
		shares[0] = min(cores, claims[0].demand)
		return shares
	}
	// The search for the level takes a run of equal claims as one.
	type run struct {
		entitlement
		length float64
	}
	var runs []run
	var highest float64
	for i, c := range claims {
		if i == 0 || c != claims[i-1] {
			runs, highest = append(runs, run{entitlement: c}), max(highest, c.demand+c.had)
		}
		runs[len(runs)-1].length++
	}
	low, high := 0.0, highest+1
	for range 64 {
		middle, total := (low+high)/2, 0.0
		for _, r := range runs {
			total += r.length * r.shareAt(middle)
		}
		if total > cores {
			high = middle
		} else {
			low = middle
		}
	}
	for i, c := range claims {
		shares[i] = c.shareAt(high)
	}
	return shares
}

// poolShares returns the cores that each pool is entitled to, in the order of poolTree.all.
func (s *TaskScheduler) poolShares() []float64 {
	return shareOut(float64(s.cluster.cores), entitlements(s.pools.all))
}

// contenders is the sets among which cores are shared: those that have attempts,
// or are ready and not unfit. Only a policy that re-ranks keeps it.
type contenders struct {
	sets setList
	wide int // how many of them are
}

func (m *TaskSetManager) updateContender(wantsRoom bool) {
	if contends := wantsRoom || len(m.attempts) > 0; contends != m.isIn(contenderList) {
		m.s.contenders.toggle(m)
	}
}

func (c *contenders) toggle(m *TaskSetManager) {
	change := 1
	if m.isIn(contenderList) {
		c.sets.remove(contenderList, m)
		m.starving.since, change = never, -1
	} else {
		c.sets.add(contenderList, m)
	}
	if m.wide() {
		c.wide += change
	}
}

// computeShares sets starving.due for each contender.
func (s *TaskScheduler) computeShares() {
	sets := slices.Clone(s.contenders.sets)
	slices.SortFunc(sets, func(a, b *TaskSetManager) int {
		switch {
		case a.pool != b.pool:
			return cmp.Compare(a.pool.pos, b.pool.pos)
		case a.pool.config.Mode == FIFO:
			return byRank(a, b)
		}
		if a.spec.Priority != b.spec.Priority {
			return cmp.Compare(b.spec.Priority, a.spec.Priority)
		}
		if a.user == b.user {
			return byGroup(a, b)
		}
		return cmp.Compare(a.user.name, b.user.name)
	})
	var byPool [][]*TaskSetManager
	var claims []entitlement
	for len(sets) > 0 {
		n := leading(sets, func(m *TaskSetManager) bool { return m.pool == sets[0].pool })
		byPool, claims = append(byPool, sets[:n]), append(claims, sets[0].pool.entitlementFor(sets[:n]))
		sets = sets[n:]
	}
	for i, cores := range shareOut(float64(s.cluster.cores), claims) {
		shareWithinPool(cores, byPool[i])
	}
}

// shareWithinPool serves sets in order. In a FAIR pool those of equal priority share.
func shareWithinPool(cores float64, sets []*TaskSetManager) {
	for _, m := range sets {
		m.user.due = 0
	}
	for len(sets) > 0 {
		first := sets[0]
		peers := leading(sets, func(m *TaskSetManager) bool {
			return m.pool.config.Mode == FAIR && m.spec.Priority == first.spec.Priority || m.sameJob(first)
		})
		cores -= shareAmongUsers(max(cores, 0), sets[:peers])
		sets = sets[peers:]
	}
}

// shareAmongUsers divides cores among the users of sets that are in order of user,
// and then each user's among its jobs. It returns the cores that it gave out.
func shareAmongUsers(cores float64, sets []*TaskSetManager) (given float64) {
	claims := make([]entitlement, 0, len(sets))
	var users []entitlement
	var last *user
	for job := range byJob(sets) {
		if u := job[0].user; u != last {
			users, last = append(users, entitlement{weight: 1, had: u.due}), u
		}
		claims = append(claims, jobEntitlement(job))
		users[len(users)-1].demand += claims[len(claims)-1].demand
	}
	for _, ofUser := range shareOut(cores, users) {
		u := sets[0].user
		n := leading(sets, func(m *TaskSetManager) bool { return m.user == u })
		jobs := countJobs(sets[:n])
		shares := shareOut(ofUser, claims[:jobs])
		for job := range byJob(sets[:n]) {
			shareWithinJob(shares[0], job)
			shares = shares[1:]
		}
		u.due += ofUser
		given += ofUser
		sets, claims = sets[n:], claims[jobs:]
	}
	return given
}

// leading counts the first set, and those straight after it that are like it.
func leading(sets []*TaskSetManager, alike func(*TaskSetManager) bool) int {
	n := 1
	for n < len(sets) && alike(sets[n]) {
		n++
	}
	return n
}

// shareSlack absorbs the rounding in shares.
const shareSlack = 1e-6

func roundShare(cores float64) float64 { return math.Round(cores*1000) / 1000 }
