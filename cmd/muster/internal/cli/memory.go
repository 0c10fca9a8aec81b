package cli

import (
	"strconv"
	"strings"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/cmd/muster/internal/shell"
)

// memoryFlag remembers how --mem was last written.
type memoryFlag struct {
	pflag.Value
	text string
}

func (f *memoryFlag) Set(text string) error {
	f.text = strings.TrimSpace(text)
	return f.Value.Set(text)
}

// warnOfBareMemory makes a command with --mem warn of a bare number of bytes in which no program fits. To Slurm
// such a number is megabytes, so that is probably what was meant.
func warnOfBareMemory(env *shell.Env, cmd *cobra.Command) {
	flag := cmd.Flags().Lookup("mem")
	if flag == nil {
		return
	}
	given, run := &memoryFlag{Value: flag.Value}, cmd.RunE
	flag.Value = given
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if bytes, err := strconv.ParseFloat(given.text, 64); err == nil && bytes > 0 && bytes < units.MiB {
			env.Say("warning: --mem %s has no unit, so it means %[1]s bytes, which is too little to run anything; for megabytes, write --mem %[1]sM", given.text)
		}
		return run(cmd, args)
	}
}
