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
	config   PoolConfig
	policy   *switches
	node     rankNode[*Pool]
	ready    rankHeap[*needGroup]
	groups   map[needKey]*needGroup
	load     int
	servedAt int64
	byName   int64 // its position among the pools
	members  []*TaskSetManager
}

// needGroup is the sets of a pool whose tasks need the same. When offers have
// no room for that, a round passes over all of them at once.
type needGroup struct {
	pool  *Pool
	node  rankNode[*needGroup]
	ready rankHeap[*TaskSetManager]
	// A set whose attempt ends mostly wins the slot back and so regains its rank.
	// Until another set changes, it is the climber: the heap keeps its old rank.
	climber   *TaskSetManager
	climbedTo rank
	best      *TaskSetManager
	need      *need
	aside     bool
	choices   choices // of its sets that have no conditions of their own
	key       needKey
	sets      int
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
	sorted     []*Pool // by name
	ready      rankHeap[*Pool]
	turns      int64 // a clock that orders submissions, launches and ends
	// readySets counts the sets in the heaps. While there is only one, its rank
	// is of no consequence and is left stale.
	readySets int
	stale     *TaskSetManager
}

func newPoolTree(mode SchedulingMode, policy switches) poolTree {
	return poolTree{mode: mode, policy: policy, builder: fifoBuilder{}}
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
	for _, p := range tree.sorted {
		p.config = builder.poolFor(p.config.Name)
		for _, m := range p.members {
			m.refresh()
		}
	}
	return nil
}

func (tree *poolTree) search(name string) (int, bool) {
	return slices.BinarySearchFunc(tree.sorted, name, func(p *Pool, name string) int { return cmp.Compare(p.config.Name, name) })
}

// renumber keeps the order of the pools that were there, and so their heap.
func (tree *poolTree) renumber(from int) {
	for i, p := range tree.sorted[from:] {
		p.byName = int64(from + i)
		p.node.rank.serial = p.byName
	}
}

func (tree *poolTree) add(m *TaskSetManager) {
	config := tree.builder.poolFor(m.spec.Pool)
	i, found := tree.search(config.Name)
	if !found {
		p := &Pool{config: config, policy: &tree.policy, groups: map[needKey]*needGroup{}, servedAt: m.servedAt}
		p.node = newRankNode(p)
		tree.sorted = slices.Insert(tree.sorted, i, p)
		tree.renumber(i)
	}
	p := tree.sorted[i]
	key := m.need.key()
	g := p.groups[key]
	if g == nil {
		g = &needGroup{pool: p, key: key, need: m.need}
		g.node = newRankNode(g)
		p.groups[key] = g
	}
	g.sets++
	m.group, m.need, m.poolPos = g, g.need, len(p.members)
	p.members = append(p.members, m)
}

func (tree *poolTree) remove(m *TaskSetManager) {
	g, p := m.group, m.group.pool
	if g.sets--; g.sets == 0 {
		delete(p.groups, g.key)
	}
	last := len(p.members) - 1
	p.members[m.poolPos], p.members[last].poolPos = p.members[last], m.poolPos
	p.members = slices.Delete(p.members, last, last+1)
	if last == 0 {
		i := int(p.byName)
		tree.sorted = slices.Delete(tree.sorted, i, i+1)
		tree.renumber(i)
	}
}

// best returns the ready set with the best claim, or nil.
func (tree *poolTree) best() *TaskSetManager {
	if len(tree.ready) == 0 {
		return nil
	}
	return tree.ready[0].owner.ready[0].owner.best
}

// inOrder returns the sets that pass the filter, best claim first.
func (tree *poolTree) inOrder(queue []*TaskSetManager, filter func(*TaskSetManager) bool) []*TaskSetManager {
	for _, p := range slices.SortedFunc(slices.Values(tree.sorted), byRank) {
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
	r.class, r.serial = 1, p.byName
	if p.load < p.config.MinShare {
		r.class, per = 0, p.config.MinShare
	}
	// Floats that are not negative order as their bits do.
	r.claim = int64(math.Float64bits(float64(p.load) / float64(per)))
	if p.policy.shareByCores {
		r.tie = p.servedAt
	}
}

func (m *TaskSetManager) rankInto(r *rank) {
	r.class, r.claim, r.serial = ^int64(m.spec.Priority), int64(m.load), m.submission
	r.tie = int64(m.spec.Stage)
	switch {
	case m.group.pool.config.Mode == FIFO:
		r.claim = int64(m.spec.Job)
	case m.load == 0 && m.s.policy.shareByCores:
		// Taking turns keeps a set from starving where there are more sets than cores.
		r.tie = m.servedAt
	}
}

func (tree *poolTree) nextTurn() int64 {
	tree.turns++
	return tree.turns
}

func (m *TaskSetManager) addLoad(load int) {
	p, turn := m.group.pool, m.s.pools.nextTurn()
	m.load, m.servedAt = m.load+load, turn
	if p.load += load; load > 0 || p.load == 0 {
		p.servedAt = turn
	}
}

// refresh puts the set where it now belongs in the heaps.
func (m *TaskSetManager) refresh() {
	tree := &m.s.pools
	if !tree.policy.rerank {
		return
	}
	ready := !m.aside && m.ready()
	if ready && m.node.pos >= 0 && tree.readySets == 1 {
		if tree.stale == nil {
			tree.stale = m
		}
		return
	}
	if stale := tree.stale; stale != nil {
		tree.stale = nil
		tree.place(stale, true)
	}
	tree.place(m, ready)
}

func (tree *poolTree) place(m *TaskSetManager, ready bool) {
	g := m.group
	tree.readySets -= len(g.ready)
	g.place(m, ready)
	tree.readySets += len(g.ready)
	tree.refresh(g)
}

// place updates a set's position, and with it the group's best set and rank.
func (g *needGroup) place(m *TaskSetManager, ready bool) {
	if other := g.climber; other != nil && other != m {
		other.node.rank = g.climbedTo
		g.ready.update(&other.node)
	}
	g.climber, g.best = nil, nil
	r := &g.climbedTo
	m.rankInto(r)
	switch {
	case !ready:
		g.ready.remove(&m.node)
	case m.node.pos < 0 || m.node.rank.before(r):
		m.node.rank = *r
		g.ready.update(&m.node)
	case r.before(&m.node.rank):
		g.climber = m
	}
	switch {
	case g.climber != nil && r.before(&g.ready[0].rank):
		g.best, g.node.rank = m, *r
	case len(g.ready) > 0:
		g.best, g.node.rank = g.ready[0].owner, g.ready[0].rank
	}
}

func (tree *poolTree) refresh(g *needGroup) {
	p := g.pool
	if !g.aside && len(g.ready) > 0 {
		p.ready.update(&g.node)
	} else {
		p.ready.remove(&g.node)
	}
	if len(p.ready) > 0 {
		p.rankInto(&p.node.rank)
		tree.ready.update(&p.node)
	} else {
		tree.ready.remove(&p.node)
	}
}
