// Package forecast estimates how long a job still takes. It plays the rest of the job through on the
// cores that the job can count on, with the lengths that its tasks have had so far. Like the control
// it has no clock, so it can be tested on virtual time.
package forecast

import (
	"math"
	"slices"
	"time"

	"github.com/muster/muster/scheduler/dag"
)

// Job is a job at one moment.
type Job struct {
	Now time.Duration
	// History is nil until a task has ended.
	History *History
	Pace    *Pace
	// Cores is how many it can count on. With none, no further task starts.
	Cores float64
	// MaxRunning and LaunchGap are its own limits, or 0.
	MaxRunning int
	LaunchGap  time.Duration
	Stages     []Stage
	// Running has one attempt of each task that runs.
	Running []Attempt

	// A job without a Graph has one stage. Waiting counts its tasks that have not started, and Estimate is that of each.
	Waiting  uint64
	Estimate time.Duration
	Graph    *dag.Graph
	// Gated says that the graph's tasks which wait for another job will get to run.
	Gated bool
}

// Stage is what some tasks have in common. A graph's stages are listed by their numbers.
type Stage struct {
	Name string
	// Cores is what each task holds, and Slots how many can run at once on the executors.
	Cores, Slots int
}

// Attempt is a task that runs.
type Attempt struct {
	Index   int
	Elapsed time.Duration
}

// Forecast is what can be said of the rest of a job.
type Forecast struct {
	// Seconds is how long the tasks that have arrived still take. It is 0 if there is no telling.
	Seconds float64
	// Guessed says that Seconds counts on a stage of which no task has ended, and which has no estimate.
	Guessed bool
	// Stalled says that tasks wait which cannot start as things stand.
	Stalled bool
	// Straggling says that the job's end depends on a task that has run longer than the others took.
	Straggling bool
	// Rate is the tasks that it ends per second, or 0.
	Rate float64
	// Steps measures the work that the forecast took, at some 20 ns a step.
	Steps int
}

// leastSeconds keeps a job that is about to end from looking like one without an estimate.
const leastSeconds = 0.001

// A run is the working out of one forecast. Its times are seconds from now.
type run struct {
	*Job
	Forecast
	// overhead is added to the length of each task that has yet to start.
	overhead float64
	// rests goes with Running. stragglerEnd is the longest rest of a straggler, and runningEnd that of any task.
	rests                    []float64
	stragglerEnd, runningEnd float64
	// stragglers has their indexes.
	stragglers map[int]bool
	unknown    bool
}

// Forecast works the job's forecast out.
func (j *Job) Forecast() Forecast {
	r := &run{Job: j, stragglers: map[int]bool{}}
	r.assessRunning()
	var end float64
	if j.Graph != nil {
		end = r.playGraph()
	} else {
		end = r.playPlain()
	}
	switch {
	case r.Stalled || r.unknown || r.Straggling:
	case r.stragglerEnd > 0 && r.stragglerEnd >= end:
		r.Straggling = true
	default:
		r.Seconds = max(end, leastSeconds)
	}
	r.Guessed = r.Guessed && r.Seconds > 0
	return r.Forecast
}

func (r *run) stageOf(index int) *Stage {
	if r.Graph == nil {
		return &r.Stages[0]
	}
	return &r.Stages[r.Graph.Stage(index)]
}

// expect notes what the forecast rests on. If nothing is known of a task, the forecast will be void.
func (r *run) expect(index int) expectation {
	estimate := r.Estimate
	if r.Graph != nil {
		estimate = r.Graph.Estimate(index)
	}
	e := r.History.expect(r.stageOf(index).Name, estimate)
	if r.Guessed = r.Guessed || e.guessed; e.of == nil {
		r.unknown = true
		return expectation{of: &asEstimated, unit: 1, guessed: true}
	}
	return e
}

func (r *run) assessRunning() {
	r.rests = make([]float64, len(r.Running))
	for i, a := range r.Running {
		e, elapsed := r.expect(a.Index), a.Elapsed.Seconds()
		rest, straggles := e.rest(elapsed)
		r.rests[i], r.runningEnd = rest, max(r.runningEnd, rest)
		if straggles && e.guessed { // it is the guess for its stage that has proved wrong
			r.unknown = true
		} else if straggles {
			r.stragglerEnd, r.stragglers[a.Index] = max(r.stragglerEnd, rest), true
		}
		if !e.guessed {
			r.Rate += 1 / max(e.mean(), elapsed, 1e-6)
		}
	}
	r.Steps += keptLengths * len(r.Running)
	span, steady := r.Pace.measure(r.Now, len(r.Running))
	if !steady {
		return
	}
	r.Rate = span.tasks / span.at.Seconds()
	if r.Graph == nil || r.Graph.Count(dag.Ready)+r.Graph.Count(dag.Taken) > len(r.Running) {
		stage := &r.Stages[len(r.Stages)-1]
		cores := r.Cores
		if r.Graph == nil {
			cores = float64(r.slotsFor(stage) * stage.Cores)
		}
		r.overhead = min(max(cores*span.at.Seconds()-span.work, 0)/span.tasks/float64(stage.Cores), maxOverhead)
	}
}

// slotsFor is how many tasks of a stage run at once if the job runs no others. Any share at all is good for one.
func (r *run) slotsFor(stage *Stage) int {
	if r.Cores <= 0 {
		return 0
	}
	slots := min(max(int(math.Round(r.Cores/float64(stage.Cores))), 1), stage.Slots)
	if r.MaxRunning > 0 {
		return min(slots, r.MaxRunning)
	}
	return slots
}

// playPlain finds the earliest time by which the job's slots have got through its waiting tasks.
func (r *run) playPlain() float64 {
	if r.Waiting == 0 {
		return r.runningEnd
	}
	slots := r.slotsFor(&r.Stages[0])
	if r.Stalled = slots == 0; r.Stalled {
		return 0
	}
	// A job that holds more than it can count on loses the slots that come free first.
	free := slices.Sorted(slices.Values(r.rests))
	free = free[max(len(free)-slots, 0):]
	length, waiting := max(r.expect(0).mean()+r.overhead, 1e-9), float64(r.Waiting)
	early, late := 0.0, r.runningEnd+(waiting/float64(slots)+2)*length
	const halvings = 40
	for range halvings {
		middle := (early + late) / 2
		done := float64(slots-len(free)) * math.Floor(middle/length)
		for _, from := range free {
			done += math.Floor(max(middle-from, 0) / length)
		}
		if done >= waiting {
			late = middle
		} else {
			early = middle
		}
	}
	r.Steps += halvings * len(free) / 4
	return max(late, r.runningEnd, r.launchTime(waiting)+length)
}

// launchTime is how long the job's gap between launches stretches the starts of some tasks.
func (r *run) launchTime(tasks float64) float64 { return max(tasks-0.5, 0) * r.LaunchGap.Seconds() }
