// Package stats holds the numbers that the driver counts for its page and its metrics.
package stats

import (
	"strings"
	"time"
)

// Pools past this many share one label, since any user can name a new one.
const (
	maxPoolLabels = 64
	otherPools    = "(other)"
)

// Pulse is the cluster at one moment.
type Pulse struct {
	Executors, Cores, CoresUsed int
	// Ended counts tasks since the driver's start.
	Ended
	// Jobs has the ids of the unfinished jobs that have started.
	Jobs []uint64
}

// StateLost is the state of an executor that vanished.
const StateLost = "lost"

// Totals counts events since the driver's start. They are plain numbers, cheap enough to update
// for every task, and become metrics only when scraped.
type Totals struct {
	Pools map[string]Ended
	// Localities counts the attempts of tasks that had a preference.
	Localities     map[string]uint64
	LostExecutors  uint64
	Delay, Commits Histogram
}

// Ended counts tasks that have a result, and sums up how long they ran.
type Ended struct {
	Succeeded, Failed               uint64
	SucceededSeconds, FailedSeconds float64
}

// Add adds other tasks.
func (e *Ended) Add(other *Ended) {
	e.Succeeded, e.Failed = e.Succeeded+other.Succeeded, e.Failed+other.Failed
	e.SucceededSeconds, e.FailedSeconds = e.SucceededSeconds+other.SucceededSeconds, e.FailedSeconds+other.FailedSeconds
}

// PoolLabel is the label of a pool among those that are in use.
func PoolLabel[V any](used map[string]V, pool string) string {
	pool = strings.ToValidUTF8(pool, "?")
	if _, known := used[pool]; !known && len(used) >= maxPoolLabels {
		return otherPools
	}
	return pool
}

// The bounds of a Histogram's buckets start at firstBound and double, to about 13 seconds.
const (
	firstBound   = 100 * time.Microsecond
	boundedCount = 18
)

// Histogram counts durations. The zero value is empty.
type Histogram struct {
	counts  [boundedCount + 1]uint64
	seconds float64
}

// Observe adds a duration.
func (h *Histogram) Observe(d time.Duration) {
	bucket := 0
	for bucket < boundedCount && d > firstBound<<bucket {
		bucket++
	}
	h.counts[bucket]++
	h.seconds += float64(d) * 1e-9
}

// Cumulative is the histogram in Prometheus's terms.
func (h *Histogram) Cumulative() (count uint64, sum float64, buckets map[float64]uint64) {
	buckets = map[float64]uint64{}
	for bucket, n := range h.counts[:boundedCount] {
		count += n
		buckets[(firstBound << bucket).Seconds()] = count
	}
	return count + h.counts[boundedCount], h.seconds, buckets
}
