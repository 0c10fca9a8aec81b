package sim

import (
	"encoding/json"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/scheduler"
)

var (
	seeds    = flag.Uint64("seeds", 150, "the number of random workloads")
	policies = []scheduler.Policy{scheduler.PolicySpark, scheduler.PolicyMuster}
)

func read(t *testing.T, text string) *Workload {
	t.Helper()
	w, err := ReadWorkload(strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return w
}

// written reads back the file that holds a cluster and its jobs.
func written(t *testing.T, cluster clusterLine, jobs []job) *Workload {
	t.Helper()
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	err := encoder.Encode(cluster)
	for _, j := range jobs {
		err = firstError(err, encoder.Encode(j))
	}
	if err != nil {
		t.Fatal(err)
	}
	return read(t, text.String())
}

func simulate(t *testing.T, w *Workload, policy scheduler.Policy) Result {
	t.Helper()
	r, err := Simulate(w, policy, 1)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestResultOfAWorkloadSmallEnoughToWorkOut(t *testing.T) {
	// The second task of the first job waits 3 s for host a, and then takes 10 s x 1.5 / 0.5 on b.
	// The second job loses its host after 0.5 s, for 1 s, and b is busy.
	w := read(t, `
{"hosts": [{"name": "a", "rack": "r", "cpus": 1}, {"name": "b", "rack": "r", "cpus": 1, "speed": 0.5}], "penalty": {"rack": 1.5, "any": 2}, "faults": [{"at": 20500, "host": "a", "down_ms": 1000}]}
{"at": 20000, "tasks": [{"ms": 1000}]}
{"at": 0, "tasks": [{"ms": 10000, "prefer": ["a"]}, {"ms": 10000, "prefer": ["a"]}]}`)
	for _, policy := range policies {
		want := Result{Policy: policy.String(), Jobs: 2, Attempts: 4, MeanSlowdown: (3.3 + 2.5) / 2, MeanJobMs: 17750, MaxJobMs: 33000, LocalShare: 0.5}
		if got := simulate(t, w, policy); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

// mixedWorkload is mostly small jobs, among a few that fill the cluster for minutes.
func mixedWorkload(t *testing.T, seed uint64, slowHosts int) *Workload {
	const hosts = 40
	random := rand.New(rand.NewPCG(seed, 0))
	var cluster clusterLine
	cluster.Penalty.Rack, cluster.Penalty.Any = new(1.4), new(2.0)
	for i := range hosts {
		h := hostLine{Name: fmt.Sprint("h", i), Rack: fmt.Sprint("r", i%4), CPUs: 4}
		if i < slowHosts {
			h.Speed = new(0.25)
		}
		cluster.Hosts = append(cluster.Hosts, h)
	}
	jobs := make([]job, 400)
	var at millis
	for i := range jobs {
		count, mean := 1, 2000.0
		if i%20 == 0 {
			count, mean = int(math.Exp(8*random.Float64())), 20000
		}
		at += millis(15000 * random.ExpFloat64())
		jobs[i].At = at
		for range count {
			next := task{Length: millis(mean * math.Exp(0.2*random.NormFloat64()))}
			for _, h := range random.Perm(hosts)[:3] {
				next.Prefer = append(next.Prefer, cluster.Hosts[h].Name)
			}
			jobs[i].Tasks = append(jobs[i].Tasks, next)
		}
	}
	return written(t, cluster, jobs)
}

func TestDefaultPolicyDelaysJobsLessThanSpark(t *testing.T) {
	for slowHosts, bound := range map[int]float64{0: 0.75, 4: 0.5} {
		for seed := range uint64(3) {
			w := mixedWorkload(t, seed, slowHosts)
			spark, muster := simulate(t, w, scheduler.PolicySpark), simulate(t, w, scheduler.PolicyMuster)
			if muster.MeanSlowdown-1 > bound*(spark.MeanSlowdown-1) || muster.MaxJobMs > 1.1*spark.MaxJobMs {
				t.Errorf("%d slow hosts, seed %d:\n%+v\n%+v", slowHosts, seed, spark, muster)
			}
		}
	}
}

func TestPreemptionIsCountedWithTheTimeThatItWastes(t *testing.T) {
	// The first job loses 2 s, waits for 1 s and starts again.
	w := read(t, `
{"hosts": [{"name": "a", "cpus": 1}]}
{"user": "a", "preemptible": true, "tasks": [{"ms": 5000}]}
{"user": "b", "at": 2000, "priority": 1, "tasks": [{"ms": 1000}]}`)
	want := Result{
		Policy: "muster", Jobs: 2, Attempts: 3, MeanSlowdown: 1.3, MeanJobMs: 4500, MaxJobMs: 8000, LocalShare: 1, Preemptions: 1, WastedShare: 0.25,
	}
	if got := simulate(t, w, scheduler.PolicyMuster); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
	if got := simulate(t, w, scheduler.PolicySpark); got.Preemptions != 0 {
		t.Errorf("Spark's policy preempted: %+v", got)
	}
}

func TestPreemptionCutsDelaysAndWastesLittle(t *testing.T) {
	w := mixedWorkload(t, 0, 0)
	w.MakePreemptible()
	spark, muster := simulate(t, w, scheduler.PolicySpark), simulate(t, w, scheduler.PolicyMuster)
	if muster.MeanSlowdown-1 > (spark.MeanSlowdown-1)/4 || muster.WastedShare > 0.03 {
		t.Errorf("\n%+v\n%+v", spark, muster)
	}
}

func faultyWorkload(t *testing.T, seed uint64) *Workload {
	random := rand.New(rand.NewPCG(seed, 0))
	cluster := clusterLine{Pools: []poolLine{{Name: "p0", Mode: new("fifo"), MinShare: 2}, {Name: "p1", Weight: new(3)}, {Name: "p2"}}}
	cluster.Penalty.Rack, cluster.Penalty.Any = new(1.4), new(2.0)
	hosts := 1 + random.IntN(6)
	anyHost := func() string { return fmt.Sprint("h", random.IntN(hosts)) }
	for i := range hosts {
		cluster.Hosts = append(cluster.Hosts, hostLine{
			Name: fmt.Sprint("h", i), Rack: fmt.Sprint("r", i%2), CPUs: max(4-i, 1+random.IntN(4)),
			Speed: new([]float64{1, 1, 0.2}[random.IntN(3)]), ErrorRate: []float64{0, 0, 0.1, 1}[random.IntN(4)],
		})
	}
	for range random.IntN(10) {
		cluster.Faults = append(cluster.Faults, fault{At: millis(random.IntN(60_000)), Host: anyHost(), Down: millis(random.IntN(20_000))})
	}
	jobs := make([]job, 1+random.IntN(12))
	for i := range jobs {
		j, count := &jobs[i], 1+random.IntN(30)
		j.At, j.Pool, j.Priority = millis(random.IntN(60_000)), fmt.Sprint("p", random.IntN(3)), random.IntN(2)
		j.Speculate, j.Attempts = random.IntN(2) == 0, new(1+random.IntN(4))
		j.User, j.Preemptible = fmt.Sprint("u", random.IntN(2)), seed%2 == 1 && random.IntN(2) == 0
		switch random.IntN(5) {
		case 0:
			j.Gang, count = true, 1+random.IntN(4)
		case 1:
			j.CPUs = new(2 + random.IntN(3))
		}
		for range count {
			next := task{Length: millis(1 + 2000*random.ExpFloat64())}
			for range random.IntN(3) {
				next.Prefer = append(next.Prefer, anyHost())
			}
			j.Tasks = append(j.Tasks, next)
		}
	}
	return written(t, cluster, jobs)
}

// checker keeps an account of a simulation that does not rely on the core's.
type checker struct {
	t         *testing.T
	s         *simulation
	cpus      map[scheduler.AttemptID]int
	ended     map[scheduler.TaskRef]int
	freeSince map[scheduler.SetID]time.Duration
}

func (c *checker) step() {
	s := c.s
	used := make([]int, len(s.w.hosts))
	for id, a := range s.running {
		used[a.host] += c.cpus[id]
	}
	for _, l := range s.out.Launches {
		delete(c.freeSince, l.Set)
		c.cpus[l.ID] = s.w.jobs[l.Set].cpus()
		if used[l.Executor] += c.cpus[l.ID]; used[l.Executor] > s.w.hosts[l.Executor].CPUs || s.offers[l.Executor] == nil {
			c.t.Fatalf("at %v: %+v oversubscribes its host", s.now, l)
		}
	}
	for _, end := range s.out.Ended {
		c.ended[scheduler.TaskRef{Set: end.Set, Index: end.Index}]++
	}
	if due, ok := s.core.NextWake(); !s.spark && ok && due > s.now {
		c.checkReasons(used)
	}
}

// checkReasons wants each host that has room for a waiting task to be ruled out by name.
func (c *checker) checkReasons(used []int) {
	s := c.s
	for i := range s.w.jobs {
		id := scheduler.SetID(i)
		if status, _ := s.core.Status(id); status.Waiting == 0 {
			continue
		}
		reasons, roomy := s.core.Why(s.now, id), 0
		for h, cores := range used {
			if s.offers[h] != nil && cores+s.w.jobs[i].cpus() <= s.w.hosts[h].CPUs {
				roomy++
			}
		}
		for _, r := range reasons {
			if r.Rule != scheduler.RuleBusy {
				roomy -= r.Executors
			}
		}
		wholeJob := slices.ContainsFunc(reasons, func(r scheduler.Reason) bool { return r.Rule == scheduler.RuleGang })
		if len(reasons) == 0 || roomy > 0 && !wholeJob {
			c.t.Fatalf("at %v: job %d waits beside %d hosts with room, for the reasons %+v", s.now, i, roomy, reasons)
		}
		c.checkOverdue(id, reasons)
	}
}

// checkOverdue allows a slot that no rule withholds to stay free until the core's next check.
func (c *checker) checkOverdue(id scheduler.SetID, reasons []scheduler.Reason) {
	if !slices.ContainsFunc(reasons, func(r scheduler.Reason) bool { return r.Rule == scheduler.RuleNextRound }) {
		delete(c.freeSince, id)
	} else if since, ok := c.freeSince[id]; !ok {
		c.freeSince[id] = c.s.now
	} else if c.s.now-since > scheduler.DefaultConfig().CheckInterval {
		c.t.Fatalf("at %v: job %d has waited since %v for no reason: %+v", c.s.now, id, since, reasons)
	}
}

func TestInvariantsHoldUnderFaults(t *testing.T) {
	for seed := range *seeds {
		for _, policy := range policies {
			t.Run(fmt.Sprint("seed=", seed, ",", policy), func(t *testing.T) {
				w := faultyWorkload(t, seed)
				c := &checker{
					t: t, s: newSimulation(w, policy, seed), cpus: map[scheduler.AttemptID]int{},
					ended: map[scheduler.TaskRef]int{}, freeSince: map[scheduler.SetID]time.Duration{},
				}
				c.s.observe = c.step
				result, err := c.s.run()
				if err != nil {
					t.Fatal(err)
				}
				for i, j := range w.jobs {
					for index := range j.Tasks {
						if n := c.ended[scheduler.TaskRef{Set: scheduler.SetID(i), Index: index}]; n != 1 {
							t.Fatalf("task %d of job %d ended %d times", index, i, n)
						}
					}
				}
				if again, _ := Simulate(w, policy, seed); again != result {
					t.Fatalf("one seed gave %+v, and then %+v", result, again)
				}
			})
		}
	}
}

func TestMalformedWorkloadIsRefusedWithItsLine(t *testing.T) {
	const cluster = `{"hosts": [{"name": "a", "cpus": 2}]}` + "\n"
	with := func(members string) string { return `{"hosts": [{"name": "a", "cpus": 2}], ` + members + "}" }
	for _, c := range []struct{ text, want string }{
		{"", "the workload has no jobs"},
		{cluster, "the workload has no jobs"},
		{"{\n}", "line 1: in the cluster that starts a workload: unexpected EOF; each line must be one whole JSON object"},
		{`{"hosts": []}`, `line 1: in the cluster that starts a workload: "hosts" is missing or empty`},
		{`{"hosts": [{"name": "a"}]}`, `host "a": "cpus" is missing or 0`},
		{`{"hosts": [{"name": "a", "cpus": 1, "speed": 0}]}`, `"speed" is 0`},
		{`{"hosts": [{"name": "a", "cpus": 1}, {"name": "a", "cpus": 1}]}`, "listed twice"},
		{with(`"penalty": {"any": -1}`), "must be above 0"},
		{with(`"pools": [{"name": "p", "weight": 0}]`), `pool "p" has weight 0`},
		{with(`"pools": [{"name": "etl"}]`) + "\n" + `{"pool": "ETL", "tasks": [{"ms": 1}]}`, `line 2: its pool "ETL" is not in`},
		{with(`"faults": [{"host": "b"}]`), `a fault names host "b"`},
		{cluster + "\n" + `{"tasks": []}`, `line 3: "tasks" is missing or empty`},
		{cluster + `{"at": -1, "tasks": [{"ms": 1}]}`, `line 2: "at" is -1`},
		{cluster + `{"tasks": [{"ms": 1}, {}]}`, `line 2: task 1: "ms" is missing or 0`},
		{cluster + `{"tasks": [{"ms": 1e300}]}`, "line 2: task 0: with \"ms\" 1e+300 an attempt could take over 30 days"},
		{cluster + `{"tasks": [{"ms": "1"}]}`, `line 2: "tasks.ms" must be a number, not string`},
		{cluster + `{"tasks": [{"ms": 1, "prefers": ["a"]}]}`, `line 2: unknown member "prefers"`},
		{cluster + `{"cpus": 3, "tasks": [{"ms": 1}]}`, "line 2: its tasks want 3 cpus; the largest host has 2"},
		{cluster + `{"cpus": 2, "gang": true, "tasks": [{"ms": 1}, {"ms": 1}]}`, "line 2: it is a gang of 2 tasks; the hosts have room for 1"},
		{cluster + `{"tasks": [{"ms": 1}, {"ms": 1, "after": [0]}]}`, `line 2: task number 2: "after" holds 0; the job's tasks have the numbers 1 to 2`},
		{cluster + `{"tasks": [{"ms": 1}, {"ms": 1, "after": [1, 3]}]}`, `"after" holds 3; the job's tasks have the numbers 1 to 2`},
		{cluster + `{"tasks": [{"ms": 1}, {"ms": 1, "after": [2]}]}`, `task number 2: "after" holds its own number`},
		{cluster + `{"tasks": [{"ms": 1, "after": [2]}, {"ms": 1}]}`, `task number 1: "after" holds 2, which is a later task`},
		{cluster + `{"tasks": [{"ms": 1}, {"ms": 1, "after": ["a"]}]}`, `"tasks.after" must be a whole number, not string`},
		{cluster + `{"tasks": [{"ms": 1}, {"ms": 1, "after": 1}]}`, `"tasks.after" must be an array, not number`},
		{cluster + `{"tasks": [{"ms": 1, "estimate_ms": -1}]}`, `task number 1: "estimate_ms" is -1`},
		{cluster + `{"gang": true, "tasks": [{"ms": 1}, {"ms": 1, "after": [1]}]}`, "a gang starts all its tasks at once"},
	} {
		if _, err := ReadWorkload(strings.NewReader(c.text)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s\n got %v\nwant %s", c.text, err, c.want)
		}
	}
}
