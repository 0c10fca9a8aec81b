package scheduler

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
)

// Schedulable is a member of the pool tree: a Pool or a TaskSetManager.
type Schedulable interface {
	rankInto(*rank)
	entitlement() entitlement
}

// Pool is a Schedulable that orders task sets.
type Pool struct {
	config PoolConfig
	policy *switches
	node   rankNode[*Pool]
	best   *TaskSetManager // of the ready sets
	usage
	users int
	// ready holds the users that have ready sets. It is not kept up while there is only one user.
	ready rankHeap[*user]

	rerankMark
	rerankedUsers rerankLog[*user]
	limit         limitState

	members setList
	pos     int // in poolTree.all
}

// SchedulableBuilder says in which pool a task set hangs.
type SchedulableBuilder interface {
	poolFor(name string) PoolConfig
}

// fifoBuilder puts all sets in one line.
type fifoBuilder struct{}

func (fifoBuilder) poolFor(string) PoolConfig {
	return PoolConfig{Name: DefaultPool, Mode: FIFO, Weight: 1}
}

// fairBuilder gives each name a pool, configured or not.
type fairBuilder struct {
	configured  map[string]PoolConfig
	defaultMode SchedulingMode
}

func (b fairBuilder) poolFor(name string) PoolConfig {
	name = cmp.Or(name, DefaultPool)
	if config, ok := b.configured[name]; ok {
		return config
	}
	return PoolConfig{Name: name, Mode: b.defaultMode, Weight: 1}
}

// poolTree is the pools that have sets. Under a policy that re-ranks, its heaps
// hold the ready sets, so that the one with the best claim is always at hand.
type poolTree struct {
	mode       SchedulingMode
	policy     switches
	builder    SchedulableBuilder
	configured map[string]PoolConfig
	byName     map[string]*Pool
	users      map[userKey]*user
	all        []*Pool // in no particular order
	ready      rankHeap[*Pool]
	sequence   int64 // numbers submissions, launches and ends in the order in which they happen
	// readySets counts the sets in the heaps. While there is only one, there is
	// nothing to order, so its rank in the heaps is not updated. stale names that
	// set, and update corrects its rank before another set joins it.
	readySets int
	stale     *TaskSetManager
}

func newPoolTree(mode SchedulingMode, policy switches) poolTree {
	return poolTree{mode: mode, policy: policy, builder: fifoBuilder{}, byName: map[string]*Pool{}, users: map[userKey]*user{}}
}

// SetPools replaces the configured pools. On error nothing has changed.
func (s *TaskScheduler) SetPools(pools []PoolConfig) error {
	configured := map[string]PoolConfig{}
	for _, p := range pools {
		_, repeated := configured[p.Name]
		switch {
		case p.Name == "":
			return errors.New("a pool has no name")
		case repeated:
			return fmt.Errorf("pool %q is configured twice", p.Name)
		case p.Weight < 1:
			return fmt.Errorf("pool %q has weight %d; give at least 1", p.Name, p.Weight)
		case p.MinShare < 0:
			return fmt.Errorf("pool %q has minimum share %d; give at least 0", p.Name, p.MinShare)
		case p.MaxShare < 0:
			return fmt.Errorf("pool %q has maximum share %d; give at least 1, or 0 for no limit", p.Name, p.MaxShare)
		case p.MaxShare > 0 && p.MaxShare < p.MinShare:
			return fmt.Errorf("pool %q has maximum share %d, which is below its minimum share of %d", p.Name, p.MaxShare, p.MinShare)
		}
		configured[p.Name] = p
	}
	tree := &s.pools
	if tree.mode == FIFO {
		return nil
	}
	builder := fairBuilder{configured: configured, defaultMode: FIFO}
	if s.policy.fairByDefault {
		builder.defaultMode = FAIR
	}
	tree.builder, tree.configured = builder, configured
	for _, p := range tree.all {
		config := builder.poolFor(p.config.Name)
		if config.MaxShare != p.config.MaxShare {
			s.wake.roundDue = true
		}
		p.config = config
		tree.nextSequence() // so that waitlists take the change of rank as new
		for _, m := range p.members {
			m.notePreemptible()
			m.refresh()
		}
	}
	return nil
}

func (tree *poolTree) add(m *TaskSetManager) {
	config := tree.builder.poolFor(m.spec.Pool)
	p := tree.byName[config.Name]
	if p == nil {
		p = &Pool{config: config, policy: &tree.policy, usage: usage{servedAt: m.servedAt}, pos: len(tree.all)}
		p.node = newRankNode(p)
		tree.byName[config.Name], tree.all = p, append(tree.all, p)
	}
	m.pool = p
	tree.joinUser(m)
	p.members.add(poolList, m)
}

func (tree *poolTree) remove(m *TaskSetManager) {
	p := m.pool
	tree.leaveUser(m)
	if p.members.remove(poolList, m); len(p.members) > 0 {
		return
	}
	delete(tree.byName, p.config.Name)
	last := len(tree.all) - 1
	tree.all[p.pos], tree.all[last].pos = tree.all[last], p.pos
	tree.all = slices.Delete(tree.all, last, last+1)
}

// best returns the ready set with the best claim, or nil.
func (tree *poolTree) best() *TaskSetManager {
	if len(tree.ready) == 0 {
		return nil
	}
	return tree.ready[0].owner.best
}

// inOrder returns the sets that pass the filter, best claim first.
func (tree *poolTree) inOrder(queue []*TaskSetManager, filter func(*TaskSetManager) bool) []*TaskSetManager {
	byRankThenName := func(a, b *Pool) int { return cmp.Or(byRank(a, b), cmp.Compare(a.config.Name, b.config.Name)) }
	for _, p := range slices.SortedFunc(slices.Values(tree.all), byRankThenName) {
		from := len(queue)
		for _, m := range p.members {
			if filter(m) {
				queue = append(queue, m)
			}
		}
		slices.SortFunc(queue[from:], byRankThenUrgency)
	}
	return queue
}

func byRankThenUrgency(a, b *TaskSetManager) int {
	if a.group != nil && a.group == b.group {
		return cmp.Compare(a.nextKey(), b.nextKey())
	}
	return byRank(a, b)
}

func byRank[T Schedulable](a, b T) int {
	var first, second rank
	a.rankInto(&first)
	b.rankInto(&second)
	switch {
	case first.before(&second):
		return -1
	case second.before(&first):
		return 1
	}
	return 0
}

func (p *Pool) rankInto(r *rank) {
	per := p.config.Weight
	r.class = 1
	if p.load < p.config.MinShare {
		r.class, per = 0, p.config.MinShare
	}
	// Floats that are not negative order as their bits do.
	r.usage = int64(math.Float64bits(float64(p.load) / float64(per)))
	if p.policy.shareByCores {
		r.tie = p.servedAt // no two pools have the same
	}
}

func (m *TaskSetManager) rankInto(r *rank) {
	if g := m.group; g != nil {
		m.rankAs(r, g.load, g.servedAt, g.submission)
	} else {
		m.rankAs(r, m.load, m.servedAt, m.submission)
	}
}

func (m *TaskSetManager) rankAs(r *rank, load int, servedAt, submission int64) {
	r.class, r.usage, r.serial = ^int64(m.spec.Priority), int64(load), submission
	r.tie = int64(m.spec.Stage)
	switch {
	case m.pool.config.Mode == FIFO:
		r.usage = int64(m.spec.Job)
	case load == 0 && m.s.policy.shareByCores:
		// Taking turns keeps a set from starving where there are more sets than cores.
		r.tie = servedAt
	}
}

func (tree *poolTree) nextSequence() int64 {
	tree.sequence++
	return tree.sequence
}

// addLoad leaves the set's group to the caller, so that it stays small enough to be inlined.
func (m *TaskSetManager) addLoad(load int) {
	turn := m.s.pools.nextSequence()
	m.load, m.servedAt = m.load+load, turn
	m.user.add(load, turn)
	m.pool.add(load, turn)
}

// refresh follows every change of a set, and puts it where rounds will look for
// it: in the ranking if it is ready, and nowhere if it is not. A ready gang goes
// straight to a waitlist, which is also where gangMayFit looks.
func (m *TaskSetManager) refresh() {
	s, tree := m.s, &m.s.pools
	if !tree.policy.rerank {
		return
	}
	if m.pool.waitlisted > 0 {
		m.noteReranked()
	}
	ready := m.readyAlone()
	if m.group != nil {
		ready = m.hasTaskToLaunch() // its group's limits only keep it from leading
	} else if ready && !m.skipped && m.node.pos >= 0 && tree.readySets == 1 {
		if tree.stale == nil {
			tree.stale = m
		}
		return
	}
	if m.waitlisted || m.isIn(unfitList) {
		m.leaveWaitlists()
		s.unfit.remove(unfitList, m)
	}
	m.updateContender(ready)
	switch ready = ready && !m.skipped; {
	case m.group != nil:
		tree.update(m, ready)
	case !ready || !m.spec.Gang:
		tree.place(m, ready)
	case !m.markIfUnfit():
		m.joinWaitlists()
	}
}

// update puts a set into the ranking at its current rank, or takes it out.
func (tree *poolTree) update(m *TaskSetManager, ranked bool) {
	if m.group != nil {
		m, ranked = m.group.elect(m, ranked)
	}
	tree.place(m, ranked)
}

// place is update for a set that has no group, or leads one, or did.
func (tree *poolTree) place(m *TaskSetManager, ranked bool) {
	if stale := tree.stale; stale != nil {
		if tree.stale = nil; stale != m {
			tree.place(stale, true)
		}
	}
	p, u := m.pool, m.user
	tree.readySets -= u.readySets()
	u.update(m, ranked)
	tree.readySets += u.readySets()
	if p.best = u.best; p.users > 1 {
		p.rankUser(u)
	}
	if p.best != nil {
		p.rankInto(&p.node.rank)
		tree.ready.update(&p.node)
	} else {
		tree.ready.remove(&p.node)
	}
}
