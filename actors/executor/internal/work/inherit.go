package work

import (
	"github.com/muster/muster/actors/internal/account"
	"github.com/muster/muster/actors/internal/taskenv"
	"github.com/muster/muster/actors/internal/umask"
	"github.com/muster/muster/messages"
)

// umaskOf is the submitter's umask, if this executor runs as that user. Under another user, the submitter's 077
// would hide the results from the submitter.
func umaskOf(c *messages.Command) umask.Mask {
	if c.Umask == nil || c.Umask.User != account.Name() {
		return umask.Mask{}
	}
	return umask.Of(c.Umask.Bits)
}

// withCPUs adds the variables that tell the job's tasks their cores.
func (j *Job) withCPUs(env []string) []string {
	var asked int32
	if j.Needs != nil { // unlike j.CPUs, this is 0 for a job without --cpus
		asked = j.Needs.CPUs
	}
	return append(env, taskenv.CPUs(asked, env)...)
}
