package control

import "slices"

// Gangs share a part of the window; see feedGang. Once that is full and another gang waits for it,
// those that could not start even on idle executors give their room up.

// fleetState changes whenever an executor joins or leaves.
type fleetState struct {
	version uint64
	cores   int
}

func (c *Control) fleetState() fleetState { return fleetState{c.fleet.Version(), c.fleet.Cores()} }

// gangCanStart reports whether a gang needs nothing but room on the executors that there are.
// The hosts that it requires are known only while it is loaded.
func (c *Control) gangCanStart(j *job) bool {
	if s := &j.share; s.judgedIn != c.fleetState() {
		s.judgedIn, s.fits = c.fleetState(), c.misfit(j) == "" && !c.lacksHost(j)
	}
	return j.share.fits && !j.Paused
}

func (c *Control) lacksHost(j *job) bool {
	if !j.Spec.Scheduling.RequireHosts {
		return false
	}
	present := func(host string) bool { return host == anyHost || c.fleet.CoresOn(host) > 0 }
	for p := range j.window.backward() {
		if !slices.ContainsFunc(requiredHosts(j.window.input(p)), present) {
			return true
		}
	}
	return false
}

// evictGangs makes room, if one of the waiting jobs is a gang that could use it.
func (c *Control) evictGangs(waiting []*job) {
	needsRoom := func(j *job) bool { return j.takesTasks() && j.isGang() && c.gangCanStart(j) }
	if c.budget.gangs <= c.budget.limit/4 || !slices.ContainsFunc(waiting, needsRoom) {
		return
	}
	for _, j := range c.unfinished {
		untouched := j.attempts == 0 && len(j.history) == 0 && j.Succeeded+j.Failed == 0
		if j.phase == running && j.isGang() && j.window.open > 0 && untouched && j.change == nil && !c.gangCanStart(j) {
			c.evictGang(j)
		}
	}
}

// evictGang gives a gang a new and empty set, since the scheduler cannot take members out of one.
func (c *Control) evictGang(j *job) {
	delete(c.bySet, j.set)
	c.scheduler.Cancel(c.now, j.set, &c.decisions)
	c.emptyWindow(j)
	j.window.next = 0
	_ = c.submitSet(j) // the scheduler has accepted the same before
	c.updateHorizon(j)
	j.share.standing, c.budget.evicted = evicted, append(c.budget.evicted, j)
}
