package cli

import (
	"fmt"
	"runtime"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/internal/shell"
	"github.com/muster/muster/messages"
)

func version() string { return shell.Version() }

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print muster's version",
		Args:  argument("", 0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "muster %s %s/%s protocol %d\n", version(), runtime.GOOS, runtime.GOARCH, messages.ProtocolVersion)
			return err
		},
	}
}
