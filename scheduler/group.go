package scheduler

import "time"

// group is the sets that are the stages of one job. They have one rank, made of
// the group's load, and only one of them, the leader, stands in their user's heap.
// So a launch moves one node there, however many stages are ready.
type group struct {
	id      SetID
	members setList
	// ready holds the members that would be in the ranking if they were sets of their
	// own, by their most urgent tasks. The leader is its top, or nil while the group is held.
	ready  rankHeap[*TaskSetManager]
	leader *TaskSetManager
	// sleeper is the member that launched last under a LaunchGap. All sleep while it does.
	sleeper *TaskSetManager

	usage
	attempts     int
	submission   int64
	added        uint32  // tasks; it wraps, which only disturbs ties
	due          float64 // see computeShares
	plannedTasks int     // that have been promised room, or have booked some in the plan that is being made
	losses       lossRecord
	rerankMark
}

// membership is a set's part in its group.
type membership struct {
	node rankNode[*TaskSetManager] // in group.ready
	// listedBelow bounds the indexes in the pending lists; see moveHorizon.
	listedBelow int32
	// passedOver says that a round has had no room for it since it last launched.
	passedOver bool
}

// joinGroup makes a new set a member, and gives it the settings that all members share.
func (s *TaskScheduler) joinGroup(m *TaskSetManager) {
	g := s.groups[m.spec.Group]
	if g == nil {
		g = &group{id: m.spec.Group, submission: m.submission, usage: usage{servedAt: m.servedAt}}
		s.groups[g.id] = g
	} else {
		first := g.members[0]
		m.spec.User, m.spec.Job, m.spec.Stage = first.spec.User, first.spec.Job, first.spec.Stage
		m.spec.takeShared(&first.spec)
		m.claiming.arrivedAt = first.claiming.arrivedAt
	}
	m.group, m.member = g, membership{node: newRankNode(m), listedBelow: MaxTasks}
	g.members.add(groupList, m)
}

// takeShared copies what Update changes for a whole group, and says whether anything differed.
func (set *TaskSet) takeShared(from *TaskSet) (changed bool) {
	changed = set.Pool != from.Pool || set.Priority != from.Priority || set.Preemptible != from.Preemptible ||
		set.MaxRunning != from.MaxRunning || set.LaunchGap != from.LaunchGap
	set.Pool, set.Priority, set.Preemptible = from.Pool, from.Priority, from.Preemptible
	set.MaxRunning, set.LaunchGap = from.MaxRunning, from.LaunchGap
	return changed
}

// leaveGroup follows the removal of a member.
func (s *TaskScheduler) leaveGroup(m *TaskSetManager) {
	g := m.group
	if g.members.remove(groupList, m); len(g.members) == 0 {
		delete(s.groups, g.id)
		return
	}
	if m.spec.MaxRunning > 0 { // its last attempt may have been what held the others
		s.wake.noteUnblocked(g.members[0])
	}
	if g.sleeper == m {
		if g.sleeper = nil; m.sleeping { // its timer goes with it
			g.members[0].sleep(m.wakesAt)
			g.members[0].refresh()
		}
	}
}

// update gives all members the shared settings of set at once, so that they are never in two pools.
func (g *group) update(now time.Duration, set *TaskSet) {
	if probe := g.members[0].spec; !probe.takeShared(set) {
		return
	}
	for _, m := range g.members {
		m.leaveScheduling()
	}
	for _, m := range g.members {
		old := m.spec
		m.spec.takeShared(set)
		m.applySettings(now, &old)
	}
	for _, m := range g.members {
		m.refresh()
	}
}

// held says whether the group's MaxRunning or LaunchGap stops all its launches.
func (g *group) held() bool { return g.asleep() || g.members[0].capped() }

func (g *group) asleep() bool { return g.sleeper != nil && g.sleeper.sleeping }

// mayHaveWork says whether some member could launch. A policy that does not re-rank keeps no track of that.
func (g *group) mayHaveWork() bool {
	return !g.held() && (len(g.ready) > 0 || g.waitlisted > 0 || !g.members[0].s.policy.rerank)
}

// elect follows a change of a member, and returns the set whose place in the user's heap must follow.
func (g *group) elect(m *TaskSetManager, ranked bool) (_ *TaskSetManager, inHeap bool) {
	if ranked {
		m.member.node.rank = m.stageRank()
		g.ready.update(&m.member.node)
	} else {
		g.ready.remove(&m.member.node)
	}
	var leader *TaskSetManager
	if len(g.ready) > 0 && !g.held() {
		leader = g.ready[0].owner
	}
	old := g.leader
	switch g.leader = leader; {
	case leader == nil && old == nil:
		return m, false
	case leader == nil:
		return old, false
	case old != nil && old != leader:
		m.s.pools.place(old, false)
	}
	return leader, true
}

// stageRank orders the members of a group.
func (m *TaskSetManager) stageRank() rank {
	return rank{usage: int64(m.nextKey())}
}

// jobLoad is the load of the set's group, or its own if it has none.
func (m *TaskSetManager) jobLoad() int {
	if m.group != nil {
		return m.group.load
	}
	return m.load
}

// plannedJobLoad adds what a preemption plan expects.
func (m *TaskSetManager) plannedJobLoad() int {
	if m.group != nil {
		return m.group.load + m.group.planned
	}
	return m.load + m.claiming.planned
}

// jobAttempts counts the attempts that MaxRunning bounds.
func (m *TaskSetManager) jobAttempts() int {
	if m.group != nil {
		return m.group.attempts
	}
	return len(m.attempts)
}

// jobSubmission names the job among all that were ever submitted.
func (m *TaskSetManager) jobSubmission() int64 {
	if m.group != nil {
		return m.group.submission
	}
	return m.submission
}

// jobID is the set's Group, or its own id if it has none.
func (m *TaskSetManager) jobID() SetID {
	if m.group != nil {
		return m.group.id
	}
	return m.spec.ID
}

func (m *TaskSetManager) jobLosses() *lossRecord {
	if m.group != nil {
		return &m.group.losses
	}
	return &m.claiming.losses
}

func (m *TaskSetManager) sameJob(other *TaskSetManager) bool {
	return m == other || m.group != nil && m.group == other.group
}

// asleep says whether the set waits for a launch gap, its own or its group's, or a gang for its retry delay.
func (m *TaskSetManager) asleep() bool { return m.sleeping || m.group != nil && m.group.asleep() }
