package control

import (
	"fmt"
	"slices"

	"github.com/muster/muster/messages"
)

// A job that runs after another waits for it through any number of its retries. It is released only
// once the success is on disk, since a power loss must not take back a success that has started other work.
//
// A job that others wait for cannot be removed before they have ended. So if the job that a stored
// job runs after is missing, it had succeeded, or else the user has retried this one to run without it.

// awaitDependency reports whether a job must wait, and if so lists it with the job that it waits for.
func (c *Control) awaitDependency(j *job, storedAsSucceeded bool) bool {
	id := JobID(j.Spec.After)
	if id == 0 || storedAsSucceeded && !j.Spec.AfterAny && c.jobs[id] == nil { // a job leaves memory only once its end is on disk
		return false
	}
	before := c.find(id)
	before.dependents = append(before.dependents, j)
	c.releaseDependents(before)
	return true
}

// releaseDependents starts the jobs that waited for this one, if it has ended as they need or is gone.
func (c *Control) releaseDependents(before *job) {
	if before.phase != ended && before.phase != missing {
		return
	}
	succeeded := before.phase == ended && before.End.State == messages.JobSucceeded
	dependents := before.dependents
	before.dependents = nil
	for _, j := range dependents {
		switch {
		case j.phase == blocked && j.Spec.AfterAny:
			c.releaseAfterAny(j, before)
		case before.phase == ended && !succeeded:
			before.dependents = append(before.dependents, j)
		case j.phase != blocked:
		case succeeded || j.origin != Submitted:
			c.start(j, nil)
		default: // it was removed just as this one was submitted
			c.stop(j, dependencyRemoved(j))
		}
	}
}

func dependencyRemoved(j *job) *messages.JobEnd {
	return brokenBy(fmt.Sprintf("job %d, which had to succeed first, was removed", j.Spec.After))
}

// leaveDependency takes a job whose end is on disk off the list of the job that it waited for.
func (c *Control) leaveDependency(j *job) {
	before := c.jobs[JobID(j.Spec.After)]
	if before == nil {
		return
	}
	if at := slices.Index(before.dependents, j); at >= 0 {
		before.dependents = slices.Delete(before.dependents, at, at+1)
		c.forgetIfUnneeded(before)
	}
}

// mayHaveBeenReleased reports whether an earlier driver may have started a job that is blocked for now.
func (c *Control) mayHaveBeenReleased(j *job) bool {
	before := c.jobs[JobID(j.Spec.After)]
	return j.phase == blocked && before != nil && before.phase == lookingUp
}

// dependencyText says what a blocked job waits for, and names the job further up its chain that needs help, if one does.
func (c *Control) dependencyText(j *job) string {
	text := fmt.Sprintf("waiting for job %d to succeed", j.Spec.After)
	if j.Spec.AfterAny {
		text = fmt.Sprintf("waiting for job %d to end", j.Spec.After)
	}
	// Each job in a chain has a lower id than the one before, so the walk ends.
	for waiting := j; waiting.phase == blocked; {
		before := c.jobs[JobID(waiting.Spec.After)]
		switch {
		case before == nil:
			return text
		case before.phase == ended && waiting == j:
			return fmt.Sprintf("job %d must succeed first, but its state is %s; `muster retry %[1]d` runs it again", before.ID, StateName(before.End.State))
		case before.phase == ended:
			return fmt.Sprintf("%s; up that chain, job %d must succeed first, but its state is %s; `muster retry %[2]d` runs it again",
				text, before.ID, StateName(before.End.State))
		case before.Paused:
			return fmt.Sprintf("%s; job %d is paused, and `muster resume %[2]d` lets it go on", text, before.ID)
		}
		waiting = before
	}
	return text
}

// StateName is what users call the state of a job that has ended.
func StateName(state messages.JobState) string {
	switch state {
	case messages.JobSucceeded:
		return messages.StateSucceeded
	case messages.JobCancelled:
		return messages.StateCancelled
	default:
		return messages.StateFailed
	}
}
