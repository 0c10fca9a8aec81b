package scheduler

import "time"

// The queues of a distant executor hold more, since each result and the launch that answers it travel for longer.

// queuedRoundTrips is how many round trips of work are added behind each core. One of them is always on its
// way, and the rest covers reports that wait for each other. It stays below the two for which an executor
// keeps a queued task beyond the usual time.
const queuedRoundTrips = 1.25

// SetRoundTrip says how long a message to an executor and its answer take. It is 0 at first.
func (s *TaskScheduler) SetRoundTrip(id ExecutorID, roundTrip time.Duration) {
	if e := s.cluster.find(id); e != nil && e.roundTrip != roundTrip {
		e.roundTrip = roundTrip
		s.cluster.longestRoundTrip = max(s.cluster.longestRoundTrip, roundTrip)
		s.cluster.markChanged(e)
	}
}

// distantDepth is queueDepth for an executor with a round trip, given the depth without one. It may be a
// fraction, since tasks a little longer than the round trip need a successor on only some of the cores.
func (m *TaskSetManager) distantDepth(depth float64, roundTrip time.Duration) float64 {
	length := &m.lengths.short
	if length.mean > float64(m.s.cfg.QueuedWork+2*roundTrip) {
		return depth // the task behind one so long would be handed back
	}
	added := min(queuedRoundTrips*float64(roundTrip)/max(length.mean, 1), max(clusterQueue/float64(m.s.cluster.cores), deepQueue))
	return min(depth+added, m.provenDepth())
}
