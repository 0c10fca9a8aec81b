package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

// listing is the flags of `muster status`.
type listing struct {
	env    *shell.Env
	asJSON *bool
	tasks  bool
	state  string
	after  uint64
	limit  int
	// more is where to go on, if the limit cut a list short; err, if a call did.
	more uint64
	err  error
}

func newStatusCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [JOB]",
		Short: "List the jobs, or show one job or its tasks",
		Example: `  muster status
  muster status frames
  muster status frames --state failed
  muster status frames --tasks --after 5000 --limit 20`,
		Args: argument(aJob, 0, 1),
	}
	l := &listing{env: env, asJSON: jsonFlag(cmd)}
	cmd.Flags().BoolVar(&l.tasks, "tasks", false, "list the job's tasks")
	cmd.Flags().StringVar(&l.state, "state", "", "list only those in this `STATE`: waiting, running, succeeded, failed or cancelled")
	cmd.Flags().Uint64Var(&l.after, "after", 0, "continue a list after the job or task numbered `N`")
	cmd.Flags().IntVar(&l.limit, "limit", 100, "list at most `N`; 0 for all")
	_ = cmd.RegisterFlagCompletionFunc("state", cobra.FixedCompletions(states, cobra.ShellCompDirectiveNoFileComp))
	return connected(env, cmd, func(ctx context.Context, c *client.Client, args []string) error {
		// These flags mean nothing for one job, so they ask for its tasks.
		l.tasks = l.tasks || len(args) > 0 && slices.ContainsFunc([]string{"state", "after", "limit"}, cmd.Flags().Changed)
		return l.run(ctx, c, args)
	})
}

var states = []string{client.Waiting, client.Running, client.Succeeded, client.Failed, client.Cancelled}

func (l *listing) run(ctx context.Context, c *client.Client, args []string) error {
	switch l.state = strings.ToLower(l.state); {
	case l.state != "" && !slices.Contains(states, l.state):
		return fmt.Errorf("there is no state %q; use one of %s", l.state, strings.Join(states, ", "))
	case l.limit < 0:
		return errors.New("--limit cannot be negative; use 0 for no limit")
	case len(args) == 0 && l.tasks:
		return errors.New("--tasks needs " + aJob)
	case len(args) == 0:
		return l.listJobs(ctx, c)
	}
	job, err := c.Job(ctx, args[0])
	if err != nil {
		return err
	}
	if l.tasks {
		return l.listTasks(ctx, job)
	}
	status, err := job.Status(ctx)
	if err != nil {
		return err
	}
	if *l.asJSON {
		return printJSON(status)
	}
	_, err = fmt.Print(describeJob(&status))
	return err
}

// gather yields items page by page up to the limit, and notes in l how the list ended.
func gather[T any](l *listing, page func(after uint64, size int) ([]T, error), identify func(*T) (id uint64, state string)) iter.Seq[T] {
	return func(yield func(T) bool) {
		size := 0 // the most that the driver gives
		if l.limit > 0 {
			size = l.limit + 1
		}
		for after, shown, count := l.after, l.after, 0; ; {
			var items []T
			if items, l.err = page(after, size); len(items) == 0 {
				return
			}
			for i := range items {
				var state string
				if after, state = identify(&items[i]); l.state != "" && state != l.state {
					continue
				}
				if count == l.limit && l.limit > 0 {
					l.more = shown
					return
				}
				if shown, count = after, count+1; !yield(items[i]) {
					return
				}
			}
		}
	}
}

// conclude says how to go on with a list that was cut short.
func (l *listing) conclude(printErr error) error {
	if l.more != 0 {
		l.env.Say("there are more; add --after %d", l.more)
	}
	return cmp.Or(l.err, printErr)
}

func (l *listing) listJobs(ctx context.Context, c *client.Client) error {
	jobs := gather(l, func(after uint64, size int) ([]client.JobStatus, error) { return c.Jobs(ctx, after, size) },
		func(j *client.JobStatus) (uint64, string) { return j.ID, j.State })
	return l.conclude(printEach(jobs, *l.asJSON, "ID NAME USER STATE TASKS WAITING RUNNING SUCCEEDED FAILED TIME COMMAND", jobRow))
}

// paused is a state only in what people read. In JSON it is a member of its own.
const paused = "paused"

func shownState(job *client.JobStatus) string {
	if job.Paused && job.Ended == nil {
		return paused
	}
	return job.State
}

func jobRow(j *client.JobStatus) []string {
	return []string{
		number(j.ID), j.Name, j.User, shownState(j), number(j.Tasks), number(j.Waiting), number(j.Running), number(j.Succeeded), number(j.Failed),
		brief(elapsed(j)), shorten(j.Command),
	}
}

func (l *listing) listTasks(ctx context.Context, job *client.Job) error {
	tasks := gather(l, func(after uint64, size int) ([]client.TaskInfo, error) { return job.Tasks(ctx, l.state, after, size) },
		func(t *client.TaskInfo) (uint64, string) { return t.Task, t.State })
	return l.conclude(printEach(tasks, *l.asJSON, "TASK STATE ATTEMPT HOST TIME ARGUMENTS CAUSE", taskRow))
}

func taskRow(t *client.TaskInfo) []string {
	row := []string{number(t.Task), t.State, "", t.Host, "", shorten(strings.Join(t.Args, " ")), t.Cause}
	if t.Attempt > 0 {
		row[2], row[4] = number(t.Attempt), seconds(t.Seconds)
	}
	return row
}

func elapsed(job *client.JobStatus) time.Duration {
	if job.Ended != nil {
		return max(job.Ended.Sub(job.Submitted), 0)
	}
	return max(time.Since(job.Submitted), 0)
}

func describeJob(job *client.JobStatus) string {
	var text strings.Builder
	line := func(label, value string) {
		if value != "" {
			fmt.Fprintf(&text, "%-10s %s\n", label, shell.Printable(value))
		}
	}
	line("job", strings.TrimSpace(number(job.ID)+" "+job.Name))
	line("state", strings.TrimSuffix(shownState(job)+": "+job.Reason, ": "))
	line("command", job.Command)
	line("submitted", fmt.Sprintf("%s by %s, in pool %s", job.Submitted.Local().Format(time.DateTime), job.User, job.Pool))
	if job.After != 0 {
		line("after", "job "+number(job.After))
	}
	line("time", brief(elapsed(job)))
	counts := fmt.Sprintf("%d: %d waiting, %d running, %d succeeded, %d failed", job.Tasks, job.Waiting, job.Running, job.Succeeded, job.Failed)
	if job.Cancelled > 0 {
		counts += fmt.Sprintf(", %d cancelled", job.Cancelled)
	}
	if !job.Sealed && job.Ended == nil {
		counts += "; more are to come"
	}
	line("tasks", counts)
	for _, group := range job.Failures {
		numbers := strings.Trim(strings.ReplaceAll(fmt.Sprint(group.Tasks), " ", ", "), "[]")
		if uint64(len(group.Tasks)) < group.Count {
			numbers += ", ..."
		}
		line("failed", fmt.Sprintf("%s: %s (%s)", group.Cause, output.Count(group.Count, "task"), numbers))
		line("", group.Example)
	}
	return text.String()
}

func newWhyCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{Use: "why JOB", Short: "Say what holds a job's waiting tasks back", Args: argument(aJob, 1, 1)}
	asJSON := jsonFlag(cmd)
	return forJobs(env, cmd, func(ctx context.Context, job *client.Job) error {
		reasons, err := job.Why(ctx)
		if err != nil {
			return err
		}
		if *asJSON {
			return printJSON(append([]client.WaitReason{}, reasons...))
		}
		for _, reason := range reasons {
			fmt.Println(shell.Printable(reason.Text))
		}
		if len(reasons) > 0 {
			return nil
		}
		status, err := job.Status(ctx)
		if err == nil && status.Ended != nil {
			fmt.Printf("nothing waits: job %d has ended (%s)\n", status.ID, status.State)
		} else if err == nil {
			fmt.Printf("nothing waits: job %d has %s running\n", status.ID, output.Count(status.Running, "task"))
		}
		return err
	})
}
