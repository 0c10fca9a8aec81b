package control

import (
	"fmt"

	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler/dag"
)

// RuleDependency is the rule of the reasons that name tasks, each as "task N".
const RuleDependency = "dependency"

// dependentTasks counts those that wait for other tasks.
func (j *job) dependentTasks() uint64 {
	if j.graph == nil {
		return 0
	}
	return uint64(j.graph.dag.Count(dag.Blocked))
}

// whyBlocked explains the tasks that wait for others, with the first of them as an example, and the
// first that waits for one which will not succeed by itself.
func (c *Control) whyBlocked(j *job) (reasons []messages.WaitReason) {
	g, blocked := j.graph, j.dependentTasks()
	if blocked == 0 {
		return nil
	}
	if g.follower != nil {
		return []messages.WaitReason{{Rule: ruleAfter, Tasks: blocked, Text: c.leaderText(j)}}
	}
	first := true
	for index := range g.dag.Len() {
		if g.dag.State(index) != dag.Blocked {
			continue
		}
		if parent, _ := g.dag.Blocker(index); first {
			first, reasons = false, append(reasons, messages.WaitReason{Rule: RuleDependency, Tasks: blocked, Text: fmt.Sprintf(
				"%s for others to succeed: task %d waits for task %d, which %s", tasksWait(blocked), index+1, parent+1, c.whereIs(j, parent))})
		}
		if g.dag.Count(dag.Failed) == 0 || g.calls != nil {
			break
		}
		if parent, found := g.failedParent(index); found {
			return append(reasons, messages.WaitReason{Rule: RuleDependency, Text: fmt.Sprintf(
				"task %d is held back, since task %d has failed or was cancelled; `muster retry %d` runs that again", index+1, parent+1, j.ID)})
		}
	}
	return reasons
}

func (g *graph) failedParent(index int) (parent int, found bool) {
	for _, r := range g.dag.Parents(index) {
		if parent, found := g.failed.LastSet(r); found {
			return parent, true
		}
	}
	return 0, false
}

func (c *Control) whereIs(j *job, index int) string {
	if j.graph.dag.State(index) == dag.Failed {
		return "has failed or was cancelled"
	}
	for _, a := range c.attempts.of(j) {
		if a.index() == task.Index(index) && a.state != messages.TaskQueued {
			return "runs on " + a.on.Spec.Host
		}
	}
	if j.graph.calls != nil && j.graph.dag.State(index) == dag.Taken && j.window.positionOf(task.Index(index)) == noPosition {
		return "waits for the tasks that it has added"
	}
	return "has not started"
}

func (c *Control) leaderText(j *job) string {
	leader, example := c.jobs[JobID(j.Spec.AfterEach)], 0
	for j.graph.dag.State(example) != dag.Blocked {
		example++
	}
	text := fmt.Sprintf("task %d waits for the same task of job %d to succeed", example+1, leader.ID)
	if blocked := j.dependentTasks(); blocked > 1 {
		text = fmt.Sprintf("%d tasks wait for the same tasks of job %d to succeed, the first being task %d", blocked, leader.ID, example+1)
	}
	if leader.phase < ended && leader.Failed+leader.Cancelled > 0 {
		return fmt.Sprintf("%s; %d of that job's tasks did not, and `muster retry %d%s` runs them again", text, leader.Failed+leader.Cancelled, leader.ID, forceFor(j, leader))
	}
	if leader.phase == ended && leader.End.State == messages.JobSucceeded && leader.End.Halted {
		return fmt.Sprintf("%s; that job halted without them, so run them with `muster retry %d%s --tasks LIST`, or give these up with `muster cancel %d --waiting`", text, leader.ID, forceFor(j, leader), j.ID)
	}
	return text + c.troubleUpstream(j, j, map[*job]bool{})
}
