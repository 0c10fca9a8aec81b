package scheduler

import (
	"testing"
	"time"
)

func TestVacatedAttemptGivesBackItsRoomOnce(t *testing.T) {
	h := newHarness(t)
	h.join(Executor{Capacity: Capacity{Cores: 2, Memory: 8, Devices: map[string][]string{"gpu": {"0"}}}})
	all := Request{CPUs: 2, Memory: 8, Devices: map[string]float64{"gpu": 1}}
	first := h.submit(TaskSet{Tasks: 3, Request: all}, forever)[0]
	h.s.Vacate(first.ID)
	is(t, "cores of the pool", h.s.Pools()[0].Cores, 0)
	are(t, "launches", indexes(h.run(0)), 1)
	h.s.Vacate(first.ID)
	are(t, "launches after a repeat", indexes(h.run(0)))
	are(t, "launches after its end", indexes(h.finish(first.ID, time.Second)))
	are(t, "ended", h.log.Ended, TaskEnd{Attempt: first.ID})
	is(t, "cores of the pool", h.s.Pools()[0].Cores, 2)
}

func TestVacatedAttemptCountsTowardTheLimitButNotTheShare(t *testing.T) {
	h := newHarness(t).cluster(1, 2)
	launches := h.submit(TaskSet{Tasks: 9, MaxRunning: 3}, forever)
	h.submit(TaskSet{ID: 1, Tasks: 9}, forever)
	h.s.Vacate(launches[0].ID)
	h.s.Vacate(launches[1].ID)
	third := ofSet(0, h.run(0))
	is(t, "its half of the cores", len(third), 1)
	h.s.Vacate(third[0].ID)
	is(t, "launches at the limit", len(ofSet(0, h.run(0))), 0)
}

func TestQueuedAttemptCanBeVacated(t *testing.T) {
	h := newHarness(t)
	h.join(Executor{Capacity: Capacity{Cores: 1}, MaxQueue: 1})
	launches := h.finish(h.submit(TaskSet{Tasks: 3}, forever)[0].ID, time.Microsecond)
	is(t, "queued", launches[1].Queued, true)
	h.s.Vacate(launches[1].ID)
	h.s.Started(h.now, launches[1].ID)
	status, _ := h.s.ExecutorStatus(0)
	is(t, "executor", status, ExecutorStatus{Running: 2, Speed: 1})
	h.finish(launches[1].ID, time.Microsecond)
	h.finish(launches[0].ID, time.Microsecond)
	status, _ = h.s.ExecutorStatus(0)
	is(t, "executor", status, ExecutorStatus{FreeCores: 1, Speed: 1})
}

func TestVacatedAttemptIsNotBlamedForALoss(t *testing.T) {
	h := newHarness(t).cluster(1, 1)
	h.s.Vacate(h.submit(TaskSet{Tasks: 1}, forever)[0].ID)
	h.lose(0, LossCausedByTask)
	are(t, "ended", h.log.Ended)
	are(t, "launches", indexes(h.cluster(1, 1).run(0)), 0)
}

func TestVacatedAttemptIsNotCopied(t *testing.T) {
	for _, markedFirst := range []bool{false, true} {
		h := newHarness(t).cluster(8, 1)
		launches := h.submit(TaskSet{Tasks: 8, Speculate: true}, forever)
		for _, l := range launches[:6] {
			h.finish(l.ID, time.Second)
		}
		if h.now = time.Minute; markedFirst {
			h.s.Tick(h.now, &h.log)
		}
		h.s.Vacate(launches[6].ID)
		are(t, "copies", indexes(h.run(time.Second)), 7)
	}
}

func TestBackdatedAttemptKeepsItsTrueStart(t *testing.T) {
	h := newHarness(t).cluster(1, 1)
	is(t, "error", h.s.SubmitTasks(0, TaskSet{Tasks: 1}, &h.log), nil)
	id, _ := h.s.Adopt(0, 0, 0, 0, nil)
	h.s.Backdate(id, -time.Hour)
	h.s.Backdate(id+1, 0)
	info, _ := h.s.Attempt(id)
	is(t, "since", info.Since, -time.Hour)
}
