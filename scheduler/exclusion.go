package scheduler

import (
	"maps"
	"slices"
	"time"
)

// failureSite is the counted failures of one task on one executor.
type failureSite struct {
	executor, host string
	count          int
	latest         time.Duration
}

// setExclusions is where Spark's rules bar a whole set.
type setExclusions struct {
	failedTasks map[string]int // by executor
	executors   map[string]bool
	perHost     map[string]int // excluded executors
	hosts       map[string]bool

	deadline      time.Duration // at which it is aborted as unschedulable
	deadlineEpoch int64
}

func (x *setExclusions) bars(e *executor) bool {
	return x.executors != nil && (x.executors[e.Name] || x.hosts[e.Host])
}

func (m *TaskSetManager) recordFailure(now time.Duration, h *taskHistory, a *attempt) {
	on := a.on
	if i := slices.IndexFunc(h.failedOn, func(site failureSite) bool { return site.executor == on.Name }); i >= 0 {
		h.failedOn[i].count++
		h.failedOn[i].latest = now
		return
	}
	h.failedOn = append(h.failedOn, failureSite{on.Name, on.Host, 1, now})

	cfg, x := &m.s.cfg.Exclusion, &m.exclusions
	if !cfg.TaskSet || m.s.policy.softExclusion {
		return
	}
	if x.executors == nil {
		x.failedTasks, x.executors, x.perHost, x.hosts = map[string]int{}, map[string]bool{}, map[string]int{}, map[string]bool{}
	}
	if x.failedTasks[on.Name]++; x.failedTasks[on.Name] >= cfg.SetFailedTasksPerExecutor && !x.executors[on.Name] {
		x.executors[on.Name] = true
		x.perHost[on.Host]++
		x.hosts[on.Host] = x.perHost[on.Host] >= cfg.SetExcludedExecutorsPerHost
	}
}

// avoids says whether a task's past keeps it off an executor.
func (m *TaskSetManager) avoids(now time.Duration, index int32, kind listKind, on *executor) bool {
	h := m.history[index]
	switch {
	case h == nil:
		return false
	case slices.Contains(h.barred, on), kind == speculative && m.barsCopy(index, h, on):
		return true
	case m.s.policy.softExclusion:
		until := m.retriesElsewhereUntil(index, h, on)
		if now < until {
			m.s.wake.retryBy(min(until, after(m.usable().until, 1)))
		}
		return now < until
	}
	cfg := &m.s.cfg.Exclusion
	var onExecutor, onHost int
	for _, site := range h.failedOn {
		if site.executor == on.Name {
			onExecutor = site.count
		}
		if site.host == on.Host {
			onHost += site.count
		}
	}
	return cfg.TaskSet && (onExecutor > 0 && onExecutor >= cfg.TaskFailuresPerExecutor || onHost > 0 && onHost >= cfg.TaskFailuresPerHost)
}

// retriesElsewhereUntil returns how long a task holds out for a host that has
// failed it less often than this executor's; 0 if there is none.
func (m *TaskSetManager) retriesElsewhereUntil(index int32, h *taskHistory, on *executor) time.Duration {
	failuresOn := func(host string) (count int) {
		for _, site := range h.failedOn {
			if site.host == host {
				count += site.count
			}
		}
		return count
	}
	here := failuresOn(on.Host)
	if here == 0 || m.spec.Gang || !m.hasOtherHost(index, func(host string) bool { return failuresOn(host) < here }) {
		return 0
	}
	since := h.retryAt
	for _, site := range h.failedOn {
		since = max(since, site.latest)
	}
	return after(since, m.s.cfg.Exclusion.RetryElsewhereWait)
}

// hasOtherHost says whether a host that could run the task passes the test.
func (m *TaskSetManager) hasOtherHost(index int32, test func(host string) bool) bool {
	places := m.tasks.preferred(index)
	if !m.spec.Require || len(places) == 0 {
		return slices.ContainsFunc(m.usable().hosts, test)
	}
	return slices.ContainsFunc(places, func(id placeID) bool {
		p := m.pending.places[id]
		return p.level == &m.pending.hosts && len(m.s.cluster.hosts[p.name]) > 0 && test(p.name)
	})
}

func (c *usableExecutors) noteHost(host string) {
	const enough = 16 // a task that has failed on so many hosts is not unlucky
	if len(c.hosts) < enough && !slices.Contains(c.hosts, host) {
		c.hosts = append(c.hosts, host)
	}
}

const notExcluded time.Duration = -1

// health is the exclusions that hold for all sets. They outlast an executor, so
// they go by name.
type health struct {
	strikes    map[string][]time.Duration // failures blamed on an executor: when each expires
	executors  map[string]excludedExecutor
	hosts      map[string]time.Duration
	nextExpiry time.Duration
	// anySick may stay set after the last sick executor has left.
	anySick bool
	// deadlineEpoch rises to clear the deadlines of all unschedulable sets.
	deadlineEpoch int64
}

type excludedExecutor struct {
	host  string
	until time.Duration
}

func newHealth() health {
	return health{
		strikes: map[string][]time.Duration{}, executors: map[string]excludedExecutor{},
		hosts: map[string]time.Duration{}, nextExpiry: never,
	}
}

func (h *health) excludedUntil(e *executor) time.Duration {
	until := notExcluded
	if x, ok := h.executors[e.Name]; ok {
		until = x.until
	}
	if hostUntil, ok := h.hosts[e.Host]; ok {
		until = max(until, hostUntil)
	}
	return until
}

// blameOtherHosts gives a strike to each executor that failed a task which has
// now succeeded on another host, unless it has run something well since: then
// the task is flaky, not the executor.
func (s *TaskScheduler) blameOtherHosts(now time.Duration, h *taskHistory, succeededOn *executor) {
	if !s.policy.softExclusion || !s.cfg.Exclusion.Application {
		return
	}
	for _, site := range h.failedOn {
		e := s.cluster.byName[site.executor]
		if e == nil || site.host == succeededOn.Host || e.lastSuccess >= site.latest {
			continue
		}
		forgiven := after(e.lastSuccess, s.cfg.Exclusion.Timeout)
		s.health.strikes[e.Name] = slices.DeleteFunc(s.health.strikes[e.Name], func(expiry time.Duration) bool { return expiry <= forgiven })
		s.strike(now, []failureSite{site})
	}
}

// handOverFailures turns a set's failures into strikes against executors. That is
// Spark's way, and happens only once the whole set has succeeded.
func (s *TaskScheduler) handOverFailures(now time.Duration, m *TaskSetManager) {
	if s.policy.softExclusion || !s.cfg.Exclusion.Application {
		return
	}
	byExecutor := map[string][]failureSite{}
	for _, h := range m.history {
		for _, site := range h.failedOn {
			byExecutor[site.executor] = append(byExecutor[site.executor], site)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byExecutor)) {
		s.strike(now, byExecutor[name])
	}
}

// strike counts failures of different tasks against one executor.
func (s *TaskScheduler) strike(now time.Duration, sites []failureSite) {
	h, cfg := &s.health, &s.cfg.Exclusion
	name, host := sites[0].executor, sites[0].host
	strikes := h.strikes[name]
	for _, site := range sites {
		strikes = append(strikes, after(site.latest, cfg.Timeout))
	}
	h.strikes[name] = slices.DeleteFunc(strikes, func(expiry time.Duration) bool { return expiry < now })
	if _, excluded := h.executors[name]; excluded || len(h.strikes[name]) < cfg.AppFailedTasksPerExecutor {
		return
	}
	until := after(now, cfg.Timeout)
	delete(h.strikes, name)
	h.executors[name] = excludedExecutor{host, until}
	h.nextExpiry = min(h.nextExpiry, until)
	onHost := 0
	for _, x := range h.executors {
		if x.host == host {
			onHost++
		}
	}
	if _, excluded := h.hosts[host]; !excluded && onHost >= cfg.AppExcludedExecutorsPerHost {
		h.hosts[host] = until
	}
	for _, e := range s.cluster.hosts[host] {
		e.excluded = h.excludes(e)
	}
	s.clusterChanged()
}

func (s *TaskScheduler) expireExclusions(now time.Duration) {
	if s.health.nextExpiry < now {
		s.dropExpiredExclusions(now)
	}
}

func (s *TaskScheduler) dropExpiredExclusions(now time.Duration) {
	h := &s.health
	h.nextExpiry = never
	expired := func(until time.Duration) bool {
		if until >= now {
			h.nextExpiry = min(h.nextExpiry, until)
		}
		return until < now
	}
	maps.DeleteFunc(h.executors, func(_ string, x excludedExecutor) bool { return expired(x.until) })
	maps.DeleteFunc(h.hosts, func(_ string, until time.Duration) bool { return expired(until) })
	for _, o := range s.cluster.offers {
		o.owner.excluded = h.excludes(o.owner)
	}
	s.clusterChanged()
}

// testUnschedulable is Spark's answer to a task that is excluded everywhere: it
// aborts the set, at once on a busy cluster and otherwise after a timeout.
func (m *TaskSetManager) testUnschedulable(now time.Duration, out *Decisions) {
	s, x := m.s, &m.exclusions
	if len(s.cluster.offers) == 0 || len(m.history) == 0 && s.health.nextExpiry == never {
		return
	}
	index, ok := m.pending.all[regular].findWaiting(&m.tasks)
	if !ok {
		return
	}
	busy := true
	for _, o := range s.cluster.offers {
		e := o.owner
		if !e.excluded && !x.bars(e) && !m.avoids(now, index, regular, e) {
			return
		}
		busy = busy && len(e.attempts) > 0
	}
	if busy {
		m.abort(AbortUnschedulable, out)
		m.afterEvent(now, out)
	} else if x.deadline == never || x.deadlineEpoch != s.health.deadlineEpoch {
		x.deadline, x.deadlineEpoch = after(now, s.cfg.Exclusion.UnschedulableTimeout), s.health.deadlineEpoch
	}
}

// CheckUnschedulable aborts the sets that exclusions have left nowhere to run
// for too long, which happens only under PolicySpark. Tick calls it.
func (s *TaskScheduler) CheckUnschedulable(now time.Duration, out *Decisions) {
	if s.policy.softExclusion {
		return
	}
	for i := len(s.live) - 1; i >= 0; i-- {
		if m := s.live[i]; m.exclusions.deadline <= now && m.exclusions.deadlineEpoch == s.health.deadlineEpoch {
			m.abort(AbortUnschedulable, out)
			m.afterEvent(now, out)
		}
	}
}
