package control

import (
	"slices"

	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler/dag"
)

// With --mem 8G,16G or a list for --timeout, a task that fails for that limit moves to a stage with
// the next value. This costs it no attempt. Its recorded attempts say how far it has come.

// raised is a task's needs after some attempts, and how many of those have raised a limit.
func raised(needs *messages.Stage, earlier []messages.TaskResult) (_ *messages.Stage, steps int) {
	if len(earlier) == 0 || len(needs.Memory) <= 1 && len(needs.Timeouts) <= 1 {
		return needs, 0
	}
	next := *needs
	for i := range earlier {
		switch cause := earlier[i].Outcome.Cause; {
		case !raises(&next, cause):
			continue
		case cause == messages.OutOfMemory:
			next.Memory = next.Memory[1:]
		default:
			next.Timeouts = next.Timeouts[1:]
		}
		steps++
	}
	return &next, steps
}

func raises(needs *messages.Stage, cause messages.Cause) bool {
	return cause == messages.OutOfMemory && len(needs.Memory) > 1 || cause == messages.TimedOut && len(needs.Timeouts) > 1
}

// raisesLimit reports whether an attempt that ended this way earns its task a higher limit.
func (j *job) raisesLimit(p position, cause messages.Cause) bool {
	return j.graph != nil && j.window.has(p) && raises(j.graph.stages[p.stage()].needs, cause)
}

// attemptSuperseded follows an attempt whose task runs again. If that task now belongs to another
// stage, it leaves the window, and comes back with its past.
func (c *Control) attemptSuperseded(j *job, p position, result *messages.TaskResult) {
	g, cause := j.graph, result.Outcome.Cause
	index, _ := j.window.task(p)
	past := g.pasts[index]
	past.earlier = append(past.earlier, messages.TaskResult{
		ID: result.ID, Host: result.Host, Started: result.Started,
		Outcome: messages.Outcome{Cause: cause, ExitCode: result.Outcome.ExitCode, Signal: result.Outcome.Signal, Error: clipped(result.Outcome.Error)},
	})
	g.pasts[index] = past
	outdated := g.stages[p.stage()].outdated && cause != messages.ExecutorLost
	if j.takesTasks() && (outdated || j.raisesLimit(p, cause)) {
		input := j.window.input(p)
		c.returnToGraph(j, p)
		if j.phase == recovering && g.calls == nil && g.has(index) && g.dag.State(int(index)) == dag.Ready { // its next attempt may be in the same report
			c.cache.addInputs(g, &Loaded{Indexes: []task.Index{index}, Inputs: [][]byte{slices.Clone(input)}})
			g.dag.Take(int(index))
			c.admit(j, []task.Index{index})
		}
	}
}

// returnToGraph takes a task out of the window whatever its past, and stops a copy of it that may still run.
func (c *Control) returnToGraph(j *job, p position) {
	if j.Spec.Scheduling.Speculate {
		for _, a := range c.attempts.of(j) {
			if a.position == p {
				c.discard(a, "its task runs again", false)
			}
		}
	}
	index, _ := j.window.task(p)
	c.dropFromWindow(j, p)
	j.graph.putBack(index)
	c.touch(j)
}
