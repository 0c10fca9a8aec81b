package scheduler

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// victim is what may be preempted in one go: an attempt, or all those of a gang.
type victim struct {
	set   *TaskSetManager
	slots []int32
	id    AttemptID // of its first attempt
	cores int
	age   time.Duration
	// short says that it will end in a moment, so that its room is had without a kill.
	short bool
	taken bool
	// conceded says that mayTake last found it to be beyond an even share of more than cores.
	conceded bool
}

// loss is the work that killing the victim throws away, in core milliseconds.
func (v *victim) loss() int64 {
	if v.short {
		return 0
	}
	return (v.age.Milliseconds() + 1) * int64(v.cores)
}

// overShare says whether the victim's set holds more than it is due. Taking from
// any other would only make that set preempt in its turn.
func (v *victim) overShare() bool {
	if g := v.set.group; g != nil {
		return float64(g.load+g.planned) > g.due+shareSlack
	}
	return float64(v.set.load+v.set.claiming.planned) > v.set.starving.due+shareSlack
}

// site is an executor as a plan sees it.
type site struct {
	on *executor
	// room is what it will have free once the plan, and earlier ones, have been carried out.
	room    WorkerOffer
	victims []*victim // youngest first
}

// detached returns a copy of the offer. Its owner must be draining, so that changes
// to the copy leave the cluster's totals alone.
func (o *WorkerOffer) detached(owner *executor) WorkerOffer {
	c := WorkerOffer{Cores: o.Cores, Memory: o.Memory, owner: owner, devices: maps.Clone(o.devices), counted: maps.Clone(o.counted)}
	for kind, shares := range c.devices {
		c.devices[kind] = slices.Clone(shares)
	}
	return c
}

// survey copies the offers and lists the victims. Room that is already being freed
// counts as free, and promised room as taken, so that nothing is killed twice over.
func (p *plan) survey() {
	s := p.s
	p.sites = make([]site, len(s.cluster.offers))
	p.steps += s.attempts.count + stepsPerSet*len(p.sites)
	nobody, gangs := &executor{draining: true}, map[*TaskSetManager]*victim{}
	for i, o := range s.cluster.offers {
		at := &p.sites[i]
		at.on, at.room = o.owner, o.detached(nobody)
		for j, slot := range at.on.attempts {
			switch a := s.attempts.at(slot); {
			case a.vacated:
			case a.preempted || a.queued || a.spared && !a.set.live && !a.set.spec.Unstoppable:
				at.room.add(a.need, s.attempts.devices[slot], 1)
				p.shift(a.set, -a.need.cpus)
				p.roomFreesSoon = p.roomFreesSoon || a.queued
			default:
				p.hold(a.set, a.need, 1)
				p.consider(at, at.on.attempts[j:j+1], gangs)
			}
		}
		for _, r := range at.on.promises {
			for range r.tasks {
				at.room.take(r.set.need)
			}
			p.expect(r.set, r.tasks)
		}
		slices.SortFunc(at.victims, youngestFirst)
	}
}

func youngestFirst(a, b *victim) int {
	return cmp.Or(cmp.Compare(a.age, b.age), cmp.Compare(b.id, a.id))
}

// consider adds a running attempt, the one in slots, to a site's victims if it may be one.
func (p *plan) consider(at *site, slots []int32, gangs map[*TaskSetManager]*victim) {
	a := p.s.attempts.at(slots[0])
	m, age := a.set, max(p.now-a.since, 0)
	short := age < 2*moment && m.shortLength() > 0
	p.roomFreesSoon = p.roomFreesSoon || short || a.spared
	if a.spared || !m.isIn(preemptibleList) && (!p.supposing || !m.live || m.spec.Unstoppable) {
		return
	}
	if !m.spec.Gang {
		if h := m.history[a.index]; h == nil || h.preemptions < maxPreemptions {
			v := &victim{set: m, slots: slots, id: a.id, cores: a.need.cpus, age: age, short: short}
			at.victims, p.victims = append(at.victims, v), append(p.victims, v)
		}
		return
	}
	v, seen := gangs[m]
	if !seen {
		if m.gangMayGiveWay() {
			v = &victim{set: m, slots: p.s.attempts.inLaunchOrder(m.attempts), cores: m.cores, age: age}
			v.id, p.victims = p.s.attempts.at(v.slots[0]).id, append(p.victims, v)
		}
		gangs[m] = v
	}
	if v != nil && !slices.Contains(at.victims, v) {
		at.victims = append(at.victims, v)
	}
}

// shortLength returns the typical length of the set's tasks if that is under a moment, and otherwise 0.
func (m *TaskSetManager) shortLength() time.Duration {
	if m.lengths.log.samples == 0 || m.spec.Gang {
		return 0
	}
	if length, _ := m.expectedLength(); length < moment {
		return max(length, 1)
	}
	return 0
}

// gangMayGiveWay says whether every member that runs may be killed.
func (m *TaskSetManager) gangMayGiveWay() bool {
	return m.gang.preemptions < maxPreemptions && m.vacated == 0 &&
		!slices.ContainsFunc(m.attempts, func(slot int32) bool { return m.s.attempts.at(slot).spared })
}

// take counts a victim's room as free, or with sign -1 as held again.
func (p *plan) take(v *victim, sign int) {
	v.taken = sign > 0
	p.steps += len(v.slots)
	for _, slot := range v.slots {
		a := p.s.attempts.at(slot)
		p.sites[a.on.pos].room.add(a.need, p.s.attempts.devices[slot], int64(sign))
		p.hold(v.set, a.need, -sign)
	}
	p.shift(v.set, -sign*v.cores)
}

// victimsFor returns the victims that must go for one task of a set to fit on a
// site, which are none if it has room. It leaves the plan as it was.
func (p *plan) victimsFor(m *TaskSetManager, at *site) (chosen []*victim, ok bool) {
	p.steps++
	fits := func() bool { return at.room.fits(m.need) }
	if hold := at.on.hold; hold.set != nil && hold.blocks(m, &at.room) {
		// What has been gathered for a starved set stays its own.
		cores := min(max(at.room.Cores, 0), hold.tasks*hold.set.need.cpus)
		fits = func() bool { return len(chosen) > 0 && at.room.Cores-cores >= m.need.cpus && at.room.fits(m.need) }
	}
	limited := p.excess(m) > 0
	for _, overShare := range []bool{true, false} {
		for _, v := range at.victims {
			if fits() {
				break
			}
			if p.steps++; !v.taken && (!overShare || p.overShare(m, v, at)) && (!limited || v.set.pool == m.pool) && v.helps(m.need, at) && p.mayTake(m, v, at) {
				p.take(v, 1)
				chosen = append(chosen, v)
			}
		}
	}
	ok = fits()
	// A later victim may have made earlier ones needless.
	for i := len(chosen) - 2; i >= 0 && ok; i-- {
		if p.take(chosen[i], -1); fits() {
			chosen = slices.Delete(chosen, i, i+1)
		} else {
			p.take(chosen[i], 1)
		}
	}
	// A needless victim on the set's own side may have been what gave it the right to another.
	for _, v := range slices.Backward(chosen) {
		p.take(v, -1)
		ok = ok && p.mayTake(m, v, at)
	}
	return chosen, ok
}

// helps says whether the victim may hold something that the site lacks for a task.
// One that does not would use up its set's excess over its share for nothing.
func (v *victim) helps(n *need, at *site) bool {
	held := v.set.s.attempts.at(v.slots[0]).need
	return at.room.Cores < n.cpus || at.on.hold.set != nil || held.memory > 0 && at.room.Memory < n.memory ||
		len(held.devices) > 0 && len(n.devices) > 0 || len(held.counted) > 0 && len(n.counted) > 0
}

// price ranks the ways to make room: the lowest is chosen.
func (p *plan) price(m *TaskSetManager, at *site, victims []*victim) (r rank) {
	if len(victims) == 0 {
		return rank{class: -1, serial: int64(at.on.pos)}
	}
	for _, v := range victims {
		if !p.overShare(m, v, at) {
			r.class = 1
		}
		r.usage += v.loss()
	}
	if at.on.speed.slow {
		r.class += 2
	}
	r.tie, r.serial = -int64(victims[0].id), int64(at.on.pos)
	return r
}
