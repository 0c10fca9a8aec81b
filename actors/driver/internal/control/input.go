package control

import (
	"fmt"

	"github.com/muster/muster/messages"
)

// InputStored takes note of more input, or of its end.
func (c *Control) InputStored(m InputStored) {
	j := c.jobs[m.Job]
	if j == nil || !j.takesResults() {
		return
	}
	j.Input.merge(m.Input)
	if j.isGang() {
		c.failIfHopeless(j)
	}
	c.inputChanged(j)
	c.applyDecisions()
}

func (c *Control) inputChanged(j *job) {
	if (j.isGang() || j.Spec.Graph == messages.FixedGraph) && j.Input.Broken != "" {
		c.stop(j, brokenBy(j.Input.Broken)) // a part of it must not start
	}
	c.wakeFollowers(j, false)
	// A share of the tasks is known only now, and a recovered job may have met its rule already.
	c.haltIfDue(j, 1)
	c.feed(j)
}

// SubmitterJoined stops a job's abandon timer.
func (c *Control) SubmitterJoined(m SubmitterJoined) {
	if j := c.jobs[m.Job]; j != nil && j.takesResults() {
		j.submitters++
		j.abandonAt = 0
	}
}

// SubmitterLeft starts it again, if that was the last submitter.
func (c *Control) SubmitterLeft(m SubmitterLeft) {
	if j := c.jobs[m.Job]; j != nil && j.takesResults() && j.submitters > 0 {
		j.submitters--
		c.startAbandonTimer(j)
	}
}

func (c *Control) startAbandonTimer(j *job) {
	if j.submitters == 0 && !j.Input.Sealed && j.Spec.AfterEach == 0 {
		c.setDeadline(j, &j.abandonAt, c.config.AbandonAfter)
	}
}

// abandon gives up the rest of a job's input. The job fails once the tasks that did arrive have ended.
func (c *Control) abandon(j *job) {
	if j.Input.Sealed || !j.takesResults() {
		return
	}
	if j.isAttachedPython() { // nobody could read its results
		c.stop(j, brokenBy(fmt.Sprintf("its Python program was gone for %v", c.config.AbandonAfter)))
		return
	}
	cure := "submit it again"
	if j.Input.Appends > 0 {
		cure = "append the rest"
	}
	reason := fmt.Sprintf("its input broke off after %d tasks: the submitter was gone for %v; %s", j.Input.Tasks, c.config.AbandonAfter, cure)
	c.config.Log.Warn().Uint64("job", uint64(j.ID)).Msg(reason)
	c.commits.next(j.ID).Broken = reason
}
