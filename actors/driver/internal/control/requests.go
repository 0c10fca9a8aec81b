package control

import (
	"slices"

	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// A request is a user's wish for one job.
type request interface {
	// serve does what the job's phase allows. It reports true once it has answered, or has left the
	// answer to a sync. Otherwise it is called again when the phase changes or the job stalls.
	serve(*Control, *job) (done bool)
}

func (c *Control) enqueue(id JobID, r request) {
	j := c.find(id)
	j.requests = append(j.requests, r)
	c.serveRequests(j)
	c.reviveOffers()
}

func (c *Control) serveRequests(j *job) {
	// A request may change the phase, which calls this again. The inner call finds nothing to do,
	// and the requests before it in the line get another turn.
	for len(j.requests) > 0 {
		phase, waiting := j.phase, j.requests
		j.requests = nil
		j.requests = slices.DeleteFunc(waiting, func(r request) bool { return r.serve(c, j) })
		if j.phase == phase {
			break
		}
	}
	if j.phase == ending && len(j.requests) > 0 {
		c.commits.urgent = true
	}
	if c.commits.urgent {
		c.reviveOffers() // which hands the batch to the journal
	}
	c.forgetIfUnneeded(j)
}

func refused(format string, args ...any) error { return rpc.Errorf(rpc.ErrRefused, format, args...) }

// NoSuchJob is the error for an id that the store does not have.
func NoSuchJob(id JobID) error {
	return rpc.Errorf(rpc.ErrNotFound, "there is no job %d; `muster status` lists the jobs", id)
}

// willNotEndSoon reports whether a request that needs an ended job should be refused, not kept waiting.
func (j *job) willNotEndSoon() bool {
	return j.phase < stopping || j.phase == ending && j.storage.stalled != "" && j.End.State != messages.JobCancelled
}

// Cancel ends a job and stops its attempts. A job that has ended stays as it is.
func (c *Control) Cancel(m Cancel) {
	if c.enqueue(m.Job, &cancellation{Cancel: m}); m.Kill {
		c.killAtOnce(m.Job)
	}
	c.applyDecisions()
}

type cancellation struct {
	Cancel
	overtook bool
}

func (r *cancellation) serve(c *Control, j *job) bool {
	end := &messages.JobEnd{State: messages.JobCancelled, Reason: r.Reason}
	switch {
	case j.phase == ended:
		c.answer(r.Caller, nil)
		return true
	case j.phase == missing:
		c.answer(r.Caller, NoSuchJob(j.ID))
		return true
	case j.phase < stopping:
		c.stop(j, end)
	case j.phase == ending && j.storage.stalled != "" && !r.overtook:
		// Removing the job may be the only way to make room, so its end must not wait behind
		// results that cannot be written. Their tasks count as cancelled.
		j.End, r.overtook = end, true
		c.commits.overtake(j)
	}
	return false
}
