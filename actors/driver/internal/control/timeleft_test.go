package control_test

import (
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/forecast"
	"github.com/muster/muster/actors/driver/internal/journal"
	"github.com/muster/muster/messages"
)

// A timedStory is a story whose tasks end by themselves, on virtual time.
type timedStory struct {
	*story
	// length is how long a task of a job takes, by its index.
	length func(job, index uint64) time.Duration
	step   time.Duration
}

func newTimedStory(t *testing.T, length func(job, index uint64) time.Duration, lines ...string) *timedStory {
	s := &timedStory{story: &story{t: t}, length: length, step: 250 * time.Millisecond}
	for _, line := range append([]string{"driver"}, lines...) {
		s.do(line)
	}
	return s
}

func always(length time.Duration) func(_, _ uint64) time.Duration {
	return func(_, _ uint64) time.Duration { return length }
}

// advance lets time pass, and ends the tasks that are due.
func (s *timedStory) advance(span time.Duration) {
	for until := s.now + span; s.now < until; s.transcript.Reset() {
		s.wait(s.step)
		for _, name := range slices.Sorted(maps.Keys(s.executors)) {
			e := s.executors[name]
			for at := len(e.held) - 1; at >= 0; at-- {
				if a := &e.held[at]; a.State != messages.TaskEnded && e.clock(s.story)-a.Started >= s.length(s.runs[a.Ref.Run].job, a.Ref.Index) {
					e.end(s.story, at, messages.Outcome{})
				}
			}
		}
		s.settle()
	}
}

func (s *timedStory) forecast(job uint64) forecast.Forecast {
	s.control.SetTime(s.now, began.Add(s.now))
	return s.control.Activities([]uint64{s.store.Job(job).Run()})[0].Forecast
}

// staysWithin runs a job to its end, and checks the estimate of every step against what was left.
func (s *timedStory) staysWithin(job uint64, share float64) {
	s.t.Helper()
	estimates := map[time.Duration]float64{}
	for ; s.store.Job(job).Summary().End == nil; s.advance(s.step) {
		if estimates[s.now] = s.forecast(job).Seconds; s.now > 24*time.Hour {
			s.t.Fatal("the job does not end")
		}
	}
	if len(estimates) < 10 {
		s.t.Fatalf("there are only %d estimates", len(estimates))
	}
	for _, at := range slices.Sorted(maps.Keys(estimates)) {
		// A task ends up to one step late, and the last tasks of a wave differ from its mean by a little.
		left, slack := (s.now - at).Seconds(), 2*s.step.Seconds()+0.05*s.length(job, 0).Seconds()
		if got := estimates[at]; got == 0 || math.Abs(got-left) > share*left+slack {
			s.t.Fatalf("at %v the estimate was %.1f s, and %.1f s were left", at, got, left)
		}
	}
}

func (s *timedStory) expect(job uint64, want forecast.Forecast) {
	s.t.Helper()
	got := s.forecast(job)
	if got.Rate, got.Steps, got.Seconds = 0, 0, math.Round(got.Seconds); got != want {
		s.t.Fatalf("at %v the forecast is %+v, want %+v", s.now, got, want)
	}
}

func TestTimeLeftOfEvenTasksIsWithinAFifthAfterTheFirstWave(t *testing.T) {
	for _, options := range []string{"tasks=16", "tasks=17", "tasks=100", "tasks=21 j=3", "tasks=13 cpus=3", "tasks=9 cpus=4", "tasks=30 mem=400M"} {
		for _, spread := range []float64{0, 0.04} {
			t.Run(fmt.Sprint(options, " spread=", spread), func(t *testing.T) {
				length := func(_, index uint64) time.Duration {
					return time.Duration((1 + spread*(2*rand.New(rand.NewPCG(index, 7)).Float64()-1)) * float64(25*time.Second))
				}
				s := newTimedStory(t, length, "join a cpus=4", "join b cpus=4", "submit "+options)
				s.advance(10 * time.Second)
				s.expect(1, forecast.Forecast{})
				s.advance(17 * time.Second)
				s.staysWithin(1, 0.2)
			})
		}
	}
}

func TestTimeLeftFallsDuringAWaveAndTheRateIsSteady(t *testing.T) {
	s := newTimedStory(t, always(25*time.Second), "join a cpus=8", "submit tasks=16")
	s.advance(25 * time.Second)
	for left := 25.0; left > 0; left-- {
		if s.expect(1, forecast.Forecast{Seconds: left}); math.Abs(s.forecast(1).Rate-0.32) > 0.001 {
			t.Fatalf("the rate is %v", s.forecast(1).Rate)
		}
		s.advance(time.Second)
	}
}

func TestTheEndOfAWaveOfLongTasksIsNoRate(t *testing.T) {
	s := newTimedStory(t, always(25*time.Second), "join a cpus=16", "submit tasks=18")
	s.advance(26 * time.Second)
	if rate := s.forecast(1).Rate; math.Abs(rate-2.0/25) > 0.001 {
		t.Errorf("two tasks of 25 s run, and the rate is %v", rate)
	}
}

func TestTimeLeftOfShortTasksCountsTheTimeBetweenThem(t *testing.T) {
	// The tasks take 1 ms, and a slot gets through one in each step of 20 ms.
	s := newTimedStory(t, always(0), "join a cpus=4", "submit tasks=2000")
	for s.step = 20 * time.Millisecond; s.now < 2*time.Second; s.settle() {
		s.wait(s.step)
		for e := s.executors["a"]; len(e.held) > 0; {
			e.held[0].Started = e.clock(s.story) - time.Millisecond
			e.end(s.story, 0, messages.Outcome{})
		}
	}
	if f := s.forecast(1); math.Abs(f.Seconds-8) > 0.5 || math.Abs(f.Rate-200) > 10 {
		t.Errorf("%+v, want 8 s at 200 tasks a second", f)
	}
}

func TestAStragglerHasNoTimeLeftOnceTheJobWaitsOnlyForIt(t *testing.T) {
	s := newTimedStory(t, func(_, index uint64) time.Duration {
		return map[bool]time.Duration{true: time.Hour, false: 10 * time.Second}[index == 0]
	}, "join a cpus=4", "submit tasks=61")
	s.advance(50 * time.Second)
	if f := s.forecast(1); math.Abs(f.Seconds-150) > 30 { // the others take 20 waves on three cores
		t.Errorf("%+v", f)
	}
	s.advance(160 * time.Second)
	s.expect(1, forecast.Forecast{Straggling: true})
}

func TestAStragglerThatAGraphWaitsForLeavesNoTimeLeft(t *testing.T) {
	s := newTimedStory(t, func(_, index uint64) time.Duration {
		return map[bool]time.Duration{true: time.Hour, false: 10 * time.Second}[index == 0]
	}, "join a cpus=4")
	s.submitSpec(messages.JobSpec{Graph: messages.FixedGraph}, barriers(20, 0, 0))
	if s.advance(25 * time.Second); s.forecast(1).Seconds == 0 {
		t.Error("there is no estimate while the other tasks may well outlast the slow one")
	}
	s.advance(50 * time.Second)
	s.expect(1, forecast.Forecast{Straggling: true})
}

func TestAJobThatCannotMoveHasNoTimeLeft(t *testing.T) {
	for name, stall := range map[string]func(*timedStory){
		"paused":  func(s *timedStory) { s.do("pause 1") },
		"drained": func(s *timedStory) { s.post(control.Drain{IDOrHost: "a"}) },
		"dropped": func(s *timedStory) { s.control.Dropped("a") },
		"outranked": func(s *timedStory) {
			s.submitSpec(messages.JobSpec{Scheduling: messages.Scheduling{Priority: 1}}, make([]messages.TaskInput, 100))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newTimedStory(t, always(10*time.Second), "join a cpus=4", "submit tasks=40")
			s.advance(15 * time.Second)
			s.expect(1, forecast.Forecast{Seconds: 85})
			stall(s)
			s.settle()
			s.advance(time.Second)
			s.expect(1, forecast.Forecast{Stalled: true})
			if name != "dropped" { // the end of a task would be a sign of life
				s.advance(30 * time.Second)
				s.expect(1, forecast.Forecast{Stalled: true})
			}
			if len(s.control.Why(1)) == 0 {
				t.Error("there is no reason")
			}
		})
	}
}

func TestTimeLeftIsRightAtOnceAfterAPause(t *testing.T) {
	s := newTimedStory(t, always(10*time.Second), "join a cpus=4", "submit tasks=40")
	s.advance(15 * time.Second)
	s.do("pause 1")
	s.do("sync")
	s.advance(10 * time.Minute)
	s.do("resume 1")
	s.staysWithin(1, 0)
}

func TestTimeLeftKnowsTheShareBeforeTheJobHasShrunkToIt(t *testing.T) {
	s := newTimedStory(t, always(20*time.Second), "join a cpus=8", "submit tasks=56")
	s.advance(25 * time.Second)
	s.submitSpec(messages.JobSpec{User: "bo"}, make([]messages.TaskInput, 400))
	s.advance(time.Second)
	s.staysWithin(1, 0.1)
}

func TestTimeLeftSurvivesARestart(t *testing.T) {
	for _, job := range []string{"tasks=40", "graph=" + strings.Repeat("-,", 20) + strings.Repeat("20,", 20)} {
		s := newTimedStory(t, always(30*time.Second), "join a cpus=4", "submit "+job)
		s.advance(40 * time.Second)
		s.do("sync")
		s.do("restart")
		s.advance(5 * time.Second)
		s.do("join a")
		s.staysWithin(1, 0.01)
	}
}

func (s *timedStory) submitSpec(spec messages.JobSpec, tasks []messages.TaskInput) {
	spec.Work.Command, spec.Scheduling.NoPipelining = &messages.Command{Words: []string{"work"}}, true
	job, _, err := s.store.Create(spec)
	check(s.t, err)
	chunk := new(messages.TaskChunk)
	for i := range tasks {
		chunk.Add(&tasks[i])
	}
	check(s.t, job.AppendTasks(s.t.Context(), chunk))
	check(s.t, job.Seal(""))
	s.post(journal.Open(s.store, job, control.Submitted, s.post))
	s.settle()
}

// barriers is a graph of stages of equal width, each of whose tasks waits for the whole stage before.
func barriers(width uint64, estimates ...time.Duration) (tasks []messages.TaskInput) {
	for i, estimate := range estimates {
		node := &messages.Node{Estimate: estimate}
		node.Stage, _ = (&messages.Stage{Name: fmt.Sprint("stage", i)}).Marshal()
		if before := uint64(len(tasks)); before > 0 {
			node.After = messages.PackRanges([]messages.TaskRange{{First: before - width + 1, Last: before}})
		}
		tasks = append(tasks, slices.Repeat([]messages.TaskInput{{Node: node}}, int(width))...)
	}
	return tasks
}

func TestTimeLeftFollowsAGraph(t *testing.T) {
	for name, tasks := range map[string][]messages.TaskInput{"chain": barriers(1, make([]time.Duration, 12)...), "barriers": barriers(10, 0, 0, 0)} {
		t.Run(name, func(t *testing.T) {
			s := newTimedStory(t, always(10*time.Second), "join a cpus=8")
			s.submitSpec(messages.JobSpec{Graph: messages.FixedGraph}, tasks)
			if s.advance(11 * time.Second); !s.forecast(1).Guessed {
				t.Error("the stages that have not run are not said to be a guess")
			}
			s.staysWithin(1, 0.01)
		})
	}
}

func TestAGuessThatProvesWrongIsDropped(t *testing.T) {
	s := newTimedStory(t, func(_, index uint64) time.Duration { return time.Duration(10+1000*index) * time.Second }, "join a cpus=2")
	s.submitSpec(messages.JobSpec{Graph: messages.FixedGraph}, barriers(1, 0, 0))
	s.advance(14 * time.Second)
	s.expect(1, forecast.Forecast{Seconds: 6, Guessed: true})
	s.advance(time.Minute)
	s.expect(1, forecast.Forecast{})
}

func TestTimeLeftTakesEstimatesAndCorrectsThem(t *testing.T) {
	s := newTimedStory(t, always(20*time.Second), "join a cpus=2")
	s.submitSpec(messages.JobSpec{Graph: messages.FixedGraph}, barriers(4, 10*time.Second, 100*time.Second))
	s.expect(1, forecast.Forecast{Seconds: 2*10 + 2*100})
	s.advance(25 * time.Second)
	s.expect(1, forecast.Forecast{Seconds: 15 + 2*100})
}

func TestTasksBehindAFailureAddNoTime(t *testing.T) {
	s := newTimedStory(t, always(10*time.Second), "join a cpus=2", "submit graph=-,-,1,3,4,5,2,7")
	s.advance(15 * time.Second)
	s.expect(1, forecast.Forecast{Seconds: 35})
	s.do("end 1.3 exit=1")
	s.advance(time.Second)
	if f := s.forecast(1); f.Seconds < 10 || f.Seconds > 14 {
		t.Errorf("%+v, with the rest of one task and the whole of another to go", f)
	}
}

func TestAFollowerEndsAfterItsLeader(t *testing.T) {
	s := newTimedStory(t, func(job, _ uint64) time.Duration { return time.Duration(30-10*job) * time.Second },
		"join a cpus=8", "submit tasks=10 j=2", "submit after-each=1")
	for range 45 {
		s.advance(time.Second)
		s.do("sync")
	}
	s.expect(2, forecast.Forecast{Seconds: 55 + 10})
}
