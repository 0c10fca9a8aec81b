package control

import (
	"slices"

	"github.com/muster/muster/messages"
)

// Remove deletes an ended job, unless another waits for it.
func (c *Control) Remove(m Remove) { c.enqueue(m.Job, &removal{Remove: m}) }

type removal struct {
	Remove
	// begun is set once this request has asked for the deletion.
	begun bool
}

func (r *removal) serve(c *Control, j *job) bool {
	switch {
	case j.phase == missing:
		c.answer(r.Caller, NoSuchJob(j.ID))
	case j.willNotEndSoon():
		c.answer(r.Caller, refused("job %d has not ended; cancel it first", j.ID))
	case j.phase != ended:
		return false
	case len(j.dependents) > 0:
		c.answer(r.Caller, refused("job %d waits for job %d to succeed; cancel it first", j.dependents[0].ID, j.ID))
	case len(j.followers) > 0:
		c.answer(r.Caller, refused("job %d runs after each task of job %d; wait for it or cancel it first", j.followers[0].ID, j.ID))
	default:
		j.phase, r.begun = removing, true
		c.ready.Removals = append(c.ready.Removals, Removal{Jobs: []JobID{j.ID}})
		return false
	}
	return true
}

// Expired removes jobs that are past the retention. One that others wait for stays until the next
// Expired: they fail now, and their ends must be on disk before it goes.
func (c *Control) Expired(m Expired) {
	var unneeded []JobID
	for _, id := range m.Jobs {
		switch j := c.jobs[id]; {
		case j == nil:
			c.jobs[id], unneeded = &job{StoredJob: StoredJob{ID: id}, phase: removing}, append(unneeded, id)
		case j.phase == ended:
			for _, dependent := range slices.Concat(j.dependents, j.followers) {
				if j.End.State != messages.JobSucceeded {
					c.stop(dependent, dependencyRemoved(j))
				}
			}
		}
	}
	if len(unneeded) > 0 {
		c.ready.Removals = append(c.ready.Removals, Removal{Jobs: unneeded, Expired: true})
	}
	c.applyDecisions()
}

// Removed answers the request that asked for a removal, and serves those that came meanwhile.
func (c *Control) Removed(m Removed) {
	if m.Err != nil {
		c.config.Log.Warn().Err(m.Err).Msg("cannot remove an ended job")
	}
	for _, id := range m.Jobs {
		j := c.jobs[id]
		j.requests = slices.DeleteFunc(j.requests, func(r request) bool {
			asked, isRemoval := r.(*removal)
			if isRemoval && asked.begun {
				c.answer(asked.Caller, m.Err)
			}
			return isRemoval && asked.begun
		})
		c.lookUpAgain(j)
	}
}
