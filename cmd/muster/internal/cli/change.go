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
	cmd.Flags().BoolVar(force, "force", false, "do it even if the job is another user's")
}

func newPauseCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pause JOB...",
		Short: "Start no more tasks of a job; running tasks finish",
		Long: `Start no more tasks of these jobs until "muster resume". Tasks that are running
finish; "muster requeue" stops those too. JOB is a job's id or name.`,
		Example: `  muster pause frames`,
		Args:    argument(aJob, 1, -1),
	}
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
	cmd := &cobra.Command{
		Use:   "resume JOB...",
		Short: "Let a paused job go on",
		Long: `Let jobs that "muster pause" has paused start tasks again. JOB is a job's id or
name. To run failed tasks again, use "muster retry".`,
		Example: `  muster resume frames`,
		Args:    argument(aJob, 1, -1),
	}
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
		Short: "End a job, or only some of its tasks",
		Long: `End jobs, or only some of their tasks. Running tasks are sent the signal TERM,
and KILL 2 seconds later. The results so far are kept, and "muster retry" runs
the cancelled tasks again. JOB is a job's id or name.`,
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
		Short: "Stop running tasks and put them back in the queue",
		Long: `Stop running tasks and put them back in the queue. They are sent the signal
TERM, and KILL after the job's --grace. Their output is dropped, and the stop
does not count against --retries. They usually start again at once, so pause the
job first if you want to free their cores.`,
		Example: `  muster requeue frames --tasks 17
  muster pause frames && muster requeue frames --running 8`,
		Args: argument(aJob, 1, -1),
	}
	var o client.RequeueOptions
	forceFlag(cmd, &o.Force)
	var chosen taskChoice
	cmd.Flags().Var(&chosen, "tasks", "stop these tasks if they are running, as in 5,20-90")
	cmd.Flags().IntVar(&o.Running, "running", 0, "stop the `N` tasks that started last")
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
	cmd := &cobra.Command{
		Use:   "rm JOB...",
		Short: "Delete an ended job, with its results and output",
		Long: `Delete ended jobs from the driver, with their results and what their tasks
printed. Files that the tasks wrote in your folders stay. JOB is a job's id or
name. To end a job that still runs, use "muster cancel".`,
		Example: `  muster rm frames
  muster rm 7 8 9`,
		Args: argument(aJob, 1, -1),
	}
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
