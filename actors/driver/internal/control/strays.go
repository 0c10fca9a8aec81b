package control

import (
	"time"

	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// A stray is a live attempt that the driver has no use for, such as one of a job that was cancelled
// while its executor was away. It is killed, but until it has died it uses its cores, memory and
// GPUs like any other. So it gets a set of its own in the scheduler, which is cancelled at once.

// holdStray books a stray's room, and marks it to be killed.
func (c *Control) holdStray(e *fleet.Executor, status *messages.TaskStatus, started time.Duration) *attempt {
	j := c.byRun[status.Ref.Run]
	c.lastSet++
	set := scheduler.TaskSet{ID: c.lastSet, Tasks: 1}
	// An executor of the first release does not say what its attempts need.
	needs := status.Needs
	if j != nil {
		if set.Pool = j.Spec.Scheduling.Pool; needs == nil {
			needs = j.template.Needs
		}
	}
	if needs != nil {
		set.Request = schedulerRequest(needs)
	}
	if needs == nil || c.scheduler.SubmitTasks(c.now, set, &c.decisions) != nil {
		set.Request = scheduler.Request{CPUs: int(e.Spec.CPUs)} // with every core taken, nothing else can start
		_ = c.scheduler.SubmitTasks(c.now, set, &c.decisions)   // the scheduler has accepted an executor with so many
	}
	core, _ := c.scheduler.Adopt(c.now, set.ID, 0, e.Handle, devicesOf(status))
	c.scheduler.Cancel(c.now, set.ID, &c.decisions)

	stray := attempt{ref: status.Ref, core: core, on: e, position: noPosition, since: started, state: messages.TaskRunning, killed: true}
	if j != nil && j.phase == stopping && status.State != messages.TaskQueued && status.Ref.Index < j.Input.Tasks {
		stray.job = j // the job's end has overtaken its adoption, and waits to record it
	}
	return c.attempts.add(&stray)
}
