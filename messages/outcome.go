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
	return c != Succeeded && c != Killed && c != Returned && c != ExecutorLost && c != Continued
}

// Describe says in a few words how the attempt ended. Attempts that ended alike get the same words.
func (o *Outcome) Describe() string {
	if o.Error != "" {
		line, _, _ := strings.Cut(o.Error, "\n")
		return line
	}
	switch o.Cause {
	case Succeeded:
		if o.Skipped {
			return "up to date"
		}
		return "succeeded"
	case Continued:
		return "added tasks that give its result"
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

// Label is how listings show the function.
func (f *Function) Label() string { return strings.TrimSuffix(f.Name+"@"+f.Version, "@") }

// CanSkip reports whether the job's tasks may declare files, by which they can be up to date.
func (s *JobSpec) CanSkip() bool {
	c := s.Work.Command
	return c != nil && (len(c.Inputs)+len(c.Outputs) > 0 || s.Graph == FixedGraph)
}

// The states that JobStatus and TaskInfo show.
const (
	StateWaiting   = "waiting"
	StateRunning   = "running"
	StateSucceeded = "succeeded"
	StateFailed    = "failed"
	StateCancelled = "cancelled"
)

// GPU is the scheduler's name for the kind of device that Scheduling.GPUs asks for.
const GPU = "gpu"

// Amounts maps each resource's name to its amount; it is nil if there are none.
func Amounts(resources []Resource) map[string]int64 {
	if len(resources) == 0 {
		return nil
	}
	amounts := make(map[string]int64, len(resources))
	for _, r := range resources {
		amounts[r.Name] = r.Amount
	}
	return amounts
}

// InlineBytes is how much output the outcome carries in itself.
func (o *Outcome) InlineBytes() int {
	n := len(o.StderrEnd)
	for _, d := range [...]*Data{o.Stdout, o.Stderr, o.Value} {
		if d != nil {
			n += len(d.Inline)
		}
	}
	return n
}

// Result is what a call has returned, and what its dependents take. It may be nil.
func (o *Outcome) Result() *Data {
	if o.Value != nil {
		return o.Value
	}
	return o.Stdout
}

// DropOutput leaves only how the attempt ended.
func (o *Outcome) DropOutput() {
	o.Stdout, o.Stderr, o.StderrEnd, o.Value, o.Traceback, o.Files = nil, nil, nil, nil, 0, nil
}

// InProcesses reports whether the tasks run in processes of their own, which print and can be stopped.
func (w *Work) InProcesses() bool { return w.Command != nil || w.Python != nil }

// StderrEndBytes is how much of its stderr is kept of an attempt whose task runs again.
const StderrEndBytes = 1024

// EndOfStderr is as much of the end of stderr as the outcome carries in itself.
func (o *Outcome) EndOfStderr() []byte {
	if o.Stderr != nil && o.Stderr.Blob == "" {
		return o.Stderr.Inline
	}
	return o.StderrEnd
}

// NoExitCode stands for the exit code of a task that failed with no process to give one.
const NoExitCode = 255

// JobOutputFull is why a task fails whose output its job has no room for.
const JobOutputFull = "the job's output passed the driver's limit (--max-job-output); write to files instead"

// The values of JobStatus.Python.
const PythonAttached, PythonDetached = "attached", "detached"

// The blobs of a Python job's arguments start with KeptPrefix, and stay until they are freed although no
// record may name them. Those of its results end with ValueSuffix.
const KeptPrefix, ValueSuffix = "kept-", "value"

// IsPythonValue reports whether a blob of a Python job is an argument or a result, and not printed text.
func IsPythonValue(blob string) bool {
	return strings.HasPrefix(blob, KeptPrefix) || strings.HasSuffix(blob, ValueSuffix)
}
