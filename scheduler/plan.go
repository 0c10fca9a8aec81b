package scheduler

import (
	"slices"
	"time"
)

// plan is the state of one pass of preemption.
type plan struct {
	s   *TaskScheduler
	now time.Duration
	out *Decisions
	// steps counts the work done; no more tasks are booked once it has passed budget.
	steps, budget int

	sites   []site // in the order of cluster.offers
	victims []*victim
	sorted  bool // victims is youngest first
	// roomFreesSoon says that some attempts are about to end by themselves.
	roomFreesSoon bool
	shifted       []*TaskSetManager
	// supposing says that it takes all sets as preemptible, to answer a question.
	supposing bool
	// These are nil unless a claimant needs more than cores.
	holdings   map[holding]float64
	capacities map[resource]float64
	demands    map[resource]float64 // see jobsThatNeed
}

// booking is the room that a plan has found for one task.
type booking struct {
	at      *site
	devices []Device
	victims []*victim
}

// claimant is a set's way through a plan.
type claimant struct {
	*TaskSetManager
	tasks    []int32 // that have no room yet
	bookings []booking
	// options holds the sites by the price that they had when they were last asked.
	options rankHeap[*site]
	listed  bool // options has been filled
}

// shift adds to the load that the plan expects a set, its user and its pool to have.
func (p *plan) shift(m *TaskSetManager, cores int) {
	if m.claiming.planned == 0 && (len(p.shifted) == 0 || p.shifted[len(p.shifted)-1] != m) {
		p.shifted = append(p.shifted, m)
	}
	m.claiming.planned += cores
	if m.group != nil {
		m.group.planned += cores
	}
	m.user.planned += cores
	m.pool.planned += cores
}

// unshift forgets what the plan expected.
func (p *plan) unshift() {
	for _, m := range p.shifted {
		m.claiming.planned, m.user.planned, m.pool.planned = 0, 0, 0
		if m.group != nil {
			m.group.planned, m.group.plannedTasks = 0, 0
		}
	}
}

// expect is shift for tasks that are to launch.
func (p *plan) expect(m *TaskSetManager, tasks int) {
	p.hold(m, m.need, tasks)
	if p.shift(m, tasks*m.need.cpus); m.group != nil {
		m.group.plannedTasks += tasks
	}
}

// serve makes room for sets in order: for each up to its share, and then for those
// that may take more. It returns false if the budget ran out.
func (p *plan) serve(sets []*TaskSetManager) (finished bool) {
	defer p.unshift()
	if slices.ContainsFunc(sets, func(m *TaskSetManager) bool { return !m.need.coresOnly }) {
		p.keepHoldings()
	}
	if p.survey(); len(p.victims) == 0 {
		return true
	}
	p.s.computeShares()
	// Where a set finds no room, the like of it with a weaker claim finds none.
	type likeness struct {
		user *user
		need *sharedNeed
	}
	failed := map[likeness]bool{}
	p.budget = p.steps + passBudget
	var served []*claimant
	for _, m := range sets {
		like, ordinary := likeness{m.user, m.shared}, !m.spec.Gang && m.spec.Estimate == 0 && !m.spec.Require && m.spec.LocalityWait <= 0
		if p.steps > p.budget {
			break
		}
		if ordinary && failed[like] {
			continue
		}
		c := &claimant{TaskSetManager: m, tasks: m.tasksToClaimFor()}
		if !p.book(c, max(m.starving.due, float64(m.nextLoad()))) {
			failed[like] = failed[like] || ordinary && len(c.bookings) == 0 && len(m.history) == 0
			c.tasks = nil
		}
		if len(c.bookings) > 0 || len(c.tasks) > 0 && p.steps <= p.budget {
			served = append(served, c)
		} else {
			m.claiming.failedIn = p.s.preemption.sweep + 1
		}
	}
	for _, c := range served {
		p.book(c, float64(p.s.cluster.cores))
	}
	p.carryOut(served)
	return p.steps <= p.budget
}

// tasksToClaimFor returns the tasks that would launch if there were room, less those that have been promised some.
func (m *TaskSetManager) tasksToClaimFor() []int32 {
	most := min(m.waiting, m.usable().slots)
	if length := m.shortLength(); length > 0 { // its own attempts make room for some in a moment
		most = min(most, m.waiting-m.occupying()*int(moment/length))
	}
	if m.spec.MaxRunning > 0 {
		most = min(most, m.spec.MaxRunning-m.jobAttempts())
	}
	if m.spec.LaunchGap > 0 {
		most = min(most, 1)
	}
	if m.spec.Gang && m.claiming.promised > 0 {
		return nil
	}
	tasks := m.pending.all[regular].waiting(&m.tasks, m.horizon, most)
	if m.spec.Gang { // members that ended before a restart run again
		tasks = tasks[:0]
		for index := m.tasks.first; index < m.tasks.end; index++ {
			tasks = append(tasks, index)
		}
	}
	if !m.spec.Require {
		return tasks[min(m.claiming.promised, len(tasks)):]
	}
	promised := map[string]int{}
	for _, e := range m.claiming.executors {
		promised[e.Host] += e.promises[e.promiseTo(m)].tasks
	}
	others := m.claiming.promised
	tasks = slices.DeleteFunc(tasks, func(index int32) bool {
		for _, e := range m.preferredExecutors(index) {
			if promised[e.Host] > 0 {
				promised[e.Host]--
				others--
				return true
			}
		}
		return false
	})
	return tasks[min(others, len(tasks)):]
}

func (m *TaskSetManager) preferredExecutors(index int32) (executors []*executor) {
	for _, id := range m.tasks.preferred(index) {
		if p := m.pending.places[id]; p.level == &m.pending.hosts {
			executors = append(executors, m.s.cluster.hosts[p.name]...)
		}
	}
	return executors
}

// book finds room for a claimant's tasks until its load would pass a number of
// cores. It returns false if there is no room for more.
func (p *plan) book(c *claimant, cores float64) bool {
	if c.spec.Gang {
		return p.bookGang(c)
	}
	for ; len(c.tasks) > 0 && p.steps <= p.budget; c.tasks = c.tasks[1:] {
		if float64(c.load+c.claiming.planned+c.need.cpus) > cores+shareSlack || c.group != nil && c.group.plansItsLimit() {
			break
		}
		if p.bookTask(c, c.tasks[0]) {
			p.expect(c.TaskSetManager, 1)
		} else if !c.spec.Require && c.history[c.tasks[0]] == nil { // otherwise the next may go where this one may not
			return false
		}
	}
	return true
}

// bookGang finds room for all members or for none. Until then their load is not
// counted, since mayTake and excess reckon with the whole gang.
func (p *plan) bookGang(c *claimant) bool {
	for _, index := range c.tasks {
		if !p.bookTask(c, index) {
			p.cancel(c)
			return false
		}
	}
	p.expect(c.TaskSetManager, len(c.tasks))
	c.tasks = nil
	return true
}

func (p *plan) cancel(c *claimant) {
	for _, b := range c.bookings {
		b.at.room.add(c.need, b.devices, 1)
		for _, v := range b.victims {
			p.take(v, -1)
		}
	}
	c.bookings = nil
}

func (p *plan) bookTask(c *claimant, index int32) bool {
	at, victims := p.choose(c, index)
	if at == nil {
		return false
	}
	for _, v := range victims {
		p.take(v, 1)
	}
	victims, ok := p.relieve(c.TaskSetManager, victims)
	if !ok {
		return false
	}
	if slices.ContainsFunc(victims, func(v *victim) bool { return v.set.spec.Gang }) {
		c.options, c.listed = nil, false // other sites have become cheaper
	}
	c.bookings = append(c.bookings, booking{at, at.room.take(c.need), victims})
	return true
}

// choose returns the site for a task, or nil, and the victims that make room there.
// Free room comes first, wherever it is, and then the hosts that the task prefers.
func (p *plan) choose(c *claimant, index int32) (best *site, victims []*victim) {
	m := c.TaskSetManager
	var lowest rank
	for _, e := range m.preferredExecutors(index) {
		at := &p.sites[e.pos]
		if !m.couldUse(p.now, e) || m.avoids(p.now, index, regular, e) {
			continue
		}
		if those, ok := p.victimsFor(m, at); ok {
			if r := p.price(m, at, those); best == nil || r.before(&lowest) {
				best, victims, lowest = at, those, r
			}
		}
	}
	staysPut := m.spec.Require || p.now-m.idleSince < m.spec.LocalityWait
	if best != nil && len(victims) == 0 || staysPut && len(m.tasks.preferred(index)) > 0 {
		return best, victims
	}
	if at, those := p.cheapest(c); at != nil && (best == nil || len(those) == 0) && !m.avoids(p.now, index, regular, at.on) {
		return at, those
	}
	return best, victims
}

// cheapest returns the site where room costs least, or nil. Prices rise as victims
// are taken, so only the site on top need be asked again.
func (p *plan) cheapest(c *claimant) (*site, []*victim) {
	m := c.TaskSetManager
	if !c.listed {
		c.listed = true
		p.steps += len(p.sites)
		for i := range p.sites {
			if at := &p.sites[i]; (len(at.victims) > 0 || at.room.fits(m.need)) && m.couldUse(p.now, at.on) {
				c.options.update(&rankNode[*site]{rank: rank{class: -1, serial: int64(i)}, pos: -1, owner: at})
			}
		}
	}
	for len(c.options) > 0 {
		top := c.options[0]
		victims, ok := p.victimsFor(m, top.owner)
		if !ok {
			c.options.remove(top)
			continue
		}
		top.rank = p.price(m, top.owner, victims)
		if c.options.update(top); c.options[0] == top {
			return top.owner, victims
		}
	}
	return nil, nil
}

// excess returns by how many cores the set's next launch would pass its pool's MaxShare.
func (p *plan) excess(m *TaskSetManager) int {
	if m.pool.config.MaxShare == 0 {
		return 0
	}
	return m.pool.load + m.pool.planned + m.nextLoad() - m.pool.config.MaxShare
}

// relieve takes further victims, on any executor, until the set's pool has room
// under its MaxShare. If that cannot be done it gives all of them back.
func (p *plan) relieve(m *TaskSetManager, victims []*victim) ([]*victim, bool) {
	if p.excess(m) <= 0 {
		return victims, true
	}
	if !p.sorted {
		slices.SortFunc(p.victims, youngestFirst)
		p.sorted = true
	}
	for _, overShare := range []bool{true, false} {
		for _, v := range p.victims {
			if p.steps++; v.taken || v.set.pool != m.pool || overShare && !v.overShare() || !p.mayTake(m, v, nil) {
				continue
			}
			p.take(v, 1)
			if victims = append(victims, v); p.excess(m) <= 0 {
				return victims, true
			}
		}
	}
	for _, v := range victims {
		p.take(v, -1)
	}
	return nil, false
}

// carryOut kills the victims and promises their room. While short tasks are ending it
// first gives the rounds a moment to do without. It holds back all claimants or none,
// since one may have booked what another's victims leave over.
func (p *plan) carryOut(served []*claimant) {
	pass, wait := p.s.preemption.pass, p.roomFreesSoon
	served = slices.DeleteFunc(served, func(c *claimant) bool {
		return c.claiming.promised == 0 && !slices.ContainsFunc(c.bookings, func(b booking) bool { return len(b.victims) > 0 })
	})
	for _, c := range served {
		st := &c.claiming
		if st.heldBackIn != pass {
			st.since = p.now
		}
		st.heldBackIn, wait = pass+1, wait && p.now-st.since < moment
	}
	if wait {
		return
	}
	for _, c := range served {
		for _, b := range c.bookings {
			for _, v := range b.victims {
				if !v.short {
					v.kill(c.TaskSetManager, p.out)
				}
				if v.conceded {
					v.set.concede(c.TaskSetManager)
				}
			}
			c.promise(b.at.on)
			p.s.wake.roundDue = true
		}
		c.claiming.heldBackIn = 0
		c.refresh()
	}
}
