package scheduler

import "time"

// Rule names a rule that holds tasks back.
type Rule string

// The rules that concern a whole set.
const (
	RuleNoExecutors Rule = "no-executors"
	RuleHorizon     Rule = "horizon"
	RuleRetryDelay  Rule = "retry-delay"
	RuleMaxRunning  Rule = "max-running"
	RuleLaunchGap   Rule = "launch-gap"
	RuleGang        Rule = "gang"
	RuleTooLarge    Rule = "too-large"
	RuleShare       Rule = "share"
	RulePriority    Rule = "priority"
)

// The rules that keep a set off an executor.
const (
	RuleDraining       Rule = "draining"
	RuleCapability     Rule = "capability"
	RuleEndsSoon       Rule = "ends-soon"
	RuleExcluded       Rule = "excluded"
	RuleReserved       Rule = "reserved"
	RuleSlow           Rule = "slow"
	RuleHeadroom       Rule = "headroom"
	RuleBusy           Rule = "busy"
	RuleLocality       Rule = "locality"
	RuleRequire        Rule = "require"
	RuleRetryElsewhere Rule = "retry-elsewhere"
	// RuleNextRound is no refusal: a slot is free, and a round is due.
	RuleNextRound Rule = "next-round"
)

// unsuitable returns the rule by which an executor is of no use to the set,
// however much it has free, or "".
func (m *TaskSetManager) unsuitable(now time.Duration, e *executor) Rule {
	switch {
	case e.draining:
		return RuleDraining
	case !e.has(m.need.capability):
		return RuleCapability
	case e.ends && e.EndsAt-now < m.spec.Estimate:
		return RuleEndsSoon
	case e.excluded && (!m.s.policy.softExclusion || m.hasChoice(notExcludedOnes)), m.exclusions.bars(e):
		return RuleExcluded
	}
	return ""
}

// refusal returns the rule that keeps the set off an executor that has room, or "".
func (m *TaskSetManager) refusal(now time.Duration, e *executor) Rule {
	switch rule := m.unsuitable(now, e); {
	case rule != "":
		return rule
	case e.hold.set != nil && e.hold.blocks(m, &e.offer):
		return RuleReserved
	case e.speed.slow && m.avoidsSlow(now, e):
		return RuleSlow
	case m.s.headroom.cores > 0 && m.leavesHeadroom(now, e):
		return RuleHeadroom
	}
	return ""
}

type executorClass uint8

const (
	notExcludedOnes executorClass = iota
	fastOnes                      // neither excluded nor slow
)

// choices sums up the executors that could run the set's tasks when idle. Rules
// that only prefer one executor to another yield when there is no other.
type choices struct {
	epoch int64
	slots int
	// byClass counts the slots of each executorClass; until says when the first
	// executor among them gets too near its end.
	byClass [2]int
	until   time.Duration
	hosts   []string // some of the hosts that are not excluded
}

func (m *TaskSetManager) alternatives() *choices {
	c := &m.group.choices
	if m.spec.Require || m.spec.Estimate != 0 {
		c = &m.choices
	}
	if now := m.s.wake.latest; c.epoch != m.s.cluster.epoch || now > c.until {
		m.survey(now, c)
	}
	return c
}

// runnable says whether the cluster could run the set if it were idle.
func (m *TaskSetManager) runnable() bool { return m.alternatives().slots >= m.launchesTogether() }

func (m *TaskSetManager) survey(now time.Duration, c *choices) {
	*c = choices{epoch: m.s.cluster.epoch, until: never, hosts: c.hosts[:0]}
	for _, o := range m.s.cluster.offers {
		e := o.owner
		slots := e.idle.slots(m.need)
		if slots == 0 || e.draining || !e.has(m.need.capability) || !m.mayRunOn(e) {
			continue
		}
		if e.ends {
			if e.EndsAt-now < m.spec.Estimate {
				continue
			}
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
	c := m.alternatives()
	m.s.wake.retryBy(after(c.until, 1))
	return c.byClass[class] >= m.launchesTogether()
}
