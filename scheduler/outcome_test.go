package scheduler

import (
	"slices"
	"testing"
	"time"
)

func TestTaskThatFailsEverywhereEndsInBoundedTime(t *testing.T) {
	for hosts, want := range map[int][]string{1: {"h0", "h0", "h0", "h0"}, 2: {"h0", "h0", "h1", "h1"}} {
		h := newHarness(t).cluster(hosts, 1)
		h.broken["h0"], h.broken["h1"] = true, true
		h.submit(TaskSet{ID: 1, Tasks: 1, MaxAttempts: 4}, time.Second)
		h.run(4 * time.Second)
		are(t, "hosts", h.hostsOf(h.log.Launches), want...)
		are(t, "ended", h.log.Ended, TaskEnd{1, 0, 3, CauseFailed})
		are(t, "completed", h.log.Completed, 1)
	}
}

func TestRetryReusesItsHostWhenTheOtherStaysBusy(t *testing.T) {
	h := newHarness(t).cluster(2, 1)
	h.submit(TaskSet{ID: 1, Tasks: 1, Prefer: preferring(1, "h1")}, forever)
	first := h.submit(TaskSet{ID: 2, Tasks: 1, MaxAttempts: 2}, forever)
	is(t, "launches at once", len(h.fail(first[0].ID, FailError)), 0)
	is(t, "why", h.why(2)[0], "tasks that failed on host h0 wait 5.0 s more for another host")
	are(t, "hosts after the wait", h.hostsOf(h.run(5*time.Second)), "h0")
}

func TestBrokenHostIsAvoidedForATime(t *testing.T) {
	h := newHarness(t).cluster(3, 2)
	h.broken["h1"] = true
	h.submit(TaskSet{ID: 1, Tasks: 100, MaxAttempts: 2}, time.Second)
	h.run(time.Minute)
	is(t, "a task failed for good", slices.ContainsFunc(h.log.Ended, func(e TaskEnd) bool { return e.Cause != CauseSucceeded }), false)
	status, _ := h.s.ExecutorStatus(1)
	is(t, "excluded until", status.ExcludedUntil, 10*time.Minute+2*time.Second)
	are(t, "hosts meanwhile", h.hostsOf(h.submit(TaskSet{ID: 2, Tasks: 5}, forever)), "h0", "h0", "h2", "h2")
	is(t, "why", h.why(2)[1], "1 executor is avoided for 9m2s more: tasks failed on host h1 and succeeded elsewhere")
	are(t, "a task with no other choice", h.hostsOf(h.submit(TaskSet{ID: 3, Tasks: 1, Prefer: preferring(1, "h1"), Require: true}, forever)), "h1")
	are(t, "hosts afterwards", h.hostsOf(h.run(10*time.Minute)), "h1")
}

func TestHostThatFailsFastDoesNotSwallowAJob(t *testing.T) {
	h := newHarness(t).cluster(2, 1)
	h.broken["h0"], h.slowdown["h1"] = true, 1000
	h.submit(TaskSet{ID: 1, Tasks: 10_000, MaxAttempts: 2}, time.Millisecond)
	h.run(time.Minute)
	if onBroken := slices.Index(h.hostsOf(h.log.Launches), "h1"); onBroken > 2*maxPassedOver {
		t.Fatalf("the broken host got %d attempts", onBroken)
	}
}

func TestFlakyTasksDoNotExcludeAHostThatWorks(t *testing.T) {
	h := newHarness(t).cluster(2, 2)
	h.submit(TaskSet{ID: 1, Tasks: 50, MaxAttempts: 2}, forever)
	for next := 0; next < len(h.log.Launches); next++ {
		h.run(100 * time.Millisecond)
		if l := h.log.Launches[next]; l.Attempt == 0 && l.Index%3 == 0 {
			h.fail(l.ID, FailError)
		} else {
			h.finish(l.ID, time.Second)
		}
		is(t, "excluded executors", len(h.s.health.executors), 0)
	}
	are(t, "completed", h.log.Completed, 1)
}

func TestRetryWaitsOutItsDelayWhileOthersRun(t *testing.T) {
	h := newHarness(t).cluster(1, 1)
	h.submit(TaskSet{ID: 1, Tasks: 2, MaxAttempts: 2, RetryDelay: time.Minute}, forever)
	are(t, "next", indexes(h.fail(0, FailError)), 1)
	h.finish(1, time.Second)
	are(t, "why", h.why(1), "1 task sits out the retry delay; the next is due in 1m0s")
	is(t, "early launches", len(h.run(time.Minute-1)), 0)
	are(t, "when due", indexes(h.run(1)), 0)
}

// straggler returns a harness in which attempt 4 is a copy of attempt 3.
func straggler(t *testing.T, hosts int) *harness {
	h := newHarness(t).cluster(hosts, 4/hosts)
	h.submit(TaskSet{ID: 1, Tasks: 4, Speculate: true}, forever)
	h.run(time.Second)
	for id := range AttemptID(3) {
		h.finish(id, time.Second)
	}
	is(t, "early copies", len(h.run(time.Second)), 0)
	copies := h.run(time.Minute)
	are(t, "copies", indexes(copies), 3)
	is(t, "on the same host", copies[0].Executor == h.log.Launches[3].Executor, hosts == 1)
	h.log.Ended = nil
	return h
}

func TestCopyAndOriginalYieldOneResult(t *testing.T) {
	for name, loser := range map[string]func(*harness){
		"both succeed":    func(h *harness) { h.finish(3, time.Minute) },
		"the loser fails": func(h *harness) { h.fail(3, FailError) },
	} {
		t.Run(name, func(t *testing.T) {
			h := straggler(t, 2)
			h.finish(4, time.Second)
			are(t, "killed", h.killed(), 3)
			loser(h)
			are(t, "ended", h.log.Ended, TaskEnd{1, 3, 4, CauseSucceeded})
			are(t, "removed", h.log.Removed, 1)
		})
	}
}

func TestFailedCopyLeavesTheResultToTheOriginal(t *testing.T) {
	h := straggler(t, 1)
	h.fail(4, FailError)
	is(t, "further copies", len(h.run(time.Minute)), 0)
	h.finish(3, time.Minute)
	are(t, "ended", h.log.Ended, TaskEnd{1, 3, 3, CauseSucceeded})
}

func TestLateSuccessOfAnAttemptThatWasGivenUpCountsOnce(t *testing.T) {
	h := newHarness(t).cluster(1, 1)
	h.submit(TaskSet{ID: 1, Tasks: 2}, forever)
	h.lose(0, LossCrashed)
	are(t, "rerun", indexes(h.cluster(1, 1).run(0)), 0)
	h.finish(0, time.Second)
	is(t, "results from an id that was given up", len(h.log.Ended), 0)

	back := h.join(Executor{})
	adopted, _ := h.s.Adopt(h.now, 1, 0, back, nil)
	h.finish(adopted, time.Second)
	are(t, "killed", h.killed(), 1)
	h.finish(1, time.Second)
	are(t, "ended", h.log.Ended, TaskEnd{1, 0, adopted, CauseSucceeded})
	_, ok := h.s.Adopt(h.now, 1, 0, back, nil)
	is(t, "an ended task is adopted", ok, false)
}

func TestRestartRestoresAttemptsFailuresAndResults(t *testing.T) {
	h := newHarness(t)
	h.submit(TaskSet{ID: 1, Tasks: 3, MaxAttempts: 3, Request: Request{Devices: map[string]float64{"gpu": 1}}}, forever)
	e := h.join(Executor{Capacity: Capacity{Cores: 4, Devices: map[string][]string{"gpu": {"0", "1"}}}})
	h.s.RestoreEnded(h.now, 1, 0, true, &h.log)
	adopted, _ := h.s.Adopt(h.now, 1, 1, e, []Device{{"gpu", "0"}})
	h.s.RestoreFailures(1, 2, 2)
	launched := h.run(0)
	are(t, "launched", indexes(launched), 2)
	are(t, "devices", launched[0].Devices, Device{"gpu", "1"})
	h.fail(launched[0].ID, FailError)
	h.finish(adopted, time.Second)
	are(t, "ended", h.log.Ended, TaskEnd{1, 2, 1, CauseFailed}, TaskEnd{1, 1, 0, CauseSucceeded})
	are(t, "completed", h.log.Completed, 1)
}

func TestOnlyCrashesCountAgainstATask(t *testing.T) {
	h := newHarness(t)
	h.submit(TaskSet{ID: 1, Tasks: 1}, forever)
	lose := func(loss Loss, draining bool) {
		is(t, "launches", len(h.cluster(1, 1).run(0)), 1)
		id := ExecutorID(len(h.hosts) - 1)
		h.s.SetDraining(id, draining)
		h.lose(id, loss)
	}
	for range DefaultConfig().MaxExecutorLosses {
		lose(LossClean, false)
		lose(LossCrashed, true)
		lose(LossCrashed, false)
	}
	are(t, "ended", h.log.Ended, TaskEnd{1, 0, 11, CauseExecutorsLost})
}

func TestStopLetsAttemptsEndAndCount(t *testing.T) {
	h := newHarness(t).cluster(1, 2)
	h.submit(TaskSet{ID: 1, Tasks: 9, MaxAttempts: 3}, forever)
	h.s.Stop(h.now, 1, &h.log)
	h.finish(0, time.Second)
	h.fail(1, FailError)
	are(t, "ended", h.log.Ended, TaskEnd{1, 0, 0, CauseSucceeded}, TaskEnd{1, 1, 1, CauseFailed})
	is(t, "launches and kills", len(h.log.Launches)+len(h.log.Kills), 2)
	are(t, "removed", h.log.Removed, 1)
}

func TestRejectedTaskIsNotRetried(t *testing.T) {
	h := newHarness(t).cluster(1, 1)
	h.submit(TaskSet{ID: 1, Tasks: 3, MaxAttempts: 3}, forever)
	h.s.FailTask(h.now, 1, 0, &h.log)
	h.s.FailTask(h.now, 1, 1, &h.log)
	are(t, "next", indexes(h.fail(0, FailKilled)), 2)
	are(t, "ended", h.log.Ended, TaskEnd{1, 0, NoAttempt, CauseRejected}, TaskEnd{1, 1, NoAttempt, CauseRejected})
}

func TestGangRelaxesLocalityAndStartsWhole(t *testing.T) {
	h := newHarness(t).cluster(2, 1)
	is(t, "launches at once", len(h.submit(TaskSet{ID: 1, Tasks: 2, Gang: true, Prefer: preferring(2, "h0")}, forever)), 0)
	are(t, "after one wait", indexes(h.run(3*time.Second)), 0, 1)
	is(t, "together", h.launchedAt[0], h.launchedAt[1])
}

func TestGangIsRetriedWholeAndThenFailsWhole(t *testing.T) {
	h := newHarness(t).cluster(3, 1)
	h.submit(TaskSet{ID: 1, Tasks: 3, Gang: true, MaxAttempts: 2}, forever)
	h.finish(0, time.Second)
	is(t, "launches while a member runs", len(h.fail(1, FailError)), 0)
	are(t, "the second run", indexes(h.fail(2, FailError)), 0, 1, 2)

	h.cluster(1, 1).lose(h.log.Launches[3].Executor, LossCrashed)
	h.fail(4, FailKilled)
	are(t, "the run after a loss", indexes(h.fail(5, FailKilled)), 0, 1, 2)

	h.fail(8, FailError)
	are(t, "killed", h.killed(), 2, 4, 5, 6, 7)
	are(t, "ended", h.log.Ended, TaskEnd{1, 0, 0, CauseSucceeded}, TaskEnd{1, 2, 8, CauseFailed}, TaskEnd{1, 1, NoAttempt, CauseGangFailed})
	are(t, "completed", h.log.Completed, 1)
}

func TestGangThatIsOnlyPartlyAdoptedStartsAgain(t *testing.T) {
	h := newHarness(t)
	h.submit(TaskSet{ID: 1, Tasks: 2, Gang: true}, forever)
	adopted, _ := h.s.Adopt(h.now, 1, 0, h.join(Executor{Capacity: Capacity{Cores: 4}}), nil)
	is(t, "launches", len(h.run(time.Minute)), 0)
	are(t, "killed", h.killed(), adopted)
	are(t, "the new run", indexes(h.fail(adopted, FailKilled)), 0, 1)
}
