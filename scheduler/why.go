package scheduler

import (
	"fmt"
	"slices"
	"time"
)

// Reason is one cause of waiting.
type Reason struct {
	Rule      Rule
	Tasks     int           // how many waiting tasks it concerns
	Executors int           // how many executors it rules out, if it is about executors
	Wait      time.Duration // how much longer it holds, if that is known
	Text      string        // the sentence for the user
}

// Why says what holds a set's waiting tasks back. It is empty if none waits.
func (s *TaskScheduler) Why(now time.Duration, id SetID) []Reason {
	m := s.sets[id]
	if m == nil || !m.live || m.waiting == 0 {
		return nil
	}
	// A rule that refuses an offer may start a wait or ask for a round, and it forgets
	// emptied places, whose number sizes later waits. Why only asks what
	// the rules would do, so it undoes those effects.
	defer func(retryAt, avoidingSince time.Duration) {
		s.wake.retryAt, m.lengths.avoidingSince = retryAt, avoidingSince
	}(s.wake.retryAt, m.lengths.avoidingSince)
	for _, level := range []*placeLevel{&m.pending.executors, &m.pending.hosts, &m.pending.racks} {
		defer level.restore(slices.Clone(level.nonEmpty))
	}

	reasons, tasks := m.heldTasks(now)
	size := tasks
	if m.spec.Gang {
		size = m.tasks.count()
	}
	if rule, text, change := s.whyUnfit(m.need, size, m.spec.Gang); rule != "" {
		if change != "" {
			text += "; `muster update JOB " + change + "` asks for less"
		}
		return append(reasons, Reason{Rule: rule, Tasks: m.waiting, Executors: len(s.cluster.offers), Text: text})
	}
	if m.exceedsMaxShare() {
		text := exceedsText(&m.pool.config, m.need, size, m.spec.Gang) + m.widerPoolAdvice()
		return append(reasons, Reason{Rule: RuleMaxShare, Tasks: m.waiting, Text: text})
	}
	if tasks == 0 {
		return reasons
	}
	if limit, ok := m.limit(now); ok {
		limit.Tasks = tasks
		return append(reasons, limit)
	}
	if n := m.victimsLeft(); n > 0 {
		text := "waiting for " + plural(n, "preempted attempt") + " to end"
		reasons = append(reasons, Reason{Rule: RulePreempting, Tasks: min(m.claiming.promised, tasks), Text: text})
	}
	if m.atMaxShare() {
		reasons = append(reasons, Reason{Rule: RuleMaxShare, Tasks: tasks, Text: m.atMaxShareText()})
		return append(reasons, m.rivalsInPool(tasks)...)
	}
	return append(reasons, m.refusals(now, tasks)...)
}

// heldTasks explains the tasks that are held one by one, and counts the others.
func (m *TaskSetManager) heldTasks(now time.Duration) (reasons []Reason, others int) {
	past := 0
	for index := max(m.horizon, m.tasks.base); index < m.tasks.end; index++ {
		if m.tasks.waits(index) {
			past++
		}
	}
	if m.spec.Gang && past > 0 {
		past = m.waiting
	}
	if past > 0 {
		text := counted(past, "task is", "tasks are") + " held until the output of earlier ones has been taken"
		if m.horizon == 0 {
			text = counted(past, "task is", "tasks are") + " held: the job is paused"
		}
		reasons = append(reasons, Reason{Rule: RuleHorizon, Tasks: past, Text: text})
	}
	if m.delayed > 0 {
		soonest := never
		for index, h := range m.history {
			if m.tasks.at(index).is(taskDelayed) {
				soonest = min(soonest, max(h.retryAt-now, 0))
			}
		}
		text := counted(m.delayed, "task sits", "tasks sit") + " out the retry delay"
		if m.spec.RetryDelay <= 0 {
			text = counted(m.delayed, "task keeps failing, and waits", "tasks keep failing, and wait") + " longer before each retry"
		}
		text += "; the next is due in " + durationText(soonest)
		reasons = append(reasons, Reason{Rule: RuleRetryDelay, Tasks: m.delayed, Wait: soonest, Text: text})
	}
	return reasons, m.waiting - past - m.delayed
}

// limit returns the set's own limit that stops all its launches.
func (m *TaskSetManager) limit(now time.Duration) (Reason, bool) {
	wait := max(m.wakesAt-now, 0)
	if m.group != nil && m.group.asleep() {
		wait = max(m.group.sleeper.wakesAt-now, 0)
	}
	switch {
	case m.spec.Gang && !m.sealed:
		return Reason{Rule: RuleGang, Text: "the gang starts once all its input has arrived"}, true
	case m.spec.Gang && len(m.attempts) > 0:
		return Reason{Rule: RuleGang, Text: "the gang starts again once " + counted(len(m.attempts), "member has", "members have") + " ended"}, true
	case m.spec.Gang && m.sleeping && m.spec.RetryDelay <= 0:
		text := "the gang keeps failing, and waits longer before each retry; the next is due in " + durationText(wait)
		return Reason{Rule: RuleRetryDelay, Wait: wait, Text: text}, true
	case m.spec.Gang && m.sleeping:
		return Reason{Rule: RuleRetryDelay, Wait: wait, Text: "the gang sits out the retry delay for " + durationText(wait) + " more"}, true
	case m.capped():
		text := "the job runs its limit of " + plural(m.spec.MaxRunning, "task") + " at once; `muster update JOB --unset jobs` lifts it"
		return Reason{Rule: RuleMaxRunning, Text: text}, true
	case m.asleep():
		text := "the next task starts in " + durationText(wait) + ", as --delay asks; `muster update JOB --unset delay` lifts that"
		return Reason{Rule: RuleLaunchGap, Wait: wait, Text: text}, true
	}
	return Reason{}, false
}

// ruledOut is the executors that one rule keeps the set off.
type ruledOut struct {
	rule      Rule
	executors []*executor
	until     time.Duration
}

// refusals asks each executor's rules, and sums them up with the most useful first.
func (m *TaskSetManager) refusals(now time.Duration, tasks int) []Reason {
	if m.s.policy.weighLocality && m.locality.epoch != m.s.cluster.epoch {
		m.recomputeLevels()
	}
	order := []Rule{
		RuleNextRound, RuleLocality, RuleRetryElsewhere, RuleReserved, RuleSlow, RuleHeadroom, RuleBusy,
		RuleRequire, RuleHostFault, RuleExcluded, RuleEndsSoon, RuleDraining, RuleCapability, RuleTooLarge,
	}
	groups := make([]ruledOut, len(order))
	for _, o := range m.s.cluster.offers {
		rule, until := m.ruleFor(now, o.owner)
		v := &groups[slices.Index(order, rule)]
		if len(v.executors) == 0 || until < v.until {
			v.until = until
		}
		v.rule, v.executors = rule, append(v.executors, o.owner)
	}
	var reasons []Reason
	for _, v := range groups {
		if len(v.executors) == 0 {
			continue
		}
		r := Reason{Rule: v.rule, Tasks: tasks, Executors: len(v.executors)}
		if v.until != never {
			r.Wait = max(v.until-now, 0)
		}
		m.describe(&r, v.executors)
		reasons = append(reasons, r)
		if v.rule == RuleBusy {
			reasons = append(reasons, m.competition(tasks)...)
		}
	}
	return reasons
}

// ruleFor returns the first rule that keeps the set off an executor, and until when.
func (m *TaskSetManager) ruleFor(now time.Duration, e *executor) (Rule, time.Duration) {
	switch rule := m.unsuitable(now, e); {
	case rule == RuleExcluded && e.excluded:
		return rule, m.s.health.excludedUntil(e)
	case rule != "":
		return rule, never
	case e.idle.slots(m.need) == 0:
		return RuleTooLarge, never
	case !m.wantsHost(e):
		return RuleRequire, never
	case !e.offer.fits(m.need):
		return RuleBusy, never
	}
	if rule := m.refusal(now, e); rule != "" {
		return rule, never
	}
	reach, until := NoPref, never
	switch {
	case m.spec.Require:
	case e.promiseTo(m) >= 0:
		reach = Any
	case m.s.policy.weighLocality:
		reach, until = m.weighedLevel(now)
	default:
		reach = m.locality.levels.at[m.locality.current]
	}
	return m.ruleForTasks(now, e, reach, until)
}

// ruleForTasks looks, as a round would, at the tasks within reach of an executor.
func (m *TaskSetManager) ruleForTasks(now time.Duration, e *executor, reach TaskLocality, until time.Duration) (Rule, time.Duration) {
	pt, rule := &m.pending, RuleLocality
	lists := [...]*taskList{
		ProcessLocal: pt.executors.list(e.Name, regular), NodeLocal: pt.hosts.list(e.Host, regular),
		NoPref: &pt.noPref[regular], RackLocal: pt.racks.list(e.Rack, regular), Any: &pt.all[regular],
	}
	for level, l := range lists {
		if l == nil || TaskLocality(level) > reach && TaskLocality(level) != NoPref {
			continue
		}
		index, ok := l.findWaiting(&m.tasks)
		switch {
		case !ok || index >= m.horizon:
		case m.history[index] != nil && slices.Contains(m.history[index].barred, e):
			rule = RuleHostFault
		case m.avoids(now, index, regular, e):
			rule, until = RuleRetryElsewhere, min(until, m.retriesElsewhereUntil(index, m.history[index], e))
		default:
			return RuleNextRound, never
		}
	}
	return rule, until
}

// describe words a reason that concerns some executors.
func (m *TaskSetManager) describe(r *Reason, on []*executor) {
	are, have := counted(len(on), "executor is", "executors are"), counted(len(on), "executor has", "executors have")
	switch r.Rule {
	case RuleNextRound:
		r.Text = have + " room; tasks launch in the next round"
		if m.spec.Gang {
			slots := 0
			for _, e := range on {
				slots += e.offer.slots(m.need)
			}
			r.Rule = RuleGang
			r.Text = fmt.Sprintf("the gang needs %s at once, and has found %d", plural(m.tasks.count(), "slot"), min(slots, m.tasks.count()))
		}
	case RuleLocality:
		r.Text = fmt.Sprintf("waiting %s more for %s; `muster update JOB --locality-wait 0` takes any free slot", durationText(r.Wait), m.wantedHosts())
	case RuleRequire:
		r.Text = fmt.Sprintf("%s only on %s; %s on other hosts", counted(r.Tasks, "task may run", "tasks may run"), m.wantedHosts(), are)
	case RuleRetryElsewhere:
		r.Text = fmt.Sprintf("tasks that failed on %s wait %s more for another host", hostsText(hostsOf(on)), durationText(r.Wait))
	case RuleReserved:
		r.Text = have + " room that is held for a job that has waited longer"
		if slices.ContainsFunc(on, func(e *executor) bool { return e.hold.set == nil || len(e.promises) > 0 }) {
			r.Text = have + " room that is held for a job with a better claim"
		}
	case RuleSlow:
		r.Text = fmt.Sprintf("the job ends sooner by waiting for a faster executor than on slow %s", hostsText(hostsOf(on)))
	case RuleHeadroom:
		r.Text = counted(m.s.cluster.freeFastCores, "core is", "cores are") + " kept free for the small jobs that keep arriving; `muster update JOB --priority 1` takes them"
	case RuleBusy:
		r.Text = fmt.Sprintf("%s %s; %s too busy; more executors would help", tasksWant(r.Tasks), m.need, are)
		if m.starving.held > 0 {
			r.Text += ", and room is being held for this job as it frees"
		}
	case RuleExcluded:
		r.Text = fmt.Sprintf("%s avoided for %s more: tasks failed on %s and succeeded elsewhere", are, durationText(r.Wait), hostsText(hostsOf(on)))
	case RuleHostFault:
		r.Text = are + " avoided for a fault of the host"
	case RuleEndsSoon:
		if r.Text = are + " at the end of the stated lifetime"; m.spec.Estimate > 0 {
			r.Text = fmt.Sprintf("%s less time left than the job's estimate of %s; `muster update JOB --unset estimate` drops it", have, durationText(m.spec.Estimate))
		}
	case RuleDraining:
		r.Text = are + " draining"
	case RuleCapability:
		r.Text = fmt.Sprintf("%s no %s", have, m.need.capability)
	default:
		r.Text = fmt.Sprintf("%s too small for %s", are, m.need)
	}
}

// wantedHosts names the hosts that waiting tasks prefer.
func (m *TaskSetManager) wantedHosts() string {
	var hosts []string
	for _, p := range m.pending.hosts.nonEmpty {
		if _, ok := p.lists[regular].findWaiting(&m.tasks); ok {
			name := p.name
			if len(m.s.cluster.hosts[name]) == 0 {
				name += " (no executor there)"
			}
			hosts = append(hosts, name)
		}
	}
	return hostsText(hosts)
}

func hostsOf(executors []*executor) []string {
	hosts := make([]string, len(executors))
	for i, e := range executors {
		hosts[i] = e.Host
	}
	return hosts
}

func hostsText(hosts []string) string {
	slices.Sort(hosts)
	if hosts = slices.Compact(hosts); len(hosts) == 1 {
		return "host " + hosts[0]
	}
	return "hosts " + listText(hosts)
}

func durationText(d time.Duration) string {
	switch {
	case d >= time.Minute:
		return d.Round(time.Second).String()
	case d >= 100*time.Millisecond:
		return fmt.Sprintf("%.1f s", d.Seconds())
	}
	return fmt.Sprintf("%d ms", d.Milliseconds())
}
