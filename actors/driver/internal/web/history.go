package web

import (
	"cmp"
	"context"
	"math"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/service"
	"github.com/muster/muster/actors/driver/internal/stats"
	"github.com/muster/muster/actors/driver/internal/web/digest"
)

const (
	sampleInterval = time.Second
	keptSamples    = int(24 * time.Hour / sampleInterval)
	// maxPoints bounds the points of a chart.
	maxPoints    = 300
	defaultReach = 5 * time.Minute
	// busyRate is the tasks per second from which the driver has no time to spare for pages.
	busyRate = 10_000
)

// point is the means over one step of a chart; Succeeded and Failed are per second.
type point struct {
	Cores     float32 `json:"cores"`
	CoresUsed float32 `json:"cores_used"`
	Succeeded float32 `json:"succeeded"`
	Failed    float32 `json:"failed"`
}

// history remembers a day of pulses.
type history struct {
	mu     sync.Mutex
	latest stats.Pulse
	at     time.Time
	// samples is a ring, and taken counts all that it has held.
	samples []point
	taken   int
	// lastRate is the tasks that ended per second in the latest interval.
	lastRate float64
}

func (s *Server) sample(ctx context.Context) {
	ticker := time.NewTicker(sampleInterval)
	defer ticker.Stop()
	for {
		pulse, err := service.Ask(ctx, s.Service, (*control.Control).Pulse)
		if err != nil {
			return
		}
		s.history.add(time.Now(), pulse)
		if s.Local {
			s.readAhead(ctx, pulse.Jobs)
		}
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}

// readAhead digests attempts before a local run's store forgets them.
func (s *Server) readAhead(ctx context.Context, jobs []uint64) {
	if len(jobs) > keptDigests {
		return // they would only push each other out
	}
	for _, id := range jobs {
		if job := s.Service.Store.Job(id); job != nil {
			_ = s.withDigest(ctx, job, func(*digest.Digest, bool) {}) // a page that asks is told
		}
	}
}

func (h *history) add(now time.Time, p stats.Pulse) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.samples) < keptSamples {
		h.samples = append(h.samples, point{})
	}
	h.samples[h.taken%keptSamples] = point{Cores: float32(p.Cores), CoresUsed: float32(p.CoresUsed)}
	h.taken++
	if elapsed := now.Sub(h.at).Seconds(); h.taken > 1 && elapsed > 0 {
		succeeded, failed := float64(p.Succeeded-h.latest.Succeeded), float64(p.Failed-h.latest.Failed)
		h.spread(succeeded, p.SucceededSeconds-h.latest.SucceededSeconds, elapsed, func(at *point) *float32 { return &at.Succeeded })
		h.spread(failed, p.FailedSeconds-h.latest.FailedSeconds, elapsed, func(at *point) *float32 { return &at.Failed })
		h.lastRate = (succeeded + failed) / elapsed
	}
	h.latest, h.at = p, now
}

// spread counts tasks that have just ended over the samples in which they ran. Eight tasks of 25 s
// are 0.32 a second all along, and not 8 in one second and none in the others.
func (h *history) spread(tasks, seconds, interval float64, series func(*point) *float32) {
	if tasks == 0 {
		return
	}
	samples := max(math.Round(seconds/tasks/sampleInterval.Seconds()), 1)
	rate := tasks / (interval + (samples-1)*sampleInterval.Seconds())
	for back := range min(int(samples), len(h.samples)) {
		*series(&h.samples[(h.taken-1-back)%keptSamples]) += float32(rate)
	}
}

// busy reports whether tasks ended fast in the last sample, or have since.
func (h *history) busy(now time.Time, p stats.Pulse) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.taken == 0 {
		return false
	}
	since := float64(p.Succeeded+p.Failed) - float64(h.latest.Succeeded+h.latest.Failed)
	return h.lastRate > busyRate || since > busyRate*max(now.Sub(h.at), sampleInterval/10).Seconds()
}

type overview struct {
	Now       time.Time `json:"now"`
	Local     bool      `json:"local"`
	Executors int       `json:"executors"`
	Cores     int       `json:"cores"`
	CoresUsed int       `json:"cores_used"`
	// Busy asks pages to refresh less often.
	Busy bool `json:"busy"`
	// Rate is the tasks that ended per second, over the last few.
	Rate float32 `json:"rate"`
	// Points are Step seconds apart, and the last is now.
	Step   float64 `json:"step"`
	Points []point `json:"points"`
	// SecondsLeft has the estimates of the jobs that have one, by id.
	SecondsLeft map[uint64]float64 `json:"seconds_left"`
	Trouble     trouble            `json:"trouble"`
}

func (s *Server) overview(r *http.Request) (o overview, err error) {
	q := queryOf(r)
	underway, err := service.Ask(r.Context(), s.Service, (*control.Control).Underway)
	if err != nil {
		return o, err
	}
	o = s.history.overview(cmp.Or(max(q.seconds("seconds"), 0), defaultReach), underway)
	pulse, err := service.Ask(r.Context(), s.Service, (*control.Control).Pulse)
	if err := cmp.Or(q.err, err); err != nil {
		return o, err
	}
	o.Now, o.Local, o.Executors, o.Cores, o.CoresUsed = time.Now(), s.Local, pulse.Executors, pulse.Cores, pulse.CoresUsed
	o.Busy = s.history.busy(o.Now, pulse)
	if o.Trouble, err = s.trouble(r.Context()); err != nil {
		return o, err
	}
	o.SecondsLeft, err = service.Ask(r.Context(), s.Service, (*control.Control).SecondsLeft)
	return o, err
}

// overview takes the running tasks, as control.Underway has them, to succeed when they are expected to.
func (h *history) overview(reach time.Duration, underway map[int]float64) overview {
	h.mu.Lock()
	defer h.mu.Unlock()
	wanted := min(int(reach/sampleInterval), len(h.samples))
	const rateSamples = 3
	recent := make([]point, max(wanted, min(rateSamples, len(h.samples))))
	var running float64
	for _, rate := range underway {
		running += rate
	}
	for back := range recent {
		running -= underway[back]
		sample := h.samples[(h.taken-1-back)%keptSamples]
		if running > 1e-9 { // what is left below that is rounding
			sample.Succeeded += float32(running)
		}
		recent[len(recent)-1-back] = sample
	}
	stride := max((wanted+maxPoints-1)/maxPoints, 1)
	o := overview{Rate: presentRate(recent[max(len(recent)-rateSamples, 0):]), Step: float64(stride) * sampleInterval.Seconds(), Points: []point{}}
	// Steps start at multiples of the stride, so that a chart keeps its shape as it moves.
	first := h.taken - len(recent)
	for from := (h.taken - wanted + stride - 1) / stride * stride; from < h.taken; from += stride {
		o.Points = append(o.Points, mean(recent[from-first:min(from+stride, h.taken)-first]))
	}
	return o
}

// presentRate is the median, since the sample in which one wave of tasks gives way to the next may have both or neither.
func presentRate(samples []point) float32 {
	if len(samples) == 0 {
		return 0
	}
	rates := make([]float32, len(samples))
	for i, s := range samples {
		rates[i] = s.Succeeded + s.Failed
	}
	slices.Sort(rates)
	return rates[len(rates)/2]
}

func mean(samples []point) point {
	var sum point
	for _, s := range samples {
		sum = point{sum.Cores + s.Cores, sum.CoresUsed + s.CoresUsed, sum.Succeeded + s.Succeeded, sum.Failed + s.Failed}
	}
	n := float32(max(len(samples), 1))
	return point{sum.Cores / n, sum.CoresUsed / n, sum.Succeeded / n, sum.Failed / n}
}
