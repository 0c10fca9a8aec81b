package cli

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

func newExportCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export JOB",
		Short: "Write a job's attempts as a timeline, a table or a workload",
		Long: `Write the record of a job's attempts to standard output. An attempt is one try
at a task; those that still run are left out. --format chooses among:

  trace     a timeline in the Trace Event format, which Perfetto opens
  csv       a row for each attempt, safe to open in a spreadsheet
  workload  the job and its hosts, as input for muster simulate`,
		Example: `  muster export 3 > job.trace.json
  muster export 3 --format workload | muster simulate -`,
		Args: argument(aJob, 1, 1),
	}
	format := cmd.Flags().String("format", "trace", "`FORMAT` to write: trace, csv or workload")
	_ = cmd.RegisterFlagCompletionFunc("format", // the flag exists
		cobra.FixedCompletions([]cobra.Completion{"trace", "csv", "workload"}, cobra.ShellCompDirectiveNoFileComp))
	return readJob(env, cmd, func(ctx context.Context, job *client.Job) error {
		return job.Export(ctx, os.Stdout, strings.ToLower(*format))
	})
}
