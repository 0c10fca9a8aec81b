package output

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/messages"
)

// Limits are what stops a task that grows too large or runs too long. Zero means none, or not known.
type Limits struct {
	Memory  uint64
	Timeout time.Duration
	// Varying says that tasks may have limits of their own, and InGraph that a graph's file gives them.
	Varying, InGraph bool
	// InPython says that a Python program gives them, and that only it can run the tasks again.
	InPython bool
	// ownMemory and ownTimeout say that each task may have its own value, from a graph or a column.
	ownMemory, ownTimeout bool
	// othersRemain says that some tasks have neither succeeded nor failed.
	othersRemain bool
}

// OwnOptions names the options that tasks may have their own values for, which a retry with that option replaces.
func (l Limits) OwnOptions() (options []string) {
	if l.ownMemory {
		options = append(options, "mem")
	}
	if l.ownTimeout {
		options = append(options, "timeout")
	}
	return options
}

// LimitsOf takes the limits that a driver reports.
func LimitsOf(status *client.JobStatus) Limits {
	varying := cmp.Or(status.Limits.Varying, new(client.VaryingNeeds))
	return Limits{
		ownMemory: status.Graph || strings.Contains(varying.Memory, "{"), ownTimeout: status.Graph || strings.Contains(varying.Timeout, "{"),
		othersRemain: status.Succeeded+status.Failed < status.Tasks,
		Memory:       status.Needs.Memory, Timeout: time.Duration(status.Limits.TimeoutSeconds * float64(time.Second)),
		Varying: status.Graph || status.Limits.Varying != nil, InGraph: status.Graph && status.Needs.Function == "" && status.Python == "",
		InPython: status.Python == messages.PythonAttached,
	}
}

// Fleet lists the executors that could run a job.
type Fleet interface {
	Executors(context.Context) ([]client.ExecutorStatus, error)
}

// ExplainLimits gives each failure of memory or time a line with the limit and the peak. It returns
// the options that would give those tasks more room, such as --mem 8G.
func (f *Failures) ExplainLimits(ctx context.Context, fleet Fleet, limits Limits) (options []string) {
	for i := range f.groups {
		var raised []string
		g, met := &f.groups[i], limits
		if limits.Varying {
			met = Limits{Memory: cmp.Or(g.met.Memory, limits.Memory), Timeout: cmp.Or(g.met.Timeout, limits.Timeout)}
		}
		switch g.kind {
		case client.OutOfMemory:
			g.limit, raised = explainMemory(met.Memory, g.peak, mostMemory(ctx, fleet))
		case client.TimedOut:
			g.limit, raised = explainTime(met.Timeout, g.longest)
		}
		if raised == nil {
			continue
		}
		name, found := raised[0][len("--"):], strings.TrimSuffix(g.limit, strings.Join(raised, " "))
		// An option of the whole job would also lower the limit of the tasks that have yet to run and need more.
		harmsOthers := limits.othersRemain && slices.Contains(limits.OwnOptions(), name)
		switch {
		case limits.InPython:
			g.limit = found + fmt.Sprintf("%s=%q", name, raised[1])
			continue
		case limits.InGraph:
			g.limit = found + fmt.Sprintf("%q: %q in the graph's file", name, raised[1])
		case harmsOthers:
			g.limit += " once the other tasks have ended, since it replaces their limits too"
		}
		if !harmsOthers && !slices.Contains(options, raised[0]) {
			options = append(options, raised...)
		}
	}
	return options
}

// mostMemory is that of the largest executor, or 0 if there is none to go by.
func mostMemory(ctx context.Context, fleet Fleet) (most uint64) {
	executors, _ := fleet.Executors(ctx) // without them the advice is just not checked
	for i := range executors {
		most = max(most, executors[i].Memory)
	}
	return most
}

// explainMemory suggests twice the peak, since the task was stopped while it still grew, but no
// more than an executor has, since the task would then wait for ever.
func explainMemory(limit, peak, most uint64) (text string, option []string) {
	if peak < limit { // the job was changed after these tasks had failed
		return fmt.Sprintf("the peak was %s, and the limit is now %s", Bytes(peak), Bytes(limit)), nil
	}
	text = fmt.Sprintf("the limit is %s, and the peak was %s", Bytes(limit), Bytes(peak))
	step := uint64(units.MiB)
	for step*8 < 2*peak && step < units.GiB { // so that the number is a round one
		step *= 2
	}
	wanted := (2*peak + step - 1) / step * step
	if most > 0 && wanted > most {
		if wanted = most / units.MiB * units.MiB; wanted <= peak {
			return text + "; no executor has more", nil
		}
	}
	size := fmt.Sprintf("%dM", wanted/units.MiB)
	if wanted%units.GiB == 0 {
		size = fmt.Sprintf("%dG", wanted/units.GiB)
	}
	return text + "; try --mem " + size, []string{"--mem", size}
}

// explainTime suggests twice the limit.
func explainTime(limit, longest time.Duration) (text string, option []string) {
	ran := Span(longest.Round(10 * time.Millisecond))
	switch {
	case limit == 0: // an older driver does not tell it, or it has been lifted
		text, limit = "the longest ran for "+ran, longest
	case longest < limit*9/10: // the job was changed after these tasks had failed
		return fmt.Sprintf("the longest ran for %s, and the limit is now %s", ran, Span(limit)), nil
	default:
		text = fmt.Sprintf("the limit is %s, and the longest ran for %s", Span(limit), ran)
	}
	wanted := Span((2*limit + time.Second - 1).Truncate(time.Second))
	return text + "; try --timeout " + wanted, []string{"--timeout", wanted}
}

// Bytes is a size as --mem reads it, such as 1.5GiB.
func Bytes(n uint64) string { return units.BytesSize(float64(n)) }

// Span is a duration as people type it: 2h, not 2h0m0s.
func Span(d time.Duration) string {
	text := d.String()
	if strings.HasSuffix(text, "m0s") {
		text = strings.TrimSuffix(text, "0s")
	}
	if strings.HasSuffix(text, "h0m") {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}
