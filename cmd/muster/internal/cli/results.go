package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

var tableFormats = map[string]func(context.Context, io.Writer, *client.Table) error{"csv": output.WriteCSV, "json": output.WriteJSON}

func newResultsCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "results JOB",
		Short: "Write a table of a job's tasks, with their inputs and output",
		Long: `Write a table with a row for each of a job's tasks, finished or not, in order.
The columns are the task's number, its input values, its state, exit code,
seconds, peak memory in bytes and error, and what it printed to stdout, without
the last line end. The CSV is safe to open in a spreadsheet. A Go function's
argument and result are shown as JSON.`,
		Example: `  muster results sweep > sweep.csv
  muster results sweep --format json | jq '.[] | select(.state == "failed")'`,
		Args: argument(aJob, 1, 1),
	}
	format := cmd.Flags().String("format", "csv", "`FORMAT` to write: csv or json")
	asJSON := cmd.Flags().Bool("json", false, "the same as --format json")
	_ = cmd.RegisterFlagCompletionFunc("format", // the flag exists
		cobra.FixedCompletions([]cobra.Completion{"csv", "json"}, cobra.ShellCompDirectiveNoFileComp))
	return readJob(env, cmd, func(ctx context.Context, job *client.Job) error {
		name := strings.ToLower(*format)
		if *asJSON && cmd.Flags().Changed("format") && name != "json" {
			return errors.New("--json and --format ask for different formats; leave one out")
		} else if *asJSON {
			name = "json"
		}
		write := tableFormats[name]
		if write == nil {
			return fmt.Errorf("there is no format %q; use csv or json", *format)
		}
		table, err := job.Table(ctx)
		if err != nil {
			return err
		}
		return write(ctx, os.Stdout, table)
	})
}
