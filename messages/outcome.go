package messages

import (
	"fmt"
	"strings"
)

// Len is the length of the data, wherever it is. A nil Data is empty.
func (d *Data) Len() uint64 {
	if d == nil {
		return 0
	}
	return uint64(len(d.Inline)) + d.BlobSize
}

// Counts reports whether an attempt that ended this way uses up one of its task's attempts.
func (c Cause) Counts() bool {
	return c != Succeeded && c != Killed && c != Returned && c != ExecutorLost
}

// Describe says in a few words how the attempt ended. Attempts that ended alike get the same words.
func (o *Outcome) Describe() string {
	if o.Error != "" {
		line, _, _ := strings.Cut(o.Error, "\n")
		return line
	}
	switch o.Cause {
	case Succeeded:
		return "succeeded"
	case Exited:
		return fmt.Sprintf("exit %d", o.ExitCode)
	case Signalled:
		return "killed by " + o.Signal
	case TimedOut:
		return "timed out"
	case OutOfMemory:
		return "outgrew its memory limit (--mem)"
	case ExecutorLost:
		return "its executor was lost"
	case Killed:
		return "stopped"
	default:
		return o.Cause.String()
	}
}

// Capability is the name under which executors offer the function and jobs ask for it.
func (f *Function) Capability() string {
	if f.Version == "" {
		return "function " + f.Name
	}
	return "function " + f.Name + " version " + f.Version
}
