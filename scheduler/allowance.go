package scheduler

import (
	"cmp"
	"slices"
)

// Allowances returns the cores that each job can count on for as long as the other jobs want what they
// want now: its share, and the cores that nobody claims. A job is named by its Group, or else by its
// set's ID. The call looks at every set, and decides nothing.
func (s *TaskScheduler) Allowances() map[SetID]float64 {
	allowances := map[SetID]float64{}
	// Some jobs may soon want more than they do now: a group's later stages may be wider, and a job that
	// sits out a delay will wake. Others need not reckon with that, but they themselves do, in a second pass.
	for _, hopeful := range []bool{false, true} {
		pools, claims := s.claimsByPool(hopeful)
		shares, unclaimed := shareOut(float64(s.cluster.cores), claims), float64(s.cluster.cores)
		for _, share := range shares {
			unclaimed -= share
		}
		for i, jobs := range pools {
			spare := max(unclaimed, 0)
			if limit := s.pools.all[i].config.MaxShare; limit > 0 {
				spare = min(spare, float64(limit)-shares[i])
			}
			divideInPool(shares[i], jobs)
			for _, job := range jobs {
				if id := job.set.jobID(); !hopeful || job.mayGrow {
					allowances[id] = max(allowances[id], roundShare(job.share+spare))
				}
			}
		}
	}
	return allowances
}

// A jobClaim is a job, by one of its sets, with the cores that it wants and those that it gets.
type jobClaim struct {
	set           *TaskSetManager
	demand, share float64
	mayGrow       bool
}

func (s *TaskScheduler) claimOf(sets []*TaskSetManager, hopeful bool) jobClaim {
	job := jobClaim{set: sets[0], demand: jobEntitlement(sets).demand}
	resting := !slices.ContainsFunc(sets, (*TaskSetManager).wantsRoom)
	job.mayGrow = job.demand > 0 && (resting || job.set.group != nil)
	switch {
	case hopeful && job.mayGrow && job.set.group != nil:
		job.demand = float64(s.cluster.cores)
	case !hopeful && resting:
		job.demand = 0
		for _, m := range sets {
			job.demand += float64(m.cores - m.queued)
		}
	}
	return job
}

func (s *TaskScheduler) claimsByPool(hopeful bool) (pools [][]jobClaim, claims []entitlement) {
	for _, p := range s.pools.all {
		var jobs []jobClaim
		claim := p.entitlementFor(nil)
		for sets := range byJob(slices.SortedStableFunc(slices.Values(p.members), byGroup)) {
			job := s.claimOf(sets, hopeful)
			jobs, claim.demand = append(jobs, job), claim.demand+job.demand
		}
		if p.config.MaxShare > 0 {
			claim.demand = min(claim.demand, float64(p.config.MaxShare))
		}
		pools, claims = append(pools, jobs), append(claims, claim)
	}
	return pools, claims
}

// divideInPool serves higher priorities first. Among equals, a FIFO pool serves the oldest job first,
// and a FAIR pool shares among users and then among each user's jobs.
func divideInPool(cores float64, jobs []jobClaim) {
	turn := func(a, b jobClaim) int {
		order := cmp.Compare(b.set.spec.Priority, a.set.spec.Priority)
		if a.set.pool.config.Mode == FIFO {
			return cmp.Or(order, cmp.Compare(a.set.jobID(), b.set.jobID()))
		}
		return order
	}
	byUser := func(a, b jobClaim) int { return cmp.Compare(a.set.spec.User, b.set.spec.User) }
	slices.SortFunc(jobs, func(a, b jobClaim) int {
		return cmp.Or(turn(a, b), byUser(a, b), cmp.Compare(a.set.jobID(), b.set.jobID()))
	})
	for _, peers := range runsOf(jobs, turn) {
		users := runsOf(peers, byUser)
		claims := make([]entitlement, len(users))
		for i, own := range users {
			claims[i].weight = 1
			for _, job := range own {
				claims[i].demand += job.demand
			}
		}
		for i, ofUser := range shareOut(max(cores, 0), claims) {
			own := make([]entitlement, len(users[i]))
			for k, job := range users[i] {
				own[k] = entitlement{weight: 1, demand: job.demand}
			}
			for k, share := range shareOut(ofUser, own) {
				users[i][k].share = share
			}
			cores -= ofUser
		}
	}
}

// runsOf splits sorted jobs into those that compare equal.
func runsOf(jobs []jobClaim, compare func(a, b jobClaim) int) (runs [][]jobClaim) {
	for from, to := 0, 1; from < len(jobs); from, to = to, to+1 {
		for to < len(jobs) && compare(jobs[from], jobs[to]) == 0 {
			to++
		}
		runs = append(runs, jobs[from:to])
	}
	return runs
}

// Slots is how many of a set's tasks the executors could run at once if they ran nothing else.
func (s *TaskScheduler) Slots(id SetID) int {
	if m := s.sets[id]; m != nil {
		return m.usable().slots
	}
	return 0
}

// FreeCores counts the idle cores of the executors that take work.
func (s *TaskScheduler) FreeCores() int { return s.cluster.freeCores }
