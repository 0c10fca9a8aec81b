package scheduler

import (
	"fmt"
	"slices"
	"testing"
	"time"
)

// These tests run one busy job beside a crowd of sets that wait, and compare its
// cost with that of the same job alone.

// The cluster has plain executors for the busy job, which leave in a day, and one
// large executor that stays. An endless task holds all the cores and GPUs of that one.
const (
	largeHost   = "large"
	largeCores  = 64
	crowdMemory = 1 << 30
	busySet     = SetID(-1)
)

type crowdKind struct {
	name string
	set  func(i int) TaskSet
	// launched, if not nil, has each set launch one task on an executor of the
	// crowd's own, and says what becomes of that attempt.
	launched func(c *crowdRig, id AttemptID)
	paused   bool
	// prepare, if not nil, is called once the busy job's executors have joined.
	prepare func(c *crowdRig, sets int)
}

func same(set TaskSet) func(int) TaskSet { return func(int) TaskSet { return set } }

func needing(request func(i int) Request) func(int) TaskSet {
	return func(i int) TaskSet { return TaskSet{Tasks: 2, Request: request(i)} }
}

func inOwnPools(set TaskSet) func(int) TaskSet {
	return func(i int) TaskSet {
		set.Pool = fmt.Sprint("p", i*7919%100_003)
		return set
	}
}

func ofUsers(set TaskSet) func(int) TaskSet {
	return func(i int) TaskSet {
		set.User = fmt.Sprint("u", i%1000)
		return set
	}
}

var crowdKinds = []crowdKind{
	{name: "too-wide", set: same(TaskSet{Tasks: 2, Request: Request{CPUs: 999}})},
	{name: "too-much-memory", set: needing(func(i int) Request { return Request{Memory: crowdMemory + 1 + int64(i)} })},
	{name: "absent-resources", set: needing(func(i int) Request { return Request{Counted: map[string]int64{fmt.Sprint("r", i): 1}} })},
	{name: "absent-capabilities", set: needing(func(i int) Request { return Request{Capability: fmt.Sprint("f", i)} })},
	{name: "too-wide-in-pools", set: inOwnPools(TaskSet{Tasks: 2, Request: Request{CPUs: 999}})},
	{name: "busy-gpus", set: same(TaskSet{Tasks: 2, Request: gpus(1)})},
	{name: "busy-gpus-in-pools", set: inOwnPools(TaskSet{Tasks: 2, Request: gpus(1)})},
	{name: "busy-gpus-of-users", set: ofUsers(TaskSet{Tasks: 2, Request: gpus(1)})},
	{name: "lower-priority-of-users", set: ofUsers(TaskSet{Tasks: 2, Priority: -1})},
	{name: "busy-gpus-own-needs", set: needing(func(i int) Request { return Request{Memory: 1 + int64(i), Devices: gpus(1).Devices} })},
	{name: "busy-cores", set: needing(func(i int) Request { return Request{CPUs: largeCores/2 + i%4} })},
	{name: "busy-memory", set: needing(func(i int) Request { return Request{Memory: crowdMemory - int64(i)} })},
	{name: "gangs-too-large", set: same(TaskSet{Tasks: 3, Gang: true, Request: Request{CPUs: largeCores}})},
	{name: "gangs-busy", set: same(TaskSet{Tasks: 2, Gang: true, Request: gpus(1)})},
	{name: "gangs-unsealed", set: same(TaskSet{Tasks: 2, Gang: true, Open: true})},
	{name: "gangs-one-host-busy", set: same(TaskSet{Tasks: 2, Gang: true, Require: true, Prefer: [][]Location{{{Host: "h0"}}, {{Host: largeHost}}}})},
	{name: "absent-hosts", set: func(i int) TaskSet {
		return TaskSet{Tasks: 2, Require: true, Prefer: preferring(2, fmt.Sprint("absent", i))}
	}},
	{name: "busy-host", set: same(TaskSet{Tasks: 2, Require: true, Prefer: preferring(2, largeHost)})},
	{name: "estimate-none-outlives", set: same(TaskSet{Tasks: 2, Estimate: 2 * forever})},
	{name: "estimate-busy", set: func(i int) TaskSet { return TaskSet{Tasks: 2, Estimate: 48*time.Hour + time.Duration(i)} }},
	{name: "no-tasks", set: same(TaskSet{Open: true, Speculate: true})},
	{name: "no-tasks-in-pools", set: inOwnPools(TaskSet{Open: true})},
	{name: "horizon-0", set: same(TaskSet{Tasks: 2, Request: Request{CPUs: 2}}), paused: true},
	{name: "lower-priority", set: same(TaskSet{Tasks: 2, Priority: -1})},
	{name: "lower-priority-wide", set: same(TaskSet{Tasks: 2, Priority: -1, Request: Request{CPUs: 2}})},
	{name: "later-in-fifo", set: same(TaskSet{Tasks: 2, Pool: "fifo"})},
	{name: "retry-delay", set: same(TaskSet{Tasks: 1, MaxAttempts: 2, RetryDelay: forever}),
		launched: func(c *crowdRig, id AttemptID) { c.s.Fail(c.now, id, FailError, &Decisions{}) }},
	{name: "launch-gap", set: same(TaskSet{Tasks: 2, LaunchGap: forever}),
		launched: func(c *crowdRig, id AttemptID) { c.s.Finish(c.now, id, time.Second, &Decisions{}) }},
	{name: "max-running", set: same(TaskSet{Tasks: 2, MaxRunning: 1, Speculate: true}), launched: func(*crowdRig, AttemptID) {}},
	{name: "locality-wait", set: same(prefersLarge)},
	{name: "locality-wait-of-users", set: ofUsers(prefersLarge)},
	{name: "locality-wait-in-pools", set: inOwnPools(prefersLarge)},
	{name: "locality-wait-stages", set: asStages(prefersLarge)},
	{name: "locality-wait-gangs", set: same(TaskSet{Tasks: 2, Gang: true, LocalityWait: forever, Prefer: preferring(2, largeHost)})},
	{name: "locality-wait-rack", set: same(TaskSet{Tasks: 2, LocalityWait: forever, Prefer: preferring(2, "beside-large")})},
	{name: "locality-wait-automatic", set: same(TaskSet{Tasks: 2, Estimate: 20 * time.Hour, Prefer: preferring(2, largeHost)})},
	{name: "barred", set: same(TaskSet{Tasks: 2}), prepare: func(c *crowdRig, sets int) {
		for id := range SetID(sets) {
			c.s.BarSet(0, id, c.plainExecutors())
		}
	}},
	{name: "barred-tasks", set: same(TaskSet{Tasks: 1}), prepare: func(c *crowdRig, sets int) {
		for id := range SetID(sets) {
			c.s.BarTask(id, 0, c.plainExecutors())
		}
	}},
	{name: "sick-executors", set: same(TaskSet{Tasks: 2}), prepare: func(c *crowdRig, _ int) {
		c.s.BarSet(0, busySet, []ExecutorID{0}) // so that it has no others
		for _, id := range c.plainExecutors() {
			c.s.SetSick(id, true)
		}
	}},
	{name: "retry-elsewhere", set: same(TaskSet{Tasks: 1, MaxAttempts: 2, Request: Request{Memory: 1}}),
		launched: func(c *crowdRig, id AttemptID) { c.s.Fail(c.now, id, FailError, &Decisions{}) },
		prepare: func(c *crowdRig, sets int) {
			for id := range SetID(sets) {
				c.s.BarSet(0, id, c.plainExecutors())
			}
			c.s.SetDraining(1, false)
			c.s.BarSet(0, busySet, []ExecutorID{1})
		}},
	{name: "max-share", set: ofUsers(TaskSet{Tasks: 2, Pool: "limited"})},
	{name: "stages-busy-gpus", set: asStages(TaskSet{Tasks: 2, Request: gpus(1)})},
	{name: "stages-max-running", set: asStages(TaskSet{Tasks: 2, MaxRunning: 1})},
	{name: "stages-launch-gap", set: asStages(TaskSet{Tasks: 2, LaunchGap: forever})},
	{name: "graphs-launch-gap", set: func(i int) TaskSet { // the first stage finds no room, and the second starts the gap
		return TaskSet{Tasks: 2, Group: SetID(1_000_000 + i/2), LaunchGap: forever, Request: Request{Memory: int64(1-i%2) * crowdMemory / 4}}
	}, launched: func(c *crowdRig, id AttemptID) { c.s.Finish(c.now, id, time.Second, &Decisions{}) }},
}

var prefersLarge = TaskSet{Tasks: 2, LocalityWait: forever, Prefer: preferring(2, largeHost)}

func asStages(set TaskSet) func(int) TaskSet {
	set.Group = 1_000_000
	return same(set)
}

// plainExecutors returns those of the busy job.
func (c *crowdRig) plainExecutors() (ids []ExecutorID) {
	for _, o := range c.s.cluster.offers {
		if o.owner.MaxQueue > 0 {
			ids = append(ids, o.owner.ID)
		}
	}
	return ids
}

// situation is how the busy job runs.
type situation struct {
	name    string
	capped  bool // to half the cores
	runTime time.Duration
}

var situations = []situation{{"full", false, time.Second}, {"capped", true, time.Second}, {"queued", false, time.Millisecond}}

type crowdRig struct {
	situation
	tb      testing.TB
	s       *TaskScheduler
	out     Decisions
	now     time.Duration
	running []AttemptID // of the busy job: a queue that starts at next
	next    int
	left    int // results until the busy job needs more tasks
}

func (c *crowdRig) must(err error) {
	if err != nil {
		c.tb.Fatal(err)
	}
}

func (c *crowdRig) join(e Executor) {
	e.ID, e.Name = ExecutorID(len(c.s.cluster.byID)), e.Host
	_, err := c.s.AddExecutor(c.now, e, &c.out)
	c.must(err)
}

// rounds runs those that are due, and notes the busy job's launches.
func (c *crowdRig) rounds() {
	for c.out.Reset(); ; {
		if at, ok := c.s.NextWake(); !ok || at > c.now {
			break
		}
		c.s.Tick(c.now, &c.out)
		offers, all := c.s.MakeOffers(c.now)
		c.s.ResourceOffers(c.now, offers, all, &c.out)
	}
	for i := range c.out.Launches {
		if l := &c.out.Launches[i]; l.Set == busySet {
			c.running = append(c.running, l.ID)
		}
	}
}

const crowdChunk = 5000

func newCrowd(tb testing.TB, kind crowdKind, sit situation, executors, sets int) *crowdRig {
	cfg := DefaultConfig()
	cfg.Pools = []PoolConfig{{Name: "fifo", Mode: FIFO, Weight: 1}, {Name: "limited", Weight: 1, MaxShare: 1}}
	cfg.Racks = map[string]string{largeHost: "far", "beside-large": "far"}
	cfg.LocalityWait.Node, cfg.Exclusion.RetryElsewhereWait = forever, forever // so that they outlast the test
	c := &crowdRig{situation: sit, tb: tb, s: New(cfg)}
	c.join(Executor{Host: largeHost, EndsAt: forever, Capacity: Capacity{Cores: largeCores, Memory: crowdMemory, Devices: map[string][]string{"gpu": {"0", "1"}}}})
	c.must(c.s.SubmitTasks(0, TaskSet{ID: -2, Tasks: 1, Request: Request{CPUs: largeCores, Devices: gpus(2).Devices}}, &c.out))
	c.rounds()

	busy := TaskSet{ID: busySet, Open: true}
	if kind.set(0).Pool == "fifo" {
		busy.Pool = "fifo"
	}
	if sit.capped {
		busy.MaxRunning = executors * benchCores / 2
	}
	c.must(c.s.SubmitTasks(0, busy, &c.out))
	for i := range sets {
		set := kind.set(i)
		set.ID = SetID(i)
		if c.must(c.s.SubmitTasks(0, set, &c.out)); kind.paused {
			c.s.SetHorizon(0, set.ID, 0)
		}
	}
	if kind.launched != nil {
		c.join(Executor{Host: "side", Capacity: Capacity{Cores: sets, Memory: int64(sets)}})
		c.rounds()
		for _, l := range c.out.Launches {
			kind.launched(c, l.ID)
		}
		c.s.SetDraining(1, true)
	}
	for _, host := range benchHosts(executors) {
		c.join(Executor{Host: host, EndsAt: 24 * time.Hour, MaxQueue: 2 * benchCores, Capacity: Capacity{Cores: benchCores, Memory: crowdMemory / 2}})
	}
	if kind.prepare != nil {
		kind.prepare(c, sets)
	}
	c.must(c.s.AddTasks(0, busySet, 2*crowdChunk, nil))
	c.rounds()
	return c
}

// run handles results of the busy job one at a time, a step of virtual time apart.
func (c *crowdRig) run(results int, step time.Duration) {
	for range results {
		if c.left--; c.left < 0 {
			c.must(c.s.AddTasks(c.now, busySet, crowdChunk, nil))
			c.left, c.running, c.next = crowdChunk-1, slices.Delete(c.running, 0, c.next), 0
		}
		if c.next == len(c.running) {
			c.tb.Fatalf("the busy job has stopped: %+v", c.s.Why(c.now, busySet))
		}
		c.now += step
		c.s.Finish(c.now, c.running[c.next], c.runTime, &c.out)
		c.next++
		c.rounds()
	}
}

func eachCrowd(visit func(name string, kind crowdKind, sit situation)) {
	for _, kind := range crowdKinds {
		for _, sit := range situations {
			visit(kind.name+"/"+sit.name, kind, sit)
		}
	}
}

// One op is a result of the busy job and the rounds and checks that follow it,
// beside 20,000 waiting sets. x-alone is the ratio to the same without them.
func BenchmarkCrowd(b *testing.B) {
	const executors, sets, step, batch = 100, 20_000, 100 * time.Microsecond, 1000
	eachCrowd(func(name string, kind crowdKind, sit situation) {
		b.Run(name, func(b *testing.B) {
			crowds := [...]*crowdRig{newCrowd(b, kind, sit, executors, 0), newCrowd(b, kind, sit, executors, sets)}
			var took [len(crowds)]time.Duration
			for _, c := range crowds {
				c.run(2*crowdChunk, 10*step) // until saved reviews are spent
			}
			liveHeap()
			for done := 0; done < b.N; done += batch {
				for i, c := range crowds { // in turns, so that both meet the same noise
					start := time.Now()
					c.run(min(batch, b.N-done), step)
					took[i] += time.Since(start)
				}
			}
			b.ReportMetric(float64(took[1])/float64(b.N), "ns/op")
			b.ReportMetric(float64(took[1])/float64(took[0]), "x-alone")
		})
	})
}

func TestWaitingSetsAddLittleWork(t *testing.T) {
	const executors, sets, results, step = 4, 4000, 2500, 4 * time.Millisecond
	eachCrowd(func(name string, kind crowdKind, sit situation) {
		t.Run(name, func(t *testing.T) {
			work := func(c *crowdRig, do func()) int64 {
				before := c.s.visits
				do()
				return c.s.visits - before
			}
			alone, c := newCrowd(t, kind, sit, executors, 0), newCrowd(t, kind, sit, executors, sets)
			c.run(results/2, step)
			if c.s.visits > 30*sets+20*results {
				t.Errorf("settling in took %d visits", c.s.visits)
			}
			// Each result may test a few waitlists, and each check may spend its allowance.
			checks := int64(results * step / c.s.cfg.CheckInterval)
			limit := work(alone, func() { alone.run(results, step) }) + 10*results + 2*setsPerCheck*checks
			if got := work(c, func() { c.run(results, step) }); got > limit {
				t.Errorf("%d results took %d visits, over %d", results, got, limit)
			}
			cancelAll := func() {
				for id := range SetID(sets) {
					c.s.Cancel(c.now, id, &c.out)
				}
			}
			if got := work(c, cancelAll); got > 4*sets {
				t.Errorf("cancelling %d sets took %d visits", sets, got)
			}
		})
	})
}

// One op is the life of 20,000 waiting sets: they are submitted, 1,000 executors
// join with a round after each, and they are cancelled.
func BenchmarkCrowdComesAndGoes(b *testing.B) {
	const sets = 20_000
	for _, kind := range crowdKinds {
		b.Run(kind.name, func(b *testing.B) {
			for b.Loop() {
				c := newCrowd(b, kind, situations[1], 1, sets)
				for i := range benchExecutors {
					c.now += time.Millisecond
					c.join(Executor{Host: fmt.Sprint("late", i), Rack: "r", EndsAt: 24 * time.Hour, Capacity: Capacity{Cores: benchCores}})
					c.rounds()
				}
				for id := range SetID(sets) {
					c.s.Cancel(c.now, id, &c.out)
				}
			}
		})
	}
}
