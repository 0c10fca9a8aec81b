package scheduler

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// model is a driver that does everything the API allows, at random, and keeps
// an account of its own to check the core's decisions against.
type model struct {
	t      *testing.T
	random *rand.Rand
	s      *TaskScheduler
	out    Decisions
	now    time.Duration

	executors map[ExecutorID]*modelExecutor
	sets      map[SetID]*modelSet
	attempts  map[AttemptID]*modelAttempt
	names     int
	// grouping makes most sets stages of a few groups.
	grouping bool
	added    int        // tasks
	keptRoom bool       // when the latest round began
	pool     PoolConfig // the one named "a"
	// seen counts the kinds of launch and of reason, to show that runs reach them.
	seen     map[string]int
	launches []TaskDescription
}

type modelExecutor struct {
	Executor
	draining bool
}

type modelSet struct {
	TaskSet
	length       time.Duration
	prefers      bool
	horizon      int
	ended        map[int]bool // withdrawn ones too
	withdrawn    int
	failures     map[int]int
	preemptions  map[int]int
	notBefore    map[int]time.Duration
	lastLaunch   time.Duration
	urgency      []float32
	addedAs      []int
	over, sealed bool
}

type modelAttempt struct {
	TaskDescription
	killed, vacated, spared bool
	held                    Request
}

const modelHosts = 4

func pick[T any](m *model, from ...T) T { return from[m.random.IntN(len(from))] }

func (m *model) oneIn(n int) bool { return m.random.IntN(n) == 0 }

func anyKey[K ~int32 | ~int64, V any](m *model, from map[K]V) (key K, ok bool) {
	if len(from) == 0 {
		return 0, false
	}
	return pick(m, slices.Sorted(maps.Keys(from))...), true
}

func (m *model) must(err error) {
	m.t.Helper()
	if err != nil {
		m.t.Fatal(err)
	}
}

func (m *model) require(ok bool, format string, args ...any) {
	m.t.Helper()
	if !ok {
		m.t.Fatalf("at %v: %s", m.now, fmt.Sprintf(format, args...))
	}
}

func (m *model) join(e Executor) {
	for m.executors[e.ID] != nil {
		e.ID++
	}
	m.names++
	e.Name = fmt.Sprint("e", m.names)
	_, err := m.s.AddExecutor(m.now, e, &m.out)
	m.must(err)
	m.executors[e.ID] = &modelExecutor{Executor: e}
}

func (m *model) randomExecutor() Executor {
	host := m.random.IntN(modelHosts)
	return Executor{
		Host: fmt.Sprint("h", host), Rack: fmt.Sprint("r", host%2), MaxQueue: pick(m, 0, 3, 20),
		Capabilities: pick(m, nil, []string{"f"}), EndsAt: pick(m, 0, 0, m.now+10*time.Second),
		Capacity: Capacity{
			Cores: pick(m, 1, 2, 4, 4, 30), Memory: pick[int64](m, 0, 4, 8), Counted: pick(m, nil, map[string]int64{"licence": 3}),
			Devices: pick(m, nil, map[string][]string{"gpu": {"4"}}, map[string][]string{"gpu": {"b", "a"}}),
		},
	}
}

func (m *model) preferences(set *modelSet, tasks int) [][]Location {
	prefer := make([][]Location, tasks)
	for i := range prefer {
		for set.prefers && len(prefer[i]) < 2 && !m.oneIn(4) {
			prefer[i] = append(prefer[i], Location{Host: fmt.Sprint("h", m.random.IntN(modelHosts)), Executor: pick(m, "", "", "", "e1", "e2")})
		}
	}
	set.Prefer = append(set.Prefer, prefer...)
	return prefer
}

func (m *model) randomRequest() Request {
	return pick(m, Request{}, Request{}, Request{}, Request{}, Request{CPUs: 3}, Request{Memory: 3}, Request{Capability: "f"},
		Request{Devices: map[string]float64{"gpu": pick(m, 0.1, 1.0/3, 1, 2)}}, Request{Counted: map[string]int64{"licence": 2}})
}

func (m *model) submit() {
	m.names++
	set := &modelSet{
		horizon: MaxTasks, lastLaunch: -time.Hour, length: pick(m, 10*time.Microsecond, time.Second), prefers: m.oneIn(3),
		ended: map[int]bool{}, failures: map[int]int{}, preemptions: map[int]int{}, notBefore: map[int]time.Duration{},
		TaskSet: TaskSet{
			ID: SetID(m.names), Pool: pick(m, "", "a", "b"), Priority: pick(m, 0, 0, 0, 1), Tasks: pick(m, 0, 1, 3, 10, 60),
			Open: m.oneIn(3), MaxAttempts: pick(m, 1, 3), Speculate: m.oneIn(3), AbortOnFailure: m.oneIn(10),
			Request: m.randomRequest(), User: pick(m, "", "x", "y"), Preemptible: m.oneIn(3), Unstoppable: m.oneIn(10),
		},
	}
	switch m.random.IntN(12) {
	case 0:
		set.Gang, set.Tasks, set.RetryDelay = true, pick(m, 1, 2, 4), pick(m, 0, time.Second)
	case 1:
		set.MaxRunning = pick(m, 1, 3)
	case 2:
		set.LaunchGap = 300 * time.Millisecond
	case 3:
		set.RetryDelay = 2 * time.Second
	case 4:
		set.Require, set.prefers = true, true
	case 5:
		set.LocalityWait, set.prefers = pick(m, NoLocalityWait, time.Second), true
	case 6:
		set.Estimate = 5 * time.Second
	}
	if m.grouping && !set.Gang && !m.oneIn(5) {
		m.joinGroup(set)
	}
	m.preferences(set, set.Tasks)
	m.noteAdded(set, make([]float32, set.Tasks))
	set.sealed = !set.Open
	m.sets[set.ID] = set
	m.must(m.s.SubmitTasks(m.now, set.TaskSet, &m.out))
}

func (m *model) touchSet(set *modelSet) {
	switch n := m.random.IntN(20); {
	case n < 6 && !set.sealed && !set.Gang && !set.over:
		count := m.random.IntN(20)
		if set.Group == 0 {
			m.must(m.s.AddTasks(m.now, set.ID, count, m.preferences(set, count)))
		} else {
			m.addUrgent(set, count)
		}
		set.Tasks += count
	case n < 8 && set.Group != 0:
		m.rerank(set)
	case n < 9:
		set.sealed = true
		m.s.Seal(m.now, set.ID, &m.out)
	case n < 12:
		set.horizon = pick(m, 0, set.Tasks/2, MaxTasks, MaxTasks)
		m.s.SetHorizon(m.now, set.ID, set.horizon)
	case n == 12:
		pick(m, m.s.Cancel, m.s.Stop)(m.now, set.ID, &m.out)
	case n == 13:
		m.s.FailTask(m.now, set.ID, m.random.IntN(set.Tasks+2)-1, &m.out)
	case n < 17:
		m.adopt(set, m.random.IntN(set.Tasks+1))
	case n == 17:
		for index := m.random.IntN(set.Tasks + 1); index <= set.Tasks; index++ {
			m.withdraw(set, index)
		}
	case !set.over:
		m.update(set)
	}
}

func (m *model) withdraw(set *modelSet, index int) {
	if !m.s.Withdraw(set.ID, index) {
		return
	}
	m.require(!set.over && !set.Gang && index < set.Tasks && !set.ended[index] && !m.runs(set.ID, index) && set.failures[index] == 0,
		"task %d of set %d was withdrawn", index, set.ID)
	set.ended[index], set.sealed = true, false
	set.withdrawn++
	m.seen["withdrawn"]++
}

// adopt plays an executor that comes back with a late success.
func (m *model) adopt(set *modelSet, index int) {
	on, _ := anyKey(m, m.executors)
	id, ok := m.s.Adopt(m.now, set.ID, index, on, nil)
	possible := m.executors[on] != nil && !set.over && index < set.Tasks && !set.ended[index]
	m.require(ok == possible || set.Gang, "Adopt of task %d in set %d says %v", index, set.ID, ok)
	if ok {
		m.s.Finish(m.now, id, set.length, &m.out)
	}
}

func (m *model) end(id AttemptID, faults bool) {
	a := m.attempts[id]
	set := m.sets[a.Set]
	delete(m.attempts, id)
	switch {
	case a.killed && !m.oneIn(4):
		m.s.Fail(m.now, id, FailKilled, &m.out)
	case faults && a.Queued && m.oneIn(10):
		m.s.Fail(m.now, id, FailReturned, &m.out)
	case faults && (m.oneIn(10) || m.executors[a.Executor].Host == "h3" && m.oneIn(2)):
		if set.failures[a.Index]++; !m.runs(a.Set, a.Index) && !set.Gang {
			set.notBefore[a.Index] = m.now + set.RetryDelay
		}
		m.s.Fail(m.now, id, FailError, &m.out)
	case m.executors[a.Executor].Host == "h0":
		m.s.Finish(m.now, id, 4*set.length, &m.out)
	case set.Group != 0 && m.oneIn(5):
		m.s.Skip(m.now, id, set.length, &m.out)
	default:
		m.s.Finish(m.now, id, set.length, &m.out)
	}
	if m.oneIn(5) { // a repeated report
		m.s.Finish(m.now, id, set.length, &m.out)
	}
}

func (m *model) runs(set SetID, index int) bool {
	for _, a := range m.attempts {
		if a.Set == set && a.Index == index {
			return true
		}
	}
	return false
}

func (m *model) lose(id ExecutorID) {
	maps.DeleteFunc(m.attempts, func(_ AttemptID, a *modelAttempt) bool { return a.Executor == id })
	delete(m.executors, id)
	m.s.ExecutorLost(m.now, id, pick(m, LossCrashed, LossClean), &m.out)
}

func (m *model) randomEvent() {
	executor, haveExecutor := anyKey(m, m.executors)
	set, haveSet := anyKey(m, m.sets)
	attempt, haveAttempt := anyKey(m, m.attempts)
	switch n := m.random.IntN(100); {
	case n < 4 && len(m.executors) < 6:
		m.join(m.randomExecutor())
	case n == 4 && haveExecutor:
		m.lose(executor)
	case n == 5 && haveExecutor:
		m.executors[executor].draining = m.oneIn(2)
		m.s.SetDraining(executor, m.executors[executor].draining)
	case n == 6:
		m.changePool()
	case n < 14 && len(m.sets) < 6:
		m.submit()
	case n < 24 && haveSet:
		m.touchSet(m.sets[set])
	case n < 30:
		m.s.Started(m.now, attempt)
	case n < 34 && haveAttempt:
		m.attempts[attempt].vacated = true
		m.s.Vacate(attempt)
	case n == 34 && haveAttempt:
		m.attempts[attempt].spared = true
		m.s.Spare(attempt)
	case haveAttempt:
		m.end(attempt, true)
	}
	m.absorb()
}

// absorb checks the decisions and takes them into the account.
func (m *model) absorb() {
	for _, end := range m.out.Ended {
		set := m.sets[end.Set]
		m.require(!set.ended[end.Index], "task %d of set %d ended twice", end.Index, end.Set)
		m.require(end.Cause != CauseFailed || set.over || set.Gang || set.failures[end.Index] >= set.MaxAttempts, "%+v came early", end)
		set.ended[end.Index] = true
	}
	m.launches = append(m.launches, m.out.Launches...)
	members := map[SetID]int{}
	for _, l := range m.out.Launches {
		m.checkLaunch(l)
		members[l.Set]++
	}
	for id, launched := range members {
		m.require(!m.sets[id].Gang || launched == m.sets[id].Tasks, "gang %d launched %d members", id, launched)
	}
	for _, k := range m.out.Kills {
		m.require(m.attempts[k.ID] != nil, "attempt %d is killed but does not run", k.ID)
		if k.Preempted {
			m.checkPreemption(k)
		}
		m.attempts[k.ID].killed = true
	}
	for _, id := range m.out.Completed {
		set := m.sets[id]
		m.require(!set.over && set.sealed && len(set.ended) == set.Tasks, "set %d completed with %d of %d tasks", id, len(set.ended), set.Tasks)
		set.over = true
	}
	for _, a := range m.out.Aborted {
		m.require(!m.sets[a.Set].over, "set %d was aborted after its end", a.Set)
		m.sets[a.Set].over = true
	}
	for _, id := range m.out.Removed {
		m.require(m.sets[id].over && len(m.attemptsOf(id)) == 0, "set %d was removed early", id)
		delete(m.sets, id)
	}
	m.out.Reset()
}

func (m *model) attemptsOf(set SetID) []*modelAttempt {
	return slices.DeleteFunc(slices.Collect(maps.Values(m.attempts)), func(a *modelAttempt) bool { return a.Set != set })
}

func (m *model) checkLaunch(l TaskDescription) {
	set, e := m.sets[l.Set], m.executors[l.Executor]
	prefer := set.Prefer[l.Index]
	for rule, holds := range map[string]bool{
		"its set is live":          !set.over,
		"its task has not ended":   !set.ended[l.Index] || set.Gang,
		"only a copy runs twice":   l.Speculative || !m.runs(l.Set, l.Index),
		"it is below the horizon":  l.Index < set.horizon,
		"it keeps to the limit":    set.MaxRunning == 0 || m.attemptsOfJob(set) < set.MaxRunning,
		"it keeps the gap":         m.now-set.lastLaunch >= set.LaunchGap,
		"it keeps the retry delay": m.now >= set.notBefore[l.Index],
		"its executor takes work":  !e.draining && (e.EndsAt == 0 || e.EndsAt-m.now >= set.Estimate),
		"its executor is capable":  set.Request.Capability == "" || len(e.Capabilities) > 0,
		"only plain tasks queue":   !l.Queued || len(prefer) == 0 && !set.Gang && !l.Speculative && set.length < time.Millisecond,
		"it is on a required host": !set.Require || len(prefer) == 0 || slices.ContainsFunc(prefer, func(p Location) bool {
			return p.Host == e.Host || p.Executor == e.Name
		}),
	} {
		m.require(holds, "%+v breaks the rule that %s", l, rule)
	}
	m.checkUrgency(l)
	for _, stage := range m.jobOf(set) {
		stage.lastLaunch = m.now
	}
	m.attempts[l.ID] = &modelAttempt{TaskDescription: l, held: set.Request}
	m.require(set.Pool != "a" || m.pool.MaxShare == 0 || m.coresOfPool("a") <= m.pool.MaxShare, "%+v takes its pool past its maximum share", l)
	for kind, is := range map[string]bool{"queued": l.Queued, "copy": l.Speculative, "gang rerun": set.Gang && l.Attempt > 0} {
		if is {
			m.seen[kind]++
		}
	}

	used := m.used(e.ID)
	limit := map[string]float64{"cores": float64(e.Capacity.Cores), "memory": float64(e.Capacity.Memory), "licence": float64(e.Capacity.Counted["licence"])}
	if l.Queued {
		m.require(used["cores"] > limit["cores"], "%+v is queued beside a free core", l)
		limit["cores"] += float64(e.MaxQueue)
	}
	for _, address := range e.Capacity.Devices["gpu"] {
		limit["gpu "+address] = 1 + 1e-9
	}
	for resource, amount := range used {
		m.require(amount <= limit[resource], "%+v takes %s to %v of %v", l, resource, amount, limit[resource])
	}
	want := set.Request.Devices["gpu"]
	m.require(float64(len(l.Devices)) >= want && float64(len(l.Devices)) < want+1, "%+v wanted %v gpus", l, want)
}

func (m *model) used(on ExecutorID) map[string]float64 {
	used := map[string]float64{}
	for _, a := range m.attempts {
		if r := a.held; a.Executor == on && !a.vacated {
			used["cores"] += float64(max(r.CPUs, 1))
			used["memory"] += float64(r.Memory)
			used["licence"] += float64(r.Counted["licence"])
			for _, d := range a.Devices {
				used["gpu "+d.Address] += min(r.Devices["gpu"], 1)
			}
		}
	}
	return used
}

// runRounds runs the rounds that are due now, as a driver does, and no others.
func (m *model) runRounds() {
	for rounds := 0; ; rounds++ {
		if at, ok := m.s.NextWake(); !ok || at > m.now {
			return
		}
		m.require(rounds < 1000, "rounds never stop being due")
		m.s.Tick(m.now, &m.out)
		m.keptRoom = len(m.s.reserved)+len(m.s.preemption.promised)+len(m.s.limitHeld) > 0
		offers, all := m.s.MakeOffers(m.now)
		m.s.ResourceOffers(m.now, offers, all, &m.out)
		m.absorb()
	}
}

func (m *model) advance(by time.Duration) {
	for until := m.now + by; m.now < until; m.runRounds() {
		if at, ok := m.s.NextWake(); ok {
			m.now = max(m.now, min(at, until))
		} else {
			m.now = until
		}
	}
}

// checkAtRest holds between rounds: the accounts agree, and each wait has a reason.
func (m *model) checkAtRest() {
	m.checkRanking()
	m.checkPromises()
	for id, e := range m.executors {
		status, _ := m.s.ExecutorStatus(id)
		m.require(status.FreeCores == max(0, e.Capacity.Cores-int(m.used(id)["cores"])), "executor %d has %+v", id, status)
	}
	for _, id := range slices.Sorted(maps.Keys(m.sets)) {
		set := m.sets[id]
		status, _ := m.s.Status(id)
		m.require(status.Running+status.Queued == len(m.attemptsOf(id)) && status.Tasks == set.Tasks-set.withdrawn, "set %d has %+v", id, status)
		m.checkWhereRoundsLook(m.s.sets[id])
		if set.over {
			continue
		}
		busy := maps.Clone(set.ended)
		for _, a := range m.attemptsOf(id) {
			busy[a.Index] = true
		}
		m.require(set.Gang || status.Waiting == set.Tasks-len(busy), "set %d has %+v, but %d tasks wait", id, status, set.Tasks-len(busy))
		reasons := m.s.Why(m.now, id)
		m.require(len(reasons) > 0 == (status.Waiting > 0), "set %d has %+v and the reasons %+v", id, status, reasons)
		for _, r := range reasons {
			m.require(r.Rule != RuleNextRound || m.reconsiders(set), "set %d waits beside a free slot, and no round is due: %+v", id, reasons)
			m.seen[string(r.Rule)]++
		}
	}
}

func (m *model) checkWhereRoundsLook(set *TaskSetManager) {
	in := []bool{set.node.pos >= 0 || set.user.improved == set, set.waitlisted, set.isIn(unfitList), !set.ready()}
	if g := set.group; g != nil {
		m.require(in[0] == (g.leader == set) && (g.leader != nil) == (len(g.ready) > 0 && !g.held()), "group %d has the wrong leader", g.id)
		in[0], in[3] = set.member.node.pos >= 0, !set.hasTaskToLaunch()
	}
	m.require(len(slices.DeleteFunc(slices.Clone(in), func(is bool) bool { return !is })) == 1,
		"set %d is ranked, waitlisted, unfit, not ready: %v", set.spec.ID, in)
	m.require(!set.isIn(unfitList) || !set.runnable(), "set %d could run, but counts as unfit", set.spec.ID)
}

// reconsiders says whether the set may have refused a slot on an estimate that
// has moved since, and will look again within a check.
func (m *model) reconsiders(set *modelSet) bool {
	c := &m.s.cluster
	slow := slices.ContainsFunc(c.offers, func(o *WorkerOffer) bool { return o.owner.speed.slow && o.Cores > 0 })
	conceded := len(m.s.sets[set.ID].claiming.conceded) > 0
	return (slow || conceded || m.s.headroom.cores > 0 || set.prefers && !set.Require) && m.s.wake.retryAt <= m.s.nextCheck(m.now)
}

// converge stops the faults, provides for every need, and expects all sets to end.
func (m *model) converge() {
	m.pool = PoolConfig{}
	m.must(m.s.SetPools(nil))
	for host := range modelHosts {
		m.join(Executor{Host: fmt.Sprint("h", host), Capabilities: []string{"f"}, Capacity: Capacity{
			Cores: 12, Memory: 12, Counted: map[string]int64{"licence": 8}, Devices: map[string][]string{"gpu": {"0", "1", "2", "3", "4", "5", "6", "7"}},
		}})
	}
	for _, id := range slices.Sorted(maps.Keys(m.sets)) {
		m.sets[id].sealed, m.sets[id].horizon = true, MaxTasks
		m.s.Seal(m.now, id, &m.out)
		m.s.SetHorizon(m.now, id, MaxTasks)
	}
	m.absorb()
	for deadline := m.now + 5*time.Minute; len(m.sets) > 0; m.advance(100 * time.Millisecond) {
		for id := range m.sets {
			m.require(m.now < deadline, "set %d does not end: %+v", id, m.s.Why(m.now, id))
		}
		for _, id := range slices.Sorted(maps.Keys(m.attempts)) {
			m.end(id, false)
			m.absorb()
		}
	}
	s := m.s
	left := len(s.sets) + len(s.groups) + len(s.live) + s.gangs + len(s.choosy) + len(s.waitlists.held) + len(s.watched) + len(s.unfit) + len(s.contenders.sets) + s.contenders.wide + len(s.needs) +
		len(s.waitlists.byKey) + len(s.waitlists.anywhere) + len(s.waitlists.byHost) + s.waitlists.reranked.Len() + len(s.pools.all) + len(s.pools.ready) + len(s.reserved) +
		len(s.pools.users) + len(s.preemption.sets) + len(s.preemption.promised) + len(s.limitHeld) +
		len(s.wake.timers) + len(s.wake.unblocked) + s.attempts.count + len(s.attempts.older) + len(s.attempts.devices)
	m.require(left == 0 && s.cluster.freeCores == s.cluster.cores, "the core holds on to %d things and %d cores", left, s.cluster.cores-s.cluster.freeCores)
}
