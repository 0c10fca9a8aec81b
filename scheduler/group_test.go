package scheduler

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// stages submits a group's first set, which never has tasks, and a set for each request, with the ids that follow.
func (h *harness) stages(job TaskSet, length time.Duration, requests ...Request) {
	h.t.Helper()
	job.Group, job.Open = job.ID, true
	h.submit(job, length)
	for _, job.Request = range requests {
		job.ID++
		h.submit(job, length)
	}
}

func (h *harness) add(id SetID, urgency ...float32) {
	h.t.Helper()
	if err := h.s.AddUrgentTasks(h.now, id, urgency, nil); err != nil {
		h.t.Fatal(err)
	}
}

func refs(launches []TaskDescription) []string {
	return each(launches, func(l TaskDescription) string { return fmt.Sprint(l.Set, "/", l.Index) })
}

func TestTheMostUrgentTaskOfAGroupLaunchesFirst(t *testing.T) {
	h := newHarness(t).cluster(1, 1)
	h.stages(TaskSet{ID: 1}, time.Second, Request{}, Request{})
	h.add(3, 5, -1, 0)
	h.add(2, 1, 9, 5, -2)
	h.add(3, 5)
	are(t, "order", refs(h.run(time.Minute)), "2/1", "3/0", "2/2", "3/3", "2/0", "3/2", "3/1", "2/3")
}

// fill adds many tasks of one urgency.
func (h *harness) fill(id SetID, tasks int, urgency float32) {
	h.add(id, slices.Repeat([]float32{urgency}, tasks)...)
}

// coresOf counts what the sets from one id to another hold.
func (h *harness) coresOf(first, last SetID) (cores int) {
	for id := first; id <= last; id++ {
		if m := h.s.sets[id]; m != nil {
			cores += m.cores
		}
	}
	return cores
}

func TestRerankAndRetriesKeepTheOrderOfAGroup(t *testing.T) {
	h := newHarness(t).cluster(1, 1)
	h.stages(TaskSet{ID: 1, MaxAttempts: 2}, forever, Request{}, Request{})
	h.add(2, 9, 1)
	h.add(3, 5, 4)
	running := h.run(0)
	next := func(what, want string, launches []TaskDescription) {
		t.Helper()
		are(t, what, refs(launches), want)
		running = launches
	}
	next("a retry keeps its urgency", "2/0", h.fail(running[0].ID, FailError))
	h.s.Rerank(2, func(index int) float32 { return []float32{0, 4.5}[index] })
	next("a running task is ranked anew too", "3/0", h.fail(running[0].ID, FailKilled))
	for _, want := range []string{"2/1", "3/1", "2/0"} {
		next("the new order", want, h.finish(running[0].ID, time.Second))
	}
}

func TestAnUrgentTaskPastTheHorizonHidesNoOther(t *testing.T) {
	h := newHarness(t).cluster(1, 1)
	h.stages(TaskSet{ID: 1}, time.Second, Request{})
	h.add(2, 1, 2, 9)
	h.s.SetHorizon(h.now, 2, 2)
	h.add(2, 10)
	are(t, "below the horizon", indexes(h.run(time.Minute)), 1, 0)
	h.s.SetHorizon(h.now, 2, MaxTasks)
	are(t, "past it", indexes(h.run(time.Minute)), 3, 2)
}

func TestManyStagesGetTheShareOfOneSet(t *testing.T) {
	for name, request := range map[string]func(i int) Request{
		"narrow": func(int) Request { return Request{} },
		"wide":   func(int) Request { return Request{CPUs: 2} },
		"varied": func(i int) Request { return Request{CPUs: 1 + i%2, Memory: int64(1 + i)} },
	} {
		h := newHarness(t)
		for range 4 {
			h.join(Executor{Capacity: Capacity{Cores: 4, Memory: 1 << 20}})
		}
		const stages = 200
		requests := make([]Request, stages)
		for i := range requests {
			requests[i] = request(i)
		}
		h.stages(TaskSet{ID: 1}, 7*time.Second, requests...)
		for id := range SetID(stages) {
			h.fill(id+2, 3, 0)
		}
		h.submit(TaskSet{ID: 1000, Tasks: 10_000}, 3100*time.Millisecond)
		h.run(20 * time.Second)
		const samples = 200
		group, other := 0, 0
		for range samples {
			h.run(time.Second)
			group, other = group+h.coresOf(1, 999), other+h.coresOf(1000, 1000)
		}
		if group < 6*samples || group > 19*samples/2 || other < 13*samples/2 { // a wide task may take a job past its share
			t.Errorf("%s stages held %.1f of 16 cores, and one other set %.1f", name, float64(group)/samples, float64(other)/samples)
		}
		is(t, "jobs in the pool", h.s.Pools()[0].Sets, 2)
	}
}

func TestALateStageKeepsItsJobsPlaceInAFIFOPool(t *testing.T) {
	h := newHarness(t, PoolConfig{Name: DefaultPool, Mode: FIFO, Weight: 1}).cluster(1, 1)
	h.stages(TaskSet{ID: 1}, time.Second)
	h.submit(TaskSet{ID: 2, Tasks: 2}, time.Second)
	h.submit(TaskSet{ID: 3, Group: 1, Tasks: 2}, time.Second)
	are(t, "order", refs(h.run(time.Minute)), "3/0", "3/1", "2/1")
}

func TestLimitsBindStagesTogether(t *testing.T) {
	h := newHarness(t).cluster(2, 4)
	job := TaskSet{ID: 1, MaxRunning: 3}
	h.stages(job, forever, Request{}, Request{})
	h.fill(2, 2, 1)
	h.fill(3, 9, 0)
	first := h.run(0)
	are(t, "up to the limit", refs(first), "2/0", "2/1", "3/0")
	is(t, "the rule", h.s.Why(h.now, 3)[0].Rule, RuleMaxRunning)
	h.s.Seal(h.now, 2, &h.log)
	h.s.Finish(h.now, first[0].ID, time.Second, &h.log)
	are(t, "after a stage has gone", refs(h.finish(first[1].ID, time.Second)), "3/1", "3/2")

	job.MaxRunning, job.LaunchGap = 0, time.Second
	if err := h.s.Update(h.now, job); err != nil {
		t.Fatal(err)
	}
	h.submit(TaskSet{ID: 4, Group: 1, Open: true}, time.Millisecond)
	h.add(4, 5)
	h.s.Seal(h.now, 4, &h.log)
	is(t, "the rule", h.s.Why(h.now, 4)[0].Rule, RuleLaunchGap)
	are(t, "one a second, though the stage that launched last goes", refs(h.run(2500*time.Millisecond)), "4/0", "3/4")
}

func TestAWideStageNeitherBlocksNarrowOnesNorStarves(t *testing.T) {
	for name, c := range map[string]struct {
		narrow     Request
		maxRunning int
	}{"plain": {}, "with memory": {narrow: Request{Memory: 1}}, "at the limit": {maxRunning: 4}} {
		h := newHarness(t)
		h.join(Executor{Capacity: Capacity{Cores: 4, Memory: 100}})
		h.stages(TaskSet{ID: 1, MaxRunning: c.maxRunning}, time.Second, c.narrow, Request{CPUs: 4}, Request{CPUs: 64})
		for range 4 { // so that they never end together
			h.add(2, 0)
			h.run(200 * time.Millisecond)
		}
		h.fill(2, 1000, 0)
		h.add(3, 5)
		h.add(4, 9)
		if len(ofSet(2, h.run(700*time.Millisecond))) == 0 {
			t.Errorf("%s: a stage that does not fit blocks the others", name)
		}
		if len(ofSet(3, h.run(4*time.Second))) == 0 {
			t.Errorf("%s: the wide stage starves: %q", name, h.why(3))
		}
	}
}

func TestStagesPreemptAndGiveWayAsOneJob(t *testing.T) {
	h := newHarness(t).cluster(2, 4)
	h.stages(TaskSet{ID: 1, Preemptible: true}, forever, slices.Repeat([]Request{{}}, 9)...)
	for id := range SetID(8) {
		h.add(id+2, 0)
	}
	h.run(time.Second)
	h.fill(10, 5, 9)
	h.run(time.Minute)
	is(t, "kills for a stage of the same job", len(h.killed()), 0)
	is(t, "holders of the same job", len(h.s.Holders(10)), 0)

	h.stages(TaskSet{ID: 20, MaxRunning: 3}, forever, Request{}, Request{}, Request{})
	for id := range SetID(3) {
		h.fill(id+21, 5, 0)
	}
	are(t, "holders", h.s.Holders(21), Holder{Set: 1, Cores: 8, Preemptible: true, GivesWay: true})
	h.run(time.Minute)
	is(t, "kills for a job that may run three tasks", len(h.killed()), 3)
	if err := h.s.Update(h.now, TaskSet{ID: 20}); err != nil {
		t.Fatal(err)
	}
	h.run(time.Minute)
	is(t, "kills for its share", len(h.killed()), 4)
	for _, id := range h.killed() {
		h.fail(id, FailKilled)
	}
	is(t, "its cores", h.coresOf(20, 23), 4)
}

func TestSkippedTasksLetASetQueueButMakeNoStragglers(t *testing.T) {
	h := newHarness(t)
	h.join(Executor{Capacity: Capacity{Cores: 2}, MaxQueue: 100})
	first := h.submit(TaskSet{ID: 1, Tasks: 50, Speculate: true}, forever)
	for next := first[1].ID; next < 50; next++ {
		h.s.Skip(h.now, next, 10*time.Microsecond, &h.log)
		h.run(0)
	}
	is(t, "ended", len(h.log.Ended), 49)
	is(t, "some were queued", slices.ContainsFunc(h.log.Launches, func(l TaskDescription) bool { return l.Queued }), true)
	is(t, "copies of the one that runs", len(h.run(time.Hour)), 0)
}

func TestGroupsRefuseWhatTheyCannotDo(t *testing.T) {
	h := newHarness(t)
	h.submit(TaskSet{ID: 1, Open: true}, forever)
	is(t, "urgency without a group", fmt.Sprint(h.s.AddUrgentTasks(0, 1, []float32{1}, nil)), "task set 1 is in no group, so its tasks have no urgency")
	is(t, "a gang", fmt.Sprint(h.s.SubmitTasks(0, TaskSet{ID: 2, Group: 2, Gang: true}, &h.log)), "a gang cannot be a stage of a group")
}

// chain returns a step of a job in which each task is added, to the next stage, when the one before has ended.
func chain(tb testing.TB, executors, stages int) (s *TaskScheduler, step func()) {
	s = benchCluster(tb, benchHosts(executors), 0)
	var out Decisions
	for id := range SetID(stages) {
		if err := s.SubmitTasks(0, TaskSet{ID: id + 1, Group: 1, Open: true}, &out); err != nil {
			tb.Fatal(err)
		}
	}
	urgency, next := []float32{1}, AttemptID(0)
	return s, func() {
		s.Finish(0, next-1, time.Second, &out)
		if err := s.AddUrgentTasks(0, SetID(int(next)%stages+1), urgency, nil); err != nil || fill(s, &out) != 1 {
			tb.Fatalf("task %d did not launch: %v", next, err)
		}
		next++
	}
}

func TestAChainOfTasksAllocatesNothingAndNeedsNoFullRound(t *testing.T) {
	s, step := chain(t, 100, 3)
	for range 100 {
		step()
	}
	fullRounds := s.round.pass
	is(t, "allocations for 3,000 tasks", testing.AllocsPerRun(4, func() { // the mean is rounded down, which drops a stray one of the runtime
		for range 3000 {
			step()
		}
	}), 0)
	is(t, "full rounds", s.round.pass, fullRounds)
}

func TestRoundsPassOverStagesThatWaitForRoom(t *testing.T) {
	h := newHarness(t)
	h.join(Executor{Capacity: Capacity{Cores: 4, Memory: 100_000}})
	h.submit(TaskSet{ID: -1, Tasks: 1, Request: Request{Memory: 100_000}}, forever)
	const stages = 5000
	requests := make([]Request, stages)
	for i := range requests {
		requests[i].Memory = int64(i)
	}
	h.stages(TaskSet{ID: 1}, time.Millisecond, requests...)
	for id := range SetID(stages) {
		h.add(id+2, float32(id))
	}
	h.fill(2, 1000, 0)
	h.run(0)
	before := h.s.visits
	if launched := len(h.run(90 * time.Millisecond)); launched < 200 || h.s.visits-before > int64(20*launched) {
		t.Errorf("%d launches took %d visits", launched, h.s.visits-before)
	}
	are(t, "once there is room", refs(h.finish(0, time.Second)), fmt.Sprint(stages+1, "/0"))
}

// One op is a finish, an addition, an offer and a launch.
func BenchmarkChain(b *testing.B) {
	for _, stages := range []int{1, 10_000} {
		b.Run(fmt.Sprint("stages=", stages), func(b *testing.B) {
			_, step := chain(b, benchExecutors, stages)
			b.ReportAllocs()
			for b.Loop() {
				step()
			}
		})
	}
}
