package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
	"github.com/muster/muster/cmd/muster/internal/shell"
	"github.com/muster/muster/messages"
)

// maxOpenWaits bounds the calls that one `muster wait` keeps open. Further jobs are waited for as these end.
const maxOpenWaits = 64

func newWaitCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait JOB...",
		Short: "Wait for jobs to end",
		Long: `Wait for jobs to end, and sum up their failures. The wait goes on if the driver
restarts. JOB is a job's id or name.

The exit status is 0 if every task succeeded. Otherwise it is the number of
failed or cancelled tasks (at most 101), or 255 if muster itself had an error.`,
		Example: "  muster wait frames\n  muster wait 7 8 encode",
		Args:    argument(aJob, 1, -1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print the job's final status as JSON; for several, an array")
	return connected(env, cmd, func(ctx context.Context, c *client.Client, args []string) error {
		jobs, failures, err := findJobs(ctx, args, c.NewestJob)
		if err != nil {
			return err
		}
		w := &waiter{env: env, client: c, screen: output.NewScreen(os.Stdout, os.Stderr), several: len(args) > 1}
		ends, err := w.waitFor(ctx, jobs)
		switch failures = append(failures, err); {
		case *asJSON && w.several:
			failures = append(failures, printJSON(ends))
		case *asJSON && len(ends) == 1:
			failures = append(failures, printJSON(ends[0]))
		}
		if err := errors.Join(failures...); err != nil {
			return err
		}
		if !w.several {
			return shell.Verdict(ends[0])
		}
		return jointVerdict(ends)
	})
}

// jointVerdict adds up the failed tasks of several jobs.
func jointVerdict(ends []client.JobStatus) error {
	var sum shell.Exit
	var broken []error
	for _, end := range ends {
		end.HaltExitCode = 0 // a task's own exit code is no count
		verdict := shell.Verdict(end)
		if failed, counted := errors.AsType[shell.Exit](verdict); counted {
			sum += failed
		} else if verdict != nil {
			broken = append(broken, fmt.Errorf("job %d: %w", end.ID, verdict))
		}
	}
	if broken != nil || sum == 0 {
		return errors.Join(broken...)
	}
	return min(sum, shell.MaxFailures)
}

// waiter waits for jobs, and tells the user about them meanwhile.
type waiter struct {
	env     *shell.Env
	client  *client.Client
	screen  *output.Screen
	several bool
	// telling keeps the lines about one job together.
	telling sync.Mutex
}

// waitFor returns the final statuses in the order of the jobs. One that cannot be waited for, as
// when it is removed, is left out and does not stop the others.
func (w *waiter) waitFor(ctx context.Context, jobs []*client.Job) ([]client.JobStatus, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if w.screen.Interactive() && len(jobs) > 0 {
		defer output.ShowProgress(ctx, w.screen, output.Together(jobs), 0, false)()
	}
	go output.ReportBlocked(ctx, w.client, jobs, func(job uint64) string { return retryCommand(w.env, job) }, w.say)
	ends, failures := make([]client.JobStatus, len(jobs)), make([]error, len(jobs))
	var waits errgroup.Group
	waits.SetLimit(maxOpenWaits)
	for i, job := range jobs {
		waits.Go(func() error {
			ends[i], failures[i] = w.waitForOne(ctx, job)
			return nil
		})
	}
	_ = waits.Wait() // the errors are in failures
	return slices.DeleteFunc(ends, func(end client.JobStatus) bool { return end.ID == 0 }), errors.Join(failures...)
}

func (w *waiter) waitForOne(ctx context.Context, job *client.Job) (client.JobStatus, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if !w.screen.Interactive() {
		go output.ReportShortages(ctx, job, w.say)
	}
	end, err := job.Wait(ctx)
	if err != nil {
		return client.JobStatus{}, err
	}
	failures := reportFailures(ctx, w.client, job, &end)
	w.telling.Lock()
	defer w.telling.Unlock()
	if w.several {
		w.say("%s", describeEnd(&end))
	} else if end.Skipped > 0 {
		w.say("skipped %d of %s as up to date", end.Skipped, output.Count(end.Tasks, "task"))
	}
	again := "To run them again: " + retryCommand(w.env, end.ID, failures.raised...)
	if end.Python == messages.PythonAttached {
		again = "Their Python program has had these errors, and only it can run them again."
	}
	failures.Print(w.screen, end.Tasks, again)
	if end.Reason != "" && !end.Broken {
		w.say("job %d was %s; %s did not finish", end.ID, shell.Printable(end.Reason), output.Count(end.Cancelled, "task"))
	} else if end.Cancelled > end.HeldBack && !end.Broken {
		w.say("job %d had %s cancelled; `muster status %[1]d --tasks --state cancelled` lists them", end.ID, output.Count(end.Cancelled-end.HeldBack, "task"))
	}
	if end.HeldBack > 0 && end.Failed == 0 { // otherwise the summary of the failures has said so
		w.say("%s held back, and did not run", output.CountWere(end.HeldBack, "task"))
	}
	return end, nil
}

func (w *waiter) say(format string, args ...any) {
	w.screen.Aside(func() { w.env.Say(format, args...) })
}

func describeEnd(end *client.JobStatus) string {
	verb := end.State
	if verb == client.Cancelled {
		verb = "was cancelled"
	}
	return fmt.Sprintf("%s %s after %s: %d of %s succeeded", output.JobTitle(end), verb, brief(elapsed(end)), end.Succeeded, output.Count(end.Tasks, "task")) + describeSkipped(end)
}
