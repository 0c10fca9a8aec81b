package scheduler

import (
	"math"
	"time"
)

// A task that is retried without end, and fails at once each time, would keep a
// core and the driver busy for ever. So after promptRetries it waits firstBackoff,
// and twice as long after each further failure.
const (
	endlessAttempts = math.MaxInt32
	promptRetries   = 5
	firstBackoff    = 100 * time.Millisecond
	longestBackoff  = time.Minute
)

// retryWait returns how long a task, or a gang, is held back after its nth counted failure.
func (s *TaskScheduler) retryWait(set *TaskSet, failures int) time.Duration {
	if set.RetryDelay > 0 || set.MaxAttempts < endlessAttempts || failures <= promptRetries || !s.policy.backOff {
		return max(set.RetryDelay, 0)
	}
	const pastLongest = 20 // doublings
	return min(firstBackoff<<min(failures-promptRetries-1, pastLongest), longestBackoff)
}
