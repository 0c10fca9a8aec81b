package scheduler

import "slices"

// Any share at all entitles a starved set to a reservation for its first task. A
// user with a hundred wide sets would thus get room ahead of all others, whatever
// it held already.

// rivalKey is what sets have in common that wait for the same kinds of room.
type rivalKey struct {
	pool      *Pool
	priority  int
	memory    bool
	resources string // their names
}

func (m *TaskSetManager) sharesByUser() bool { return m.pool.users > 1 && m.pool.config.Mode == FAIR }

func (m *TaskSetManager) rivalKey() rivalKey {
	return rivalKey{m.pool, m.spec.Priority, m.need.memory > 0, m.need.resourceNames()}
}

// withinUserShares drops the starved sets whose user, counting what its earlier
// sets are owed, is ahead of another who waits and could use the same room.
func (s *TaskScheduler) withinUserShares(starved []*TaskSetManager) []*TaskSetManager {
	if !slices.ContainsFunc(starved, (*TaskSetManager).sharesByUser) {
		return starved
	}
	poorest, allAlike := map[rivalKey]*TaskSetManager{}, true
	for _, m := range s.contenders.sets {
		if !m.wantsRoom() {
			continue
		}
		allAlike = allAlike && m.shared == starved[0].shared && !m.spec.Gang
		if key := m.rivalKey(); m.sharesByUser() && (poorest[key] == nil || m.user.load < poorest[key].user.load) {
			poorest[key] = m
		}
	}
	if allAlike { // a slot suits them all, and the ranking deals it out fairly
		return nil
	}
	owed := map[*user]int{}
	return slices.DeleteFunc(starved, func(m *TaskSetManager) bool {
		own := m.rivalKey()
		for _, key := range []rivalKey{own, {own.pool, own.priority, true, ""}, {own.pool, own.priority, false, ""}} {
			// The margin of a task keeps a reservation from lapsing each time that one of the rival's ends.
			if rival := poorest[key]; rival != nil && rival.user != m.user && rival.user.load+rival.nextLoad() < m.user.load+owed[m.user] {
				return true
			}
		}
		owed[m.user] += m.starving.owed * m.need.cpus
		return false
	})
}
