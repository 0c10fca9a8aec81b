package cli

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

// watchDependency returns what to tell whoever waits for a job that only a retry of another can
// release, or nothing once that is not so.
func watchDependency(ctx context.Context, c *client.Client, job *client.Job) string {
	status, err := job.Status(ctx)
	if err != nil || !status.Blocked {
		return ""
	}
	before, err := c.Job(ctx, number(status.After))
	if err != nil {
		return ""
	}
	if end, err := before.Wait(ctx); err != nil || end.State == client.Succeeded {
		return ""
	}
	return fmt.Sprintf("job %d still waits for job %d, which did not succeed; `muster retry %[2]d` runs it again", status.ID, status.After)
}

func newWaitCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "wait JOB",
		Short: "Wait for a job to end",
		Long:  "Wait for a job to end, through restarts of the driver. The exit status is the\nnumber of failed or cancelled tasks (at most 101), or 255 for muster's own error.",
		Args:  argument(aJob, 1, 1),
	}
	asJSON := cmd.Flags().Bool("json", false, "print the job's final status as JSON")
	return connected(env, cmd, func(ctx context.Context, c *client.Client, args []string) error {
		job, err := c.Job(ctx, args[0])
		if err != nil {
			return err
		}
		screen, hide := output.NewScreen(os.Stdout, os.Stderr), func() {}
		if screen.Interactive() {
			hide = output.ShowProgress(ctx, screen, job, 0, false)
		} else {
			go output.ReportShortages(ctx, job, env.Say)
		}
		go func() {
			if advice := watchDependency(ctx, c, job); advice != "" {
				screen.Erase()
				env.Say("%s", advice)
			}
		}()
		status, err := job.Wait(ctx)
		if hide(); err == nil && *asJSON {
			err = printJSON(status)
		}
		if err != nil {
			return err
		}
		output.FailuresOf(status).Print(screen, status.Tasks, fmt.Sprintf("To run them again: muster retry %d", status.ID))
		if status.Reason != "" && !status.Broken {
			env.Say("job %d was %s; %s did not finish", status.ID, shell.Printable(status.Reason), output.Count(status.Cancelled, "task"))
		}
		return shell.Verdict(status)
	})
}
