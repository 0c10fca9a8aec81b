package scheduler

import (
	"fmt"
	"math"
	"testing"
	"time"
)

func gpus(n float64) Request { return Request{Devices: map[string]float64{"gpu": n}} }

func TestMisfitIsSaidWithTheLargestOffer(t *testing.T) {
	h := newHarness(t)
	is(t, "on no cluster", h.s.Fits(TaskSet{}).Error(), "no executor has joined; start one with `muster executor`")
	h.join(Executor{Capacity: Capacity{Cores: 2, Memory: 3 << 29, Devices: map[string][]string{"gpu": {"0"}}}})
	h.join(Executor{Capacity: Capacity{Cores: 4, Counted: map[string]int64{"licence": 2}}})
	both := gpus(0.5)
	both.CPUs = 4
	advice := map[string]string{
		"140 tasks want 2 gpus; the largest executor has 1":              "; `muster update JOB --gpus 1` asks for less",
		"1 task wants 8 cpus; the largest executor has 4":                "; `muster update JOB --cpus 4` asks for less",
		"2 tasks want 2 GiB of memory; the largest executor has 1.5 GiB": "; `muster update JOB --mem 1536M` asks for less",
		"2 tasks want 3 licence; the largest executor has 2":             "; `muster update JOB --resource licence=2` asks for less",
		"2 tasks want 1 tape; no executor has any":                       "; `muster update JOB --unset resource:tape` asks for less",
	}
	for want, set := range map[string]TaskSet{
		"<nil>": {Tasks: 6, Gang: true},
		"140 tasks want 2 gpus; the largest executor has 1":                                       {Tasks: 140, Request: gpus(2)},
		"1 task wants 8 cpus; the largest executor has 4":                                         {Tasks: 1, Request: Request{CPUs: 8}},
		"2 tasks want 2 GiB of memory; the largest executor has 1.5 GiB":                          {Tasks: 2, Request: Request{Memory: 2 << 30}},
		"2 tasks want 3 licence; the largest executor has 2":                                      {Tasks: 2, Request: Request{Counted: map[string]int64{"licence": 3}}},
		"2 tasks want 1 tape; no executor has any":                                                {Tasks: 2, Request: Request{Counted: map[string]int64{"tape": 1}}},
		"2 tasks want 4 cpus and 0.5 of a gpu; no executor has all of that":                       {Tasks: 2, Request: both},
		"2 tasks want f, which no executor has; start an executor that has it":                    {Tasks: 2, Request: Request{Capability: "f"}},
		"a gang of 7 tasks wants 1 cpu each, all at once; the executors together have room for 6": {Tasks: 7, Gang: true},
	} {
		is(t, "at submit", fmt.Sprint(h.s.Fits(set)), want)
		if want != "<nil>" {
			h.submit(set, forever)
			are(t, "while it waits", h.why(0), want+advice[want])
			h.s.Cancel(h.now, 0, &h.log)
		}
	}
}

func TestWhyNamesTheHostAndTheTimeLeft(t *testing.T) {
	h := newHarness(t).cluster(4, 1)
	h.submit(TaskSet{ID: 1, Tasks: 3, Prefer: preferring(3, "h3")}, forever)
	h.run(1200 * time.Millisecond)
	are(t, "reasons", h.s.Why(h.now, 1),
		Reason{RuleLocality, 2, 3, 1800 * time.Millisecond, "waiting 1.8 s more for host h3; `muster update JOB --locality-wait 0` takes any free slot"},
		Reason{RuleBusy, 2, 1, 0, "2 tasks want 1 cpu; 1 executor is too busy; more executors would help"})
	h.run(1800 * time.Millisecond)
	are(t, "once none waits", h.why(1))
}

func TestWhyNamesTheCompetition(t *testing.T) {
	h := newHarness(t).cluster(2, 2)
	h.submit(TaskSet{ID: 1, Pool: "etl", Tasks: 9}, forever)
	h.submit(TaskSet{ID: 2, Tasks: 9}, forever)
	h.submit(TaskSet{ID: 3, Tasks: 9, Priority: 5}, forever)
	is(t, "share", h.why(1)[1], "pool etl is over its share: it holds 4 cores and is due 2; a higher weight would help")
	are(t, "priority", h.why(2), "9 tasks want 1 cpu; 2 executors are too busy; more executors would help", "1 job has a higher priority in pool default")
}

func TestWhyNamesTheSetsOwnLimit(t *testing.T) {
	for want, set := range map[string]TaskSet{
		"the job runs its limit of 2 tasks at once; `muster update JOB --unset jobs` lifts it":         {MaxRunning: 2},
		"the next task starts in 2.0 s, as --delay asks; `muster update JOB --unset delay` lifts that": {LaunchGap: 2 * time.Second},
		"the gang starts once all its input has arrived":                                               {Gang: true, Open: true},
		"3 tasks may run only on host far (no executor there); 1 executor is on other hosts":           {Require: true, Prefer: preferring(3, "far")},
	} {
		h := newHarness(t).cluster(1, 4)
		set.Tasks = 3
		h.submit(set, forever)
		are(t, "why", h.why(0), want)
	}
}

func TestBadSetIsRefusedAndChangesNothing(t *testing.T) {
	h := newHarness(t).cluster(1, 1)
	for want, set := range map[string]TaskSet{
		"the number of tasks is -1; it cannot be negative":                                   {Tasks: -1},
		"a set holds at most 2147483647 tasks; split the work":                               {FirstIndex: MaxTasks, Tasks: 1},
		"there are 2 tasks but preferences for 1":                                            {Tasks: 2, Prefer: preferring(1, "h0")},
		"a preference names no host":                                                         {Tasks: 1, Prefer: preferring(1, "")},
		"a task wants -2 cpus; give a number from 1 to 16777216":                             {Request: Request{CPUs: -2}},
		"a task wants 1.5 of gpu; give a fraction below 1, or a whole number up to 16777216": {Request: gpus(1.5)},
		"a task wants NaN of gpu; give a fraction below 1, or a whole number up to 16777216": {Request: gpus(math.NaN())},
	} {
		is(t, "error", fmt.Sprint(h.s.SubmitTasks(0, set, &h.log)), want)
		is(t, "pools", len(h.s.Pools()), 0)
	}
}
