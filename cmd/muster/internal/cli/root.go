// Package cli is muster's command line.
package cli

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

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
		Example: `  find . -name '*.log' | muster run gzip      # on this machine

  muster driver --listen :7077                # on one host; prints the line for the others
  muster submit --name zip gzip :::: logs.txt
  muster status zip`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		// With no validator cobra words the error for an unknown command, over several lines.
		Args: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return nil
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fmt.Errorf("there is no command %q; did you mean %s?", args[0], strings.Join(near, " or "))
			}
			return fmt.Errorf("there is no command %q; to run it for each input, use `muster run %s`", args[0], args[0])
		},
		RunE:                       func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
		SuggestionsMinimumDistance: 2,
	}
	root.Flags().SetInterspersed(false)
	root.SetVersionTemplate("muster {{.Version}}\n")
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

// explainFlagError suggests the flags that are spelled nearly like an unknown one.
func explainFlagError(cmd *cobra.Command, err error) error {
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok && errors.Is(err, strconv.ErrSyntax) && invalid.GetFlag().Value.Type() == "int" {
		return fmt.Errorf("--%s needs a whole number, not %q", invalid.GetFlag().Name, invalid.GetValue())
	}
	var unknown *pflag.NotExistError
	if !errors.As(err, &unknown) {
		return err
	}
	// Cobra measures spellings only between commands, so each flag poses as one.
	speller := &cobra.Command{SuggestionsMinimumDistance: 2}
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if !flag.Hidden && len(flag.Name) > 2 {
			speller.AddCommand(&cobra.Command{Use: flag.Name, Run: func(*cobra.Command, []string) {}})
		}
	})
	if near := speller.SuggestionsFor(unknown.GetSpecifiedName()); len(near) > 0 && unknown.GetSpecifiedShortnames() == "" {
		return fmt.Errorf("%w; did you mean --%s?", err, strings.Join(near, " or --"))
	}
	return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
}

// argument asks for between least and most arguments, and names what is missing.
func argument(what string, least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("`%s` needs %s; see `%[1]s --help`", cmd.CommandPath(), what)
		case most >= 0 && len(args) > most:
			return fmt.Errorf("`%s` did not expect %q; see `%[1]s --help`", cmd.CommandPath(), args[most])
		}
		return nil
	}
}
