package scheduler

import (
	"math"
	"slices"
	"strings"
	"time"
)

// A ready set that rounds have no room for moves from the ranking to a
// waitlist. Take 20,000 jobs that wait for a busy GPU: they hold no cores, so
// they all rank ahead of a job that runs, and each round would have to refuse
// them one by one. On a waitlist, one test of their merged threshold passes over
// them all, and when a GPU frees, a search finds the best-ranked one that fits.
//
// Waitlists change the cost of a round, not its decisions. Every round tests
// them against its own offers, so no event has to wake them. Sets that pass over
// free room use them too, and those do need waking; see holdout.go.

// waitlistKey is what the sets of one waitlist have in common. Amounts other than
// cpus may differ, so the number of lists follows the variety of the cluster and
// not the number of sets. Keeping cpus apart stops "many cpus, little memory" and
// "one cpu, much memory" from merging into a threshold that every offer meets.
type waitlistKey struct {
	host       string // that its sets require or wait for, or ""
	rack       string // likewise
	shunned    string // see holdOut.shunnedKey
	capability string
	resources  string // their names
	cpus       int
	gang       bool
}

type waitlist struct {
	key     waitlistKey
	shunned []*executor
	pools   waitHeap
	byPool  map[*Pool]*waiter
	byUser  map[*user]*waiter
	byGroup map[*group]*waiter
	// rankedAt is the sequence number up to which the ranks in pools are current.
	rankedAt int64
	// testedIn is the last phase of a round that tested it. In that phase, none of
	// its sets that is worth a turn has a better claim than bound.
	testedIn int64
	bound    claim
}

type waitlists struct {
	byKey    map[waitlistKey]*waitlist
	anywhere []*waitlist
	byHost   map[string][]*waitlist
	reranked rerankLog[*Pool]
	// candidates is the lists that may still have a set for the current phase of the round.
	candidates []*waitlist
	// held is the sets that this round had room for, but that the limits of their groups hold.
	held setList
}

// claim orders sets across pools.
type claim struct {
	pool, user, set rank
	stage           taskKey // within a group
}

func (c *claim) before(o *claim) bool {
	if c.pool != o.pool {
		return c.pool.before(&o.pool)
	}
	if c.user != o.user {
		return c.user.before(&o.user)
	}
	if c.stage != o.stage && c.set == o.set {
		return c.stage < o.stage
	}
	return c.set.before(&o.set)
}

func (m *TaskSetManager) claim() (c claim) {
	m.pool.rankInto(&c.pool)
	m.rankInto(&c.set)
	c.user = m.user.rankFor(&c.set)
	if m.group != nil {
		c.stage = m.nextKey()
	}
	return c
}

func (n *need) resourceNames() string {
	var names strings.Builder
	for _, d := range n.devices {
		names.WriteString("\x00d" + d.kind)
	}
	for _, c := range n.counted {
		names.WriteString("\x00c" + c.name)
	}
	return names.String()
}

// joinWaitlists moves a ready set to one list for each host that it waits for.
func (m *TaskSetManager) joinWaitlists() { m.joinWaitlistsFor(&holdOut{hosts: m.awaitedHosts()}) }

func (m *TaskSetManager) joinWaitlistsFor(h *holdOut) {
	m.leaveWaitlists()
	m.s.pools.update(m, false)
	ws, p := &m.s.waitlists, m.pool
	key := waitlistKey{capability: m.need.capability, resources: m.need.resourceNames(), cpus: m.need.cpus, gang: m.spec.Gang, shunned: h.shunnedKey()}
	own := m.threshold()
	own.within(h)
	join := func(host, rack string) {
		key.host, key.rack = host, rack
		l := ws.listFor(key)
		l.shunned = h.shunned
		w := newWaiter(l, l.parentOf(m))
		w.set, w.own = m, own
		if m.rankInto(&w.node.rank); m.group != nil {
			w.node.rank = m.stageRank()
		}
		w.parent.below.update(w)
		l.updateAbove(w)
		m.waiters = append(m.waiters, w)
	}
	for _, host := range h.hosts {
		join(host, "")
	}
	for _, rack := range h.racks {
		join("", rack)
	}
	m.waitlisted = true
	ws.reranked.join(p, m.s.pools.sequence)
	p.rerankedUsers.join(m.user, m.s.pools.sequence)
	if m.group != nil {
		m.user.rerankedGroups.join(m.group, m.s.pools.sequence)
	}
}

func (m *TaskSetManager) leaveWaitlists() {
	if !m.waitlisted {
		return
	}
	if m.holdsOut != nil {
		m.stopHoldingOut()
	}
	ws := &m.s.waitlists
	ws.held.remove(heldList, m)
	for _, w := range m.waiters {
		w.parent.below.remove(w)
		if w.list.updateAbove(w); w.list.pools.empty() {
			ws.drop(w.list)
		}
	}
	m.waiters, m.waitlisted, m.misses = nil, false, 0
	ws.reranked.leave(m.pool)
	m.pool.rerankedUsers.leave(m.user)
	if m.group != nil {
		m.user.rerankedGroups.leave(m.group)
	}
}

// awaitedHosts returns the hosts of which one must have room before the set can
// launch. The name "" stands for any host.
func (m *TaskSetManager) awaitedHosts() []string {
	if !m.spec.Require || m.stragglers.marked > 0 {
		return []string{""}
	}
	if m.spec.Gang {
		if hosts := m.hostsOfBlockedMember(); hosts != nil {
			return hosts
		}
		return []string{""}
	}
	if _, plain := m.pending.noPref[regular].firstWaiting(&m.tasks, m.horizon); plain {
		return []string{""}
	}
	return m.awaited(&m.pending.hosts)
}

// awaited names the places of a level that some waiting task prefers.
func (m *TaskSetManager) awaited(level *placeLevel) (names []string) {
	for _, p := range level.nonEmpty {
		if _, waits := p.lists[regular].firstWaiting(&m.tasks, m.horizon); waits {
			names = append(names, p.name)
		}
	}
	return names
}

// dismissHeld moves the held sets back into their groups, where rounds do not come across them.
func (ws *waitlists) dismissHeld() {
	for _, m := range slices.Backward(ws.held) {
		m.refresh()
	}
}

func (ws *waitlists) listFor(key waitlistKey) *waitlist {
	if l := ws.byKey[key]; l != nil {
		return l
	}
	if ws.byKey == nil {
		ws.byKey, ws.byHost = map[waitlistKey]*waitlist{}, map[string][]*waitlist{}
	}
	l := &waitlist{key: key, byPool: map[*Pool]*waiter{}, byUser: map[*user]*waiter{}}
	if ws.byKey[key] = l; key.host == "" {
		ws.anywhere = append(ws.anywhere, l)
	} else {
		ws.byHost[key.host] = append(ws.byHost[key.host], l)
	}
	return l
}

func (ws *waitlists) drop(l *waitlist) {
	delete(ws.byKey, l.key)
	same := func(other *waitlist) bool { return other == l }
	if host := l.key.host; host == "" {
		ws.anywhere = slices.DeleteFunc(ws.anywhere, same)
	} else if ws.byHost[host] = slices.DeleteFunc(ws.byHost[host], same); len(ws.byHost[host]) == 0 {
		delete(ws.byHost, host)
	}
}

// metIn says whether the round meets a threshold of the list.
func (l *waitlist) metIn(s *TaskScheduler, now time.Duration, t *threshold) bool {
	s.visits++
	executors := s.round.open
	if l.key.host != "" {
		executors = s.cluster.hosts[l.key.host]
	}
	if l.key.rack == "" && len(l.shunned) == 0 {
		return s.round.meets(now, t, executors, nil)
	}
	return s.round.meets(now, t, executors, l.covers)
}

// covers says whether an executor is in the list's rack, if it has one, and is not shunned.
func (l *waitlist) covers(e *executor) bool {
	return (l.key.rack == "" || l.key.rack == e.Rack) && !slices.Contains(l.shunned, e)
}

// findCandidates picks out the lists that may have a set for the round's open executors.
func (s *TaskScheduler) findCandidates(now time.Duration) {
	if len(s.waitlists.byKey) > 0 && len(s.round.open) > 0 {
		s.testWaitlists(now)
	}
}

func (s *TaskScheduler) testWaitlists(now time.Duration) {
	ws, r := &s.waitlists, &s.round
	test := func(lists []*waitlist) {
		for _, l := range lists {
			if l.testedIn == r.phase {
				continue
			}
			if l.testedIn = r.phase; l.metIn(s, now, &l.pools.top().easiest) {
				s.catchUp(l)
				top := l.pools.top()
				l.bound = claim{top.node.rank, top.below.top().node.rank, top.below.top().below.top().node.rank, math.MinInt64}
				ws.candidates = append(ws.candidates, l)
			}
		}
	}
	test(ws.anywhere)
	if len(ws.byHost) > 0 {
		for _, e := range r.open {
			test(ws.byHost[e.Host])
		}
	}
}

// bestWithWaitlisted returns the better of the ranking's best set, if there
// is one, and the best waitlisted set whose threshold the round meets. Within a
// phase offers only shrink and claims only weaken, so a list that has no such
// set is done with, and a list's bound stays valid.
func (s *TaskScheduler) bestWithWaitlisted(now time.Duration) *TaskSetManager {
	ws, best := &s.waitlists, s.pools.best()
	var toBeat claim
	if best != nil {
		toBeat = best.claim()
	}
	ws.candidates = slices.DeleteFunc(ws.candidates, func(l *waitlist) (done bool) {
		if best != nil && toBeat.before(&l.bound) {
			return false
		}
		s.catchUp(l)
		w := l.pools.bestSet(func(t *threshold) bool { return l.metIn(s, now, t) })
		if w == nil {
			return true
		}
		if l.bound = w.set.claim(); best == nil || l.bound.before(&toBeat) {
			best, toBeat = w.set, l.bound
		}
		return false
	})
	return best
}

// missesThreshold says whether the round's open executors, or its pool's MaxShare, have nothing for the set.
func (m *TaskSetManager) missesThreshold(now time.Duration) bool {
	if m.atMaxShare() {
		return true
	}
	r, t := &m.s.round, m.threshold()
	if m.stragglers.marked > 0 { // wantsHost knows nothing of copies
		return !r.meets(now, &t, r.open, nil)
	}
	return !r.meets(now, &t, r.open, m.wantsHost)
}

// waitForRoom follows a round's finding that it has nothing for a set. It
// returns false if the set stays in the ranking: joining and leaving waitlists
// costs more than a few refusals, the more so with many hosts, and a set with
// attempts will leave as soon as one of them ends.
func (m *TaskSetManager) waitForRoom() bool {
	if m.checkAllHeld(); m.allHeld {
		return false
	}
	if m.group != nil {
		m.member.passedOver = true
	}
	if m.markIfUnfit() {
		return true
	}
	if m.waitlisted && m.thresholdIsCurrent() {
		// A set that requires hosts may be on a list that other hosts meet, such as a gang on the
		// list for any host. Unless it is skipped, the round finds it there again and again.
		return !m.spec.Require && m.holdsOut == nil
	}
	if m.misses++; int(m.misses) < m.patience(m.spec.Require) {
		return false
	}
	m.joinWaitlists()
	return true
}

// patience is the number of refusals that cost about as much as joining and leaving waitlists.
func (m *TaskSetManager) patience(listPerHost bool) int {
	const whileRunning = 8
	refusals := min(len(m.attempts), 1) * whileRunning
	if listPerHost {
		refusals += len(m.pending.hosts.nonEmpty)
	}
	return refusals
}

// thresholdIsCurrent says whether the waitlists know the set's threshold as it is now.
func (m *TaskSetManager) thresholdIsCurrent() bool {
	return len(m.waiters) == 0 || m.waiters[0].own.conditions == m.threshold().conditions
}
