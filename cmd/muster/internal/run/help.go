package run

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/muster/muster/cmd/muster/internal/shell"
)

// printUsage lists the flags under headings, since there are too many for one list.
func printUsage(cmd *cobra.Command) error {
	var text strings.Builder
	fmt.Fprintf(&text, "Usage:\n  %s\n\nExamples:\n%s\n", cmd.UseLine(), cmd.Example)
	all := new(options).flags()
	var listed []*pflag.Flag
	for _, section := range sections {
		start := len(listed)
		for _, f := range all[section] {
			listed = append(listed, cmd.Flags().Lookup(f.name()))
		}
		text.WriteString(shell.HelpSection(string(section), listed[start:]))
	}
	cmd.InheritedFlags() // merges them into Flags
	rest := slices.DeleteFunc(shell.ListFlags(cmd.Flags()), func(f *pflag.Flag) bool { return slices.Contains(listed, f) })
	text.WriteString(shell.HelpSection("General", rest))
	_, err := fmt.Fprint(cmd.OutOrStderr(), text.String())
	return err
}

// addCompletions offers the usual values of flags, and file names only where a flag takes one.
func addCompletions(cmd *cobra.Command) {
	usual := map[string][]string{
		"halt":   {"never", "now,fail=1", "soon,fail=1", "soon,fail=10%", "now,success=1"},
		"header": {":"},
		"trim":   {"n", "l", "r", "lr"},
		"shell":  {"bash", "sh", "zsh", "ksh"},
		"env":    {"all"},
	}
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		value, own := f.Value.(flagValue)
		takesFile := slices.Contains([]string{"FILE", "PATH", "TEMPLATE"}, value.Type()) && usual[f.Name] == nil
		askDriver := value.Type() == "JOB" || f.Name == "pool" // package cli completes these
		if own && value.kind != "bool" && !takesFile && !askDriver {
			// This fails only for a flag that is unknown or has been registered.
			_ = cmd.RegisterFlagCompletionFunc(f.Name, cobra.FixedCompletions(usual[f.Name], cobra.ShellCompDirectiveNoFileComp))
		}
	})
}
