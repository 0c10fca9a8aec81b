package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
	"github.com/muster/muster/cmd/muster/internal/shell"
	"github.com/muster/muster/scheduler"
)

func forceFlag(cmd *cobra.Command, force *bool) {
	cmd.Flags().BoolVar(force, "force", false, "also if the job is another user's")
}

func newCancelCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{Use: "cancel JOB...", Short: "End jobs and stop their running tasks", Args: argument(aJob, 1, -1)}
	var o client.CancelOptions
	forceFlag(cmd, &o.Force)
	cmd.Flags().BoolVar(&o.Kill, "kill", false, "send KILL at once, not TERM first")
	return forJobs(env, cmd, func(ctx context.Context, job *client.Job) error {
		status, err := job.Cancel(ctx, o)
		if err == nil && status.State != client.Cancelled {
			env.Say("job %d had already ended (%s)", status.ID, status.State)
		}
		return err
	})
}

func newRetryCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:     "retry JOB...",
		Short:   "Run the failed and cancelled tasks of a job again",
		Long:    "Run the failed and cancelled tasks of an ended job again. The limits that are\ngiven replace the job's. If the job then succeeds, those that wait for it start.",
		Example: "  muster retry frames --mem 16G --timeout 2h",
		Args:    argument(aJob, 1, -1),
	}
	var o client.RetryOptions
	forceFlag(cmd, &o.Force)
	flags, limits := cmd.Flags(), &o.Limits
	flags.IntVar(&limits.CPUs, "cpus", 0, "`N` cores for each task")
	flags.Var((*shell.Size)(&limits.Memory), "mem", "memory for each task")
	flags.Float64Var(&limits.GPUs, "gpus", 0, "`N` GPUs, or a fraction of one, for each task")
	flags.Var((*shell.Amounts)(&limits.Resources), "resource", "an amount of a named resource for each task")
	flags.Var((*shell.Duration)(&limits.Timeout), "timeout", "stop an attempt after this long")
	flags.IntVar(&limits.Attempts, "retries", 0, "give each task `N` attempts")
	flags.Var((*shell.Duration)(&limits.RetryDelay), "retry-delay", "wait this long between a task's attempts")
	flags.IntVarP(&limits.MaxRunning, "jobs", "j", 0, "run at most `N` tasks at once")
	flags.Var((*shell.Duration)(&limits.Estimate), "estimate", "keep tasks off executors that end sooner than this")
	flags.StringVar(&limits.Pool, "pool", "", "run in the pool `NAME`")
	flags.IntVar(&limits.Priority, "priority", 0, "a higher `N` runs first within the pool")
	return forJobs(env, cmd, func(ctx context.Context, job *client.Job) error {
		before, err := job.Status(ctx)
		if err == nil {
			_, err = job.Retry(ctx, o)
		}
		if err != nil {
			return err
		}
		env.Say("job %d runs %s again", before.ID, output.Count(before.Tasks-before.Succeeded, "task"))
		reasons, _ := job.Why(ctx) // the retry stands without this advice
		for _, reason := range reasons {
			if reason.Rule == string(scheduler.RuleTooLarge) {
				env.Say("job %d waits: %s", before.ID, shell.Printable(reason.Text))
			}
		}
		return nil
	})
}

func newRemoveCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{Use: "rm JOB...", Short: "Delete ended jobs with their results and output", Args: argument(aJob, 1, -1)}
	var force bool
	forceFlag(cmd, &force)
	return forJobs(env, cmd, func(ctx context.Context, job *client.Job) error { return job.Remove(ctx, force) })
}
