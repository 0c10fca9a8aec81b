package forecast

import (
	"slices"
	"time"
)

const (
	// keptLengths is how many of the latest lengths are kept one by one.
	keptLengths = 32
	// memory is about how many tasks the mean goes back, so that it follows tasks that grow longer.
	memory = 256
	// A task is a straggler once it has run this much longer than any of the kept ones.
	stragglerFactor, stragglerMargin = 1.2, 0.5
)

// A kind is the tasks of a job whose lengths say something about each other.
type kind struct {
	// stage is a stage's name, and empty for a job that has none.
	stage string
	// estimated says that their user has given each an estimate. Their lengths are then kept as multiples
	// of it, so that a task of "2h" is still expected to take twice as long as one of "1h".
	estimated bool
}

// History is how long the tasks of one job have taken. The zero value is empty.
type History struct {
	kinds map[kind]*lengths
	// latest is the kind that was used last, which spares a look-up for most results.
	latest     *lengths
	latestKind kind
	// all is in seconds, and serves as the guess for a stage that has not run yet.
	all lengths
}

type lengths struct {
	count  int
	mean   float64
	latest [keptLengths]float32
}

func (l *lengths) add(length float64) {
	l.latest[l.count%keptLengths] = float32(length)
	l.count++
	l.mean += (length - l.mean) / float64(min(l.count, memory))
}

// Add notes a task that has run to its end. estimate is 0 if it had none.
func (h *History) Add(stage string, estimate, took time.Duration) {
	if key := (kind{stage, estimate > 0}); h.latest == nil || h.latestKind != key {
		if h.kinds == nil {
			h.kinds = map[kind]*lengths{}
		}
		if h.kinds[key] == nil {
			h.kinds[key] = new(lengths)
		}
		h.latest, h.latestKind = h.kinds[key], key
	}
	seconds := float64(took) * 1e-9
	if h.all.add(seconds); estimate > 0 {
		seconds /= estimate.Seconds()
	}
	h.latest.add(seconds)
}

// An expectation is what is known of the length of one task, in seconds.
type expectation struct {
	// of is nil if nothing is known. Its values are multiples of unit.
	of   *lengths
	unit float64
	// guessed says that no task of its kind has ended, and that it has no estimate.
	guessed bool
}

// asEstimated is what is expected of tasks with estimates until one has ended.
var asEstimated = lengths{count: 1, mean: 1, latest: [keptLengths]float32{1}}

// expect may be called on a nil History.
func (h *History) expect(stage string, estimate time.Duration) expectation {
	var known *lengths
	if h != nil {
		known = h.kinds[kind{stage, estimate > 0}]
	}
	switch {
	case estimate > 0 && known != nil:
		return expectation{of: known, unit: estimate.Seconds()}
	case estimate > 0:
		return expectation{of: &asEstimated, unit: estimate.Seconds()}
	case known != nil:
		return expectation{of: known, unit: 1}
	case h != nil && h.all.count > 0:
		return expectation{of: &h.all, unit: 1, guessed: true}
	}
	return expectation{}
}

// Mean is how many seconds a task is expected to take, or 0 if there is no telling.
func (h *History) Mean(stage string, estimate time.Duration) float64 {
	if e := h.expect(stage, estimate); e.of != nil && !e.guessed {
		return e.mean()
	}
	return 0
}

func (e expectation) mean() float64 { return e.of.mean * e.unit }

// rest is how much longer a task will take that has run for some time: the mean of what was left at
// that point of the tasks that took longer. If none did, nobody knows. A straggler is then taken to
// hold its cores for as long again as it is overdue.
func (e expectation) rest(elapsed float64) (rest float64, straggles bool) {
	kept := e.of.latest[:min(e.of.count, keptLengths)]
	var sum, longer float64
	for _, length := range kept {
		if left := float64(length)*e.unit - elapsed; left > 0 {
			sum, longer = sum+left, longer+1
		}
	}
	if longer > 0 {
		return sum / longer, false
	}
	longest := float64(slices.Max(kept)) * e.unit
	if elapsed < longest*stragglerFactor+stragglerMargin {
		return 0, false
	}
	return elapsed - longest, true
}
