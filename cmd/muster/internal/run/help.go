package run

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// printUsage lists the flags under headings, since there are too many for one list.
func printUsage(cmd *cobra.Command) error {
	var text strings.Builder
	fmt.Fprintf(&text, "Usage:\n  %s\n\nExamples:\n%s\n", cmd.UseLine(), cmd.Example)
	describe := func(f *pflag.Flag) {
		if f.Hidden {
			return
		}
		kind, usage := pflag.UnquoteUsage(f)
		short := ""
		if f.Shorthand != "" {
			short = "-" + f.Shorthand + ","
		}
		fmt.Fprintf(&text, "  %-3s %-24s %s\n", short, "--"+f.Name+" "+kind, usage)
	}
	all := new(options).flags()
	for _, section := range sections {
		var shown []*pflag.Flag
		for _, f := range all[section] {
			shown = append(shown, cmd.Flags().Lookup(f.name()))
		}
		if slices.ContainsFunc(shown, func(f *pflag.Flag) bool { return !f.Hidden }) {
			fmt.Fprintf(&text, "\n%s:\n", section)
		}
		for _, f := range shown {
			describe(f)
		}
	}
	text.WriteString("\nGeneral:\n")
	cmd.InheritedFlags() // merges them into Flags
	cmd.Flags().VisitAll(func(f *pflag.Flag) {
		if _, own := f.Value.(flagValue); !own {
			describe(f)
		}
	})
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
