// Package cli is muster's command line.
package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/internal/run"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

// Main runs the command that the program's arguments name, and returns the exit code.
func Main() int {
	env := shell.NewEnv()
	err := executeWithDefaults(newRootCommand(env), env)
	var exit shell.Exit
	switch {
	case err == nil:
		return 0
	case errors.As(err, &exit):
		return int(exit)
	}
	env.Complain(err)
	return shell.OwnError
}

func newRootCommand(env *shell.Env) *cobra.Command {
	root := &cobra.Command{
		Use:   "muster",
		Short: "Run many commands in parallel, on one machine or a thousand",
		Long: `muster runs a command once for each of many inputs, in parallel, on one machine
or a thousand. Each of those runs is a task, and together they are a job.

On one machine, "muster run" is all you need. A cluster has one driver, which
keeps the jobs and hands out their tasks, and on each machine an executor, which
runs them.`,
		Example: `  muster run gzip ::: *.log                # compress each file, on this machine

  muster driver &                          # start a cluster
  muster executor &                        # add this machine to it
  muster submit --name zip gzip ::: *.log  # leave a job with the cluster
  muster status zip                        # see how it is doing`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		Args:          refuseUnknownCommand,
		RunE:          func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	root.Flags().SetInterspersed(false)
	root.SetVersionTemplate("muster {{.Version}}\n")
	root.SetUsageFunc(printSynopsis)
	root.SetFlagErrorFunc(explainFlagError)
	env.AddLogFlags(root.PersistentFlags())
	cobra.EnableCommandSorting = false
	addGroup(root, "Run work:", run.NewRunCommand(env), run.NewSubmitCommand(env))
	addGroup(root, "Follow jobs:",
		withSnakemake(env, newStatusCommand(env)), newWhyCommand(env), newLogsCommand(env), newWaitCommand(env), newFetchCommand(env),
		newShowCommand(env), newResultsCommand(env), newExportCommand(env))
	addGroup(root, "Change jobs:",
		newPauseCommand(env), newResumeCommand(env), newUpdateCommand(env), newRequeueCommand(env), newCancelCommand(env), newRetryCommand(env), newRemoveCommand(env))
	addGroup(root, "Run a cluster:",
		newDriverCommand(env), newExecutorCommand(env), newLaunchCommand(env), newDriversCommand(env), newExecutorsCommand(env), newPoolsCommand(env),
		newDrainCommand(env), newUsageCommand(env))
	addGroup(root, "Study the scheduler:", newSimulateCommand(), newReplayCommand())
	root.AddCommand(newVersionCommand(), newManualCommand(), newPythonBridgeCommand())
	refuseUnknownTopics(root)
	addCompletions(env, root)
	warnOfBareMemory(root, env)
	actAsProgramName(env, root)
	return root
}

func addGroup(root *cobra.Command, title string, commands ...*cobra.Command) {
	root.AddGroup(&cobra.Group{ID: title, Title: title})
	for _, command := range commands {
		command.GroupID = title
		root.AddCommand(command)
	}
}
