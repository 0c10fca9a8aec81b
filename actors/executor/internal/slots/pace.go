package slots

import "time"

const (
	// refillTime is what the driver takes to answer a report with more tasks.
	refillTime = time.Millisecond
	// reportTime is what a report costs the executor and the driver together.
	reportTime = 100 * time.Microsecond
	// recentLengths is about how many attempts a usualLength reflects.
	recentLengths = 8
)

// usualLength is a moving mean of the lengths of attempts.
type usualLength struct {
	mean    time.Duration
	samples int
}

func (u *usualLength) add(length time.Duration) {
	u.samples = min(u.samples+1, recentLengths)
	u.mean += (length - u.mean) / time.Duration(u.samples)
}

func (u *usualLength) times(count int) time.Duration { return time.Duration(count) * u.mean }

// pace decides when the end of an attempt is reported. A report costs more than a short task, so it
// waits until the queue is about to run dry, and for attempts that should end before it could be made.
func (s *Slots) pace(ended *attempt, length time.Duration) {
	own := &ended.job.usual
	own.add(length)
	s.usual.add(length)
	switch fellows := *ended.fellows; {
	case fellows > 0 && own.samples == recentLengths && own.times(fellows) <= reportTime:
		s.armSweep() // in case one of them is long
	case len(s.reports) >= len(s.queue) && s.usual.times(len(s.queue)) <= refillTime*time.Duration(len(s.running)):
		s.announce()
	}
}
