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
	RuleMaxShare    Rule = "max-share"
	// RulePreempting says that room has been made, and frees as preempted attempts end.
	RulePreempting Rule = "preempting"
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
	case e.endsWithin(now, m.spec.Estimate):
		return RuleEndsSoon
	case m.isBarredFrom(e), e.sick && m.hasChoice(notExcludedOnes):
		return RuleHostFault
	case e.excluded && (!m.s.policy.softExclusion || m.hasChoice(notExcludedOnes)), m.exclusions.bars(e):
		return RuleExcluded
	}
	return ""
}

// mayRefuse is a quick test that is false if no rule can keep the set off the executor. A new rule must show here too.
func (m *TaskSetManager) mayRefuse(now time.Duration, e *executor) bool {
	return e.draining || e.sick || e.excluded || e.speed.slow || e.hold.set != nil || m.exclusions.executors != nil ||
		len(e.promises)+len(m.barred)+len(m.claiming.conceded)+m.s.headroom.cores > 0 ||
		e.endsWithin(now, m.spec.Estimate) || !e.has(m.need.capability)
}

// refusal returns the rule that keeps the set off an executor that has room, or "".
func (m *TaskSetManager) refusal(now time.Duration, e *executor) Rule {
	switch rule := m.unsuitable(now, e); {
	case rule != "":
		return rule
	case len(e.promises) > 0 && e.promiseTo(m) >= 0:
	case len(e.promises) > 0 && e.breaksPromises(m.need, m.outranks):
		return RuleReserved
	case e.hold.set != nil && e.hold.blocks(m, &e.offer):
		return RuleReserved
	case !m.need.coresOnly && len(m.claiming.conceded) > 0 && m.standsBack(now, e):
		return RuleReserved
	case e.speed.slow && m.avoidsSlow(now, e):
		return RuleSlow
	case m.s.headroom.cores > 0 && m.leavesHeadroom(now, e):
		return RuleHeadroom
	}
	return ""
}
