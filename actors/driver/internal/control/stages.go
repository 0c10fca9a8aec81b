package control

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"math/bits"
	"slices"
	"time"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// The tasks of one scheduler set all need the same. So a job whose tasks differ has a stage, with a
// set of its own, for each distinct need. Its first set then stays empty, and names their group.

const (
	// Past exactStages, memory and timeouts are rounded up a little, so that more tasks share a stage.
	exactStages = 1000
	maxStages   = 10_000
)

var errTooManyStages = fmt.Errorf("the job's tasks have more than %d different stages and needs; round them to fewer values", maxStages)

type stage struct {
	// number is its place in graph.stages, from 1, and the upper half of its tasks' positions.
	number int
	// set is 0 until it gets its first task, and again once it has left the scheduler.
	set scheduler.SetID
	stageKey
	needs *messages.Stage
	// terms is what its launches tell executors, by Staleness.
	terms [3]messages.TaskTerms
	// held is what its attempts record of them.
	held messages.Holding
	// next is the position of its next task.
	next position
	// open counts its tasks in the window, and started their attempts that are not queued.
	open, started int
	// due says that it is in graph.due. backlogged says that it had ready tasks left when it was last fed.
	due, backlogged bool
	// outdated says that an update may have given its tasks other needs.
	outdated bool
}

type stageKey struct {
	// encoded is its needs, and estimate the least of its tasks' estimates.
	encoded  string
	estimate time.Duration
}

// stageFor finds or makes the stage of the tasks with some needs.
func (g *graph) stageFor(needs *messages.Stage, estimate time.Duration) (*stage, error) {
	estimate = roundEstimate(estimate)
	if last := g.lastStage; last != nil && g.lastNeeds == needs && last.estimate == estimate {
		return last, nil
	}
	given := needs
	s := g.byKey[keyOfStage(needs, estimate)]
	if s == nil && len(g.stages) > exactStages {
		needs = roundedUp(needs)
		s = g.byKey[keyOfStage(needs, estimate)]
	}
	if s == nil && len(g.stages) > maxStages {
		return nil, errTooManyStages
	} else if s == nil {
		s = g.addStage(needs, estimate)
	}
	s.outdated, g.lastStage, g.lastNeeds = false, s, given
	return s, nil
}

func keyOfStage(needs *messages.Stage, estimate time.Duration) stageKey {
	encoded, _ := needs.Marshal() // a Stage has no member that can fail
	return stageKey{string(encoded), estimate}
}

func (g *graph) addStage(needs *messages.Stage, estimate time.Duration) *stage {
	s := &stage{number: len(g.stages), stageKey: keyOfStage(needs, estimate), needs: needs, next: firstPosition(len(g.stages))}
	held := &messages.AttemptNeeds{CPUs: needs.CPUs, Memory: firstOf(needs.Memory), GPUs: needs.GPUs, Resources: needs.Resources}
	for staleness := range s.terms {
		s.terms[staleness] = messages.TaskTerms{Needs: held, Timeout: firstOf(needs.Timeouts), Staleness: messages.Staleness(staleness)}
	}
	s.held = messages.Holding{CPUs: max(held.CPUs, 1), Memory: held.Memory, GPUs: held.GPUs}
	g.stages, g.byKey[s.stageKey] = append(g.stages, s), s
	return s
}

func firstOf[T any](list []T) (first T) {
	if len(list) > 0 {
		return list[0]
	}
	return first
}

// roundEstimate keeps only what matters for staying off executors that are about to end. It rounds
// down, since a task that just fits an executor's lifetime must still be let on.
func roundEstimate(estimate time.Duration) time.Duration {
	if estimate < 10*time.Second {
		return 0
	}
	dropped := bits.Len64(uint64(estimate)) - 4
	return estimate >> dropped << dropped
}

func roundedUp(needs *messages.Stage) *messages.Stage {
	rounded := *needs
	rounded.Memory, rounded.Timeouts = roundUpAll(needs.Memory), roundUpAll(needs.Timeouts)
	return &rounded
}

// roundUpAll adds at most a sixteenth to each value.
func roundUpAll[T uint64 | time.Duration](values []T) []T {
	values = slices.Clone(values)
	for i, value := range values {
		if dropped := bits.Len64(uint64(value)) - 5; dropped > 0 {
			values[i] = max(value, (value+1<<dropped-1)>>dropped<<dropped)
		}
	}
	return values
}

// stageSet describes a stage to the scheduler, with no tasks yet.
func (c *Control) stageSet(j *job, s *stage) scheduler.TaskSet {
	set := c.taskSet(j)
	request := schedulerRequest(s.terms[0].Needs)
	request.Capability = set.Request.Capability
	set.ID, set.Request, set.Estimate = s.set, request, s.estimate
	set.MaxAttempts, set.RetryDelay = int(s.needs.MaxAttempts), s.needs.RetryDelay
	if f := s.needs.Function; f != nil && !c.config.Local {
		set.Request.Capability = api.InGraph(f)
	}
	return set
}

// openSet gives a stage its set, unless it has one.
func (c *Control) openSet(j *job, s *stage) error {
	if s.set != 0 {
		return nil
	}
	set := c.stageSet(j, s)
	set.ID = c.lastSet + 1
	if c.config.Local { // no other executor will ever join
		trial := set
		if trial.Tasks = 1; c.scheduler.Fits(trial) != nil {
			return c.scheduler.Fits(trial)
		}
	}
	if err := c.scheduler.SubmitTasks(c.now, set, &c.decisions); err != nil {
		return errors.Join(errors.New("its needs cannot be scheduled"), err)
	}
	c.lastSet++
	s.set, c.bySet[set.ID], j.graph.bySet[set.ID] = set.ID, j, s
	j.openSets++
	if c.scheduler.SetHorizon(c.now, s.set, c.horizonOf(j)); j.faults != nil {
		c.barJob(j)
	}
	return nil
}

// sets yields the job's sets that are in the scheduler, with their stages. The first has none.
func (j *job) sets() iter.Seq2[scheduler.SetID, *stage] {
	return func(yield func(scheduler.SetID, *stage) bool) {
		if !yield(j.set, nil) || j.graph == nil {
			return
		}
		for _, s := range j.graph.stages[1:] {
			if s.set != 0 && !yield(s.set, s) {
				return
			}
		}
	}
}

// setOf is the set that has the task at a position.
func (j *job) setOf(p position) scheduler.SetID {
	if j.graph == nil {
		return j.set
	}
	return j.graph.stages[p.stage()].set
}

// positionIn is the position of the task that a set of the job knows by an index.
func (j *job) positionIn(set scheduler.SetID, index int) position {
	if set == j.set {
		return position(index)
	}
	return firstPosition(j.graph.bySet[set].number) + position(index)
}

// holding is nil for an attempt that holds what its job asks for each task.
func (a *attempt) holding() *messages.Holding {
	if a.position == noPosition || a.job.graph == nil {
		return nil
	}
	return &a.job.graph.stages[a.position.stage()].held
}

// attemptCounts counts a job's attempts as the scheduler does.
func (c *Control) attemptCounts(j *job) (running, queued uint64) {
	for set := range j.sets() {
		status, _ := c.scheduler.Status(set)
		running, queued = running+uint64(status.Running), queued+uint64(status.Queued)
	}
	return running, queued
}

// label names a stage to users.
func (s *stage) label() string {
	if f := s.needs.Function; f != nil {
		return cmp.Or(s.needs.Name, f.Name)
	}
	return s.needs.Name
}
