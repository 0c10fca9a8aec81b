package scheduler

import (
	"slices"
	"testing"
	"time"
)

// pipelined returns one-core executors that have run 200 of the set's tasks, each measured at length.
func pipelined(t *testing.T, executors int, set TaskSet, length time.Duration) (h *harness, next AttemptID) {
	h = newHarness(t)
	for range executors {
		h.join(Executor{Capacity: Capacity{Cores: 1, Memory: 1}, MaxQueue: 500})
	}
	set.ID, set.Tasks = 1, 100_000
	is(t, "launches before any is measured", len(h.submit(set, forever)), executors)
	for ; next < 200; next++ {
		h.finish(next, length)
	}
	return h, next
}

func (h *harness) depth(e ExecutorID) int { return -h.s.cluster.find(e).offer.Cores }

func TestQueueDepthFollowsTaskLength(t *testing.T) {
	for length, want := range map[time.Duration]int{time.Microsecond: 500, 50 * time.Microsecond: 80, 400 * time.Microsecond: 16, time.Millisecond: 8, 9 * time.Millisecond: 0} {
		h, _ := pipelined(t, 1, TaskSet{}, length)
		is(t, "depth for "+length.String(), h.depth(0), want)
	}
}

// crowd returns idle executors and a set with no task left, whose tasks were measured at length.
func crowd(t *testing.T, executors, cores int, length time.Duration) *harness {
	h := newHarness(t)
	for range executors {
		h.join(Executor{Capacity: Capacity{Cores: cores}, MaxQueue: 1024 * cores})
	}
	const measured = 1000
	h.submit(TaskSet{ID: 1, Open: true, Tasks: measured}, forever)
	for id := range AttemptID(measured) {
		h.finish(id, length)
	}
	return h
}

func TestShortTasksAreQueuedInRunsOfAMillisecond(t *testing.T) {
	for length, want := range map[time.Duration][]int{
		time.Microsecond: {0, 0, 30}, 50 * time.Microsecond: {0, 10, 20}, 500 * time.Microsecond: {10, 10, 10},
	} {
		h := crowd(t, 3, 1, length)
		is(t, "error", h.s.AddTasks(h.now, 1, 33, nil), nil)
		h.run(0)
		are(t, "depths for "+length.String(), slices.Sorted(slices.Values([]int{h.depth(0), h.depth(1), h.depth(2)})), want...)
	}
}

func TestALargeClusterSharesOneBoundOnQueuedTasks(t *testing.T) {
	const executors = 64
	h := crowd(t, executors, 4, time.Microsecond)
	is(t, "error", h.s.AddTasks(h.now, 1, 2*clusterQueue, nil), nil)
	fill(h.s, new(Decisions))
	for e := range ExecutorID(executors) {
		is(t, "depth", h.depth(e), clusterQueue/executors)
	}
}

func TestOnlyPlainTasksAreQueued(t *testing.T) {
	for name, set := range map[string]TaskSet{
		"turned off":  {NoPipelining: true},
		"memory":      {Request: Request{Memory: 1}},
		"preferences": {Prefer: preferring(100_000, "h0")},
		"limit":       {MaxRunning: 1},
	} {
		h, _ := pipelined(t, 1, set, time.Microsecond)
		is(t, name, h.depth(0), 0)
	}
}

func TestFreeCoresAreTakenBeforeAnythingIsQueued(t *testing.T) {
	h := newHarness(t)
	for range 3 {
		h.join(Executor{Capacity: Capacity{Cores: 1}, MaxQueue: 500})
	}
	h.submit(TaskSet{ID: 1, Open: true, Tasks: 1}, forever)
	h.finish(0, time.Microsecond)
	is(t, "error", h.s.AddTasks(h.now, 1, 4, nil), nil)
	are(t, "queued", each(h.run(0), func(l TaskDescription) bool { return l.Queued }), false, false, false, true)
}

func TestQueueDrainsForANewJob(t *testing.T) {
	h, next := pipelined(t, 1, TaskSet{}, 50*time.Microsecond)
	h.submit(TaskSet{ID: 2, Tasks: 1}, forever)
	for ; h.depth(0) > 0; next++ {
		is(t, "launches while it drains", len(h.finish(next, 50*time.Microsecond)), 0)
	}
	is(t, "the set that gets the core", h.finish(next, 50*time.Microsecond)[0].Set, 2)
}

func TestJobThatCannotUseAnExecutorDoesNotStopItsQueue(t *testing.T) {
	h, next := pipelined(t, 1, TaskSet{}, 50*time.Microsecond)
	h.submit(TaskSet{ID: 2, Tasks: 1, Request: Request{CPUs: 2}}, forever)
	h.submit(TaskSet{ID: 3, Tasks: 1, Request: Request{Capability: "f"}}, forever)
	h.finish(next, 50*time.Microsecond)
	is(t, "depth", h.depth(0), 80)
}

func TestReturnedTasksGoFirstAndToAnotherExecutor(t *testing.T) {
	h, next := pipelined(t, 2, TaskSet{}, time.Millisecond)
	open := h.log.Launches[next:]
	stuck := slices.DeleteFunc(slices.Clone(open), func(l TaskDescription) bool { return l.Executor != 0 })[1:]
	for _, l := range slices.Backward(stuck) {
		is(t, "launches on a stalled executor", len(h.fail(l.ID, FailReturned)), 0)
	}
	moving := open[slices.IndexFunc(open, func(l TaskDescription) bool { return l.Executor == 1 })]
	are(t, "next", indexes(h.finish(moving.ID, time.Millisecond)), stuck[0].Index)
}

func TestQueuedTasksOfALostExecutorRunAloneAndBlameless(t *testing.T) {
	h, next := pipelined(t, 1, TaskSet{}, time.Millisecond)
	h.s.cfg.MaxExecutorLosses = 1
	h.s.Started(h.now, next)
	h.lose(0, LossCrashed)
	is(t, "tasks ended", len(h.log.Ended), 200)
	h.join(Executor{Capacity: Capacity{Cores: 1}, MaxQueue: 500})
	launched := h.run(0)
	for index := 200; index < 208; index++ {
		are(t, "launched", indexes(launched), index)
		launched = h.finish(launched[0].ID, time.Millisecond)
	}
	is(t, "depth once they have all started", h.depth(1), 8)
}
