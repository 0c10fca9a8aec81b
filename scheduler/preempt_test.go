package scheduler

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const grace = 2 * time.Second

// withGrace lets time pass, and ends each killed attempt a grace after its kill.
// Kills before the position from are taken as ended.
func (h *harness) withGrace(from int, span time.Duration) {
	const step = 50 * time.Millisecond
	due := map[time.Duration][]AttemptID{}
	for until := h.now + span; h.now < until; h.run(step) {
		for ; from < len(h.log.Kills); from++ {
			id := h.log.Kills[from].ID
			due[h.now+grace] = append(due[h.now+grace], id)
			h.ends = slices.DeleteFunc(h.ends, func(e plannedEnd) bool { return e.ID == id })
		}
		for _, id := range due[h.now] {
			h.fail(id, FailKilled)
		}
	}
}

func (h *harness) runningOf(ids ...SetID) []int { return each(ids, h.running) }

func TestYoungestAttemptsGiveWayToAHigherPriority(t *testing.T) {
	h := newHarness(t).cluster(2, 2)
	h.submit(TaskSet{ID: 1, Tasks: 4, Preemptible: true, LaunchGap: time.Second}, forever)
	h.run(time.Minute)
	h.submit(TaskSet{ID: 2, Tasks: 2, Priority: 1}, forever)
	are(t, "killed at once", h.killed(), 3, 2)
	is(t, "kill", h.log.Kills[0], Kill{ID: 3, Set: 1, Index: 3, Executor: h.log.Launches[3].Executor, Preempted: true, For: 2})
	is(t, "why", h.why(2)[0], "waiting for 2 preempted attempts to end")
	are(t, "holders", h.s.Holders(2), Holder{Set: 1, Cores: 4, Preemptible: true, GivesWay: true})
	h.run(time.Minute)
	is(t, "kills during a long grace", len(h.log.Kills), 2)
	is(t, "the room goes to", h.fail(3, FailKilled)[0].Set, 2)
	is(t, "the room goes to", h.fail(2, FailKilled)[0].Set, 2)
	are(t, "again at no cost", indexes(h.finish(4, time.Second)), 2)
}

func TestWhoGivesWay(t *testing.T) {
	pools := []PoolConfig{
		{Name: "spot", Weight: 1, Preemptible: true}, {Name: "heavy", Weight: 3}, {Name: "sure", Weight: 1, MinShare: 7},
		{Name: "line", Weight: 1, Mode: FIFO}, {Name: "small", Weight: 1, MaxShare: 3},
	}
	for name, c := range map[string]struct {
		first, second TaskSet
		want          [2]int
	}{
		"not preemptible":    {TaskSet{}, TaskSet{Priority: 1}, [2]int{8, 0}},
		"priority":           {TaskSet{Preemptible: true}, TaskSet{Priority: 1}, [2]int{0, 8}},
		"lower priority":     {TaskSet{Preemptible: true}, TaskSet{Priority: -1}, [2]int{8, 0}},
		"job":                {TaskSet{Preemptible: true}, TaskSet{Preemptible: true}, [2]int{4, 4}},
		"user":               {TaskSet{Preemptible: true}, TaskSet{User: "b"}, [2]int{4, 4}},
		"pool":               {TaskSet{Pool: "spot"}, TaskSet{Priority: 9}, [2]int{4, 4}},
		"unstoppable":        {TaskSet{Pool: "spot", Unstoppable: true}, TaskSet{}, [2]int{8, 0}},
		"weight":             {TaskSet{Pool: "spot"}, TaskSet{Pool: "heavy"}, [2]int{2, 6}},
		"its minimum share":  {TaskSet{Pool: "spot"}, TaskSet{Pool: "sure"}, [2]int{1, 7}},
		"the victim's":       {TaskSet{Pool: "sure", Preemptible: true}, TaskSet{}, [2]int{7, 1}},
		"FIFO":               {TaskSet{Pool: "line", Preemptible: true}, TaskSet{Pool: "line"}, [2]int{8, 0}},
		"its maximum share":  {TaskSet{Pool: "spot"}, TaskSet{Pool: "small"}, [2]int{5, 3}},
		"within a maximum":   {TaskSet{Pool: "small", Preemptible: true}, TaskSet{Pool: "small", Priority: 1, MaxRunning: 2}, [2]int{1, 2}},
		"its own limit":      {TaskSet{Preemptible: true}, TaskSet{Priority: 1, MaxRunning: 3}, [2]int{5, 3}},
		"wide":               {TaskSet{Preemptible: true}, TaskSet{Priority: 1, Request: Request{CPUs: 3}}, [2]int{2, 2}},
		"wide, to its share": {TaskSet{Pool: "spot"}, TaskSet{Request: Request{CPUs: 3}}, [2]int{5, 1}},
		"too wide":           {TaskSet{Preemptible: true}, TaskSet{Priority: 1, Request: Request{CPUs: 5}}, [2]int{8, 0}},
		"required host":      {TaskSet{Preemptible: true}, TaskSet{Priority: 1, Require: true, Prefer: preferring(20, "h1")}, [2]int{4, 4}},
		"absent host":        {TaskSet{Preemptible: true}, TaskSet{Priority: 1, Prefer: preferring(20, "far")}, [2]int{0, 8}},
		"gpus by priority":   {TaskSet{Preemptible: true, Request: gpus(1)}, TaskSet{Priority: 1, Request: gpus(2)}, [2]int{0, 2}},
		"gpus by share":      {TaskSet{Preemptible: true, Request: gpus(1)}, TaskSet{User: "b", Request: gpus(1)}, [2]int{2, 2}},
		"memory":             {TaskSet{Preemptible: true, Request: Request{Memory: 4}}, TaskSet{Priority: 1, MaxRunning: 1, Request: Request{Memory: 3}}, [2]int{3, 1}},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t, pools...)
			for range 2 {
				h.join(Executor{Capacity: Capacity{Cores: 4, Memory: 8, Devices: map[string][]string{"gpu": {"0", "1"}}}})
			}
			c.first.ID, c.first.Tasks, c.second.ID, c.second.Tasks = 1, 20, 2, 20
			before := len(h.submit(c.first, forever))
			h.run(time.Minute)
			h.submit(c.second, forever)
			h.withGrace(0, grace+100*time.Millisecond)
			are(t, "running after the grace", h.runningOf(1, 2), c.want[:]...)
			h.run(time.Minute)
			is(t, "kills", len(h.log.Kills), before-c.want[0])
		})
	}
}

func TestSeveralUrgentSetsShareOneGrace(t *testing.T) {
	h := newHarness(t).cluster(1, 8)
	h.submit(TaskSet{ID: 9, Tasks: 99, Preemptible: true}, forever)
	for id := range SetID(3) {
		h.submit(TaskSet{ID: id, Tasks: 1, Priority: 1, Request: Request{CPUs: 2}}, forever)
	}
	h.withGrace(0, grace+200*time.Millisecond)
	are(t, "running", h.runningOf(0, 1, 2, 9), 1, 1, 1, 2)
	is(t, "kills", len(h.log.Kills), 6)
}

func TestNothingIsKilledInVain(t *testing.T) {
	urgent := TaskSet{ID: 3, Tasks: 1, Priority: 1, Request: Request{CPUs: 2}}
	for name, prepare := range map[string]func(h *harness){
		"half the room stays taken": func(h *harness) { h.must(h.s.Update(h.now, TaskSet{ID: 1})) },
		"spared":                    func(h *harness) { h.s.Spare(0) },
		"stopped":                   func(h *harness) { h.s.Stop(h.now, 1, &h.log) },
		"draining":                  func(h *harness) { h.s.SetDraining(0, true) },
		"free elsewhere":            func(h *harness) { h.cluster(1, 2) },
		"paused": func(h *harness) {
			h.must(h.s.SubmitTasks(h.now, urgent, &h.log))
			h.s.SetHorizon(h.now, urgent.ID, 0)
		},
	} {
		h := newHarness(t).cluster(1, 2)
		h.submit(TaskSet{ID: 1, Tasks: 1, Preemptible: true}, forever)
		h.submit(TaskSet{ID: 2, Tasks: 1, Preemptible: true}, forever)
		if prepare(h); name != "paused" {
			h.submit(urgent, forever)
		}
		h.run(time.Minute)
		are(t, name, h.killed())
	}
}

func TestShortTasksAreWaitedFor(t *testing.T) {
	for _, cpus := range []int{1, 4} {
		h := newHarness(t).cluster(1, 4)
		h.submit(TaskSet{ID: 1, Tasks: 9999, Preemptible: true, LaunchGap: 7 * time.Millisecond}, 100*time.Millisecond)
		h.run(1010 * time.Millisecond)
		h.submit(TaskSet{ID: 2, Tasks: 1, Priority: 1, Request: Request{CPUs: cpus}}, forever)
		h.run(700 * time.Millisecond)
		is(t, "running", h.running(2), 1)
		are(t, "kills", h.killed())
	}
}

func TestGangGoesWholeAndComesBackAtNoCost(t *testing.T) {
	for _, second := range []TaskSet{{Priority: 1}, {User: "b"}} {
		h := newHarness(t).cluster(2, 2)
		h.submit(TaskSet{ID: 1, Tasks: 4, Gang: true, Preemptible: true, RetryDelay: time.Hour}, forever)
		second.ID, second.Tasks = 2, 1
		h.submit(second, time.Second)
		h.withGrace(0, grace+1500*time.Millisecond)
		are(t, "kills", h.killed(), 0, 1, 2, 3)
		are(t, "ended", h.log.Completed, 2)
		is(t, "members", h.running(1), 4)
	}
}

func TestGangPreemptsForAllItsMembersOrNone(t *testing.T) {
	for size, kills := range map[int]int{4: 3, 5: 0} {
		h := newHarness(t).cluster(3, 2)
		h.submit(TaskSet{ID: 1, Tasks: 2}, forever)
		h.submit(TaskSet{ID: 2, Tasks: 3, Preemptible: true}, forever)
		h.submit(TaskSet{ID: 3, Tasks: size, Gang: true, Priority: 1}, forever)
		h.withGrace(0, grace+100*time.Millisecond)
		is(t, "kills", len(h.log.Kills), kills)
		is(t, "the gang runs", h.running(3) == size, kills > 0)
	}
}

func TestPreemptedTaskEndsUnderAStreamOfUrgentOnes(t *testing.T) {
	for _, gang := range []bool{false, true} {
		h := newHarness(t).cluster(1, 1)
		h.submit(TaskSet{ID: -1, Tasks: 1, Preemptible: true, Gang: gang}, time.Minute)
		for id := range SetID(20) {
			from := len(h.log.Kills)
			h.submit(TaskSet{ID: id, Tasks: 1, Priority: 1}, time.Second)
			h.withGrace(from, 10*time.Second)
		}
		is(t, "kills", len(h.log.Kills), maxPreemptions)
		is(t, "it ended", slices.Contains(h.log.Completed, -1), true)
	}
}

// Endless tasks of any shape must come to rest, long before the bound on preemptions ends the matter.
func TestPreemptionSettles(t *testing.T) {
	total, mutual := 0, 0
	for seed := range *seeds {
		random := rand.New(rand.NewPCG(seed, 2))
		h := newHarness(t, PoolConfig{Name: "p1", Weight: 3, MaxShare: 9}, PoolConfig{Name: "p2", Weight: 1, MinShare: 3})
		for range 1 + random.IntN(4) {
			h.join(Executor{Capacity: Capacity{Cores: 4 + random.IntN(5), Memory: 8, Devices: map[string][]string{"gpu": {"0", "1", "2"}}}})
		}
		for id := range SetID(6) {
			set := TaskSet{
				ID: id, Tasks: 1 + random.IntN(30), Pool: fmt.Sprint("p", random.IntN(3)), User: fmt.Sprint(random.IntN(2)), Preemptible: true,
				Priority: random.IntN(5) / 4, Request: Request{CPUs: []int{1, 1, 2, 4}[random.IntN(4)], Memory: []int64{0, 0, 3}[random.IntN(3)]},
			}
			if seed%2 == 1 && random.IntN(2) == 0 {
				set.Request.Devices = gpus(1).Devices
			}
			if set.Gang = random.IntN(6) == 0; set.Gang {
				set.Tasks = 3
			}
			from := len(h.log.Kills)
			h.submit(set, forever)
			h.withGrace(from, 6*grace)
			settled := len(h.log.Kills)
			h.run(2 * grace)
			is(t, fmt.Sprintf("seed %d: kills after set %d had settled in", seed, id), len(h.log.Kills), settled)
			for _, k := range h.log.Kills[from:] {
				back := func(o Kill) bool { return o.Set == k.For && o.For == k.Set }
				if slices.ContainsFunc(h.log.Kills[from:], back) {
					mutual++
				}
			}
		}
		total += len(h.log.Kills)
	}
	// A set may still lose to one that it has preempted, after a third has moved the shares.
	if total == 0 || mutual > total/200 {
		t.Errorf("%d of %d kills were between sets that preempted each other", mutual, total)
	}
}

func TestUrgentSetPreemptsPromptlyBehindACrowd(t *testing.T) {
	h := newHarness(t).cluster(50, 8)
	h.join(Executor{Capacity: Capacity{Cores: 1, Devices: map[string][]string{"gpu": {"0"}}}})
	h.submit(TaskSet{ID: -3, Tasks: 1, Request: gpus(1)}, forever)
	h.submit(TaskSet{ID: -2, Tasks: 999, Preemptible: true}, forever)
	for id := range SetID(20_000) {
		h.must(h.s.SubmitTasks(h.now, TaskSet{ID: id, Tasks: 1, User: fmt.Sprint(id % 1000), Request: gpus(1)}, &h.log))
	}
	h.run(time.Second)
	h.submit(TaskSet{ID: -1, Tasks: 2, User: "late"}, forever)
	h.run(750 * time.Millisecond)
	is(t, "kills", len(h.log.Kills), 2)
}
