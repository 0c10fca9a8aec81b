package scheduler

import (
	"math"
	"time"
)

// A job of a few tasks that arrives at a full cluster waits for a long task to
// end, and must take whatever slot that leaves. While such jobs keep coming,
// large ones therefore leave a core free on a few executors: one for each recent
// small job, and at most one core in headroomOneIn, which bounds what they lose.
const (
	headroomOneIn    = 50
	headroomHalfLife = 5 * time.Minute
)

type headroom struct {
	cores     int
	smallJobs float64 // a count that decays
	countedAt time.Duration
}

// noteCompleted counts a set that would have fitted in the headroom.
func (s *TaskScheduler) noteCompleted(now time.Duration, m *TaskSetManager) {
	if tasks := m.tasks.count(); s.policy.headroom && m.group == nil && tasks > 0 && tasks*m.need.cpus <= s.cluster.cores/headroomOneIn {
		s.sizeHeadroom(now)
		s.headroom.smallJobs++
	}
}

func (s *TaskScheduler) sizeHeadroom(now time.Duration) {
	h := &s.headroom
	h.smallJobs *= math.Exp2(-float64(now-h.countedAt) / float64(headroomHalfLife))
	h.countedAt = now
	cores := min(int(h.smallJobs), s.cluster.cores/headroomOneIn)
	if cores < h.cores {
		s.wake.roundDue = true
	}
	h.cores = cores
}

// leavesHeadroom says whether the set passes over a free slot for the sake of
// small jobs to come. It does not if the free slots would end its wait, if its
// own tasks free slots quickly, or if it was promised to go first.
func (m *TaskSetManager) leavesHeadroom(now time.Duration, e *executor) bool {
	s := m.s
	if s.cluster.fastWithFreeCore > s.headroom.cores || e.speed.slow || e.offer.Cores != 1 {
		return false
	}
	if m.load == 0 || m.waiting <= s.cluster.freeFastCores || m.starving.held > 0 ||
		m.spec.Gang || m.spec.Require || m.spec.Priority > 0 || m.pool.config.Mode == FIFO || m.isIn(preemptibleList) {
		return false
	}
	if length := m.lengths.log; length.samples > 0 && length.mean <= max(s.speeds.logGuess, 0) {
		return false
	}
	s.reconsiderBy(now, never)
	return true
}
