package cli

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

func newFetchCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "fetch JOB",
		Short: "Save the files that a job's tasks have returned",
		Long: `Save the files that a job's finished tasks have sent back with --return. The
driver keeps them until you fetch them. Each file appears only once it is
complete, and replaces any file of the same name.`,
		Example: `  muster submit --name scores --transferfile {} --return {.}.out 'score {} > {.}.out' ::: *.in
  muster wait scores && muster fetch scores`,
		Args: argument(aJob, 1, 1),
	}
	dir := cmd.Flags().String("to", ".", "save them below `DIR`")
	return readJob(env, cmd, func(ctx context.Context, job *client.Job) error {
		if err := os.MkdirAll(*dir, 0o777); err != nil {
			return err
		}
		var saved uint64
		for result, err := range job.Results(ctx, client.ResultOptions{NoWait: true}) {
			if err == nil {
				err = result.SaveFiles(ctx, *dir)
			}
			if err != nil {
				return err
			}
			saved += uint64(len(result.Files()))
		}
		env.Say("saved %s", output.Count(saved, "file"))
		return nil
	})
}
