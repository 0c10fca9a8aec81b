package work

import (
	"slices"

	"github.com/muster/muster/actors/internal/account"
	"github.com/muster/muster/actors/internal/taskenv"
	"github.com/muster/muster/actors/internal/umask"
	"github.com/muster/muster/messages"
)

// umaskOf is the submitter's umask, if this executor runs as that user. Under another user, the submitter's 077
// would hide the results from the submitter.
func umaskOf(given *messages.Umask) umask.Mask {
	if given == nil || given.User != account.Name() {
		return umask.Mask{}
	}
	return umask.Of(given.Bits)
}

// ownCPUs has the variables of withCPUs for an attempt that has other cores than its job.
func (j *Job) ownCPUs(a *Attempt, c *command) []string {
	if !hasOwnNeeds(a) || j.Needs != nil && a.Terms.Needs.CPUs == j.Needs.CPUs {
		return nil
	}
	return taskenv.CPUs(a.Terms.Needs.CPUs, c.env)
}

// withCPUs adds the variables that tell the job's tasks their cores.
func (j *Job) withCPUs(env []string) []string {
	var asked int32
	if j.Needs != nil { // unlike j.CPUs, this is 0 for a job without --cpus
		asked = j.Needs.CPUs
	}
	return append(slices.Clip(env), taskenv.CPUs(asked, env)...)
}
