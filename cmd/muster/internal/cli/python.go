package cli

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/muster/muster/actors/client"
)

// newPythonBridgeCommand is what the Python package starts. Its requests come on stdin, and its calls on the named descriptor.
func newPythonBridgeCommand() *cobra.Command {
	var calls int
	cmd := &cobra.Command{
		Use:    "python-bridge",
		Hidden: true,
		Args:   argument("", 0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) // a caller that is killed must still have its jobs cancelled
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
			defer stop()
			syscall.CloseOnExec(calls)
			return client.ServePython(ctx, os.Stdin, os.NewFile(uintptr(calls), "calls"), os.Stdout)
		},
	}
	cmd.Flags().IntVar(&calls, "calls", 3, "the descriptor on which calls come")
	return cmd
}
