package web

import (
	"cmp"
	"context"
	"net/http"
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

// history remembers a day of pulses, and the rate of each running job.
type history struct {
	mu     sync.Mutex
	latest stats.Pulse
	at     time.Time
	// samples is a ring, and taken counts all that it has held.
	samples []point
	taken   int
	rates   map[uint64]rateEstimate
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
func (s *Server) readAhead(ctx context.Context, jobs []stats.Progress) {
	if len(jobs) > keptDigests {
		return // they would only push each other out
	}
	for _, progress := range jobs {
		if job := s.Service.Store.Job(progress.ID); job != nil {
			_ = s.withDigest(ctx, job, func(*digest.Digest, bool) {}) // a page that asks is told
		}
	}
}

func (h *history) add(now time.Time, p stats.Pulse) {
	h.mu.Lock()
	defer h.mu.Unlock()
	sample := point{Cores: float32(p.Cores), CoresUsed: float32(p.CoresUsed)}
	if elapsed := float32(now.Sub(h.at).Seconds()); h.taken > 0 && elapsed > 0 {
		sample.Succeeded, sample.Failed = float32(p.Succeeded-h.latest.Succeeded)/elapsed, float32(p.Failed-h.latest.Failed)/elapsed
	}
	if len(h.samples) < keptSamples {
		h.samples = append(h.samples, sample)
	}
	h.samples[h.taken%keptSamples] = sample
	h.taken++
	rates := make(map[uint64]rateEstimate, len(p.Jobs))
	for _, job := range p.Jobs {
		rates[job.ID] = h.rates[job.ID].advance(now, job)
	}
	h.latest, h.at, h.rates = p, now, rates
}

// busy reports whether tasks ended fast in the last sample, or have since.
func (h *history) busy(now time.Time, p stats.Pulse) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.taken == 0 {
		return false
	}
	last := h.samples[(h.taken-1)%keptSamples]
	since := float64(p.Succeeded+p.Failed) - float64(h.latest.Succeeded+h.latest.Failed)
	return last.Succeeded+last.Failed > busyRate || since > busyRate*max(now.Sub(h.at), sampleInterval/10).Seconds()
}

// secondsLeft is 0 where there is no estimate.
func (h *history) secondsLeft(job uint64) float64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.rates[job].left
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
	// SecondsLeft has an estimate by job id.
	SecondsLeft map[uint64]float64 `json:"seconds_left"`
}

func (s *Server) overview(r *http.Request) (overview, error) {
	q := queryOf(r)
	o := s.history.overview(cmp.Or(max(q.seconds("seconds"), 0), defaultReach))
	pulse, err := service.Ask(r.Context(), s.Service, (*control.Control).Pulse)
	o.Now, o.Local, o.Executors, o.Cores, o.CoresUsed = time.Now(), s.Local, pulse.Executors, pulse.Cores, pulse.CoresUsed
	o.Busy = s.history.busy(o.Now, pulse)
	return o, cmp.Or(q.err, err)
}

func (h *history) overview(reach time.Duration) overview {
	h.mu.Lock()
	defer h.mu.Unlock()
	const rateSamples = 3
	wanted := min(int(reach/sampleInterval), len(h.samples))
	stride := max((wanted+maxPoints-1)/maxPoints, 1)
	recent := h.mean(max(h.taken-rateSamples, 0), h.taken)
	o := overview{
		Rate: recent.Succeeded + recent.Failed,
		Step: float64(stride) * sampleInterval.Seconds(), Points: []point{}, SecondsLeft: map[uint64]float64{},
	}
	// Steps start at multiples of the stride, so that a chart keeps its shape as it moves.
	for from := (h.taken - wanted + stride - 1) / stride * stride; from < h.taken; from += stride {
		o.Points = append(o.Points, h.mean(from, min(from+stride, h.taken)))
	}
	for id, p := range h.rates {
		if p.left > 0 {
			o.SecondsLeft[id] = p.left
		}
	}
	return o
}

func (h *history) mean(from, to int) point {
	var sum point
	for i := from; i < to; i++ {
		s := h.samples[i%keptSamples]
		sum = point{sum.Cores + s.Cores, sum.CoresUsed + s.CoresUsed, sum.Succeeded + s.Succeeded, sum.Failed + s.Failed}
	}
	n := float32(max(to-from, 1))
	return point{sum.Cores / n, sum.CoresUsed / n, sum.Succeeded / n, sum.Failed / n}
}

// A rate is measured over at least this long and this many tasks, once the job has had as many.
const (
	rateSpan  = 15 * time.Second
	rateTasks = 50
)

// rateEstimate estimates a job's time left from its progress since the older of two marks.
type rateEstimate struct {
	older, newer mark
	left         float64
}

type mark struct {
	at    time.Time
	ended uint64
}

func (p rateEstimate) advance(now time.Time, job stats.Progress) rateEstimate {
	here := mark{now, job.Ended}
	switch {
	case p.older.at.IsZero() || job.Ended < p.newer.ended:
		return rateEstimate{older: here, newer: here}
	case now.Sub(p.newer.at) >= rateSpan && job.Ended-p.newer.ended >= rateTasks:
		p.older, p.newer = p.newer, here
	}
	if p.left = 0; job.Ended > p.older.ended && job.Tasks > job.Ended {
		p.left = now.Sub(p.older.at).Seconds() * float64(job.Tasks-job.Ended) / float64(job.Ended-p.older.ended)
	}
	return p
}
