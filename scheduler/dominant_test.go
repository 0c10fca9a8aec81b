package scheduler

import (
	"strings"
	"testing"
	"time"
)

// gpuHost has a user b that already holds most of its cores, if ahead is set.
func gpuHost(t *testing.T, ahead bool) *harness {
	h := newHarness(t, PoolConfig{Name: "heavy", Weight: 3}, PoolConfig{Name: "sure", Weight: 1, MinShare: 6})
	h.join(Executor{Capacity: Capacity{Cores: 64, Memory: 80, Devices: map[string][]string{"gpu": strings.Split("01234567", "")}, Counted: map[string]int64{"licence": 8}}})
	if ahead {
		h.submit(TaskSet{ID: 9, User: "b", Tasks: 40}, forever)
	}
	return h
}

func TestSharesAreJudgedByWhatATaskLacks(t *testing.T) {
	gpu, licence := TaskSet{Request: gpus(1)}, TaskSet{Request: Request{Counted: map[string]int64{"licence": 1}}}
	memory := func(n int64) TaskSet { return TaskSet{Request: Request{Memory: n}} }
	wide := func(cpus int) TaskSet { return TaskSet{Request: Request{CPUs: cpus, Devices: gpus(1).Devices}} }
	for name, c := range map[string]struct {
		first, second TaskSet
		ahead         bool
		want          [2]int
	}{
		"gpus":                      {gpu, gpu, false, [2]int{4, 4}},
		"gpus, ahead in cores":      {gpu, gpu, true, [2]int{4, 4}},
		"gpus, and no core is free": {wide(3), gpu, true, [2]int{4, 4}},
		"gpus for wide tasks":       {gpu, wide(8), false, [2]int{4, 4}},
		"gpus from wide tasks":      {wide(8), gpu, false, [2]int{4, 4}},
		"parts of gpus":             {gpu, TaskSet{Request: gpus(0.5)}, false, [2]int{4, 8}},
		"memory":                    {memory(20), memory(5), true, [2]int{2, 8}},
		"licences":                  {licence, licence, true, [2]int{4, 4}},
		"weight":                    {gpu, TaskSet{Pool: "heavy", Request: wide(2).Request}, true, [2]int{2, 6}},
		"minimum share":             {TaskSet{Pool: "sure", Request: gpus(1)}, gpu, false, [2]int{6, 2}},
		"they would only swap":      {TaskSet{Request: gpus(8)}, TaskSet{Request: gpus(8)}, false, [2]int{1, 0}},
		"one task holds all":        {TaskSet{Request: gpus(8)}, gpu, true, [2]int{0, 8}},
	} {
		t.Run(name, func(t *testing.T) {
			h := gpuHost(t, c.ahead)
			c.first.ID, c.first.Tasks, c.first.User = 1, 20, "a"
			c.second.ID, c.second.Tasks, c.second.User, c.second.Preemptible = 2, 20, "b", true
			before := len(h.submit(c.first, forever))
			h.submit(c.second, forever)
			for _, holder := range h.s.Holders(2) {
				is(t, "it would give way", holder.GivesWay, holder.Set == 1 && c.want[1] > 0)
			}
			c.first.Preemptible = true
			h.must(h.s.Update(h.now, c.first))
			h.withGrace(0, grace+time.Second)
			are(t, "running after the grace", h.runningOf(1, 2), c.want[:]...)
			h.run(time.Minute)
			is(t, "kills", len(h.log.Kills), before-c.want[0])
		})
	}
}

func TestWonGPUsAreNotHandedBackAsTasksEnd(t *testing.T) {
	h := gpuHost(t, true)
	h.submit(TaskSet{ID: 1, User: "a", Tasks: 999, Preemptible: true, Request: gpus(1)}, 47*time.Second)
	h.run(5 * time.Second)
	h.submit(TaskSet{ID: 2, User: "b", Tasks: 60, Request: gpus(1)}, 10*time.Second)
	h.withGrace(0, 2*time.Minute)
	are(t, "running", h.runningOf(1, 2), 4, 4)
	is(t, "kills", len(h.log.Kills), 4)
	h.run(time.Minute)
	are(t, "running once the winner has ended", h.runningOf(1, 2), 8, 0)
}

func TestAdviceNamesAPoolThatTheJobFitsIn(t *testing.T) {
	narrow := PoolConfig{Name: DefaultPool, Weight: 1, MaxShare: 1}
	for advice, other := range map[string]PoolConfig{
		"; `muster update JOB --pool wide` moves the job": {Name: "wide", Weight: 1, MaxShare: 2},
		"": {Name: "narrow", Weight: 1, MaxShare: 1},
	} {
		h := newHarness(t, narrow, other).cluster(1, 4)
		h.submit(TaskSet{ID: 1, Tasks: 1, Request: Request{CPUs: 2}}, forever)
		are(t, "why", h.why(1), "1 task wants 2 cpus; pool default has a maxShare of 1"+advice)
	}
}
