package scheduler

import (
	"testing"
	"time"
)

const farAway = 100 * time.Millisecond

// mixed returns a near executor 0 and a distant executor 1, of four cores each, whose queues have settled.
func mixed(t *testing.T, set TaskSet, length time.Duration) *harness {
	h := newHarness(t)
	for range 2 {
		h.join(Executor{Capacity: Capacity{Cores: 4}, MaxQueue: 4096})
	}
	h.s.SetRoundTrip(1, farAway)
	set.ID, set.Tasks = 1, 100_000
	h.submit(set, forever)
	for id := range AttemptID(2000) {
		h.finish(id, length)
	}
	return h
}

func TestQueueDepthFollowsTheRoundTrip(t *testing.T) {
	for length, want := range map[time.Duration][2]int{
		time.Millisecond: {32, 532}, 25 * time.Millisecond: {0, 20}, 200 * time.Millisecond: {0, 2}, 210 * time.Millisecond: {0, 0}, time.Hour: {0, 0},
	} {
		h := mixed(t, TaskSet{}, length)
		is(t, "depths for "+length.String(), [2]int{h.depth(0), h.depth(1)}, want)
	}
	is(t, "depth without pipelining", mixed(t, TaskSet{NoPipelining: true}, time.Millisecond).depth(1), 0)
}

func TestADistantQueueHoldsAtMostTwoRoundTripsMore(t *testing.T) {
	for length := 50 * time.Microsecond; length < time.Second; length *= 2 {
		h := mixed(t, TaskSet{}, length)
		if added := time.Duration(h.depth(1)-h.depth(0)) * length / 4; added > 2*farAway {
			t.Errorf("tasks of %v: each core has %v more work queued", length, added)
		}
	}
}

func TestADistantQueueDrainsForANewJob(t *testing.T) {
	h := newHarness(t)
	h.join(Executor{Capacity: Capacity{Cores: 1}, MaxQueue: 500})
	h.s.SetRoundTrip(0, farAway)
	h.submit(TaskSet{ID: 1, Tasks: 1000}, forever)
	var next AttemptID
	for ; next < 20; next++ {
		h.finish(next, 25*time.Millisecond)
	}
	is(t, "depth", h.depth(0), 5)
	h.submit(TaskSet{ID: 2, Tasks: 1}, forever)
	for ; h.depth(0) > 0; next++ {
		is(t, "launches while it drains", len(h.finish(next, 25*time.Millisecond)), 0)
	}
	is(t, "the set that gets the core", h.finish(next, 25*time.Millisecond)[0].Set, 2)
}
