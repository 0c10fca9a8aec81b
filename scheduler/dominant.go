package scheduler

import (
	"iter"
	"slices"
)

// Ranks and shares count cores. But a task that is short of memory, devices or a counted
// resource gains nothing from a fair share of cores, so preemption compares the two sides
// by what it lacks. If that is several resources, each side counts by the one of which it holds
// the largest part, as in dominant-resource fairness.

type resourceKind uint8

const (
	coreResource resourceKind = iota
	memoryResource
	deviceResource
	countedResource
)

type resource struct {
	kind resourceKind
	name string
}

// amounts yields what one task takes of each resource.
func (n *need) amounts() iter.Seq2[resource, float64] {
	return func(yield func(resource, float64) bool) {
		more := yield(resource{}, float64(n.cpus)) && (n.memory == 0 || yield(resource{kind: memoryResource}, float64(n.memory)))
		for _, d := range n.devices {
			more = more && yield(resource{deviceResource, d.kind}, float64(d.count)*float64(d.share))
		}
		for _, c := range n.counted {
			more = more && yield(resource{countedResource, c.name}, float64(c.amount))
		}
	}
}

func (n *need) amountOf(r resource) float64 {
	for own, amount := range n.amounts() {
		if own == r {
			return amount
		}
	}
	return 0
}

// lacks says whether the offer has too little of one resource for a task.
func (o *WorkerOffer) lacks(n *need, r resource) bool {
	switch r.kind {
	case coreResource:
		return o.Cores < n.cpus
	case memoryResource:
		return o.Memory < n.memory
	case deviceResource:
		return slices.ContainsFunc(n.devices, func(d deviceNeed) bool { return d.kind == r.name && o.deviceSlots(d) == 0 })
	}
	return float64(o.counted[r.name]) < n.amountOf(r)
}

// capacity returns how much of a resource the executors have together.
func (p *plan) capacity(r resource) float64 {
	total, known := p.capacities[r]
	if known {
		return total
	}
	for _, o := range p.s.cluster.offers {
		idle := &o.owner.idle
		total += [...]float64{
			coreResource: float64(idle.Cores), memoryResource: float64(idle.Memory),
			deviceResource: float64(len(idle.devices[r.name])) * float64(wholeDevice), countedResource: float64(idle.counted[r.name]),
		}[r.kind]
	}
	p.capacities[r] = total
	return total
}

// side is a pool, a user or a job, as one of two whose shares are compared.
type side struct {
	pool *Pool
	user *user
	job  int64
}

// The positions in sides.
const poolSide, userSide, jobSide = 0, 1, 2

func (m *TaskSetManager) sides() [3]side {
	return [...]side{{pool: m.pool}, {user: m.user}, {job: m.jobSubmission()}}
}

type holding struct {
	side
	resource
}

// hold adds tasks to what the plan expects a set's sides to hold beside cores, if some claimant may ask.
func (p *plan) hold(m *TaskSetManager, n *need, tasks int) {
	if n.coresOnly || p.holdings == nil {
		return
	}
	for r, amount := range n.amounts() {
		if r.kind != coreResource {
			p.steps++
			for _, side := range m.sides() {
				p.holdings[holding{side, r}] += float64(tasks) * amount
			}
		}
	}
}

// keepHoldings makes the plan count the resources beside cores. It comes before survey.
func (p *plan) keepHoldings() {
	p.holdings, p.demands, p.capacities = map[holding]float64{}, map[resource]float64{}, map[resource]float64{}
}

// held returns what the plan expects one of a set's sides to hold.
func (p *plan) held(m *TaskSetManager, side int, r resource) float64 {
	if r.kind == coreResource {
		return float64([...]int{m.pool.load + m.pool.planned, m.user.load + m.user.planned, m.plannedJobLoad()}[side])
	}
	return p.holdings[holding{m.sides()[side], r}]
}

// dominantLevels compares a claimant and a victim by the resources that a site lacks
// for the one and that the other holds. ok is false if that is no more than cores.
func (p *plan) dominantLevels(m *TaskSetManager, v *victim, at *site) (l levels, ok bool) {
	if m.need.coresOnly || at == nil {
		return l, false
	}
	other, side := v.set, jobSide
	if m.pool != other.pool {
		side = poolSide
	} else if m.user != other.user {
		side = userSide
	}
	ours, theirs := float64(m.pool.config.Weight), float64(other.pool.config.Weight)
	victimNeed := p.s.attempts.at(v.slots[0]).need
	for r, amount := range m.need.amounts() {
		freed := victimNeed.amountOf(r) * float64(len(v.slots))
		if freed == 0 || !at.room.lacks(m.need, r) {
			continue
		}
		all, held := p.capacity(r), p.held(other, side, r)
		wanted := p.held(m, side, r) + amount*float64(m.launchesTogether())
		in := levels{wanted / (all * ours), held / (all * theirs), (held - freed) / (all * theirs)}
		if r.kind != coreResource {
			// Once other resources have freed, the victim's side could claim this one back.
			if ok = true; in.mine >= in.theirs {
				return in, true
			}
		}
		l = levels{max(l.mine, in.mine), max(l.theirs, in.theirs), max(l.left, in.left)}
	}
	return l, ok
}

// overShare says whether a victim's job holds more than it is due of what a site lacks for a
// claimant. Beside cores, jobs are taken to be due equal parts.
func (p *plan) overShare(m *TaskSetManager, v *victim, at *site) bool {
	if m.need.coresOnly {
		return v.overShare()
	}
	for r := range m.need.amounts() {
		if r.kind != coreResource && at.room.lacks(m.need, r) && v.set.need.amountOf(r) > 0 {
			return p.held(v.set, jobSide, r)*p.jobsThatNeed(r) > p.capacity(r)
		}
	}
	return v.overShare()
}

func (p *plan) jobsThatNeed(r resource) float64 {
	if _, known := p.demands[r]; !known {
		jobs := map[int64]bool{}
		for _, m := range p.s.contenders.sets {
			if m.need.amountOf(r) > 0 {
				jobs[m.jobSubmission()] = true
			}
		}
		p.steps += len(p.s.contenders.sets)
		p.demands[r] = float64(len(jobs))
	}
	return p.demands[r]
}
