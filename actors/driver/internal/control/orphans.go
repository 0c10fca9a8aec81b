package control

import (
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
	"github.com/muster/muster/scheduler/dag"
)

// A child starts without waiting for its parent's result to reach the disk. So a restarted driver may
// hear of an orphan: an attempt whose parent has no result. The parent's executor usually still has
// that result, but may report later than the child's. So an orphan is adopted for now, and its success is
// set aside. If the parent has no result once all executors are accounted for, the parent will run
// again and may give another, so the orphan is stopped and counts for nothing.

// mayAdopt reports whether a graph's attempt from an earlier driver can be of use.
func (c *Control) mayAdopt(j *job, e *fleet.Executor, ref messages.AttemptRef) bool {
	g, index := j.graph, task.Index(ref.Index)
	switch {
	case !g.has(index):
		return false
	case g.calls != nil && g.digests[index] != ref.Digest:
		return false
	case ref.ID.Epoch == c.config.Epoch || len(g.dag.Parents(int(index))) == 0:
		return true
	}
	return j.phase == recovering && c.awaited[e.Spec.ID] // otherwise a parent may have run again since
}

// unadmitted reports whether a task that an executor has reported on must enter the window before that can be judged.
func (j *job) unadmitted(index task.Index) bool {
	g := j.graph
	switch {
	case uint64(index) >= j.Input.Tasks || j.source.sealed:
		return false
	case !g.whole:
		return j.Input.Sealed || j.Spec.Graph != messages.FixedGraph
	case !g.has(index):
		return true
	}
	state := g.dag.State(int(index))
	return state == dag.Ready || state == dag.Blocked && j.phase == recovering
}

// takeReported takes the tasks that executors wait to hear about, whatever room there is.
func (c *Control) takeReported(j *job) (taken []task.Index) {
	if len(j.source.reported) == 0 {
		return nil
	}
	for _, index := range slices.Sorted(maps.Keys(j.source.reported)) {
		switch {
		case !j.unadmitted(index):
		case j.graph.has(index) && c.takeIfAtHand(j, index):
			taken = append(taken, index)
		default:
			continue
		}
		delete(j.source.reported, index)
		c.resumeAfterRound = true
	}
	return taken
}

func (j *job) isOrphan(index task.Index) bool {
	if j.graph == nil || j.phase != recovering || !j.graph.has(index) {
		return false
	}
	_, blocked := j.graph.dag.Blocker(int(index))
	return blocked
}

// park sets an orphan's success aside, and reports whether it was one. Its task waits meanwhile.
func (c *Control) park(a *attempt, outcome *messages.Outcome, started time.Duration) bool {
	if succeeded := outcome.Cause == messages.Succeeded || outcome.Cause == messages.Continued; !succeeded || !a.job.isOrphan(a.index()) {
		return false
	}
	a.job.graph.parked[a.index()] = parkedResult{a.position, c.resultOf(a, outcome, started)}
	c.scheduler.Fail(c.now, a.core, scheduler.FailReturned, &c.decisions)
	c.settle(a, &messages.Outcome{Cause: messages.Returned}, started)
	return true
}

type parkedResult struct {
	position position
	result   messages.TaskResult
}

// settleOrphans is called just before a graph's recovery ends, and by then whatever can be known is.
func (c *Control) settleOrphans(j *job) {
	parked := j.graph.parked
	for _, index := range slices.Sorted(maps.Keys(parked)) { // parents first
		p, result := parked[index].position, parked[index].result
		switch {
		case !j.takesResults() || !j.window.has(p) || j.isOrphan(index) || !c.endInScheduler(j, p):
		case result.Outcome.Cause == messages.Continued:
			c.continueTask(j, p, &result)
		default:
			c.taskEnded(j, p, &result, &result.Outcome)
		}
	}
	clear(parked)
	for _, a := range c.attempts.of(j) {
		if j.isOrphan(a.index()) && j.window.has(a.position) {
			c.discard(a, "the result of a task before it was lost", false)
		}
	}
	for p := range j.window.backward() {
		if index, _ := j.window.task(p); j.isOrphan(index) {
			c.returnToGraph(j, p)
		}
	}
}
