package control

import (
	"math"
	"time"

	"github.com/muster/muster/actors/driver/internal/forecast"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
	"github.com/muster/muster/scheduler/dag"
)

// This file describes jobs to package forecast. A result costs a few additions. All else is worked
// out only when somebody asks, and the answer is then used for about a hundred times as long as it
// took, so that asking often takes at most 1% of the actor's time.
const (
	reusePerStep = 2 * time.Microsecond
	reusePerSet  = 100 * time.Microsecond
)

// timing is what a job remembers for its forecasts.
type timing struct {
	// history is nil until a task has run to its end.
	history *forecast.History
	pace    forecast.Pace
	// forecast was made at madeAt, and is used before staleAt.
	forecast        forecast.Forecast
	madeAt, staleAt time.Duration
	// cores is what that forecast counted on, and setting the cluster as it was then.
	cores   float64
	setting setting
}

// A setting is what changes a job's share for good.
type setting struct {
	jobs, cores int
	spec        *messages.JobSpec
}

// allowances is scheduler.Allowances, kept for use before staleAt.
type allowances struct {
	cores   map[scheduler.SetID]float64
	staleAt time.Duration
}

// noteLength takes the result of a task that is still in the window.
func (c *Control) noteLength(j *job, p position, result *messages.TaskResult) {
	took := result.Outcome.Duration
	if result.Executor == "" || result.Outcome.Skipped {
		return
	}
	name, estimate, cores := "", j.Spec.Scheduling.Estimate, j.template.CPUs
	if g := j.graph; g != nil {
		name, cores = g.stages[p.stage()].label(), g.stages[p.stage()].held.CPUs
		if int(result.Index) < g.dag.Len() {
			estimate = g.dag.Estimate(int(result.Index))
		}
	}
	if j.timing.history == nil {
		j.timing.history = new(forecast.History)
	}
	j.timing.history.Add(name, estimate, took)
	j.timing.pace.Add(c.now, took, int(cores))
}

// forecastOf is empty for a job that launches nothing and runs nothing.
func (c *Control) forecastOf(j *job) forecast.Forecast {
	t := &j.timing
	switch {
	case !j.takesResults() || j.unfinishedTasks() == 0:
		return forecast.Forecast{}
	case !c.moves(j):
		return forecast.Forecast{Stalled: true}
	case j.graph != nil && !j.graph.whole:
		return forecast.Forecast{}
	case c.now >= t.staleAt:
		t.forecast = c.makeForecast(j)
		t.madeAt, t.staleAt = c.now, c.now+time.Duration(t.forecast.Steps)*reusePerStep
	}
	f := t.forecast
	if f.Seconds > 0 {
		f.Seconds = max(f.Seconds-(c.now-t.madeAt).Seconds(), min(f.Seconds, 0.001))
	}
	return f
}

// moves reports whether a job has attempts, or is only between two of them.
func (c *Control) moves(j *job) bool {
	between := j.timing.pace.Recent(c.now) || j.Spec.Scheduling.LaunchGap > 0 && j.timing.history != nil
	return j.attempts > 0 || between && j.phase == running && !j.Paused
}

func (c *Control) makeForecast(j *job) forecast.Forecast {
	s := &j.Spec.Scheduling
	described := forecast.Job{
		Now: c.now, History: j.timing.history, Pace: &j.timing.pace, MaxRunning: int(s.MaxRunning), LaunchGap: s.LaunchGap,
		Estimate: s.Estimate, Stages: c.describeStages(j),
	}
	held, seen := 0, map[position]bool{}
	attempts := c.attempts.of(j)
	for _, a := range attempts {
		// An attempt on an executor that cannot be reached, or one that is being stopped, will have to start again.
		if a.state == messages.TaskQueued || a.position == noPosition || a.killed || a.on.Suspect {
			continue
		}
		held += described.Stages[a.position.stage()].Cores
		if !seen[a.position] && (j.graph == nil || j.graph.has(a.index())) {
			seen[a.position] = true
			described.Running = append(described.Running, forecast.Attempt{Index: int(a.index()), Elapsed: c.now - a.since})
		}
	}
	running := uint64(len(described.Running))
	ready := j.unfinishedTasks() - min(j.unfinishedTasks(), running+j.dependentTasks())
	described.Cores = c.steadied(j, c.coresFor(j, held, ready > 0))
	switch {
	case j.End != nil: // it has met a halt rule, and ends with its running tasks
		return haltingForecast(j, described)
	case j.graph == nil:
		described.Waiting = ready
		return withSteps(described.Forecast(), len(attempts))
	}
	described.Graph = &j.graph.dag
	var leader *job
	if j.graph.follower != nil && j.graph.dag.Count(dag.Blocked) > 0 {
		leader = c.jobs[JobID(j.Spec.AfterEach)]
		described.Gated = leader != nil && leader.phase < ended
	}
	f := withSteps(described.Forecast(), len(attempts))
	if leader != nil && f.Seconds > 0 { // its last task starts when the leader's last has ended
		ahead := c.forecastOf(leader)
		f.Seconds, f.Guessed = max(f.Seconds, ahead.Seconds+j.timing.history.Mean("", s.Estimate)), f.Guessed || ahead.Guessed
		if !described.Gated || ahead.Seconds == 0 && leader.takesResults() && leader.unfinishedTasks() > 0 {
			f.Seconds, f.Guessed = 0, false
		}
	}
	return f
}

// haltingForecast leaves the waiting tasks out. A graph's stages cannot be told apart without them.
func haltingForecast(j *job, described forecast.Job) forecast.Forecast {
	if j.graph != nil {
		return forecast.Forecast{}
	}
	return described.Forecast()
}

// withSteps adds the cost of listing the job's attempts.
func withSteps(f forecast.Forecast, attempts int) forecast.Forecast {
	f.Steps += 10 * attempts
	return f
}

func (c *Control) describeStages(j *job) []forecast.Stage {
	if j.graph == nil {
		return []forecast.Stage{{Cores: int(j.template.CPUs), Slots: c.scheduler.Slots(j.set)}}
	}
	stages := make([]forecast.Stage, len(j.graph.stages))
	stages[0].Cores = 1
	for _, s := range j.graph.stages[1:] {
		// A stage that has not had a ready task is not known to the scheduler yet.
		stages[s.number] = forecast.Stage{Name: s.label(), Cores: int(s.held.CPUs), Slots: math.MaxInt}
		if s.set != 0 {
			stages[s.number].Slots = c.scheduler.Slots(s.set)
		}
	}
	return stages
}

// coresFor is how many cores a job can count on for the tasks that have not started.
func (c *Control) coresFor(j *job, held int, wantsMore bool) float64 {
	if j.Paused || c.pauseOf(j) != "" {
		return 0
	}
	within := float64(held + c.scheduler.FreeCores())
	if j.phase == recovering { // it claims nothing yet, and may go on where it was
		return within
	}
	a := &c.allowances
	if _, known := a.cores[j.set]; !known || c.now >= a.staleAt {
		a.cores = c.scheduler.Allowances()
		a.staleAt = c.now + time.Duration(len(c.bySet))*reusePerSet
	}
	if wantsMore { // the rest of its share is held by tasks of other jobs, which may take any time
		return min(a.cores[j.set], max(within, 1))
	}
	return a.cores[j.set]
}

// SecondsLeft has the estimate of each job that has one, by id.
func (c *Control) SecondsLeft() map[uint64]float64 {
	left := map[uint64]float64{}
	for _, j := range c.unfinished {
		if seconds := c.forecastOf(j).Seconds; seconds > 0 && j.Input.Sealed {
			left[uint64(j.ID)] = seconds
		}
	}
	return left
}

// steadied averages a job's cores over some time, since its share swings with the demand of other jobs
// and the estimate would swing with it. A job or an executor that comes or goes counts at once.
func (c *Control) steadied(j *job, cores float64) float64 {
	const memory = 15 * time.Second
	t, now := &j.timing, setting{len(c.unfinished), c.fleet.Cores(), j.Spec}
	if t.setting == now && t.cores > 0 && cores > 0 && j.phase == running {
		cores += (t.cores - cores) * math.Exp(-float64(c.now-t.madeAt)/float64(memory))
	}
	t.cores, t.setting = cores, now
	return cores
}

// Underway is the rate of work that has not shown in results yet. For each whole number of seconds
// it has the tasks per second of the attempts that have run so long, going by their expected lengths.
func (c *Control) Underway() map[int]float64 {
	rates := map[int]float64{}
	for _, held := range c.attempts.held {
		for _, a := range held {
			elapsed, j := c.now-a.since, a.job
			if elapsed < time.Second || a.state == messages.TaskQueued || a.position == noPosition || a.speculative || a.on.Suspect {
				continue
			}
			name, estimate := "", j.Spec.Scheduling.Estimate
			if g := j.graph; g != nil && g.has(a.index()) {
				name, estimate = g.stages[a.position.stage()].label(), g.dag.Estimate(int(a.index()))
			}
			if mean := j.timing.history.Mean(name, estimate); mean > 0 {
				rates[int(elapsed/time.Second)] += 1 / max(mean, elapsed.Seconds())
			}
		}
	}
	return rates
}
