package digest

import (
	"slices"
	"strings"
	"time"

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
}

type slow struct {
	span
	args string
	// named is false while args has yet to be looked up.
	named bool
}

// withSlow keeps the longest few, longest first.
func withSlow(slowest []slow, s *span, input []byte) []slow {
	at := len(slowest)
	for at > 0 && slowest[at-1].length() < s.length() {
		at--
	}
	if at == listed {
		return slowest
	}
	return slices.Insert(slowest[:min(len(slowest), listed-1)], at, slow{*s, argsOf(input), input != nil})
}

func (d *Digest) stragglerSeconds() float64 {
	return max(stragglerFactor*d.durations.quantile(0.5), shortestStraggler.Seconds())
}

func (d *Digest) straggles(s *span) bool {
	return d.durations.total > 0 && s.length().Seconds() >= d.stragglerSeconds()
}

func argsOf(encoded []byte) string {
	var input messages.TaskInput
	_ = input.Unmarshal(encoded) // a garbled task is named by its number alone
	return Clip(strings.Join(input.Args, " "))
}

// Analysis sums the job up. inputOf finds the input of an attempt that was recorded without it.
func (d *Digest) Analysis(running []Live, now time.Time, inputOf func(index uint64) []byte) Analysis {
	a := Analysis{
		TasksRead: d.tasks, Attempts: d.attempts, Retries: d.retries, Copies: d.copies, Locality: map[string]uint64{},
		Median: d.durations.quantile(0.5), P95: d.durations.quantile(0.95), Histogram: d.durations.bins(),
		Slowest: []Slow{}, Causes: d.failures.largest(), Hosts: d.failingHosts(),
	}
	a.StragglerSeconds = d.stragglerSeconds()
	for n, count := range d.near {
		a.Locality[nearness(n).String()] = count
	}
	for i := range d.slowest {
		if s := &d.slowest[i]; !s.named {
			s.args, s.named = argsOf(inputOf(s.index)), true
		}
	}
	slowest := slices.Clone(d.slowest)
	for i, s := range d.liveSpans(running, now) {
		slowest = withSlow(slowest, &s, running[i].Input)
	}
	for _, s := range slowest {
		a.Slowest = append(a.Slowest, Slow{s.bar(), d.lanes[s.lane].host, s.args, d.straggles(&s.span)})
	}
	return a
}
