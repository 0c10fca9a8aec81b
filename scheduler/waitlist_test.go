package scheduler

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

func TestUnfitSetStartsAsSoonAsAnExecutorSuitsIt(t *testing.T) {
	suits := Executor{Host: "far", Capabilities: []string{"f"}, Capacity: Capacity{Cores: 4, Memory: 9}}
	for name, set := range map[string]TaskSet{
		"cores":      {Tasks: 1, Request: Request{CPUs: 4}},
		"memory":     {Tasks: 1, Request: Request{Memory: 9}},
		"capability": {Tasks: 1, Request: Request{Capability: "f"}},
		"gang":       {Tasks: 6, Gang: true},
		"host":       {Tasks: 1, Require: true, Prefer: preferring(1, "far")},
		"estimate":   {Tasks: 1, Estimate: 2 * time.Hour},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t)
			h.join(Executor{EndsAt: time.Hour, Capacity: Capacity{Cores: 2}})
			h.submit(set, time.Second)
			is(t, "launches before", len(h.run(time.Minute)), 0)
			e := h.join(suits)
			is(t, "launches once it joins", len(h.run(0)), set.Tasks)

			h.s.SetDraining(e, true)
			set.ID++
			h.submit(set, time.Second)
			is(t, "launches while it drains", len(h.run(time.Minute)), 0)
			h.s.SetDraining(e, false)
			is(t, "launches once it resumes", len(h.run(0)), set.Tasks)
		})
	}
}

func oneGPU(h *harness) *harness {
	h.join(Executor{Capacity: Capacity{Cores: 8, Memory: 1 << 20, Devices: map[string][]string{"gpu": {"0"}}}})
	return h
}

func TestWaitlistFollowsTheRanksOfPools(t *testing.T) {
	h := oneGPU(newHarness(t))
	holder := h.submit(TaskSet{ID: 1, Pool: "other", Tasks: 1, Request: gpus(1)}, forever)
	inA := h.submit(TaskSet{ID: 2, Pool: "a", Tasks: 3}, forever)
	h.submit(TaskSet{ID: 3, Pool: "b", Tasks: 2}, forever)
	h.submit(TaskSet{ID: 4, Pool: "b", Tasks: 1, Request: gpus(1)}, forever)
	h.submit(TaskSet{ID: 5, Pool: "a", Tasks: 1, Request: gpus(1)}, forever)
	h.finish(inA[0].ID, time.Second)
	h.finish(inA[1].ID, time.Second)
	is(t, "the set of the pool that now holds less", h.finish(holder[0].ID, time.Second)[0].Set, 5)
}

func TestCrowdGetsItsTurnsInOrderAndInLinearWork(t *testing.T) {
	const sets = 2000
	for name, set := range map[string]func(i int) TaskSet{
		"pools": inOwnPools(TaskSet{Tasks: 1, Request: gpus(1)}),
		"needs": func(i int) TaskSet { return TaskSet{Tasks: 1, Request: Request{Memory: 1<<20 - int64(i*7919%sets)}} },
		"gangs": same(TaskSet{Tasks: 2, Gang: true, Request: gpus(0.5)}),
		"hosts": same(TaskSet{Tasks: 1, Require: true, Prefer: preferring(1, "h0", "absent"), Request: Request{CPUs: 8}}),
	} {
		t.Run(name, func(t *testing.T) {
			h := oneGPU(newHarness(t)).cluster(1, 8)
			var want []SetID
			for i := range sets {
				next := set(i)
				next.ID = SetID(i)
				h.submit(next, time.Millisecond)
				want = append(want, next.ID)
			}
			h.run(sets * time.Millisecond)
			are(t, "completed", h.log.Completed, want...)
			if h.s.visits > 40*sets {
				t.Errorf("it took %d visits", h.s.visits)
			}
		})
	}
}

func TestIdleCoresThatACrowdMayNotUseCostLittle(t *testing.T) {
	const sets = 1000
	for name, withhold := range map[string]func(h *harness){
		"excluded": func(h *harness) {
			h.s.strike(h.now, slices.Repeat([]failureSite{{executor: "e1", host: "h1"}}, 2))
			h.submit(TaskSet{ID: -1, Tasks: 4}, forever)
		},
		"reserved": func(h *harness) {
			h.submit(TaskSet{ID: -1, Tasks: 5}, forever)
			h.submit(TaskSet{ID: -2, Tasks: 2, Priority: 1, Request: Request{CPUs: 4}}, forever)
			h.run(2 * time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHarness(t).cluster(2, 4)
			withhold(h)
			for id := range SetID(sets) {
				is(t, "launches", len(h.submit(TaskSet{ID: id, Tasks: 1}, forever)), 0)
			}
			if h.s.visits > 10*sets {
				t.Errorf("a round for each submission took %d visits", h.s.visits)
			}
		})
	}
}

func TestWideSetGetsItsReservationBehindACrowd(t *testing.T) {
	h := oneGPU(newHarness(t)).cluster(50, 4)
	h.submit(TaskSet{ID: -1, Tasks: 1, Request: Request{CPUs: 8, Devices: gpus(1).Devices}}, forever)
	for id := range SetID(4 * setsPerCheck) {
		h.submit(TaskSet{ID: id, Tasks: 1, Request: gpus(1)}, forever)
	}
	h.submit(TaskSet{ID: -2, Tasks: 1_000_000, LaunchGap: time.Millisecond}, time.Second)
	h.run(5 * time.Second)
	h.submit(TaskSet{ID: -3, Tasks: 1, Request: Request{CPUs: 4}}, time.Second)
	is(t, "launches", len(ofSet(-3, h.run(3*time.Second))), 1)
}

func TestWaitHeapFindsWhatAScanFinds(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var h waitHeap
	var all []*waiter
	for step := range 5000 {
		switch i := random.IntN(max(len(all), 1)); {
		case len(all) > 0 && random.IntN(100) < len(all):
			h.remove(all[i])
			all = slices.Delete(all, i, i+1)
		default:
			if len(all) == 0 || random.IntN(2) == 0 {
				i, all = len(all), append(all, newWaiter(nil, nil))
			}
			w := all[i]
			w.set, w.node.rank = &TaskSetManager{}, rank{usage: random.Int64N(50), serial: int64(step)}
			w.own.need.memory, w.own.need.counted = random.Int64N(100), []countedNeed{{"disk", random.Int64N(100)}}
			h.update(w)
		}
		memory, disk := random.Int64N(50), random.Int64N(50)
		met := func(t *threshold) bool { return t.need.memory <= memory && t.need.counted[0].amount <= disk }
		var want *waiter
		for _, w := range all {
			if met(&w.own) && (want == nil || w.node.rank.before(&want.node.rank)) {
				want = w
			}
		}
		is(t, fmt.Sprint("step ", step), h.bestSet(met), want)
	}
}
