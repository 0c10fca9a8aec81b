package control

import (
	"cmp"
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

// Retry runs the failed and cancelled tasks of an ended job again.
func (c *Control) Retry(m Retry) { c.enqueue(m.Job, &retrial{Retry: m}) }

type retrial struct {
	Retry
	// reopening is set once this request has asked for the new run.
	reopening bool
}

func (r *retrial) serve(c *Control, j *job) bool {
	var err error
	switch {
	case r.reopening && j.phase == reopening:
		return false
	case r.reopening:
		c.commits.answerWhenSynced(r.Caller)
		return true
	case j.phase == missing:
		err = NoSuchJob(j.ID)
	case j.willNotEndSoon():
		err = refused("job %d has not ended; wait for it or cancel it first", j.ID)
	case j.phase != ended:
		return false
	default:
		spec := r.spec(*j.Spec)
		if err = cmp.Or(j.refuseRetry(), CheckSpec(&spec), CheckSize(&spec, j.Input.Tasks)); err == nil {
			j.phase, r.reopening = reopening, true
			c.ready.Reopens = append(c.ready.Reopens, Reopen{j.ID, spec})
			return false
		}
	}
	c.answer(r.Caller, err)
	return true
}

// refuseRetry says why an ended job cannot run again, or returns nil.
func (j *job) refuseRetry() error {
	switch work := &j.Spec.Work; {
	case work.Command == nil && work.Function == nil: // it is damaged
		return refused("%s", j.End.Reason)
	case j.End.State == messages.JobSucceeded && j.readsBlocks():
		return refused("job %d has succeeded, so there is nothing to retry; the blocks of --pipe are deleted as their tasks succeed", j.ID)
	case j.End.State == messages.JobSucceeded:
		return refused("job %d has succeeded, so there is nothing to retry", j.ID)
	case !j.Input.Sealed || j.Input.Broken != "" && j.Succeeded == j.Input.Tasks:
		return refused("job %d never got all of its input; submit it again", j.ID)
	case j.isGang() && j.Succeeded > 0 && j.Succeeded < j.Input.Tasks:
		return refused("job %d is a gang of which a part has succeeded, and a gang runs only whole; submit it again", j.ID)
	}
	return nil
}

// spec replaces the limits that the request sets.
func (r *Retry) spec(spec messages.JobSpec) messages.JobSpec {
	s, given := &spec.Scheduling, &r.Limits
	spec.Work.Timeout = cmp.Or(r.Timeout, spec.Work.Timeout)
	s.Pool, s.Priority = cmp.Or(given.Pool, s.Pool), cmp.Or(given.Priority, s.Priority)
	s.CPUs, s.Memory, s.GPUs = cmp.Or(given.CPUs, s.CPUs), cmp.Or(given.Memory, s.Memory), cmp.Or(given.GPUs, s.GPUs)
	s.MaxAttempts, s.RetryDelay = cmp.Or(given.MaxAttempts, s.MaxAttempts), cmp.Or(given.RetryDelay, s.RetryDelay)
	s.MaxRunning, s.LaunchGap = cmp.Or(given.MaxRunning, s.MaxRunning), cmp.Or(given.LaunchGap, s.LaunchGap)
	s.LocalityWait, s.Estimate = cmp.Or(given.LocalityWait, s.LocalityWait), cmp.Or(given.Estimate, s.Estimate)
	s.Resources = append(slices.DeleteFunc(slices.Clone(s.Resources), func(old messages.Resource) bool {
		return slices.ContainsFunc(given.Resources, func(r messages.Resource) bool { return r.Name == old.Name })
	}), given.Resources...)
	if spec.Halt != nil && spec.Halt.OnSuccess {
		spec.Halt = nil // the successes that stand would halt it at once
	}
	return spec
}

// ReopenFailed refuses the retry that asked for the new run.
func (c *Control) ReopenFailed(m ReopenFailed) {
	j := c.jobs[m.Job]
	j.requests = slices.DeleteFunc(j.requests, func(r request) bool {
		asked, isRetrial := r.(*retrial)
		if isRetrial && asked.reopening {
			c.answer(asked.Caller, m.Err)
		}
		return isRetrial && asked.reopening
	})
	c.lookUpAgain(j)
}
