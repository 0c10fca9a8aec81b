package scheduler

import (
	"fmt"
	"math"
	"testing"
	"time"
)

func (h *harness) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

// offBeat is a length with which attempts end between checks, when reservations are in force.
const offBeat = 20*time.Second + 7*time.Millisecond

func TestAHundredSetsOfOneUserGetNoMoreThanAnothersOne(t *testing.T) {
	for name, request := range map[string]Request{"cores": {}, "gpus": gpus(1), "memory": {Memory: 2}, "wide": {CPUs: 2}} {
		h := newHarness(t)
		h.join(Executor{Capacity: Capacity{Cores: 8, Memory: 8, Devices: map[string][]string{"gpu": {"0", "1", "2", "3"}}}})
		for id := range SetID(100) {
			h.submit(TaskSet{ID: id, User: "a", Tasks: 99, Request: request}, offBeat)
		}
		h.submit(TaskSet{ID: 100, User: "b", Tasks: 999, Request: request}, offBeat)
		launched := h.run(10 * offBeat)
		is(t, name, 2*len(ofSet(100, launched)), len(launched))
	}
}

func TestReservationsKeepToTheSharesOfUsers(t *testing.T) {
	for name, request := range map[string]Request{"narrow": {}, "other memory": {Memory: 1}} {
		h := newHarness(t)
		for range 4 {
			h.join(Executor{Capacity: Capacity{Cores: 8, Memory: 99}})
		}
		for id := range SetID(100) {
			h.submit(TaskSet{ID: id, User: "a", Tasks: 99, Request: Request{CPUs: 2, Memory: 2}}, offBeat+time.Duration(id)*time.Second)
		}
		h.submit(TaskSet{ID: 100, User: "b", Tasks: 9999, Request: request}, offBeat/2)
		h.run(5 * time.Minute)
		for range 10 {
			if h.run(time.Minute); h.running(100) < 13 || h.running(100) > 19 {
				t.Fatalf("%s: the user with one set holds %d of 32 cores", name, h.running(100))
			}
		}
	}
}

func TestWideSetGetsRoomBesideItsUsersNarrowOne(t *testing.T) {
	h := newHarness(t).cluster(2, 8)
	for id, user := range []string{"a", "b"} {
		h.submit(TaskSet{ID: SetID(id), User: user, Tasks: 9999, LaunchGap: 70 * time.Millisecond}, 3*time.Second)
	}
	h.run(time.Minute)
	h.submit(TaskSet{ID: 2, User: "a", Tasks: 1, Request: Request{CPUs: 6}}, forever)
	h.run(10 * time.Second)
	is(t, "running", h.running(2), 1)
}

func TestPriorityCountsBeforeUsersAndTowardTheirShares(t *testing.T) {
	h := newHarness(t)
	h.submit(TaskSet{ID: 1, User: "a", Tasks: 5, Priority: 1}, forever)
	h.submit(TaskSet{ID: 2, User: "a", Tasks: 99}, forever)
	h.submit(TaskSet{ID: 3, User: "b", Tasks: 99}, forever)
	h.cluster(1, 4).run(0)
	are(t, "on 4 cores", h.runningOf(1, 2, 3), 4, 0, 0)
	h.cluster(1, 8).run(0)
	are(t, "on 12", h.runningOf(1, 2, 3), 5, 1, 6)
	h.s.computeShares()
	are(t, "due", each([]SetID{1, 2, 3}, func(id SetID) float64 { return roundShare(h.s.sets[id].starving.due) }), 5, 1, 6)
}

func TestFIFOPoolIgnoresUsers(t *testing.T) {
	h := newHarness(t, PoolConfig{Name: DefaultPool, Mode: FIFO, Weight: 1})
	for id, user := range []string{"a", "b", "a"} {
		h.submit(TaskSet{ID: SetID(id), User: user, Tasks: 3}, forever)
	}
	h.cluster(1, 4).run(0)
	are(t, "running", h.runningOf(0, 1, 2), 3, 1, 0)
}

func TestPoolKeepsToItsMaxShare(t *testing.T) {
	pool := PoolConfig{Name: "p", Weight: 1, MaxShare: 3}
	h := newHarness(t, pool).cluster(2, 4)
	h.submit(TaskSet{ID: 1, Pool: "p", Tasks: 9}, forever)
	h.submit(TaskSet{ID: 2, Pool: "p", Tasks: 1}, forever)
	wide := TaskSet{ID: 3, Pool: "p", Tasks: 2, Request: Request{CPUs: 4}}
	h.submit(wide, forever)
	are(t, "running", h.runningOf(1, 2, 3), 3, 0, 0)
	are(t, "why", h.why(2), "pool p holds 3 cores and has a maxShare of 3")
	are(t, "holders", h.s.Holders(2), Holder{Set: 1, Cores: 3, GivesWay: true})
	is(t, "at submit", fmt.Sprint(h.s.Fits(wide)), "2 tasks want 4 cpus; pool p has a maxShare of 3")
	are(t, "too wide", h.why(3), "2 tasks want 4 cpus; pool p has a maxShare of 3; `muster update JOB --pool default` moves the job")
	pool.MaxShare = 5
	h.must(h.s.SetPools([]PoolConfig{pool}))
	is(t, "launches once it is raised", len(h.run(0)), 2)
}

func TestWideSetDoesNotStarveUnderAMaxShare(t *testing.T) {
	h := newHarness(t, PoolConfig{Name: DefaultPool, Weight: 1, MaxShare: 4}).cluster(2, 8)
	h.submit(TaskSet{ID: 1, Tasks: 9999, LaunchGap: 10 * time.Millisecond}, time.Second)
	h.run(time.Second)
	h.submit(TaskSet{ID: 2, Tasks: 1, Request: Request{CPUs: 3}}, forever)
	h.run(3 * time.Second)
	are(t, "running", h.runningOf(1, 2), 1, 1)
}

func TestAttemptsGiveBackWhatTheyTookBeforeAnUpdate(t *testing.T) {
	h := newHarness(t)
	on := h.join(Executor{Capacity: Capacity{Cores: 6, Memory: 8, Devices: map[string][]string{"gpu": {"0"}}}})
	old := Request{CPUs: 3, Memory: 5, Devices: gpus(1).Devices}
	h.submit(TaskSet{ID: 1, Tasks: 4, Request: old}, forever)
	is(t, "refused", h.s.Update(h.now, TaskSet{ID: 1, Pool: "p", Request: Request{CPUs: -1}}) != nil, true)
	is(t, "its pool after that", h.s.Pools()[0].Name, DefaultPool)
	h.must(h.s.Update(h.now, TaskSet{ID: 1, Pool: "p", MaxRunning: 2}))
	is(t, "launches", len(h.run(0)), 1)
	adopted, _ := h.s.AdoptAs(h.now, 1, 3, on, Request{CPUs: 2, Memory: 1}, nil)
	is(t, "cores", h.s.Pools()[0].Cores, 6)
	h.s.Cancel(h.now, 1, &h.log)
	for _, id := range []AttemptID{0, 1, adopted} {
		h.fail(id, FailKilled)
	}
	old.CPUs, old.Memory = 6, 8
	is(t, "all is free", len(h.submit(TaskSet{ID: 2, Tasks: 1, Request: old}, forever)), 1)
}

func TestUpdateShortensAWaitAndLeavesOneAttempt(t *testing.T) {
	h := newHarness(t).cluster(1, 1)
	h.submit(TaskSet{ID: 1, Tasks: 1, MaxAttempts: 9, RetryDelay: time.Hour}, forever)
	h.fail(0, FailError)
	h.run(time.Second)
	h.must(h.s.Update(h.now, TaskSet{ID: 1, RetryDelay: 3 * time.Second}))
	h.run(time.Minute)
	is(t, "retried at", h.launchedAt[1], 3*time.Second)
	h.fail(1, FailError)
	are(t, "completed", h.log.Completed, 1)
}

func TestEndlessRetriesBackOff(t *testing.T) {
	for _, gang := range []bool{false, true} {
		h := newHarness(t).cluster(1, 1)
		h.submit(TaskSet{ID: 1, Tasks: 1, Gang: gang, MaxAttempts: math.MaxInt32}, forever)
		var waits []int64
		for id := range AttemptID(17) {
			failedAt := h.now
			if h.fail(id, FailError); id == 15 && !gang {
				are(t, "why", h.why(1), "1 task keeps failing, and waits longer before each retry; the next is due in 1m0s")
			}
			h.run(2 * time.Minute)
			waits = append(waits, (h.launchedAt[id+1] - failedAt).Milliseconds())
		}
		are(t, "waits", waits, 0, 0, 0, 0, 0, 100, 200, 400, 800, 1600, 3200, 6400, 12800, 25600, 51200, 60000, 60000)
	}
}
