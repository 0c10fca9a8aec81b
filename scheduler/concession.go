package scheduler

import (
	"slices"
	"time"
)

// concession is room beside cores that a set has given up for another's share. Rounds rank by
// cores, and would hand it back each time that a task of the winner ends, only for it to be
// preempted again. So while the set has the load that it kept, and the winner less than it won,
// the set leaves to the winner any slot that both could use.
type concession struct {
	winner    *TaskSetManager
	kept, won int
}

// concede records a concession at the loads that the plan leads to.
func (m *TaskSetManager) concede(to *TaskSetManager) {
	c := &m.claiming
	to.claiming.conceded = slices.DeleteFunc(to.claiming.conceded, func(old concession) bool { return old.winner == m })
	c.conceded = slices.DeleteFunc(c.conceded, func(old concession) bool { return old.winner == to || !old.winner.live })
	c.conceded = append(c.conceded, concession{to, m.load + c.planned, to.load + to.claiming.planned})
}

// standsBack says whether a concession keeps the set off an executor.
func (m *TaskSetManager) standsBack(now time.Duration, e *executor) bool {
	for _, c := range m.claiming.conceded {
		w := c.winner
		if m.load >= c.kept && w.load < c.won && !w.keepsConcession() && w.wantsRoom() && !m.outranks(w) && !w.atMaxShare() &&
			e.offer.fits(w.need) && w.wantsHost(e) && w.unsuitable(now, e) == "" && !w.isReservedAgainst(e) {
			m.s.reconsiderBy(now, never)
			return true
		}
	}
	return false
}

// owesWinner says whether the set has all that it kept while a winner still lacks what it won.
// If it then preempted for a share of its own, it would only lose that attempt to the winner.
func (m *TaskSetManager) owesWinner() bool {
	return slices.ContainsFunc(m.claiming.conceded, func(c concession) bool {
		return m.load+m.claiming.planned >= c.kept && c.winner.load < c.won && c.winner.wantsRoom()
	})
}

// keepsConcession says whether the set has all that it kept beside a winner that still has
// tasks. It is then not starved, whatever its share of cores.
func (m *TaskSetManager) keepsConcession() bool {
	return slices.ContainsFunc(m.claiming.conceded, func(c concession) bool { return m.load >= c.kept && c.winner.wantsRoom() })
}

func (m *TaskSetManager) isReservedAgainst(e *executor) bool {
	return e.promiseTo(m) < 0 && (e.breaksPromises(m.need, m.outranks) || e.hold.set != nil && e.hold.blocks(m, &e.offer))
}
