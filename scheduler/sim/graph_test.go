package sim

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/muster/muster/scheduler"
)

func TestResultOfAGraphSmallEnoughToWorkOut(t *testing.T) {
	// The longest path is 3 then 4, of 8 s. Spark starts 1 and 2 first, and 4 once all three have ended.
	w := read(t, `
{"hosts": [{"name": "a", "cpus": 2}]}
{"tasks": [{"ms": 3000, "estimate_ms": 3000}, {"ms": 3000, "estimate_ms": 3000}, `+
		`{"ms": 2000, "estimate_ms": 2000}, {"ms": 6000, "estimate_ms": 6000, "stage": "b", "after": [3, 3]}]}`)
	for policy, ms := range map[scheduler.Policy]float64{scheduler.PolicySpark: 11000, scheduler.PolicyMuster: 8000} {
		want := Result{Policy: policy.String(), Jobs: 1, Attempts: 4, MeanSlowdown: ms / 8000, MeanJobMs: ms, MaxJobMs: ms, LocalShare: 1}
		if got := simulate(t, w, policy); got != want {
			t.Errorf("got %+v, want %+v", got, want)
		}
	}
}

func TestEstimatesAndTheLongestPathEachShortenAGraph(t *testing.T) {
	text, err := os.ReadFile("../../tests/workloads/graph.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	w := read(t, string(text))
	spark, estimated := simulate(t, w, scheduler.PolicySpark).MeanSlowdown, simulate(t, w, scheduler.PolicyMuster).MeanSlowdown
	w.IgnoreEstimates()
	if learned := simulate(t, w, scheduler.PolicyMuster).MeanSlowdown; estimated > 1.05 || learned <= estimated || spark <= learned {
		t.Errorf("the slowdown is %.3f with estimates, %.3f without and %.3f under Spark's policy", estimated, learned, spark)
	}
}

// faultyGraphs makes graphs of most of the jobs of a faulty workload.
func faultyGraphs(t *testing.T, seed uint64) *Workload {
	w, random := faultyWorkload(t, seed), rand.New(rand.NewPCG(seed, 2))
	for i := range w.jobs {
		j := &w.jobs[i]
		if j.graph = !j.Gang && random.IntN(4) > 0; !j.graph {
			continue
		}
		for index := range j.Tasks {
			t := &j.Tasks[index]
			t.Stage, t.Estimate = fmt.Sprint(random.IntN(3)), t.Length*millis(random.IntN(2))
			for range min(random.IntN(3), index) {
				t.After = append(t.After, 1+random.IntN(index))
			}
		}
	}
	return w
}

func TestATaskOfAGraphRunsJustIfItsParentsSucceed(t *testing.T) {
	type ref struct{ job, index int }
	for seed := range *seeds / 3 {
		for _, policy := range policies {
			t.Run(fmt.Sprint("seed=", seed, ",", policy), func(t *testing.T) {
				w, succeeded, ended := faultyGraphs(t, seed), map[ref]bool{}, map[ref]int{}
				isFree := func(job, index int) bool {
					for _, number := range w.jobs[job].Tasks[index].After {
						if !succeeded[ref{job, number - 1}] {
							return false
						}
					}
					return true
				}
				s := newSimulation(w, policy, seed)
				s.observe = func() {
					for _, end := range s.out.Ended {
						job, index := s.locate(end.Set, end.Index)
						ended[ref{job, index}]++
						succeeded[ref{job, index}] = end.Cause == scheduler.CauseSucceeded
					}
					for _, l := range s.out.Launches {
						if !isFree(s.locate(l.Set, l.Index)) {
							t.Fatalf("at %v: %+v starts before its parents have succeeded", s.now, l)
						}
					}
				}
				if _, err := s.run(); err != nil {
					t.Fatal(err)
				}
				for job, j := range w.jobs {
					for index := range j.Tasks {
						if n := ended[ref{job, index}]; n > 1 || n == 1 != isFree(job, index) {
							t.Fatalf("task %d of job %d ended %d times", index, job, n)
						}
					}
				}
			})
		}
	}
}

func FuzzReadGraph(f *testing.F) {
	f.Add(`{"ms": 1}, {"ms": 2, "after": [1], "stage": "a", "estimate_ms": 3}`)
	f.Add(`{"ms": 1, "after": [-1, 1, 2]}`)
	f.Fuzz(func(t *testing.T, tasks string) {
		w, err := ReadWorkload(strings.NewReader(`{"hosts": [{"name": "a", "cpus": 2}]}` + "\n" + `{"tasks": [` + tasks + "]}"))
		if err != nil || len(w.jobs) > 1 || w.ideal(&w.jobs[0]) > 60_000 {
			return
		}
		if r := simulate(t, w, scheduler.PolicyMuster); r.Jobs != 1 || r.Attempts < len(w.jobs[0].Tasks) {
			t.Errorf("got %+v", r)
		}
	})
}
