package shell

import (
	"errors"
	"fmt"

	"github.com/muster/muster/actors/client"
)

// Exit codes. Those from 1 to MaxFailures count failed tasks.
const (
	MaxFailures = 101
	Interrupted = 130
	ClosedPipe  = 141
	OwnError    = 255
)

// Exit is an error that ends the program with this code and no message. Any other error from a
// command is printed, and ends it with OwnError.
type Exit int

func (e Exit) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

// Verdict is what a command that waited for a job returns: nil only if the job did all it was asked to.
func Verdict(job client.JobStatus) error {
	switch {
	case job.Broken:
		return errors.New(job.Reason)
	case job.Halted && job.HaltExitCode != 0:
		return Exit(job.HaltExitCode)
	case job.State == client.Succeeded:
		return nil
	case job.State == client.Cancelled || !job.Halted:
		return Exit(min(max(job.Failed+job.Cancelled-job.HeldBack, 1), MaxFailures)) // what a failure holds back is not counted again
	}
	return Exit(min(max(job.Failed, 1), MaxFailures))
}
