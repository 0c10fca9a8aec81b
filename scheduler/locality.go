package scheduler

import (
	"slices"
	"time"
)

// TaskLocality says how near an attempt runs to what its task prefers.
type TaskLocality uint8

// The levels, from near to far. A task without preferences launches as ProcessLocal.
const (
	ProcessLocal TaskLocality = iota
	NodeLocal
	NoPref
	RackLocal
	Any
)

func (l TaskLocality) String() string {
	return [...]string{"process", "node", "no_pref", "rack", "any"}[l]
}

// levelList is the levels at which a set has something to gain, from near to far.
type levelList struct {
	at    [Any + 1]TaskLocality
	count int
}

func (ll *levelList) slice() []TaskLocality { return ll.at[:ll.count] }

// from returns the position of the first level that is l or farther.
func (ll *levelList) from(l TaskLocality) int {
	i, _ := slices.BinarySearch(ll.slice(), l)
	return i
}

// localityState is delay scheduling: a set passes over free slots for a time,
// in the hope of nearer ones.
type localityState struct {
	levels    levelList
	epoch     int64 // of the cluster, when levels was computed
	waitStart time.Duration
	remote    int // attempts that run off their preferred hosts

	// Under Spark's policy, current is the position in levels that the set has relaxed
	// to, and clean says that it has rejected no offer since its wait last restarted.
	current int
	clean   bool

	// Under muster's policy, waitStart is the first rejection of an offer, and this the latest.
	lastRejection time.Duration
}

func (m *TaskSetManager) startLocality(now time.Duration) {
	m.locality = localityState{levels: m.validLevels(), epoch: m.s.cluster.epoch, waitStart: now, clean: true}
	if m.s.policy.weighLocality {
		m.locality.waitStart = never
	}
}

func (m *TaskSetManager) validLevels() levelList {
	pt, c, keepLevels := &m.pending, &m.s.cluster, m.s.policy.weighLocality
	wanted := func(level *placeLevel, known func(name string) bool) bool {
		if keepLevels { // tasks come and return between recomputations
			return slices.ContainsFunc(pt.places, func(p *place) bool { return p != nil && p.level == level && known(p.name) })
		}
		return slices.ContainsFunc(level.nonEmpty, func(p *place) bool {
			_, waits := p.lists[regular].firstWaiting(&m.tasks, MaxTasks)
			return waits && known(p.name)
		})
	}
	valid := [...]bool{
		ProcessLocal: wanted(&pt.executors, func(name string) bool { return c.byName[name] != nil }),
		NodeLocal:    wanted(&pt.hosts, func(name string) bool { return len(c.hosts[name]) > 0 }),
		NoPref:       pt.noPref[regular].len() > 0 || keepLevels && m.hasPlainTasks,
		RackLocal:    wanted(&pt.racks, func(name string) bool { return c.racks[name] > 0 }),
		Any:          true,
	}
	var levels levelList
	for l, ok := range valid {
		if ok {
			levels.at[levels.count] = TaskLocality(l)
			levels.count++
		}
	}
	return levels
}

func (m *TaskSetManager) recomputeLevels() {
	loc := &m.locality
	old, oldPosition := loc.levels, loc.current
	loc.levels, loc.epoch = m.validLevels(), m.s.cluster.epoch
	if m.spec.Require {
		m.ownUsable.epoch = 0
	}
	if loc.current = loc.levels.from(old.at[oldPosition]); loc.current > oldPosition {
		loc.current = slices.IndexFunc(loc.levels.slice(), func(l TaskLocality) bool { return !slices.Contains(old.slice(), l) })
	}
}

// reach returns the farthest level, up to limit, at which the set may launch now.
func (m *TaskSetManager) reach(now time.Duration, limit TaskLocality) TaskLocality {
	switch {
	case limit == NoPref:
		return NoPref
	case m.spec.Require:
		return min(limit, NoPref)
	case !m.s.policy.weighLocality:
		return min(limit, m.allowedLevel(now))
	case limit == m.locality.levels.at[0] && limit < RackLocal:
		return limit
	}
	allowed, _ := m.weighedLevel(now)
	return min(limit, allowed)
}

func (m *TaskSetManager) hasWork(level TaskLocality) bool {
	pt := &m.pending
	switch level {
	case ProcessLocal:
		return pt.executors.hasWork(&m.tasks)
	case NodeLocal:
		return pt.hosts.hasWork(&m.tasks)
	case RackLocal:
		return pt.racks.hasWork(&m.tasks)
	default:
		return pt.noPref[regular].len() > 0
	}
}

func (m *TaskSetManager) configuredWait(level TaskLocality) time.Duration {
	waits := m.s.cfg.LocalityWait
	if level == NoPref {
		return 0
	}
	if m.spec.LocalityWait != 0 {
		return max(m.spec.LocalityWait, 0)
	}
	return [...]time.Duration{ProcessLocal: waits.Process, NodeLocal: waits.Node, RackLocal: waits.Rack}[level]
}

// allowedLevel is Spark's: it moves past levels that have no work or whose wait is over.
func (m *TaskSetManager) allowedLevel(now time.Duration) TaskLocality {
	loc := &m.locality
	for ; loc.levels.at[loc.current] != Any; loc.current++ {
		level := loc.levels.at[loc.current]
		switch wait := m.configuredWait(level); {
		case !m.hasWork(level):
			loc.waitStart = now
		case now-loc.waitStart >= wait:
			loc.waitStart += wait
		default:
			m.s.wake.retryBy(after(loc.waitStart, wait))
			return level
		}
	}
	return Any
}

// resetLocalityWait is Spark's: a turn that rejected nothing starts the wait again.
func (m *TaskSetManager) resetLocalityWait(now time.Duration) {
	loc := &m.locality
	if m.turn.rejected {
		loc.clean = false
	} else if m.turn.placed && (m.s.round.all || loc.clean) {
		loc.waitStart, loc.current, loc.clean = now, loc.levels.from(m.turn.nearest), true
	}
}

// weighedLevel returns the farthest level whose wait is over, and when the next
// one's will be. All the waits run from the first rejection.
func (m *TaskSetManager) weighedLevel(now time.Duration) (allowed TaskLocality, until time.Duration) {
	levels, start := m.locality.levels.slice(), min(m.locality.waitStart, now)
	for i, level := range levels[:len(levels)-1] {
		if level == NoPref || !m.hasWork(level) {
			continue
		}
		next := levels[i+1]
		if next == NoPref {
			next = levels[i+2]
		}
		if until = after(start, m.worthWaiting(level, next)); now < until {
			return level, until
		}
	}
	return Any, never
}

// A preference is not given up to save less than this part of the configured
// wait: it may have reasons that run times do not show.
const negligibleWaitOneIn = 4

// worthWaiting returns how long to hold out for a level before accepting the
// next: no longer than a task would lose by running there, and not at all if
// the preferred hosts cannot get through the backlog in that time.
func (m *TaskSetManager) worthWaiting(level, next TaskLocality) time.Duration {
	wait := m.configuredWait(level)
	length, known := m.expectedLength()
	if m.spec.LocalityWait != 0 || !known || m.spec.Gang {
		return wait
	}
	loss := (m.s.speeds.penalty(next) - m.s.speeds.penalty(level)) * float64(length)
	loss = max(loss, float64(wait)/negligibleWaitOneIn)
	if m.backlogPerCore(level)*m.s.speeds.turnover.mean > loss {
		return 0
	}
	return time.Duration(min(float64(wait), loss))
}

// backlogPerCore estimates, in task lengths, the wait of the set's last task
// for a slot at a level.
func (m *TaskSetManager) backlogPerCore(level TaskLocality) float64 {
	c, pt := &m.s.cluster, &m.pending
	places, among := len(pt.hosts.nonEmpty), len(c.hosts)
	if level == RackLocal {
		places, among = len(pt.racks.nonEmpty), len(c.racks)
	}
	slots := float64(c.cores/m.need.cpus) * float64(min(places, among)) / float64(max(among, 1))
	return float64(m.waiting) / max(slots, 1)
}

// rejectOffer notes that the set passed over a slot that it had room in.
func (m *TaskSetManager) rejectOffer(now time.Duration, reach TaskLocality) {
	m.turn.rejected = true
	if loc := &m.locality; m.s.policy.weighLocality && reach != Any && !m.spec.Require {
		loc.waitStart, loc.lastRejection = min(loc.waitStart, now), now
		_, until := m.weighedLevel(now)
		m.s.reconsiderBy(now, until)
	}
}

// placedLocally ends a wait once the set has long been served by its preferred
// hosts alone. A trickle of local launches does not end it, or a set that
// prefers one host would never spread.
func (m *TaskSetManager) placedLocally(now time.Duration) {
	loc := &m.locality
	if loc.waitStart == never || !m.s.policy.weighLocality || loc.remote > 0 || m.spec.Gang {
		return
	}
	if (now-loc.lastRejection)/2 > m.configuredWait(NodeLocal) {
		loc.waitStart = never
	}
}
