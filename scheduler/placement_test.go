package scheduler

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

func TestJobThatPrefersOneHostSpreadsAfterOneWait(t *testing.T) {
	for _, wait := range []time.Duration{0, 3 * time.Second} {
		for _, length := range []time.Duration{time.Second, 5 * time.Second} {
			t.Run(fmt.Sprint("wait=", wait, ",length=", length), func(t *testing.T) {
				h := newHarness(t).cluster(100, 1)
				are(t, "at first", h.hostsOf(h.submit(TaskSet{ID: 1, Tasks: 500, Prefer: preferring(500, "h7"), LocalityWait: wait}, length)), "h7")
				h.run(3 * time.Second)
				is(t, "running after one wait", h.running(1), 100)
				h.run(5 * length)
				are(t, "completed with no further wait", h.log.Completed, 1)
			})
		}
	}
}

func TestLocalityReturnsAfterASpread(t *testing.T) {
	h := newHarness(t).cluster(4, 1)
	h.submit(TaskSet{ID: 1, Open: true, Tasks: 12, Prefer: preferring(12, "h0"), LocalityWait: 2 * time.Second}, time.Second)
	h.run(time.Minute)
	is(t, "error", h.s.AddTasks(h.now, 1, 2, preferring(2, "h0")), nil)
	are(t, "hosts", h.hostsOf(h.run(time.Minute)), "h0", "h0")
}

func TestBriefJobKeepsToItsPreferredHost(t *testing.T) {
	h := newHarness(t).cluster(2, 2)
	h.submit(TaskSet{ID: 1, Tasks: 40, Prefer: preferring(40, "h1")}, 5*time.Millisecond)
	h.run(time.Second)
	are(t, "hosts", h.hostsOf(h.log.Launches), slices.Repeat([]string{"h1"}, 40)...)
}

func TestWaitIsSkippedWhenItWouldCostMoreThanRunningElsewhere(t *testing.T) {
	h := newHarness(t).cluster(2, 1)
	h.submit(TaskSet{ID: 1, Tasks: 5, Prefer: preferring(5, "h0"), Require: true}, time.Minute)
	h.run(3*time.Minute + time.Second)
	launched := h.submit(TaskSet{ID: 2, Tasks: 1, Prefer: preferring(1, "h0"), Estimate: 2 * time.Second}, 2*time.Second)
	are(t, "hosts", h.hostsOf(launched), "h1")
}

func TestRackThatIsLearnedLateIsPreferred(t *testing.T) {
	h := newHarness(t)
	h.submit(TaskSet{ID: 1, Tasks: 2, Prefer: preferring(2, "h0"), LocalityWait: NoLocalityWait}, forever)
	for _, rack := range []string{"a", "b", "b", "a", "b"} {
		h.join(Executor{Rack: rack, Capacity: Capacity{Cores: 1}})
	}
	launched := h.run(0)
	are(t, "hosts", h.hostsOf(launched), "h0", "h3")
	is(t, "locality", launched[1].Locality, RackLocal)
}

func TestRequiredHostIsWaitedFor(t *testing.T) {
	h := newHarness(t).cluster(1, 4)
	h.submit(TaskSet{ID: 1, Tasks: 1, Prefer: preferring(1, "h1"), Require: true}, forever)
	is(t, "launches elsewhere", len(h.run(time.Hour)), 0)
	are(t, "hosts", h.hostsOf(h.cluster(1, 1).run(0)), "h1")
}

func TestExecutorThatJoinsGetsWorkAtOnce(t *testing.T) {
	h := newHarness(t).cluster(1, 2)
	h.submit(TaskSet{ID: 1, Tasks: 100}, forever)
	are(t, "hosts", h.hostsOf(h.cluster(1, 2).run(0)), "h1", "h1")
	are(t, "new hosts", h.log.NewHosts, "h0", "h1")
}

func TestCancelFreesSlotsOnEveryExecutorForFairUse(t *testing.T) {
	h := newHarness(t).cluster(3, 2)
	h.submit(TaskSet{ID: 1, Tasks: 100}, forever)
	h.submit(TaskSet{ID: 2, Tasks: 100}, forever)
	h.submit(TaskSet{ID: 3, Tasks: 100}, forever)
	h.s.Cancel(h.now, 1, &h.log)
	are(t, "killed", h.killed(), 0, 1, 2, 3, 4, 5)
	for _, id := range h.killed() {
		h.s.Fail(h.now, id, FailKilled, &h.log)
	}
	h.run(0)
	are(t, "running", []int{h.running(2), h.running(3)}, 3, 3)
	are(t, "removed", h.log.Removed, 1)
}

func TestLateJobGetsItsShareWithinOneTaskLength(t *testing.T) {
	h := newHarness(t).cluster(2, 4)
	h.submit(TaskSet{ID: 1, Tasks: 100_000}, 10*time.Minute)
	h.run(20*time.Hour + time.Second)
	h.submit(TaskSet{ID: 2, Tasks: 100_000}, 10*time.Minute)
	for range 3 {
		h.run(10 * time.Minute)
		are(t, "running", []int{h.running(1), h.running(2)}, 4, 4)
	}
}

func TestJobsTakeTurnsWhenThereAreMoreOfThemThanCores(t *testing.T) {
	h := newHarness(t).cluster(1, 1)
	for id, tasks := range []int{10, 20, 1000} {
		h.submit(TaskSet{ID: SetID(id), Tasks: tasks}, time.Second)
	}
	launched := h.run(9 * time.Second)
	is(t, "turns of the largest", len(ofSet(2, launched)), 3)
}

func TestPoolsShareCoresByWeightAndReload(t *testing.T) {
	h := newHarness(t, PoolConfig{Name: "etl", Weight: 3}, PoolConfig{Name: "idle", Weight: 9}).cluster(4, 4)
	h.submit(TaskSet{ID: 1, Pool: "etl", Tasks: 1000}, time.Second)
	h.submit(TaskSet{ID: 2, Tasks: 1000}, time.Second)
	h.run(5 * time.Second)
	are(t, "pools", h.s.Pools(),
		PoolStatus{PoolConfig{Name: "default", Weight: 1}, 1, 4, 980, 4, 4},
		PoolStatus{PoolConfig{Name: "etl", Weight: 3}, 1, 12, 924, 12, 12},
		PoolStatus{PoolConfig: PoolConfig{Name: "idle", Weight: 9}})

	is(t, "a bad reload", h.s.SetPools([]PoolConfig{{Name: "etl"}}).Error(), `pool "etl" has weight 0; give at least 1`)
	is(t, "the weight after it", h.s.Pools()[1].Weight, 3)
	is(t, "a reload", h.s.SetPools([]PoolConfig{{Name: "default", Weight: 1, MinShare: 12}}), nil)
	h.run(5 * time.Second)
	are(t, "running", []int{h.running(1), h.running(2)}, 4, 12)
	is(t, "due", h.s.Pools()[0].Due, 12)
}

func TestHigherPriorityRunsFirstWithinAPool(t *testing.T) {
	h := newHarness(t).cluster(1, 2)
	h.submit(TaskSet{ID: 1, Tasks: 100}, time.Second)
	h.submit(TaskSet{ID: 2, Tasks: 6, Priority: 1}, time.Second)
	are(t, "sets", each(h.run(4*time.Second), func(l TaskDescription) SetID { return l.Set }), 2, 2, 2, 2, 2, 2, 1, 1)
}

// stagger fills each core with an endless job whose tasks never end together.
func (h *harness) stagger(id SetID, request Request) {
	h.submit(TaskSet{ID: id, Tasks: 1_000_000, Request: request, LaunchGap: 10 * time.Millisecond}, time.Second)
	h.run(5 * time.Second)
}

func TestWideTaskIsNotStarvedByNarrowOnes(t *testing.T) {
	for name, wide := range map[string]TaskSet{
		"cores":  {Tasks: 1, Request: Request{CPUs: 4}},
		"memory": {Tasks: 1, Request: Request{Memory: 4}},
		"gang":   {Tasks: 8, Gang: true},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			for range 2 {
				h.join(Executor{Capacity: Capacity{Cores: 4, Memory: 4}})
			}
			h.stagger(1, Request{Memory: 1})
			wide.ID = 2
			h.submit(wide, time.Second)
			is(t, "launches", len(ofSet(2, h.run(2500*time.Millisecond))), wide.Tasks)
			h.run(2 * time.Second)
			is(t, "narrow tasks afterwards", h.running(1), 8)
		})
	}
}

func TestWideJobReachesItsFullShareOfCores(t *testing.T) {
	for _, length := range []time.Duration{100 * time.Millisecond, time.Second, 7 * time.Second} {
		h := newHarness(t).cluster(8, 4)
		h.stagger(1, Request{})
		h.submit(TaskSet{ID: 2, Tasks: 100_000, Request: Request{CPUs: 4}}, length)
		h.run(10 * time.Second)
		for range 5 {
			h.run(1234 * time.Millisecond)
			is(t, "wide tasks", h.running(2), 4)
		}
	}
}

func TestJobWithSomeWideTasksRunningGainsOnNarrowOnes(t *testing.T) {
	h := newHarness(t).cluster(8, 4)
	h.submit(TaskSet{ID: 2, Tasks: 1, Open: true, Request: Request{CPUs: 4}}, 300*time.Millisecond)
	h.submit(TaskSet{ID: 1, Tasks: 1_000_000, LaunchGap: time.Millisecond}, time.Second)
	h.run(200 * time.Millisecond)
	is(t, "error", h.s.AddTasks(h.now, 2, 1000, nil), nil)
	h.run(5 * time.Second)
	is(t, "wide tasks", h.running(2), 4)
}

func TestWideTaskIsNotStuckBehindOneEndlessTask(t *testing.T) {
	h := newHarness(t).cluster(3, 4)
	h.submit(TaskSet{ID: 3, Tasks: 1, Prefer: preferring(1, "h0")}, forever)
	h.stagger(1, Request{})
	h.submit(TaskSet{ID: 2, Tasks: 1, Request: Request{CPUs: 4}}, time.Second)
	is(t, "launches", len(ofSet(2, h.run(5*time.Second))), 1)
}

func TestJobThatWaitsForADeviceLeavesTheOtherCoresInUse(t *testing.T) {
	h := newHarness(t)
	h.join(Executor{Capacity: Capacity{Cores: 8, Devices: map[string][]string{"gpu": {"0"}}}})
	gpu := Request{Devices: map[string]float64{"gpu": 1}}
	h.submit(TaskSet{ID: 1, Tasks: 10, Request: gpu}, forever)
	h.submit(TaskSet{ID: 2, Tasks: 10, Request: gpu}, forever)
	h.submit(TaskSet{ID: 3, Tasks: 10_000}, time.Second)
	h.run(time.Minute)
	is(t, "plain tasks beside one device task and one held core", h.running(3), 6)
}

func TestSlowHostIsLearnedAndKeptForLargeJobs(t *testing.T) {
	h := newHarness(t).cluster(5, 2)
	h.slowdown["h2"] = 4
	h.submit(TaskSet{ID: 1, Tasks: 400}, time.Second)
	h.run(time.Minute)
	if status, _ := h.s.ExecutorStatus(2); status.Speed < 0.2 || status.Speed > 0.35 {
		t.Fatalf("the speed of a host that is four times slower is %v", status.Speed)
	}
	is(t, "a small job uses it", slices.Contains(h.hostsOf(h.submit(TaskSet{ID: 2, Tasks: 10}, time.Second)), "h2"), false)
	h.run(time.Minute)
	is(t, "a large job's launches", len(h.submit(TaskSet{ID: 3, Tasks: 400}, time.Second)), 10)
	h.run(time.Minute)

	h.submit(TaskSet{ID: 4, Tasks: 8}, forever)
	is(t, "launches at once when only it is free", len(h.submit(TaskSet{ID: 5, Tasks: 1}, time.Second)), 0)
	are(t, "after a wait", h.hostsOf(h.run(5*time.Second)), "h2")
}

func TestLargeJobLeavesHeadroomOnlyWhileSmallJobsArrive(t *testing.T) {
	h := newHarness(t).cluster(25, 4)
	h.submit(TaskSet{ID: 0, Tasks: 100_000}, time.Minute)
	is(t, "running alone", h.running(0), 100)
	for id := range SetID(20) {
		h.submit(TaskSet{ID: id + 1, Tasks: 1}, time.Second)
		h.run(10 * time.Second)
	}
	is(t, "running among small jobs", h.running(0), 98)
	is(t, "why", h.why(0)[0], "2 cores are kept free for the small jobs that keep arriving; `muster update JOB --priority 1` takes them")
	is(t, "a small job's launches", len(h.submit(TaskSet{ID: 99, Tasks: 1}, time.Second)), 1)
	h.run(30 * time.Minute)
	is(t, "running once they have stopped", h.running(0), 100)
}

func TestRoundKeepsToItsBudgetAndTheNextGoesOn(t *testing.T) {
	h := newHarness(t).cluster(10, 10)
	h.s.cfg.RoundBudget = 30
	for id := range SetID(20) { // each of these takes a whole budget to refuse the offers
		h.submit(TaskSet{ID: id + 1, Priority: 1, Tasks: 1, Prefer: preferring(1, "absent"), Require: true}, forever)
	}
	h.lengths[0] = forever
	is(t, "error", h.s.SubmitTasks(0, TaskSet{Tasks: 1000}, &h.log), nil)
	for rounds := 0; h.running(0) < 100; rounds++ {
		before := h.running(0)
		if h.round(); h.running(0)-before > 30 || rounds > 100 {
			t.Fatalf("round %d took the running tasks from %d to %d", rounds, before, h.running(0))
		}
	}
}

func TestDevicesAreHandedOutByAddress(t *testing.T) {
	h := newHarness(t)
	h.join(Executor{Capacity: Capacity{Cores: 8, Devices: map[string][]string{"gpu": {"4", "5", "6"}}}})
	pair := h.submit(TaskSet{ID: 1, Tasks: 2, Request: Request{Devices: map[string]float64{"gpu": 2}}}, forever)
	is(t, "launches", len(pair), 1)
	are(t, "a pair", pair[0].Devices, Device{"gpu", "4"}, Device{"gpu", "5"})
	half := h.submit(TaskSet{ID: 2, Tasks: 1, Request: Request{Devices: map[string]float64{"gpu": 0.5}}}, forever)
	are(t, "a half", half[0].Devices, Device{"gpu", "6"})
	are(t, "the pair again", h.finish(pair[0].ID, time.Second)[0].Devices, pair[0].Devices...)
}

func TestFractionsOfADeviceAddUpExactly(t *testing.T) {
	for parts := 2; parts <= 50; parts++ {
		h := newHarness(t)
		h.join(Executor{Capacity: Capacity{Cores: 64, Devices: map[string][]string{"gpu": {"0"}}}})
		part := Request{Devices: map[string]float64{"gpu": 1 / float64(parts)}}
		is(t, "tasks on one device", len(h.submit(TaskSet{ID: 1, Tasks: 10 * parts, Request: part}, time.Second)), parts)
		h.run(time.Minute)
		is(t, "whole devices afterwards", len(h.submit(TaskSet{ID: 2, Tasks: 1, Request: Request{Devices: map[string]float64{"gpu": 1}}}, 0)), 1)
	}
}

func TestSetKeepsToItsLimits(t *testing.T) {
	t.Run("running at once", func(t *testing.T) {
		h := newHarness(t).cluster(4, 4)
		is(t, "at first", len(h.submit(TaskSet{ID: 1, Tasks: 9, MaxRunning: 3}, time.Second)), 3)
		are(t, "next", indexes(h.run(time.Second)), 3, 4, 5)
	})
	t.Run("gap", func(t *testing.T) {
		h := newHarness(t).cluster(4, 4)
		h.submit(TaskSet{ID: 1, Tasks: 3, LaunchGap: 70 * time.Millisecond}, forever)
		h.run(time.Second)
		are(t, "times", []time.Duration{h.launchedAt[0], h.launchedAt[1], h.launchedAt[2]}, 0, 70*time.Millisecond, 140*time.Millisecond)
	})
	t.Run("horizon", func(t *testing.T) {
		h := newHarness(t).cluster(1, 1)
		h.submit(TaskSet{ID: 1, Tasks: 9, FirstIndex: 100}, time.Second)
		h.s.SetHorizon(h.now, 1, 103)
		are(t, "below it", indexes(h.run(time.Minute)), 101, 102)
		h.s.SetHorizon(h.now, 1, 104)
		are(t, "once it moves", indexes(h.run(time.Minute)), 103)
	})
	t.Run("executors", func(t *testing.T) {
		h := newHarness(t)
		able := Executor{Capacity: Capacity{Cores: 4, Counted: map[string]int64{"disk": 1 << 60}}, Capabilities: []string{"f"}}
		h.join(able)
		h.s.SetDraining(h.join(able), true)
		h.join(Executor{Capacity: able.Capacity})
		able.EndsAt = time.Minute
		h.join(able)
		request := Request{Capability: "f", Counted: map[string]int64{"disk": 1 << 59}}
		are(t, "hosts", h.hostsOf(h.submit(TaskSet{ID: 1, Tasks: 9, Estimate: time.Hour, Request: request}, forever)), "h0", "h0")
	})
}
