package cli

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/internal/shell"
)

// printSynopsis writes the part of --help that follows the description. Unlike cobra's own, it fits a
// terminal's width and says "options", as the manual does.
func printSynopsis(cmd *cobra.Command) error {
	var text strings.Builder
	use := strings.Replace(cmd.UseLine(), "[flags]", "[options]", 1)
	if cmd.HasAvailableSubCommands() {
		use = cmd.CommandPath() + " COMMAND [options]"
	}
	fmt.Fprintf(&text, "Usage:\n  %s\n", use)
	if len(cmd.Aliases) > 0 {
		fmt.Fprintf(&text, "\nOther names:\n  %s\n", strings.Join(cmd.Aliases, ", "))
	}
	if cmd.HasExample() {
		fmt.Fprintf(&text, "\nExamples:\n%s\n", cmd.Example)
	}
	text.WriteString(listCommands(cmd))
	text.WriteString(shell.HelpSection("Options", shell.ListFlags(cmd.LocalFlags())))
	text.WriteString(shell.HelpSection("Options of every command", shell.ListFlags(cmd.InheritedFlags())))
	if cmd.HasAvailableSubCommands() {
		fmt.Fprintf(&text, "\n\"%s COMMAND --help\" explains a command, with examples.\n", cmd.CommandPath())
	}
	_, err := fmt.Fprint(cmd.OutOrStderr(), text.String())
	return err
}

// listCommands lists a command's children under their groups, which addGroup has kept together.
func listCommands(cmd *cobra.Command) string {
	ungrouped := "Commands:"
	if len(cmd.Groups()) > 0 {
		ungrouped = "Other commands:"
	}
	var text strings.Builder
	heading := ""
	for _, child := range cmd.Commands() {
		if child.Hidden {
			continue
		}
		if group := cmp.Or(child.GroupID, ungrouped); group != heading {
			heading = group
			fmt.Fprintf(&text, "\n%s\n", heading)
		}
		fmt.Fprintf(&text, "  %-11s %s\n", child.Name(), child.Short)
	}
	return text.String()
}
