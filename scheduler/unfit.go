package scheduler

import (
	"math"
	"slices"
)

// A set is unfit when the cluster could not run it even if it were idle: its
// tasks are too large for the executors or for its pool's MaxShare,
// its gang has too many members, its required hosts are
// absent, or no executor will stay for its Estimate. Rounds and checks never
// look at an unfit set. It returns to the ranking when it changes itself, or
// when executors that join or stop draining have brought the slots it lacked.

// markIfUnfit takes a ready set out of scheduling if it is unfit, and says whether it did.
func (m *TaskSetManager) markIfUnfit() bool {
	m.slotsLacking = m.launchesTogether() - m.usable().slots
	if m.exceedsMaxShare() {
		m.slotsLacking = math.MaxInt // no executor helps
	}
	if m.slotsLacking <= 0 {
		return false
	}
	m.leaveWaitlists()
	m.s.pools.update(m, false)
	m.s.unfit.add(unfitList, m)
	m.updateContender(false)
	return true
}

// reviveUnfit counts an executor that has begun to take work toward what each
// unfit set lacks. Executors that left meanwhile are not subtracted, so a set may
// be revived too soon; it is then found unfit again.
func (s *TaskScheduler) reviveUnfit(e *executor) {
	for _, m := range slices.Backward(s.unfit) {
		if m.slotsLacking -= m.idleSlots(s.wake.latest, e); m.slotsLacking <= 0 {
			m.refresh()
		}
	}
}
