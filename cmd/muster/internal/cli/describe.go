package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

// failureReport is what a job's status leaves out about its failures.
type failureReport struct {
	*output.Failures
	// raised has the options that would give more room to the tasks that met a limit.
	raised []string
}

func reportFailures(ctx context.Context, c *client.Client, job *client.Job, status *client.JobStatus) failureReport {
	failures := output.FailuresOf(ctx, job, status)
	return failureReport{failures, failures.ExplainLimits(ctx, c, output.LimitsOf(status))}
}

// retryCommand is the line that retries a job, with the flags that named the driver.
func retryCommand(env *shell.Env, job uint64, options ...string) string {
	words := append([]string{"muster", "retry", number(job)}, options...)
	for _, flag := range [][2]string{{"--driver", env.Driver}, {"--secret-file", env.SecretFile}} {
		if flag[1] != "" {
			quoted, _ := syntax.Quote(flag[1], syntax.LangBash) // only NUL cannot be quoted, and no argument has one
			words = append(words, flag[0], quoted)
		}
	}
	return strings.Join(words, " ")
}

func describeJob(env *shell.Env, job *client.JobStatus, failures failureReport, stalledFor []client.WaitReason) string {
	var text strings.Builder
	line := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&text, "%-10s %s\n", label, shell.Printable(value))
		}
	}
	line("job", strings.TrimSpace(number(job.ID)+" "+job.Name))
	line("state", strings.TrimSuffix(shownState(job)+": "+job.Reason, ": "))
	line("command", commandOf(job))
	line("submitted", fmt.Sprintf("%s by %s, in pool %s", job.Submitted.Local().Format(time.DateTime), job.User, job.Pool))
	line("after", describeJobs(output.MustSucceed(job)...))
	line("after-any", describeJobs(job.AfterAny...))
	line("after-each", describeJobs(job.AfterEach))
	line("time", brief(elapsed(job)))
	line("left", describeTimeLeft(job, stalledFor))
	line("tasks", describeCounts(job))
	line("limits", describeLimits(job))
	if r := job.Retrying; r != nil {
		last := "task " + number(r.Task)
		if r.Args != "" {
			last += " (" + shorten(r.Args) + ")"
		}
		line("retrying", fmt.Sprintf("%s, after %s", output.Count(r.Tasks, "task"), output.Count(r.Attempts, "failed attempt")))
		line("", fmt.Sprintf("the last was of %s on %s: %s", last, r.Host, r.Cause))
		line("", r.Example)
	}
	for i, group := range job.Failures {
		numbers := joinNumbers(group.Tasks)
		if uint64(len(group.Tasks)) < group.Count {
			numbers += ", ..."
		}
		line("failed", fmt.Sprintf("%s: %s (%s)", group.Cause, output.Count(group.Count, "task"), numbers))
		line("", group.Example)
		for _, detail := range failures.Details(i) {
			line("", detail)
		}
	}
	if failures.raised != nil && !job.Broken {
		line("to retry", retryCommand(env, job.ID, failures.raised...))
	}
	return text.String()
}

// describeTimeLeft gives the estimate, or says what keeps a job from having one.
func describeTimeLeft(job *client.JobStatus, stalledFor []client.WaitReason) string {
	switch {
	case job.Guessed && job.SecondsLeft > 0:
		return timeLeft(job) + ", if the stages that have not run yet are like the others"
	case job.BacklogSeconds > 0:
		return output.TimeLeft(job.BacklogSeconds, job.Guessed) + " for the tasks that have arrived"
	case job.Stalled && len(stalledFor) > 0:
		return "unknown: " + stalledFor[0].Text
	case job.Straggling:
		return "unknown: a task has run longer than any other took"
	}
	return timeLeft(job)
}

// describeSkipped follows the number of tasks that have succeeded.
func describeSkipped(job *client.JobStatus) string {
	if job.Skipped == 0 {
		return ""
	}
	return fmt.Sprintf(" (%d up to date)", job.Skipped)
}

// commandOf also has words for a graph, whose tasks each have their own command, and for the job of an
// --on-done, whose line is its task's value.
func commandOf(job *client.JobStatus) string {
	switch {
	case job.Graph:
		return cmp.Or(job.Command, "(a graph)")
	case len(job.AfterAny) == 1 && job.Name == "on-done-"+number(job.AfterAny[0]):
		return cmp.Or(job.Command, fmt.Sprintf("(--on-done of job %d)", job.AfterAny[0]))
	}
	return job.Command
}

// describeJobs is such as "job 7" or "jobs 7, 8", and empty for none.
func describeJobs(ids ...uint64) string {
	switch {
	case len(ids) == 0 || ids[0] == 0:
		return ""
	case len(ids) == 1:
		return "job " + number(ids[0])
	}
	return "jobs " + joinNumbers(ids)
}

func joinNumbers(numbers []uint64) string {
	return strings.Trim(strings.ReplaceAll(fmt.Sprint(numbers), " ", ", "), "[]")
}

func describeCounts(job *client.JobStatus) string {
	counts := fmt.Sprintf("%d: %d waiting, %d running, %d succeeded%s, %d failed", job.Tasks, job.Waiting, job.Running, job.Succeeded, describeSkipped(job), job.Failed)
	if job.Dependent > 0 {
		counts = strings.Replace(counts, " waiting", fmt.Sprintf(" waiting (%d for other tasks)", job.Dependent), 1)
	}
	if job.HeldBack > 0 {
		counts += fmt.Sprintf(", %d held back", job.HeldBack)
	}
	if job.Cancelled > job.HeldBack {
		counts += fmt.Sprintf(", %d cancelled", job.Cancelled-job.HeldBack)
	}
	if !job.Sealed && job.Ended == nil {
		counts += "; more are to come"
	}
	return counts
}

// describeLimits lists, as the options of submit, the cores of a task and whatever else is not the default.
func describeLimits(job *client.JobStatus) string {
	var words []string
	add := func(set bool, option ...string) {
		if set {
			words = append(words, option...)
		}
	}
	span := func(option string, seconds float64) {
		add(seconds > 0, option, output.Span(time.Duration(math.Round(seconds*float64(time.Second)))))
	}
	needs, limits := &job.Needs, &job.Limits
	varying := cmp.Or(limits.Varying, new(client.VaryingNeeds))
	add(true, "--cpus", cmp.Or(varying.CPUs, number(needs.CPUs)))
	add(needs.Memory > 0 || varying.Memory != "", "--mem", cmp.Or(varying.Memory, output.Bytes(needs.Memory)))
	add(needs.GPUs > 0 || varying.GPUs != "", "--gpus", cmp.Or(varying.GPUs, fmt.Sprint(needs.GPUs)))
	for _, name := range slices.Sorted(maps.Keys(needs.Resources)) {
		add(true, "--resource", fmt.Sprintf("%s=%d", name, needs.Resources[name]))
	}
	span("--timeout", limits.TimeoutSeconds)
	add(varying.Timeout != "", "--timeout", varying.Timeout)
	add(limits.Attempts > 1 && limits.Attempts < math.MaxInt32, "--retries", number(limits.Attempts))
	add(limits.Attempts == math.MaxInt32, "--retries", "0 (for ever)")
	span("--retry-delay", limits.RetryDelaySeconds)
	add(needs.MaxRunning > 0, "-j", number(needs.MaxRunning))
	span("--delay", limits.DelaySeconds)
	span("--estimate", needs.EstimateSeconds)
	add(varying.Estimate != "", "--estimate", varying.Estimate)
	add(limits.Priority != 0, "--priority", number(limits.Priority))
	add(needs.Gang, "--gang")
	add(limits.Speculate, "--speculate")
	add(limits.Preemptible, "--preemptible")
	span("--grace", limits.GraceSeconds)
	add(job.Graph, "(unless a task has its own, which `update` and `retry` replace)")
	return strings.Join(words, " ")
}
