package scheduler

import "time"

type executorClass uint8

const (
	notExcludedOnes executorClass = iota
	fastOnes                      // neither excluded nor slow
)

// usableExecutors sums up the executors that could run the set's tasks when idle. Rules
// that only prefer one executor to another yield when there is no other.
type usableExecutors struct {
	epoch int64
	slots int
	// byClass counts the slots of each executorClass; until says when the first
	// executor among them gets too near its end.
	byClass [2]int
	until   time.Duration
	hosts   []string // some of the hosts that are not excluded
}

// sharedNeed is what the sets with equal needs have in common.
type sharedNeed struct {
	need   *need
	key    needKey
	sets   int
	usable usableExecutors // for the sets that have no further conditions
	// noRoomIn is the last review that had no executor left to reserve for this need.
	noRoomIn int64
}

func (s *TaskScheduler) shareNeed(m *TaskSetManager) {
	key := m.need.key()
	if s.needs[key] == nil {
		s.needs[key] = &sharedNeed{need: m.need, key: key}
	}
	m.shared = s.needs[key]
	m.need = m.shared.need
	m.shared.sets++
	s.cluster.deviceDemand.add(m)
}

func (s *TaskScheduler) releaseNeed(m *TaskSetManager) {
	s.cluster.deviceDemand.remove(m)
	if m.shared.sets--; m.shared.sets == 0 {
		delete(s.needs, m.shared.key)
	}
}

// usable returns the summary for the set, which is kept until the cluster changes.
func (m *TaskSetManager) usable() *usableExecutors {
	c := &m.shared.usable
	if m.spec.Require || m.spec.Estimate != 0 || len(m.barred) > 0 {
		c = &m.ownUsable
	}
	if now := m.s.wake.latest; c.epoch != m.s.cluster.epoch || now > c.until {
		m.countUsable(now, c)
	}
	return c
}

// runnable says whether the cluster could run the set if it were idle.
func (m *TaskSetManager) runnable() bool {
	return m.usable().slots >= m.launchesTogether() && !m.exceedsMaxShare()
}

func (m *TaskSetManager) countUsable(now time.Duration, c *usableExecutors) {
	*c = usableExecutors{epoch: m.s.cluster.epoch, until: never, hosts: c.hosts[:0]}
	for _, o := range m.s.cluster.offers {
		e := o.owner
		slots := m.idleSlots(now, e)
		if slots == 0 {
			continue
		}
		if e.ends {
			c.until = min(c.until, e.EndsAt-m.spec.Estimate)
		}
		c.slots += slots
		if e.excluded {
			continue
		}
		c.byClass[notExcludedOnes] += slots
		if !e.speed.slow {
			c.byClass[fastOnes] += slots
		}
		c.noteHost(e.Host)
	}
}

// idleSlots returns how many of the set's tasks the executor would take if it ran nothing.
func (m *TaskSetManager) idleSlots(now time.Duration, e *executor) int {
	if e.draining || !e.has(m.need.capability) || e.endsWithin(now, m.spec.Estimate) || !m.mayRunOn(e) || m.isBarredFrom(e) {
		return 0
	}
	return e.idle.slots(m.need)
}

// mayRunOn says whether hard preferences leave the executor to some task.
func (m *TaskSetManager) mayRunOn(e *executor) bool {
	return !m.spec.Require || m.hasPlainTasks || m.pending.hosts.byName[e.Host] != nil
}

func (m *TaskSetManager) launchesTogether() int {
	if m.spec.Gang {
		return max(m.tasks.count(), 1)
	}
	return 1
}

// hasChoice says whether the set could do with the executors of a class alone.
func (m *TaskSetManager) hasChoice(class executorClass) bool {
	if m.spec.Require {
		return false // each task may have hosts of its own
	}
	c := m.usable()
	m.s.wake.retryBy(after(c.until, 1))
	return c.byClass[class] >= m.launchesTogether()
}
