package digest

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster/muster/actors/driver/internal/web/exact"
	"github.com/muster/muster/messages"
)

// An attempt is a straggler if it takes so many times the median, and long enough to matter.
const (
	stragglerFactor   = 3
	shortestStraggler = 100 * time.Millisecond
)

// Analysis is what stands out among a job's attempts.
type Analysis struct {
	// TasksRead counts the results that the rest is drawn from.
	TasksRead uint64            `json:"tasks_read"`
	Attempts  uint64            `json:"attempts"`
	Retries   uint64            `json:"retries"`
	Copies    uint64            `json:"copies"`
	Preempted uint64            `json:"preempted"`
	Locality  map[string]uint64 `json:"locality"`
	// The durations, in seconds, are those of the attempts that succeeded.
	Median    float64 `json:"median"`
	P95       float64 `json:"p95"`
	Histogram []Bin   `json:"histogram"`
	// StragglerSeconds is the length from which an attempt is a straggler.
	StragglerSeconds float64 `json:"straggler_seconds"`
	Slowest          []Slow  `json:"slowest"`
	Causes           []Cause `json:"causes"`
	Hosts            []Host  `json:"hosts"`
}

// Slow is one of the longest attempts.
type Slow struct {
	Bar
	Host      string `json:"host"`
	Args      string `json:"args"`
	Straggler bool   `json:"straggler"`
	// Median is that of the job, or of the attempt's stage.
	Median float64 `json:"median"`
}

type slow struct {
	span
	args string
	// named is false while args has yet to be looked up.
	named bool
}

// withSlow keeps the longest few, longest first. The length of a lost attempt says nothing about its task.
func (d *Digest) withSlow(slowest []slow, s *span, input []byte) []slow {
	at := len(slowest)
	for at > 0 && slowest[at-1].length() < s.length() {
		at--
	}
	if at == listed || s.outcome == Lost || s.outcome == Skipped {
		return slowest
	}
	return slices.Insert(slowest[:min(len(slowest), listed-1)], at, slow{*s, d.labelOf(input), input != nil})
}

// medianFor is the length of the attempts that one is compared with: those of its stage, if it has one.
func (d *Digest) medianFor(s *span) float64 {
	if stage := d.stageAt(s.index); stage != nil {
		return stage.durations.median()
	}
	return d.durations.median()
}

func stragglerSeconds(median float64) float64 {
	return max(stragglerFactor*median, shortestStraggler.Seconds())
}

func (d *Digest) straggles(s *span) bool {
	median := d.medianFor(s)
	return median > 0 && s.outcome != Lost && s.length().Seconds() >= stragglerSeconds(median)
}

func (d *Digest) labelOf(encoded []byte) string {
	var input messages.TaskInput
	_ = input.Unmarshal(encoded) // a garbled task is named by its number alone
	return exact.Label(cmp.Or(input.Node, new(messages.Node)).ID, input.Args, d.graph != nil)
}

// Analysis sums the job up. inputOf finds the input of an attempt that was recorded without it.
func (d *Digest) Analysis(running []Live, now time.Time, inputOf func(index uint64) []byte) Analysis {
	a := Analysis{
		TasksRead: d.tasks, Attempts: d.attempts, Retries: d.retries, Copies: d.copies, Preempted: d.preempted, Locality: map[string]uint64{},
		Median: d.durations.quantile(0.5), P95: d.durations.quantile(0.95), Histogram: d.durations.bins(),
		Slowest: []Slow{}, Causes: d.failures.largest(), Hosts: d.failingHosts(),
	}
	a.StragglerSeconds = stragglerSeconds(a.Median)
	for n, count := range d.near {
		a.Locality[nearness(n).String()] = count
	}
	for i := range d.slowest {
		if s := &d.slowest[i]; !s.named {
			s.args, s.named = d.labelOf(inputOf(s.index)), true
		}
	}
	slowest := slices.Clone(d.slowest)
	for i, s := range d.liveSpans(running, now) {
		slowest = d.withSlow(slowest, &s, running[i].Input)
	}
	for _, s := range slowest {
		a.Slowest = append(a.Slowest, Slow{d.bar(&s.span), d.lanes[s.lane].host, s.args, d.straggles(&s.span), d.medianFor(&s.span)})
	}
	return a
}
