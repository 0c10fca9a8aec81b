package control

import (
	"slices"
	"time"

	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// stopPatience is how long a job's end waits for its killed commands to be reported with their
// output. It covers their grace period of 2 s. A log takes no record after its end.
const stopPatience = 4 * time.Second

func brokenBy(reason string) *messages.JobEnd {
	return &messages.JobEnd{State: messages.JobFailed, Broken: true, Reason: reason}
}

// stop ends a job before its tasks have ended, and kills its attempts. The first such end stands.
func (c *Control) stop(j *job, end *messages.JobEnd) {
	if j.phase >= stopping {
		return
	}
	j.phase, j.End = stopping, end
	for set := range j.sets() {
		c.scheduler.Cancel(c.now, set, &c.decisions)
	}
	for _, a := range c.attempts.of(j) {
		if a.isRequeued() { // it will not run again, so its long grace period is of no use
			c.kill(a, false)
		}
	}
	if c.endIfStopped(j); j.phase == stopping {
		c.setDeadline(j, &j.stopBy, stopPatience)
	}
}

// wantsStoppedOutput reports whether the attempts that a cancellation or a halt kills should say what they printed.
// A Go function prints nothing, and nobody can ask a local run afterwards.
func (c *Control) wantsStoppedOutput(j *job) bool {
	return j.Spec.Work.InProcesses() && !c.config.Local
}

// endIfStopped records the end of a stopping job unless some output is still to come.
func (c *Control) endIfStopped(j *job) {
	if j.phase == stopping && (!c.wantsStoppedOutput(j) || j.attempts == 0 && !c.awaitsExecutors(j)) {
		c.recordEnd(j)
	}
}

// finalState is the end of a job that has no task left which could run.
func (j *job) finalState() *messages.JobEnd {
	switch {
	case j.Input.Broken != "":
		return brokenBy(j.Input.Broken)
	case j.Failed > 0:
		return &messages.JobEnd{State: messages.JobFailed, HeldBack: j.dependentTasks()}
	case j.Cancelled > 0:
		return &messages.JobEnd{State: messages.JobCancelled, HeldBack: j.dependentTasks()}
	}
	return &messages.JobEnd{State: messages.JobSucceeded}
}

// recordEnd hands a job's end to the journal, after the attempts that have not been reported in time.
func (c *Control) recordEnd(j *job) {
	for _, a := range c.attempts.of(j) {
		if a.state != messages.TaskQueued {
			c.recordStopped(a, &messages.Outcome{Cause: messages.Killed, Duration: c.now - a.since}, a.since)
		}
	}
	if j.End == nil {
		j.End = j.finalState()
	}
	j.phase, j.End.Functions = ending, j.pythonActivity().Functions
	c.commits.end(j)
	c.commits.urgent = c.commits.urgent || len(j.dependents) > 0
	last := len(c.unfinished) - 1
	c.unfinished[j.slot], c.unfinished[last].slot = c.unfinished[last], j.slot
	c.unfinished = slices.Delete(c.unfinished, last, last+1)
	c.releaseUploads(j)
	c.serveRequests(j)
	c.reviveOffers()
}

// setClosed follows a set out of the scheduler, which happens when its last attempt has ended, and
// with the last of its sets, the job.
func (c *Control) setClosed(j *job, set scheduler.SetID) {
	delete(c.bySet, set)
	if j.openSets--; j.openSets > 0 {
		return
	}
	j.set = 0
	if j.phase < stopping {
		c.recordEnd(j)
	}
	c.emptyWindow(j)
	c.updateExecutors(j)
	c.forgetRun(j)
}

// endSynced follows a job's end to the disk. Only now may others rely on it.
func (c *Control) endSynced(j *job) {
	j.phase = ended
	c.leaveDependencies(j)
	c.leaveLeader(j)
	c.forgetRun(j)
	// What is on disk counts: a cancellation may have come too late to overtake another end.
	c.lookUpAgain(j)
}

// forgetRun drops a run that has ended and has left the scheduler.
func (c *Control) forgetRun(j *job) {
	if j.phase != ended || j.set != 0 {
		return
	}
	for _, run := range j.Runs {
		delete(c.byRun, run)
		for _, e := range j.executors {
			delete(e.Runs, run)
		}
	}
	j.executors = nil
}
