package scheduler

import (
	"fmt"
	"runtime"
	"testing"
	"time"
)

func TestWithdrawnTaskCountsAsNeverAdded(t *testing.T) {
	h := newHarness(t).cluster(1, 1)
	first := h.submit(TaskSet{Tasks: 3}, forever)
	is(t, "withdrawn", h.s.Withdraw(0, 1) && h.s.Withdraw(0, 2), true)
	status, _ := h.s.Status(0)
	is(t, "status", status, SetStatus{Tasks: 1, Running: 1, Live: true})
	are(t, "reasons", h.why(0))
	are(t, "launches", indexes(h.finish(first[0].ID, time.Second)))
	are(t, "completed while open", h.log.Completed)

	is(t, "error", h.s.AddTasks(h.now, 0, 1, nil), nil)
	h.s.Seal(h.now, 0, &h.log)
	again := h.run(0)
	are(t, "launches", indexes(again), 3)
	h.finish(again[0].ID, time.Second)
	are(t, "ended", each(h.log.Ended, func(e TaskEnd) int { return e.Index }), 0, 3)
	are(t, "completed", h.log.Completed, 0)
}

func TestWithdrawRefuses(t *testing.T) {
	h := newHarness(t).cluster(1, 3)
	launches := h.submit(TaskSet{Tasks: 3, MaxAttempts: 2, RetryDelay: time.Hour}, forever)
	h.finish(launches[0].ID, time.Second)
	h.fail(launches[1].ID, FailError)
	h.submit(TaskSet{ID: 1, Tasks: 9, Gang: true}, forever)
	h.submit(TaskSet{ID: 2, Tasks: 9}, forever)
	h.s.Stop(h.now, 2, &h.log)
	for what, task := range map[string]TaskRef{
		"ended": {0, 0}, "failed": {0, 1}, "running": {0, 2}, "past the end": {0, 3}, "negative": {0, -1},
		"in a gang": {1, 0}, "in a stopped set": {2, 8}, "in no set": {3, 0},
	} {
		is(t, what, h.s.Withdraw(task.Set, task.Index), false)
	}
	h.lose(0, LossCrashed)
	is(t, "on an executor that crashed", h.s.Withdraw(0, 2), false)
	status, _ := h.s.Status(0)
	is(t, "sealed", status.Sealed, true)
}

func TestWithdrawnTasksDoNotDelaySpeculation(t *testing.T) {
	h := newHarness(t).cluster(4, 1)
	launches := h.submit(TaskSet{Tasks: 100, Speculate: true}, forever)
	for index := 4; index < 100; index++ {
		is(t, "withdrawn", h.s.Withdraw(0, index), true)
	}
	h.s.Seal(h.now, 0, &h.log)
	for _, l := range launches[:3] {
		h.finish(l.ID, time.Second)
	}
	are(t, "copies", indexes(h.run(3*time.Second)), 3)
}

func loadAndWithdraw(t *testing.T, s *TaskScheduler, id SetID, first, count int) {
	t.Helper()
	prefer := make([][]Location, count)
	for i := 0; i < count; i += 2 {
		prefer[i] = []Location{{Host: fmt.Sprint("h", first+i)}}
	}
	is(t, "error", s.AddTasks(0, id, count, prefer), nil)
	for index := first; index < first+count; index++ {
		is(t, "withdrawn", s.Withdraw(id, index), true)
	}
}

func TestLoadingAndWithdrawingLeavesNothing(t *testing.T) {
	for staying := range 2 {
		s := benchCluster(t, nil, 0)
		is(t, "error", s.SubmitTasks(0, TaskSet{Open: true, Tasks: staying}, &Decisions{}), nil)
		staysLevel(t, s, 300, func(i int) { loadAndWithdraw(t, s, 0, staying+i*512, 512) })
	}
}

func TestSetThatHasWithdrawnEverythingIsSmall(t *testing.T) {
	const sets = 100
	s := benchCluster(t, nil, 0)
	for id := range SetID(sets) {
		is(t, "error", s.SubmitTasks(0, TaskSet{ID: id, Open: true}, &Decisions{}), nil)
	}
	before := liveHeap()
	for id := range SetID(sets) {
		loadAndWithdraw(t, s, id, 0, 2*pageSize-1)
	}
	if grown := (liveHeap() - before) / sets; grown > 200 {
		t.Errorf("each set grew by %d bytes", grown)
	}
	runtime.KeepAlive(s)
}
