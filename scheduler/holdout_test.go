package scheduler

import (
	"testing"
	"time"
)

func TestCrowdThatHoldsOutStartsWhenItsReasonEnds(t *testing.T) {
	const sets = 2 * inCrowd
	for name, c := range map[string]struct {
		wait   time.Duration
		change func(h *harness)
		want   int
	}{
		"the wait ends":           {time.Hour, func(h *harness) { h.run(time.Hour - time.Second) }, sets},
		"the automatic wait ends": {0, func(h *harness) { h.run(2 * time.Second) }, sets},
		"the host frees":          {time.Hour, func(h *harness) { h.finish(0, time.Second) }, 1},
		"the host grows":          {time.Hour, func(h *harness) { h.join(Executor{Host: "h0", Capacity: Capacity{Cores: 3}}) }, 3},
		"the host is lost":        {time.Hour, func(h *harness) { h.s.Cancel(h.now, -1, &h.log); h.lose(0, LossClean) }, sets},
		"the wait is lifted":      {time.Hour, func(h *harness) { h.must(h.s.Update(h.now, TaskSet{ID: 7, LocalityWait: NoLocalityWait})) }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t).cluster(1, 1)
			h.submit(TaskSet{ID: -1, Tasks: 1}, forever)
			h.cluster(1, sets)
			for id := range SetID(sets) {
				h.submit(TaskSet{ID: id, Tasks: 1, LocalityWait: c.wait, Prefer: preferring(1, "h0")}, forever)
			}
			h.run(time.Second)
			is(t, "it holds out", h.s.sets[7].holdsOut != nil, true)
			is(t, "launches before", len(h.log.Launches), 1)
			c.change(h)
			h.run(0)
			is(t, "launches after", len(h.log.Launches)-1, c.want)
		})
	}
}

func TestRetryStopsHoldingOutWhenNoOtherHostIsLeft(t *testing.T) {
	h := newHarness(t).cluster(1, 1)
	h.submit(TaskSet{ID: 1, Tasks: 1}, forever)
	h.cluster(1, 1)
	first := h.submit(TaskSet{ID: 2, Tasks: 1, MaxAttempts: 2}, forever)
	is(t, "retries at once", len(h.fail(first[0].ID, FailError)), 0)
	is(t, "it holds out", h.s.sets[2].holdsOut != nil, true)
	h.s.SetDraining(0, true)
	is(t, "retries once the other host drains", len(h.run(0)), 1)
}
