package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

func forceFlag(cmd *cobra.Command, force *bool) {
	cmd.Flags().BoolVar(force, "force", false, "also if the job is another user's")
}

func newPauseCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{Use: "pause JOB...", Short: "Start no more tasks of jobs; running tasks finish", Args: argument(aJob, 1, -1)}
	var force bool
	forceFlag(cmd, &force)
	return forJobs(env, cmd, func(ctx context.Context, job *client.Job) error {
		status, err := job.Pause(ctx, force)
		if err == nil {
			env.Say("job %d is paused, with %s still running and %d waiting", status.ID, output.Count(status.Running, "task"), status.Waiting)
		}
		return err
	})
}

func newResumeCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{Use: "resume JOB...", Short: "Let paused jobs go on", Args: argument(aJob, 1, -1)}
	var force bool
	forceFlag(cmd, &force)
	return forJobs(env, cmd, func(ctx context.Context, job *client.Job) error {
		_, err := job.Resume(ctx, force)
		if err == nil {
			env.Say("job %d goes on", job.ID())
		}
		return err
	})
}

func newCancelCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel JOB...",
		Short: "End jobs, or only some of their tasks, and stop what runs",
		Example: `  muster cancel frames
  muster cancel frames --tasks 5,20-90
  muster cancel frames --waiting`,
		Args: argument(aJob, 1, -1),
	}
	var o client.CancelTasksOptions
	forceFlag(cmd, &o.Force)
	cmd.Flags().BoolVar(&o.Kill, "kill", false, "send KILL at once, not TERM first")
	var chosen taskChoice
	cmd.Flags().Var(&chosen, "tasks", "cancel only these tasks, as in 5,20-90")
	cmd.Flags().BoolVar(&o.Waiting, "waiting", false, "cancel only the tasks that have not started")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if o.Waiting && chosen != nil {
			return errors.New("--tasks and --waiting each choose the tasks to cancel; give only one")
		}
		return nil
	}
	return forJobs(env, cmd, func(ctx context.Context, job *client.Job) (err error) {
		if !o.Waiting && chosen == nil {
			return cancelJob(ctx, env, job, client.CancelOptions{Force: o.Force, Kill: o.Kill})
		}
		if o.Tasks, err = chosen.in(ctx, job); err != nil {
			return err
		}
		tasks, err := job.CancelTasks(ctx, o)
		if err == nil {
			env.Say("job %d: cancelled %s", job.ID(), output.Count(tasks, "task"))
		}
		return unlessEnded(ctx, env, job, err)
	})
}

// unlessEnded drops the refusal to stop tasks of a job that has ended, since nothing is left to stop.
func unlessEnded(ctx context.Context, env *shell.Env, job *client.Job, err error) error {
	if err == nil {
		return err
	}
	status, statusErr := job.Status(ctx)
	if statusErr != nil || status.Ended == nil {
		return err
	}
	env.Say("job %d had already ended (%s)", status.ID, status.State)
	return nil
}

func cancelJob(ctx context.Context, env *shell.Env, job *client.Job, o client.CancelOptions) error {
	before, err := job.Status(ctx)
	if err != nil {
		return err
	}
	status, err := job.Cancel(ctx, o)
	switch {
	case err != nil:
	case status.State != client.Cancelled || before.Ended != nil:
		env.Say("job %d had already ended (%s)", status.ID, status.State)
	default:
		env.Say("job %d is cancelled; %s did not finish", status.ID, output.Count(status.Cancelled, "task"))
	}
	return err
}

func newRequeueCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "requeue JOB... (--tasks LIST | --running N)",
		Short: "Stop running tasks so that they run again, at no cost",
		Long:  "Stop running tasks so that they run again. They get TERM and the job's --grace,\npublish nothing, and lose no attempt. Pause the job first to keep the room free.",
		Example: `  muster requeue frames --tasks 17
  muster pause frames && muster requeue frames --running 8`,
		Args: argument(aJob, 1, -1),
	}
	var o client.RequeueOptions
	forceFlag(cmd, &o.Force)
	var chosen taskChoice
	cmd.Flags().Var(&chosen, "tasks", "those of these tasks that run, as in 5,20-90")
	cmd.Flags().IntVar(&o.Running, "running", 0, "the `N` tasks that started last")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if (o.Running > 0) == (chosen != nil) {
			return errors.New("say which tasks to requeue, with either --tasks LIST or --running N, where N is 1 or more")
		}
		return nil
	}
	return forJobs(env, cmd, func(ctx context.Context, job *client.Job) (err error) {
		if o.Tasks, err = chosen.in(ctx, job); err != nil {
			return err
		}
		tasks, err := job.Requeue(ctx, o)
		if err == nil && tasks == 0 {
			env.Say("job %d: no such task is running, so none was requeued", job.ID())
		} else if err == nil {
			env.Say("job %d: requeued %s", job.ID(), output.Count(tasks, "task"))
		}
		return unlessEnded(ctx, env, job, err)
	})
}

func newRemoveCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{Use: "rm JOB...", Short: "Delete ended jobs with their results and output", Args: argument(aJob, 1, -1)}
	var force bool
	forceFlag(cmd, &force)
	return forJobs(env, cmd, func(ctx context.Context, job *client.Job) error {
		err := job.Remove(ctx, force)
		if err == nil {
			env.Say("job %d is removed", job.ID())
		}
		return err
	})
}
