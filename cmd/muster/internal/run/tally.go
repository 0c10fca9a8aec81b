package run

import (
	"cmp"
	"slices"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

// maxKeptFailures bounds, in bytes, what is remembered of failed tasks for the command that reruns them.
const maxKeptFailures = 16 << 20

// tally keeps what the end of a run needs to know of its results.
type tally struct {
	ended    uint64
	failures output.Failures
	failed   []client.Task // as many as fit in maxKeptFailures
	kept     int
	skipped  uint64
	// hints has those that were printed.
	hints        map[string]bool
	unshownHints uint64
}

func (t *tally) add(r *client.Result) {
	if r.Skipped {
		t.skipped++
	}
	if t.ended++; r.Failure == nil {
		return
	}
	t.failures.AddResult(r)
	t.kept += 64 // what a task costs beside its values
	for _, arg := range r.Args {
		t.kept += len(arg)
	}
	if t.kept <= maxKeptFailures {
		t.failed = append(t.failed, client.Task{Number: r.Number, Args: r.Args})
	}
}

// failedArgs is nil if there were too many to keep.
func (t *tally) failedArgs() [][]string {
	if t.kept > maxKeptFailures {
		return nil
	}
	slices.SortFunc(t.failed, func(a, b client.Task) int { return cmp.Compare(a.Number, b.Number) })
	args := make([][]string, len(t.failed))
	for i, task := range t.failed {
		args[i] = task.Args
	}
	return args
}

// verdict adds to a job's own verdict what only the run knows: the form of --halt, and the
// failures that a resumed run has skipped.
func (t *tally) verdict(status client.JobStatus, halt *client.Halt) error {
	switch {
	case status.Halted && halt.OnFailure && halt.Percent > 0 && status.Failed > 0:
		return shell.Exit((status.Failed*100 + status.Tasks - 1) / status.Tasks)
	case !status.Halted && !status.Broken && status.Cancelled == 0 && status.State != client.Cancelled && t.failures.Count() > 0:
		return failureExit(&t.failures)
	default:
		return shell.Verdict(status)
	}
}

func failureExit(failures *output.Failures) error {
	if failures.Count() == 0 {
		return nil
	}
	return shell.Exit(min(failures.Count(), shell.MaxFailures))
}
