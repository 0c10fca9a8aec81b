package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

// cancelProgram is a name under which muster only cancels jobs. Snakemake takes just the name of a
// program for that, with no arguments.
const cancelProgram = "muster-cancel"

// maxOpenCancels bounds the jobs that cancelProgram works on at once.
const maxOpenCancels = 100

func isCancelProgram() bool { return filepath.Base(os.Args[0]) == cancelProgram }

// actAsProgramName makes the root command into cancelProgram, if muster was started by that name.
// Snakemake names every job that it has submitted and allows two seconds. So unlike `muster cancel`, this
// works on many at once, and passes in silence over those that have ended or gone.
func actAsProgramName(env *shell.Env, root *cobra.Command) {
	if !isCancelProgram() {
		return
	}
	root.ResetCommands()
	root.Use, root.Short, root.Example = cancelProgram+" JOB...", "Cancel jobs, for Snakemake's --cluster-cancel", ""
	root.Args = argument(aJob, 1, -1)
	connected(env, root, func(ctx context.Context, c *client.Client, args []string) error {
		failures := make([]error, len(args))
		var cancels errgroup.Group
		cancels.SetLimit(maxOpenCancels)
		for i, name := range slices.Backward(args) { // the newest are the likeliest to run
			cancels.Go(func() error {
				job, err := c.Job(ctx, name)
				if err == nil {
					_, err = job.Cancel(ctx, client.CancelOptions{})
				}
				if !errors.Is(err, client.ErrRemoved) {
					failures[i] = err
				}
				return nil
			})
		}
		_ = cancels.Wait() // the errors are in failures
		return errors.Join(failures...)
	})
}

// withSnakemake gives `muster status` the flag --snakemake.
func withSnakemake(env *shell.Env, status *cobra.Command) *cobra.Command {
	wanted := status.Flags().Bool("snakemake", false, "print only running, success or failed, for Snakemake's --cluster-status")
	usual := status.RunE
	status.RunE = func(cmd *cobra.Command, args []string) error {
		if !*wanted {
			return usual(cmd, args)
		}
		for _, name := range []string{"json", "tasks", "watch", "state", "user", "name", "after", "limit"} {
			if cmd.Flags().Changed(name) {
				return fmt.Errorf("--snakemake prints one word about one job, so --%s cannot apply; leave one out", name)
			}
		}
		if len(args) == 0 {
			return errors.New("--snakemake needs " + aJob)
		}
		word, err := snakemakeWord(cmd.Context(), env, args[0])
		if err == nil {
			_, err = fmt.Println(word)
		}
		return err
	}
	return status
}

// snakemakeWord avoids errors where it can, since Snakemake gives up the whole workflow at the first.
func snakemakeWord(ctx context.Context, env *shell.Env, name string) (string, error) {
	switch status, err := statusOf(ctx, env, name); {
	case errors.Is(err, client.ErrUnreachable): // jobs outlast a restart of the driver
		env.Complain(err)
		return "running", nil
	case errors.Is(err, client.ErrNotFound):
		env.Complain(err)
		return "failed", nil
	case err != nil:
		return "", err
	case status.Ended == nil:
		return "running", nil
	case status.State == client.Succeeded:
		return "success", nil
	default:
		return "failed", nil
	}
}

func statusOf(ctx context.Context, env *shell.Env, name string) (client.JobStatus, error) {
	c, err := env.Connect(ctx)
	if err != nil {
		return client.JobStatus{}, err
	}
	defer c.Close()
	job, err := c.NewestJob(ctx, name)
	if err != nil {
		return client.JobStatus{}, err
	}
	return job.Status(ctx)
}
