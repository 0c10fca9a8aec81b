package control

import "time"

// readPause is the time between tries of a read that has failed for a passing reason.
const readPause = 200 * time.Millisecond

// find returns a job, and has it looked up in the store if it is not in memory. The caller adds a
// request or a dependent to it.
func (c *Control) find(id JobID) *job {
	j := c.jobs[id]
	if j == nil {
		j = &job{StoredJob: StoredJob{ID: id}, phase: lookingUp}
		c.jobs[id], c.ready.Lookups = j, append(c.ready.Lookups, id)
	}
	return j
}

// lookUpAgain drops what is known of a job, and asks the store if anything still needs it.
func (c *Control) lookUpAgain(j *job) {
	delete(c.jobs, j.ID)
	if j.needed() {
		fresh := c.find(j.ID)
		fresh.requests, fresh.dependents, fresh.followers = j.requests, j.dependents, j.followers
		j.requests, j.dependents, j.followers = nil, nil, nil
	}
}

func (j *job) needed() bool { return len(j.requests)+len(j.dependents)+len(j.followers) > 0 }

func (c *Control) forgetIfUnneeded(j *job) {
	if (j.phase == ended || j.phase == missing) && !j.needed() && c.jobs[j.ID] == j {
		delete(c.jobs, j.ID)
	}
}

// LookedUp brings an ended job into memory.
func (c *Control) LookedUp(m LookedUp) {
	j := c.jobs[m.ID]
	switch {
	case j == nil || j.phase != lookingUp:
		return
	case m.Err != nil:
		c.setDeadline(j, &j.readAgainAt, readPause)
		return
	case m.Job == nil:
		j.phase = missing
	case m.Job.End == nil:
		return // it has just been submitted, and its Opened is on the way
	default:
		j.StoredJob, j.phase = *m.Job, ended
	}
	c.releaseDependents(j)
	c.wakeFollowers(j, false)
	c.serveRequests(j)
	c.applyDecisions()
	c.resumeDeferred()
}
