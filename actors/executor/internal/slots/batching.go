package slots

import "time"

const (
	// refillTime is what the driver takes to answer a report with more tasks.
	refillTime = time.Millisecond
	// reportTime is what a report costs the executor and the driver together.
	reportTime = 100 * time.Microsecond
	// meanSamples is about how many attempts a movingMean reflects.
	meanSamples = 8
)

// movingMean is the mean duration of recent attempts.
type movingMean struct {
	mean    time.Duration
	samples int
}

func (m *movingMean) add(length time.Duration) {
	m.samples = min(m.samples+1, meanSamples)
	m.mean += (length - m.mean) / time.Duration(m.samples)
}

func (m *movingMean) times(count int) time.Duration { return time.Duration(count) * m.mean }

func (s *Slots) noteLength(ended *attempt, length time.Duration) {
	ended.job.duration.add(length)
	s.duration.add(length)
}

// notifyWhenDue decides whether to report an attempt's end now, or later with others, since a report costs
// more than a short task. It waits if the rest of the attempt's launch should end sooner than a report could
// be made. It also waits while the queue holds enough work to last until the driver can send more.
func (s *Slots) notifyWhenDue(ended *attempt, length time.Duration) {
	s.noteLength(ended, length)
	own := &ended.job.duration
	switch batchLive := *ended.batchLive; {
	case batchLive > 0 && own.samples == meanSamples && own.times(batchLive) <= reportTime:
		s.armSweep() // in case one of them is long
	case len(s.reports) >= len(s.queue) && s.duration.times(len(s.queue)) <= (refillTime+s.roundTrip)*time.Duration(s.busy):
		s.notifyOnce()
	}
}
