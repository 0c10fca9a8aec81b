package run

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
)

// raiseLimits explains the failures of memory and time, and replaces those limits among the typed
// flags, so that the command that is advised for what failed does not fail in the same way.
func (a *attached) raiseLimits(ctx context.Context, c *client.Client, status *client.JobStatus) {
	limits := output.LimitsOf(status)
	if status.Limits == (client.JobLimits{}) { // from an older driver
		limits.Timeout = a.job.Timeout
	}
	a.raised = a.tally.failures.ExplainLimits(ctx, c, limits)
	for words := range slices.Chunk(a.raised, 2) {
		name := strings.TrimPrefix(words[0], "--")
		a.typed = slices.DeleteFunc(a.typed, func(f typedFlag) bool { return f.name == name })
		a.typed = append(a.typed, typedFlag{name: name, section: schedulingSection, words: words})
	}
}

// advice says how to run the failed tasks again. job is 0 unless a driver keeps the job.
func (a *attached) advice(job uint64) string {
	if a.graph != nil {
		return a.graphAdvice(job, a.raised)
	}
	// Only a run writes the job log and saves returned files.
	if a.job.AfterEach == "" && (job == 0 || a.raised == nil || a.resumable() || len(a.command.Returns) > 0) {
		return a.rerunAdvice(a.tally.failedArgs(), job, a.screen.Interactive())
	}
	return "To repeat what failed, run: " + a.retryLine(job, a.raised...)
}

func (p *plan) retryLine(job uint64, options ...string) string {
	return shellLine(slices.Concat([]string{"muster", "retry", strconv.FormatUint(job, 10)}, options, p.driverWords()))
}
