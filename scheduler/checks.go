package scheduler

import (
	"slices"
	"time"
)

// check does the work that is due once in each Config.CheckInterval.
func (s *TaskScheduler) check(now time.Duration, out *Decisions) {
	s.CheckSpeculation(now, out)
	s.CheckUnschedulable(now, out)
	s.classifySpeeds()
	s.sizeHeadroom(now)
	for _, m := range slices.Backward(s.watched) {
		s.visits++
		switch {
		case m.partlyAdopted():
			m.checkAdopted(now, out)
		case !m.mayStraggle():
			s.watched.remove(watchedList, m)
		}
	}
	if s.policy.reserve {
		s.reserve(now)
	}
	s.preemption.ask()
}

// watch has the checks look at a set in which time alone may make something
// due: a straggler, or a gang that stays partly adopted. It follows each launch
// and end. A check stops watching a set in which nothing can become due before
// the next of those, so that checks cost nothing for sets that only wait.
func (m *TaskSetManager) watch() {
	if (m.spec.Speculate || m.spec.Gang) && m.live {
		m.s.watched.add(watchedList, m)
	}
}
