package scheduler

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"
	"time"
)

// The cases are those of tests/conformance/oracle/Bench.scala.
const (
	benchExecutors = 1000
	benchCores     = 16
	benchTasks     = 1_000_000
)

type benchCase struct {
	tasks, sets, preferred int
	// blocked sets wait for a device that every executor lacks.
	blocked     int
	users       int
	preemptible bool
}

func benchHosts(n int) []string {
	hosts := make([]string, n)
	for i := range hosts {
		hosts[i] = fmt.Sprint("h", i)
	}
	return hosts
}

// benchCluster has one executor per host, and perRack of them in a rack if that is not 0.
func benchCluster(tb testing.TB, hosts []string, perRack int) *TaskScheduler {
	tb.Helper()
	s := New(DefaultConfig())
	for i, host := range hosts {
		e := Executor{ID: ExecutorID(i), Name: fmt.Sprint("e", i), Host: host, Capacity: Capacity{Cores: benchCores}}
		if perRack > 0 {
			e.Rack = fmt.Sprint("r", i/perRack)
		}
		if _, err := s.AddExecutor(0, e, &Decisions{}); err != nil {
			tb.Fatal(err)
		}
	}
	return s
}

func (c benchCase) submit(tb testing.TB, s *TaskScheduler, hosts []string) {
	tb.Helper()
	random := rand.New(rand.NewPCG(1, 1))
	for id := range c.sets + c.blocked {
		set := TaskSet{ID: SetID(id), Tasks: c.tasks / c.sets, Preemptible: c.preemptible}
		if c.users > 0 {
			set.User = fmt.Sprint("u", id/10%c.users)
		}
		if c.sets > 1 {
			set.Pool = fmt.Sprint("p", id%10)
		}
		if id >= c.sets {
			set.Tasks, set.Request.Devices = 1, map[string]float64{"gpu": 1}
		}
		if c.preferred > 0 {
			all := make([]Location, 0, set.Tasks*c.preferred)
			for range set.Tasks {
				from := len(all)
				for len(all) < from+c.preferred {
					if l := (Location{Host: hosts[random.IntN(len(hosts))]}); !slices.Contains(all[from:], l) {
						all = append(all, l)
					}
				}
				set.Prefer = append(set.Prefer, all[from:])
			}
		}
		if err := s.SubmitTasks(0, set, &Decisions{}); err != nil {
			tb.Fatal(err)
		}
	}
}

// fill runs rounds until every core is taken, and returns the number of launches.
func fill(s *TaskScheduler, out *Decisions) (launched int) {
	for due := true; due; {
		out.Reset()
		s.Tick(0, out)
		offers, all := s.MakeOffers(0)
		s.ResourceOffers(0, offers, all, out)
		launched += len(out.Launches)
		at, ok := s.NextWake()
		due = ok && at <= 0
	}
	return launched
}

// steadyState is a full cluster on which the oldest attempt is always the next to finish.
type steadyState struct {
	s      *TaskScheduler
	out    Decisions
	now    time.Duration
	oldest AttemptID
	left   int // decisions until the sets run low
}

func (c benchCase) start(tb testing.TB) *steadyState {
	tb.Helper()
	hosts := benchHosts(benchExecutors)
	st := &steadyState{s: benchCluster(tb, hosts, 0), left: c.tasks * 8 / 10}
	c.submit(tb, st.s, hosts)
	if launched := fill(st.s, &st.out); launched != benchExecutors*benchCores {
		tb.Fatalf("%d tasks launched, want one per core", launched)
	}
	runtime.GC()
	return st
}

// decide makes a driver's calls for one result.
func (st *steadyState) decide(tb testing.TB) {
	st.out.Reset()
	st.now += 4 * time.Microsecond
	st.s.Finish(st.now, st.oldest, time.Second, &st.out)
	st.s.Tick(st.now, &st.out)
	offers, all := st.s.MakeOffers(st.now)
	st.s.ResourceOffers(st.now, offers, all, &st.out)
	if len(st.out.Launches) != 1 {
		tb.Fatalf("the end of attempt %d led to %d launches", st.oldest, len(st.out.Launches))
	}
	st.oldest++
	st.left--
}

func (c benchCase) run(b *testing.B) {
	st := &steadyState{}
	b.ReportAllocs()
	for range b.N {
		if st.left == 0 {
			b.StopTimer()
			st = c.start(b)
			b.StartTimer()
		}
		st.decide(b)
	}
	b.ReportMetric(float64(b.N)/b.Elapsed().Seconds(), "decisions/s")
}

// One op is a finish, an offer and a launch.
func BenchmarkDecisions(b *testing.B) {
	b.Run("plain", benchCase{tasks: benchTasks, sets: 1}.run)
	b.Run("preferred", benchCase{tasks: benchTasks, sets: 1, preferred: 3}.run)
	b.Run("fair", benchCase{tasks: benchTasks, sets: 1000}.run)
}

// The cases of BenchmarkDecisions with ten times the tasks or sets, and with sets that cannot run.
func BenchmarkTenfold(b *testing.B) {
	b.Run("plain", benchCase{tasks: 10 * benchTasks, sets: 1}.run)
	b.Run("preferred", benchCase{tasks: 10 * benchTasks, sets: 1, preferred: 3}.run)
	b.Run("fair", benchCase{tasks: benchTasks, sets: 10_000}.run)
	b.Run("blocked=1000", benchCase{tasks: benchTasks, sets: 1, blocked: 1000}.run)
	b.Run("blocked=10000", benchCase{tasks: benchTasks, sets: 1, blocked: 10_000}.run)
}

// The fair case of BenchmarkDecisions with 100 users in each pool, and with every set preemptible.
func BenchmarkSharing(b *testing.B) {
	b.Run("users", benchCase{tasks: benchTasks, sets: 1000, users: 100}.run)
	b.Run("preemptible", benchCase{tasks: benchTasks, sets: 1000, preemptible: true}.run)
}

// One op is all the rounds that take every core of 10,000 executors.
func BenchmarkFill(b *testing.B) {
	hosts := benchHosts(10 * benchExecutors)
	for range b.N {
		b.StopTimer()
		s := benchCluster(b, hosts, 0)
		benchCase{tasks: benchTasks, sets: 1}.submit(b, s, hosts)
		runtime.GC()
		b.StartTimer()
		if launched := fill(s, &Decisions{}); launched != len(hosts)*benchCores {
			b.Fatalf("%d tasks launched, want one per core", launched)
		}
	}
}

func liveHeap() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func bytesPerWaitingTask(tb testing.TB, tasks, preferred, perRack int) float64 {
	tb.Helper()
	hosts := benchHosts(benchExecutors)
	s := benchCluster(tb, hosts, perRack)
	before := liveHeap()
	benchCase{tasks: tasks, sets: 1, preferred: preferred}.submit(tb, s, hosts)
	grown := liveHeap() - before
	runtime.KeepAlive(s)
	return float64(grown) / float64(tasks)
}

func BenchmarkMemory(b *testing.B) {
	for _, c := range []struct {
		name               string
		preferred, perRack int
	}{{"plain", 0, 0}, {"preferred", 3, 0}, {"racks", 3, 40}} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				b.ReportMetric(bytesPerWaitingTask(b, benchTasks, c.preferred, c.perRack), "B/task")
			}
		})
	}
}
