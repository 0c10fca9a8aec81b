package session

import "time"

const (
	// roundTripSamples is how many of the latest heartbeats count. Their least is taken, since load and
	// bulk data only ever add to a measurement.
	roundTripSamples = 32
	// firstSamples are taken one after another.
	firstSamples = 4
	// nearRoundTrip is up to where a round trip counts as none. The usual queue covers it.
	nearRoundTrip = 3 * time.Millisecond
)

// roundTripMeter measures the time from a heartbeat to its answer.
type roundTripMeter struct {
	samples [roundTripSamples]time.Duration
	count   int
	// estimate is 0 for a driver that is near, or that does not take part.
	estimate time.Duration
}

func (m *roundTripMeter) add(sample time.Duration) {
	m.samples[m.count%roundTripSamples] = sample
	m.count++
	for _, other := range m.samples[:min(m.count, roundTripSamples)] {
		sample = min(sample, other)
	}
	if m.estimate = sample.Round(time.Millisecond); sample <= nearRoundTrip {
		m.estimate = 0
	}
}
