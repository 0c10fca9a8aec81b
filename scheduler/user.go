package scheduler

// user is the sets that one user has in one pool. It stands between the two in
// the ranking, so that users share a FAIR pool before their sets do. Under
// PolicySpark all the sets of a pool have the same user.
type user struct {
	ready rankHeap[*TaskSetManager]
	best  *TaskSetManager // of the ready sets
	// When an attempt ends, its set's rank improves; usually the set wins the slot
	// back at once, and has its old rank again. To save moving it up the heap and
	// down again, the heap keeps the old rank, and the new one is noted here. That
	// is safe because best takes it into account, and it is written to the heap
	// before any other set of the user moves. In the same way, a set at its
	// MaxRunning that would enter at the top for one launch stays outside the heap.
	improved     *TaskSetManager
	improvedRank rank

	usage
	userKey
	node rankNode[*user]
	sets int
	due  float64 // see computeShares
	rerankMark
	rerankedGroups rerankLog[*group]
}

type userKey struct {
	pool *Pool
	name string
}

// usage is what ranks a pool or a user.
type usage struct {
	load     int
	servedAt int64 // the sequence number of its last launch, or of the end that left it with no load
	planned  int   // what a preemption plan adds to the load, while it is being made
}

func (u *usage) add(load int, turn int64) {
	if u.load += load; load > 0 || u.load == 0 {
		u.servedAt = turn
	}
}

// joinUser gives a set, which is about to join its pool's members, its user.
func (tree *poolTree) joinUser(m *TaskSetManager) {
	p := m.pool
	key := userKey{pool: p}
	if tree.policy.shareByUser {
		key.name = m.spec.User
	}
	u := tree.users[key]
	if u == nil {
		if p.users == 1 {
			p.rankUser(p.members[0].user)
		}
		u = &user{userKey: key, usage: usage{servedAt: m.servedAt}}
		u.node = newRankNode(u)
		tree.users[key] = u
		p.users++
	}
	m.user = u
	u.sets++
}

func (tree *poolTree) leaveUser(m *TaskSetManager) {
	u := m.user
	if u.sets--; u.sets == 0 {
		delete(tree.users, u.userKey)
		u.pool.ready.remove(&u.node)
		u.pool.users--
	}
}

// rankFor returns the user's rank on behalf of one of its sets. Priority counts
// across users, and so does the order of a FIFO pool.
func (u *user) rankFor(set *rank) rank {
	if u.pool.config.Mode == FIFO {
		return *set
	}
	return rank{class: set.class, usage: int64(u.load), tie: u.servedAt} // no two users have the same tie
}

// rankUser follows a change of a user's load or best set.
func (p *Pool) rankUser(u *user) {
	switch u.best {
	case nil:
		p.ready.remove(&u.node)
	case u.improved:
		u.node.rank = u.rankFor(&u.improvedRank)
		p.ready.update(&u.node)
	default:
		u.node.rank = u.rankFor(&u.best.node.rank)
		p.ready.update(&u.node)
	}
	if p.best = nil; len(p.ready) > 0 {
		p.best = p.ready[0].owner.best
	}
}

func (u *user) readySets() int {
	if u.improved != nil && u.improved.node.pos < 0 {
		return len(u.ready) + 1
	}
	return len(u.ready)
}

func (u *user) update(m *TaskSetManager, ranked bool) {
	if other := u.improved; other != nil && other != m {
		other.node.rank = u.improvedRank
		u.ready.update(&other.node)
	}
	u.improved, u.best = nil, nil
	r := &u.improvedRank
	if m.group == nil { // saves a call in each decision
		m.rankAs(r, m.load, m.servedAt, m.submission)
	} else {
		m.rankInto(r)
	}
	switch {
	case !ranked:
		u.ready.remove(&m.node)
	case m.node.pos < 0 && len(u.ready) > 0 && r.before(&u.ready[0].rank):
		u.improved = m
	case m.node.pos < 0 || m.node.rank.before(r):
		m.node.rank = *r
		u.ready.update(&m.node)
	case r.before(&m.node.rank):
		u.improved = m
	}
	switch {
	case u.improved != nil && r.before(&u.ready[0].rank):
		u.best = m
	case len(u.ready) > 0:
		u.best = u.ready[0].owner
	}
}
