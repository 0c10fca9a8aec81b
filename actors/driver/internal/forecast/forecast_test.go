package forecast

import (
	"math"
	"testing"
	"time"

	"github.com/muster/muster/scheduler/dag"
)

// The control's tests play whole jobs. These are for what is too large or too rare for them.

// largeGraph has chains of equal length, of tasks of a second, on 100 cores. The first of each of up to 100 chains runs.
func largeGraph(tasks, chain int) *Job {
	j := &Job{History: new(History), Pace: new(Pace), Cores: 100, Stages: []Stage{{Cores: 1, Slots: 100}}, Graph: new(dag.Graph)}
	j.History.Add("", 0, time.Second)
	for i := range tasks {
		if i%chain > 0 {
			j.Graph.Add(dag.Task{Parents: []dag.Range{{First: int32(i - 1), Last: int32(i - 1)}}})
		} else if j.Graph.Add(dag.Task{}); len(j.Running) < 100 {
			j.Graph.Take(i)
			j.Running = append(j.Running, Attempt{Index: i})
		}
	}
	return j
}

func TestALargeGraphTakesItsWorkOrItsLongestChain(t *testing.T) {
	for chain, want := range map[int]float64{1: 400, 4: 400, 20_000: 20_000} {
		if got := largeGraph(40_000, chain).Forecast().Seconds; math.Abs(got-want) > 1 {
			t.Errorf("chains of %d take %v s, want %v", chain, got, want)
		}
	}
}

func TestALongRunnerAmongUnevenTasksIsTakenForALongOne(t *testing.T) {
	j := &Job{History: new(History), Pace: new(Pace), Cores: 1, Stages: []Stage{{Cores: 1, Slots: 1}}, Running: []Attempt{{Elapsed: 20 * time.Second}}}
	for i := range 20 {
		j.History.Add("", 0, map[bool]time.Duration{true: 100 * time.Second, false: time.Second}[i%10 == 0])
	}
	if got := j.Forecast().Seconds; got != 80 {
		t.Errorf("%v s are left, want 80", got)
	}
}

func TestAGapBetweenLaunchesStretchesAJob(t *testing.T) {
	j := &Job{Pace: new(Pace), Cores: 8, Stages: []Stage{{Cores: 1, Slots: 8}}, Waiting: 100, Estimate: time.Second, LaunchGap: 10 * time.Second}
	if got := j.Forecast().Seconds; math.Abs(got-1000) > 10 {
		t.Errorf("%v s are left, want 1000", got)
	}
}

// BenchmarkForecast also reports for how many steps the control is told to keep the answer.
func BenchmarkForecast(b *testing.B) {
	for name, tasks := range map[string]int{"played": maxPlayedTasks, "million": 1_000_000} {
		b.Run(name, func(b *testing.B) {
			j, steps := largeGraph(tasks, 4), 0
			for b.Loop() {
				steps = j.Forecast().Steps
			}
			b.ReportMetric(float64(steps), "steps")
		})
	}
}
