package digest

import (
	"math"
	"time"
)

const (
	// perDoubling makes a bucket about 2% wide, which bounds the error of a quantile.
	perDoubling = 32
	// buckets reaches from a microsecond to 50 days.
	buckets = 42 * perDoubling
	maxBins = 36
)

// durations is a histogram on a logarithmic scale.
type durations struct {
	counts  [buckets]uint64
	seconds [buckets]float64
	total   uint64
	// knownMedian was right when total was knownAt.
	knownMedian float64
	knownAt     uint64
}

// Bin counts the attempts that took from From up to To seconds.
type Bin struct {
	From  float64 `json:"from"`
	To    float64 `json:"to"`
	Count uint64  `json:"count"`
}

func (d *durations) add(length time.Duration) {
	micros := max(float64(length)/1e3, 1)
	bucket := min(int(math.Log2(micros)*perDoubling), buckets-1)
	d.counts[bucket]++
	d.seconds[bucket] += length.Seconds()
	d.total++
}

func lowerBound(bucket int) float64 { return math.Exp2(float64(bucket)/perDoubling) / 1e6 }

// quantile is in seconds, and 0 if there is nothing to measure.
func (d *durations) quantile(q float64) float64 {
	rank, seen := uint64(math.Ceil(q*float64(d.total))), uint64(0)
	for bucket, count := range &d.counts {
		if seen += count; count > 0 && seen >= rank {
			return d.seconds[bucket] / float64(count)
		}
	}
	return 0
}

// median is quantile(0.5), but cheap to ask for again.
func (d *durations) median() float64 {
	if d.knownAt != d.total {
		d.knownMedian, d.knownAt = d.quantile(0.5), d.total
	}
	return d.knownMedian
}

// bins merges the buckets from the first to the last in use.
func (d *durations) bins() []Bin {
	bins := []Bin{}
	if d.total == 0 {
		return bins
	}
	low, high := 0, buckets-1
	for d.counts[low] == 0 {
		low++
	}
	for d.counts[high] == 0 {
		high--
	}
	width := (high-low)/maxBins + 1
	for first := low; first <= high; first += width {
		bin := Bin{From: lowerBound(first), To: lowerBound(first + width)}
		for _, count := range d.counts[first:min(first+width, buckets)] {
			bin.Count += count
		}
		bins = append(bins, bin)
	}
	return bins
}
