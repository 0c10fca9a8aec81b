package run

import (
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/internal/defaults"
)

// markRivals names the options that set the same thing, or cannot go together. Typing one of them sets the
// default of the other aside, so that -u wins over line-buffer = true.
func markRivals(cmd *cobra.Command) {
	for _, names := range [][]string{
		{"jobs", "max-procs"}, {"replace", "xargs-replace"}, {"eof", "xargs-eof"}, {"max-lines", "xargs-lines"},
		{"null", "delimiter"}, {"max-args", "max-replace-args"}, {"keep-order", "no-keep-order"}, {"print-command", "silent"},
		{"tag", "tagstring"}, {"prefer", "require"}, {"resume", "resume-failed"},
		{"rerun", "resume", "resume-failed"},
		{"driver", "sshlogin", "sshloginfile"},
		{"pipe", "pipe-part", "csv", "colsep", "shuf"},
		{"line-buffer", "ungroup", "group", "json", "speculate"},
		{"ungroup", "group", "json", "speculate"},
	} {
		defaults.Rivals(cmd, names[0], names[1:]...)
	}
	defaults.Rivals(cmd, "once", inputFlags()...)
	defaults.Rivals(cmd, "after-each", append(inputFlags(), "transferfile", "gang", "resume", "resume-failed")...)
	defaults.Rivals(cmd, "graph", slices.Collect(maps.Keys(notForGraphs()))...)
}
