package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

// listing is the flags of `muster status`.
type listing struct {
	env          *shell.Env
	asJSON       *bool
	tasks, watch bool
	state        string
	filter       client.JobFilter
	after        uint64
	limit        int
	// more is where to go on, if the limit cut a list short; err, if a call did.
	more uint64
	err  error
}

func newStatusCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [JOB]",
		Short: "List the jobs, or show one job or its tasks",
		Long: `List the jobs, newest first. Given a job's id or name, show how far that job has
got, and its failures grouped by cause. Add --tasks to list its tasks.`,
		Example: `  muster status
  muster status --user "$USER" --state running --watch
  muster status frames
  muster status frames --state failed
  muster status frames --tasks --after 5000 --limit 20`,
		Args: argument(aJob, 0, 1),
	}
	l := &listing{env: env, asJSON: jsonFlag(cmd)}
	cmd.Flags().BoolVar(&l.tasks, "tasks", false, "list the job's tasks")
	cmd.Flags().BoolVar(&l.watch, "watch", false, "show changes as they come; with a job, until it ends")
	cmd.Flags().StringVar(&l.state, "state", "", "list only those in this `STATE`: waiting, running, succeeded, failed, cancelled or, for jobs, paused")
	cmd.Flags().StringVar(&l.filter.User, "user", "", "list only the jobs that `USER` submitted")
	cmd.Flags().StringVar(&l.filter.Name, "name", "", "list only the jobs named `NAME`")
	cmd.Flags().Uint64Var(&l.after, "after", 0, "continue a list after the job or task numbered `N`")
	cmd.Flags().IntVar(&l.limit, "limit", 100, "list at most `N`; 0 for all")
	_ = cmd.RegisterFlagCompletionFunc("state", cobra.FixedCompletions(states, cobra.ShellCompDirectiveNoFileComp))
	return connected(env, cmd, func(ctx context.Context, c *client.Client, args []string) error {
		// These flags mean nothing for one job, so they ask for its tasks.
		l.tasks = l.tasks || len(args) > 0 && slices.ContainsFunc([]string{"state", "after", "limit"}, cmd.Flags().Changed)
		l.state = strings.ToLower(l.state)
		if err := l.check(cmd.Flags(), len(args) > 0); err != nil {
			return err
		}
		return l.run(ctx, c, args)
	})
}

var states = []string{client.Waiting, client.Running, client.Succeeded, client.Failed, client.Cancelled, paused}

func (l *listing) check(flags *pflag.FlagSet, ofJob bool) error {
	switch {
	case l.state != "" && !slices.Contains(states, l.state):
		return fmt.Errorf("there is no state %q; use one of %s", l.state, strings.Join(states, ", "))
	case l.state == paused && ofJob:
		return errors.New("only jobs are paused; the tasks of a paused job are waiting")
	case l.limit < 0:
		return errors.New("--limit cannot be negative; use 0 for no limit")
	case l.tasks && !ofJob:
		return errors.New("--tasks needs " + aJob)
	case l.tasks && l.watch && (l.limit == 0 || l.limit > maxWatchedTasks):
		return fmt.Errorf("--watch shows at most %d tasks; give a --limit up to that", maxWatchedTasks)
	case flags.Changed("user") && l.filter.User == "", flags.Changed("name") && l.filter.Name == "":
		return errors.New("--user and --name cannot be empty; leave them out to list every job")
	case l.filter != client.JobFilter{} && ofJob:
		return errors.New("--user and --name select from the list of jobs; leave out either them or the job")
	}
	return nil
}

func (l *listing) run(ctx context.Context, c *client.Client, args []string) error {
	show := l.jobsView(c)
	if len(args) > 0 {
		job, err := c.NewestJob(ctx, args[0])
		if err != nil {
			return err
		}
		if show = l.jobView(c, job); l.tasks {
			show = l.tasksView(job)
		}
	}
	if l.watch {
		return watch(ctx, l.env, show, *l.asJSON)
	}
	_, err := show(ctx, os.Stdout, func(any) {})
	return err
}

func (l *listing) jobView(c *client.Client, job *client.Job) view {
	var failures failureReport
	var reported *client.JobStatus
	return func(ctx context.Context, w io.Writer, note func(any)) (bool, error) {
		status, err := job.Status(ctx)
		if err != nil {
			return false, err
		}
		if note(timeless(status)); *l.asJSON {
			return status.Ended != nil, writeJSON(w, status)
		}
		// A report takes several calls, so a watched job keeps its own while that holds.
		if reported == nil || output.LimitsOf(reported) != output.LimitsOf(&status) || !reflect.DeepEqual(reported.Failures, status.Failures) {
			failures, reported = reportFailures(ctx, c, job, &status), &status
		}
		var reasons []client.WaitReason
		if status.Stalled {
			reasons, _ = job.Why(ctx) // the status is worth showing without them
		}
		_, err = io.WriteString(w, describeJob(l.env, &status, failures, reasons))
		return status.Ended != nil, err
	}
}

// timeless is a status without the members that change by themselves as time passes.
func timeless(status client.JobStatus) *client.JobStatus {
	status.SecondsLeft, status.BacklogSeconds, status.TasksPerSecond, status.Guessed = 0, 0, 0, false
	return &status
}

// gather yields items page by page up to the limit, and notes in l how the list ended.
func gather[T any](l *listing, page func(after uint64, size int) ([]T, error), identify func(*T) (id uint64, inState bool)) iter.Seq[T] {
	return func(yield func(T) bool) {
		l.more = 0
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
				var inState bool
				if after, inState = identify(&items[i]); l.state != "" && !inState {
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
func (l *listing) conclude(w io.Writer, printErr error) error {
	switch {
	case l.more == 0:
	case !l.watch:
		l.env.Say("there are more; add --after %d", l.more)
	case !*l.asJSON:
		fmt.Fprintln(w, "there are more; raise --limit")
	}
	return cmp.Or(l.err, printErr)
}

// The columns up to TIME keep their places for scripts, and COMMAND, which has spaces, stays last.
const jobColumns = "ID NAME USER STATE TASKS WAITING RUNNING SUCCEEDED FAILED TIME CANCELLED RETRYING LEFT COMMAND"

func (l *listing) jobsView(c *client.Client) view {
	return func(ctx context.Context, w io.Writer, note func(any)) (bool, error) {
		page := func(after uint64, size int) ([]client.JobStatus, error) {
			return c.JobsMatching(ctx, l.filter, after, size)
		}
		jobs := gather(l, page, func(j *client.JobStatus) (uint64, bool) { return j.ID, l.state == j.State || l.state == shownState(j) })
		return false, writeRows(l, w, jobs, jobColumns, jobRow, func(j client.JobStatus) { note(timeless(j)) })
	}
}

// writeRows writes a list, and passes each item to seen. If the driver fails at once, it writes nothing.
func writeRows[T any](l *listing, w io.Writer, items iter.Seq[T], header string, row func(*T) []string, seen func(T)) error {
	next, stop := iter.Pull(items)
	defer stop()
	item, ok := next()
	if !ok && l.err != nil {
		return l.err
	}
	return l.conclude(w, writeList(w, func(yield func(T) bool) {
		for ; ok && yield(item); item, ok = next() {
			if l.watch {
				seen(item)
			}
		}
	}, *l.asJSON, header, row))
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
	var retrying uint64
	if j.Retrying != nil {
		retrying = j.Retrying.Tasks
	}
	return []string{
		number(j.ID), j.Name, j.User, shownState(j), number(j.Tasks), number(j.Waiting), number(j.Running), number(j.Succeeded), number(j.Failed),
		brief(elapsed(j)), number(j.Cancelled), number(retrying), timeLeft(j), shorten(commandOf(j)),
	}
}

func timeLeft(j *client.JobStatus) string {
	if j.SecondsLeft == 0 {
		return ""
	}
	return output.TimeLeft(j.SecondsLeft, j.Guessed)
}

func (l *listing) tasksView(job *client.Job) view {
	return func(ctx context.Context, w io.Writer, note func(any)) (ended bool, err error) {
		status, err := job.Status(ctx) // asked first, so that the tasks of the last view are final
		if err != nil {
			return false, err
		}
		header, row := "TASK STATE ATTEMPT HOST TIME ARGUMENTS CAUSE", taskRow
		if status.Graph {
			header, row = "TASK STATE ATTEMPT HOST TIME STAGE ID CAUSE", graphTaskRow
		}
		page := func(after uint64, size int) ([]client.TaskInfo, error) { return job.Tasks(ctx, l.state, after, size) }
		tasks := gather(l, page, func(t *client.TaskInfo) (uint64, bool) { return t.Task, l.state == t.State })
		return status.Ended != nil, writeRows(l, w, tasks, header, row, func(t client.TaskInfo) {
			t.Seconds = 0
			note(&t)
		})
	}
}

func taskRow(t *client.TaskInfo) []string {
	row := []string{number(t.Task), t.State, "", t.Host, "", shorten(strings.Join(t.Args, " ")), t.Cause}
	if t.Skipped {
		row[6] = "up to date"
	}
	if t.Attempt > 0 {
		row[2], row[4] = number(t.Attempt), seconds(t.Seconds)
	}
	return row
}

// graphTaskRow shows the command of a task that has no id.
func graphTaskRow(t *client.TaskInfo) []string {
	row := slices.Insert(taskRow(t), 5, t.Stage)
	if row[6] = cmp.Or(t.ID, row[6]); t.HeldBack {
		row[7] = "held back"
	}
	return row
}

// elapsed leaves out the time between a job's end and its retry.
func elapsed(job *client.JobStatus) time.Duration {
	until := time.Now()
	if job.Ended != nil {
		until = *job.Ended
	}
	return max(until.Sub(job.Submitted)-time.Duration(job.IdleSeconds*float64(time.Second)), 0)
}

func newWhyCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "why JOB",
		Short: "Say why a job's tasks have not started",
		Long: `Say why a job's waiting tasks have not started, and what would help. For
example, they may ask for more memory than any machine has, or wait for
another job. JOB is a job's id or name.`,
		Example: `  muster why frames`,
		Args:    argument(aJob, 1, 1),
	}
	asJSON := jsonFlag(cmd)
	return readJob(env, cmd, func(ctx context.Context, job *client.Job) error {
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
