package control

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/messages"
)

// A job that runs after others waits for each through any number of its retries. It is released only
// once their ends are on disk, since a power loss must not take back a success that has started other work.
//
// A job that others wait for cannot be removed before they have ended. So if a job that a stored
// job runs after is missing, it had succeeded, or else the user has retried this one to run without it.

// MustSucceed lists the jobs whose success a job waits for.
func MustSucceed(spec *messages.JobSpec) []uint64 {
	if spec.After == 0 {
		return spec.AlsoAfter
	}
	return append([]uint64{spec.After}, spec.AlsoAfter...)
}

func needsSuccessOf(j, before *job) bool {
	return slices.Contains(MustSucceed(j.Spec), uint64(before.ID))
}

// awaitDependencies lists a blocked job with the jobs that it waits for, or releases it if there are none.
func (c *Control) awaitDependencies(j *job, known Dependencies, first *Loaded) {
	if j.Spec.Gate != messages.GateOpen {
		for _, id := range slices.Concat(MustSucceed(j.Spec), j.Spec.AfterAny) {
			id := JobID(id)
			succeeded := slices.Contains(known.Succeeded, id) && c.jobs[id] == nil // a job leaves memory only once its end is on disk
			if !succeeded && !slices.Contains(known.Released, id) && !slices.Contains(j.blockers, id) {
				j.blockers = append(j.blockers, id)
			}
		}
	}
	if j.upstreamRan = known.Ran; len(j.blockers) == 0 {
		c.release(j, first)
	}
	for _, id := range slices.Clone(j.blockers) {
		before := c.find(id)
		before.dependents = append(before.dependents, j)
		c.releaseDependents(before)
	}
}

// releaseDependents tells the jobs that wait for this one if it has ended as they need, or is gone.
func (c *Control) releaseDependents(before *job) {
	if before.phase != ended && before.phase != missing {
		return
	}
	succeeded := before.phase == ended && before.End.State == messages.JobSucceeded
	dependents := before.dependents
	before.dependents = nil
	for _, j := range dependents {
		switch unmet := !succeeded && needsSuccessOf(j, before); {
		case unmet && before.phase == ended:
			before.dependents = append(before.dependents, j)
		case j.phase != blocked:
		case unmet && j.origin == Submitted: // it was removed just as this one was submitted
			c.stop(j, dependencyRemoved(before))
		default:
			c.dependencyMet(j, before)
		}
	}
}

func (c *Control) dependencyMet(j, before *job) {
	j.blockers = slices.DeleteFunc(j.blockers, func(id JobID) bool { return id == before.ID })
	j.upstreamRan = j.upstreamRan || before.phase == ended && before.Succeeded > before.End.Skipped
	if len(j.Spec.AfterAny) == 1 && j.Spec.AfterAny[0] == uint64(before.ID) && j.Spec.Work.Command != nil {
		j.doneEnv = describeEnd(before)
	}
	if len(j.blockers) == 0 {
		c.release(j, nil)
	}
}

// release starts a job that waits for no other. If a restarted driver could not tell as much from
// the others' logs, it first records that the job's gate is open, which starts it.
func (c *Control) release(j *job, first *Loaded) {
	if gate := j.Spec.Gate; gate == messages.GateOpen || gate == messages.GateAutomatic && len(j.Spec.AfterAny) == 0 {
		c.start(j, first)
		return
	}
	request := &messages.ChangeRequest{Change: messages.JobChange{Kind: messages.ChangeUpdate, Request: OwnRequest(messages.ChangeUpdate, j.Retries)}, Env: j.doneEnv}
	c.enqueue(j.ID, &changeRequest{Change: Change{Job: j.ID, Request: request}, released: true})
}

// block has a job wait again for the jobs that it runs after, which are being redone. Its window is empty.
func (c *Control) block(j *job) {
	c.leaveDependencies(j)
	j.phase = blocked
	c.awaitDependencies(j, Dependencies{}, nil)
}

func dependencyRemoved(before *job) *messages.JobEnd {
	return brokenBy(fmt.Sprintf("job %d, which had to succeed first, was removed", before.ID))
}

// leaveDependencies takes a job off the lists of the jobs that it waits for.
func (c *Control) leaveDependencies(j *job) {
	for _, id := range j.blockers {
		if before := c.jobs[id]; before != nil {
			before.dependents = slices.DeleteFunc(before.dependents, func(other *job) bool { return other == j })
			c.forgetIfUnneeded(before)
		}
	}
	j.blockers = nil
}

// mayHaveBeenReleased reports whether an earlier driver may have started a job that is blocked for now.
func (c *Control) mayHaveBeenReleased(j *job) bool {
	return j.phase == blocked && len(j.blockers) > 0 && !slices.ContainsFunc(j.blockers, func(id JobID) bool { return c.jobs[id].phase != lookingUp })
}

// dependencyText says what a blocked job waits for, and names a job further up that needs help, if one does.
func (c *Control) dependencyText(j *job) string {
	var awaited []string
	for _, id := range j.blockers {
		before := c.jobs[id]
		if before.phase == ended {
			return mustSucceedText(j, before)
		} else if needsSuccessOf(j, before) {
			awaited = append(awaited, fmt.Sprintf("job %d to succeed", id))
		} else {
			awaited = append(awaited, fmt.Sprintf("job %d to end", id))
		}
	}
	if len(awaited) == 0 {
		return "the jobs before it have ended, and it starts as soon as that is recorded"
	}
	return "waiting for " + strings.Join(awaited, " and ") + c.troubleUpstream(j, j, map[*job]bool{})
}

// troubleUpstream names a job that this one waits for, however indirectly, and that cannot go on by itself.
func (c *Control) troubleUpstream(asker, j *job, seen map[*job]bool) string {
	for _, id := range j.upstream() {
		before := c.jobs[id]
		switch {
		case before == nil || seen[before]:
			continue
		case before.phase == ended && before.End.State != messages.JobSucceeded:
			return "; up that chain, " + mustSucceedText(asker, before)
		case before.Paused && before.phase < halting:
			return fmt.Sprintf("; job %d is paused, and `muster resume %[1]d%s` lets it go on", id, forceFor(asker, before))
		}
		seen[before] = true
		if trouble := c.troubleUpstream(asker, before, seen); trouble != "" {
			return trouble
		}
	}
	return ""
}

// mustSucceedText names the ended job that holds another back, with the way forward.
func mustSucceedText(j, before *job) string {
	text := fmt.Sprintf("job %d must succeed first, but its state is %s", before.ID, StateName(before.End.State))
	if err := before.refuseChange(&plainRetry); err != nil {
		return fmt.Sprintf("%s; %v", text, err)
	}
	return fmt.Sprintf("%s; `muster retry %d%s` runs it again", text, before.ID, forceFor(j, before))
}

// forceFor is what a command needs if the owner of one job is to change another.
func forceFor(j, other *job) string {
	if other.Spec.User != j.Spec.User {
		return " --force"
	}
	return ""
}

// upstream lists the jobs that an unfinished job waits for, as a whole or task by task.
func (j *job) upstream() []JobID {
	if j.phase < halting && j.Spec.AfterEach != 0 {
		return append(slices.Clip(j.blockers), JobID(j.Spec.AfterEach))
	}
	return j.blockers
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
