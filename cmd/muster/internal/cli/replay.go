package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/muster/muster/scheduler/sim"
)

func newReplayCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "replay [TRACE]",
		Short: "Print the decisions that Spark's rules give for a recorded trace",
		Long: `Check muster's scheduler against Spark's. This reads a trace of scheduling
events in JSON Lines, from TRACE or from standard input, and prints what the
scheduler decides under Spark's rules: one JSON object for each operation.`,
		Example: "  muster replay tests/conformance/traces/fair-001.jsonl",
		Args:    argument("", 0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return readJSONLines(cmd, args, func(trace io.Reader) error { return sim.Replay(trace, cmd.OutOrStdout()) })
		},
	}
}

// readJSONLines gives read the file that args names, or standard input for none or "-".
func readJSONLines(cmd *cobra.Command, args []string, read func(io.Reader) error) error {
	name, source := "standard input", cmd.InOrStdin()
	if len(args) > 0 && args[0] != "-" {
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		name, source = args[0], file
	}
	if err := read(transform.NewReader(source, unicode.BOMOverride(transform.Nop))); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}
