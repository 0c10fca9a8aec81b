package cli

import (
	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/internal/defaults"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

// executeWithDefaults runs the command that the arguments name, with the user's defaults for its options.
// complete, if not nil, adds the commands that root still lacks.
func executeWithDefaults(root *cobra.Command, env *shell.Env, complete func()) error {
	d := &defaults.Defaults{
		Prepare: complete,
		General: map[string]string{"driver": shell.DriverVariable, "secret-file": shell.SecretVariable, "log-level": "", "log-format": ""},
		// Elsewhere the same names mean other things: --mem is what an executor offers, and --after where status goes on.
		Shared: []string{"run", "submit"},
		// These change a job that exists, which nobody should do by accident.
		Explicit: []string{"retry", "update"},
	}
	d.AddFlag(root)
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		switch {
		case cmd.Name() == cobra.ShellCompRequestCmd:
			env.AddDriverFlags(cmd.Flags())
			_ = d.Apply(cmd) // completion needs the driver, and has nowhere to report a fault
		case cmd.Hidden || cmd.GroupID == "" && cmd.Flag("driver") == nil:
			// help, version and their like work whatever the file holds
		default:
			return d.Apply(cmd)
		}
		return nil
	}
	return d.Blame(root.Execute())
}
