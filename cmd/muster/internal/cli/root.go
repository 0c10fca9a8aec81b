// Package cli is muster's command line.
package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/internal/run"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

// Main runs the command that the program's arguments name, and returns the exit code.
func Main() int {
	env := shell.NewEnv()
	err := execute(env)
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

func execute(env *shell.Env) error {
	if len(os.Args) < 2 || os.Args[1] != "run" || isCancelProgram() {
		return executeWithDefaults(newRootCommand(env), env, nil)
	}
	// Building the other commands would add a twentieth to the time of a short run.
	root := newRootWithRun(env)
	return executeWithDefaults(root, env, func() { addOtherCommands(env, root) })
}

func newRootCommand(env *shell.Env) *cobra.Command {
	root := newRootWithRun(env)
	addOtherCommands(env, root)
	return root
}

func newRootWithRun(env *shell.Env) *cobra.Command {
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
	addToGroup(env, root, runGroup, run.NewRunCommand(env))
	return root
}

const runGroup = "Run work:"

func addOtherCommands(env *shell.Env, root *cobra.Command) {
	addToGroup(env, root, runGroup, run.NewSubmitCommand(env))
	addToGroup(env, root, "Follow jobs:",
		withSnakemake(env, newStatusCommand(env)), newWhyCommand(env), newLogsCommand(env), newWaitCommand(env), newFetchCommand(env),
		newShowCommand(env), newResultsCommand(env), newExportCommand(env))
	addToGroup(env, root, "Change jobs:",
		newPauseCommand(env), newResumeCommand(env), newUpdateCommand(env), newRequeueCommand(env), newCancelCommand(env), newRetryCommand(env), newRemoveCommand(env))
	addToGroup(env, root, "Run a cluster:",
		newDriverCommand(env), newExecutorCommand(env), newLaunchCommand(env), newDriversCommand(env), newExecutorsCommand(env), newPoolsCommand(env),
		newDrainCommand(env), newUsageCommand(env))
	addToGroup(env, root, "Study the scheduler:", newSimulateCommand(), newReplayCommand())
	root.AddCommand(newVersionCommand(), newManualCommand(), newPythonBridgeCommand())
	refuseUnknownTopics(root)
	addCompletions(env, root)
	actAsProgramName(env, root)
}

func addToGroup(env *shell.Env, root *cobra.Command, title string, commands ...*cobra.Command) {
	if !root.ContainsGroup(title) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
	}
	for _, command := range commands {
		command.GroupID = title
		warnOfBareMemory(env, command)
		root.AddCommand(command)
	}
}
