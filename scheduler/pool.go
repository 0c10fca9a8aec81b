package scheduler

import (
	"cmp"
	"container/list"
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
	ready  rankHeap[*TaskSetManager]
	best   *TaskSetManager // of the ready sets
	// When an attempt ends, its set's rank improves; usually the set wins the slot
	// back at once, and has its old rank again. To save moving it up the heap and
	// down again, the heap keeps the old rank, and the new one is noted here. That
	// is safe because best takes it into account, and it is written to the heap
	// before any other set of the pool moves. In the same way, a set at its
	// MaxRunning that would enter at the top for one launch stays outside the heap.
	improved     *TaskSetManager
	improvedRank rank

	load     int
	servedAt int64 // the sequence number of its last launch, or of the end that left it with no load

	waitlisted int           // sets
	reranked   *list.Element // in waitlists.reranked, while it has such sets
	rerankedAt int64         // a sequence number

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
	return poolTree{mode: mode, policy: policy, builder: fifoBuilder{}, byName: map[string]*Pool{}}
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
		p.config = builder.poolFor(p.config.Name)
		tree.nextSequence() // so that waitlists take the change of rank as new
		for _, m := range p.members {
			m.refresh()
		}
	}
	return nil
}

func (tree *poolTree) add(m *TaskSetManager) {
	config := tree.builder.poolFor(m.spec.Pool)
	p := tree.byName[config.Name]
	if p == nil {
		p = &Pool{config: config, policy: &tree.policy, servedAt: m.servedAt, pos: len(tree.all)}
		p.node = newRankNode(p)
		tree.byName[config.Name], tree.all = p, append(tree.all, p)
	}
	m.pool = p
	p.members.add(poolList, m)
}

func (tree *poolTree) remove(m *TaskSetManager) {
	p := m.pool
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
		slices.SortFunc(queue[from:], byRank)
	}
	return queue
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
	r.class, r.usage, r.serial = ^int64(m.spec.Priority), int64(m.load), m.submission
	r.tie = int64(m.spec.Stage)
	switch {
	case m.pool.config.Mode == FIFO:
		r.usage = int64(m.spec.Job)
	case m.load == 0 && m.s.policy.shareByCores:
		// Taking turns keeps a set from starving where there are more sets than cores.
		r.tie = m.servedAt
	}
}

func (tree *poolTree) nextSequence() int64 {
	tree.sequence++
	return tree.sequence
}

func (m *TaskSetManager) addLoad(load int) {
	p, turn := m.pool, m.s.pools.nextSequence()
	m.load, m.servedAt = m.load+load, turn
	if p.load += load; load > 0 || p.load == 0 {
		p.servedAt = turn
	}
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
		s.noteReranked(m.pool)
	}
	ready := m.ready()
	if ready && !m.skipped && m.node.pos >= 0 && tree.readySets == 1 {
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
	case !ready || !m.spec.Gang:
		tree.update(m, ready)
	case !m.markIfUnfit():
		m.joinWaitlists()
	}
}

// update puts a set into the ranking at its current rank, or takes it out.
func (tree *poolTree) update(m *TaskSetManager, ranked bool) {
	if stale := tree.stale; stale != nil {
		if tree.stale = nil; stale != m {
			tree.update(stale, true)
		}
	}
	p := m.pool
	tree.readySets -= p.readySets()
	p.update(m, ranked)
	tree.readySets += p.readySets()
	if len(p.ready) > 0 {
		p.rankInto(&p.node.rank)
		tree.ready.update(&p.node)
	} else {
		tree.ready.remove(&p.node)
	}
}

func (p *Pool) readySets() int {
	if p.improved != nil && p.improved.node.pos < 0 {
		return len(p.ready) + 1
	}
	return len(p.ready)
}

func (p *Pool) update(m *TaskSetManager, ranked bool) {
	if other := p.improved; other != nil && other != m {
		other.node.rank = p.improvedRank
		p.ready.update(&other.node)
	}
	p.improved, p.best = nil, nil
	r := &p.improvedRank
	m.rankInto(r)
	switch {
	case !ranked:
		p.ready.remove(&m.node)
	case m.node.pos < 0 && len(p.ready) > 0 && r.before(&p.ready[0].rank):
		p.improved = m
	case m.node.pos < 0 || m.node.rank.before(r):
		m.node.rank = *r
		p.ready.update(&m.node)
	case r.before(&m.node.rank):
		p.improved = m
	}
	switch {
	case p.improved != nil && r.before(&p.ready[0].rank):
		p.best = m
	case len(p.ready) > 0:
		p.best = p.ready[0].owner
	}
}
