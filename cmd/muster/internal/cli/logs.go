package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

func newLogsCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logs JOB",
		Short: "Print the output of a job's tasks",
		Long: `Print what the job's finished tasks wrote, in task order: their stdout to
stdout and their stderr to stderr. With --follow, go on until the job ends, and
print the lines of running tasks as they come. With --task, a task that was
stopped when its job was cancelled or halted shows what it had printed.`,
		Example: "  muster logs frames --failed\n  muster logs frames --task 17 --follow",
		Args:    argument(aJob, 1, 1),
	}
	var o client.ResultOptions
	var follow, tag bool
	cmd.Flags().Uint64Var(&o.Task, "task", 0, "only the task numbered `N`")
	cmd.Flags().BoolVar(&o.FailedOnly, "failed", false, "only the tasks that failed")
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the job ends, with the output of running tasks")
	cmd.Flags().BoolVar(&tag, "tag", false, "begin each line with its task's arguments")
	asJSON := cmd.Flags().Bool("json", false, "print one JSON record for each task")
	return readJob(env, cmd, func(ctx context.Context, job *client.Job) error {
		status, err := job.Status(ctx)
		switch {
		case err != nil:
			return err
		case o.Task == 0 && cmd.Flags().Changed("task"):
			return errors.New("tasks are numbered from 1")
		case (status.Sealed || status.Ended != nil) && o.Task > status.Tasks:
			return fmt.Errorf("job %d has no task %d: it has %s", status.ID, o.Task, output.Count(status.Tasks, "task"))
		}
		follow := follow && status.Ended == nil
		printing := output.Options{JSON: *asJSON}
		if tag {
			printing.Tag = func(args []string, _ uint64, _ int) string { return strings.Join(args, " ") }
		}
		printer := output.NewPrinter(os.Stdout, os.Stderr, printing)
		o.Ordered, o.NoWait, o.Stopped = !follow, !follow, true
		o.Idle = func() { _ = printer.Flush() } // the next Result or Flush reports a failure
		if follow && !o.FailedOnly && !*asJSON {
			o.Live = printer.Live
		}
		printed := false
		for result, err := range job.Results(ctx, o) {
			if err == nil {
				printed, err = true, printer.Result(ctx, &result)
			}
			if err != nil {
				return cmp.Or(printer.Flush(), err)
			}
		}
		switch {
		case printed || follow || o.FailedOnly:
		case o.Task != 0 && status.Ended != nil:
			env.Say("task %d has no result: it was cancelled", o.Task)
		case o.Task != 0:
			env.Say("task %d has no result yet; --follow shows the output of a running task", o.Task)
		case status.Ended == nil:
			env.Say("no task has ended yet; --follow shows the output of running tasks")
		}
		return printer.Flush()
	})
}
