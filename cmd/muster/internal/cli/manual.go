package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/muster/muster/cmd/muster/internal/shell"
)

// newManualCommand writes the pages itself, because cobra's generator would link a Markdown
// renderer whose start-up every run of muster would pay for.
func newManualCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "manual DIR",
		Short:   "Write the man pages into a folder",
		Example: "  muster manual ~/.local/share/man/man1",
		Args:    argument("a folder", 1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := os.MkdirAll(args[0], 0o777); err != nil {
				return err
			}
			return writeManual(cmd.Root(), args[0])
		},
	}
}

func pageName(cmd *cobra.Command) string { return strings.ReplaceAll(cmd.CommandPath(), " ", "-") }

func writeManual(cmd *cobra.Command, dir string) error {
	// Every line starts with \&, which keeps a dot or a quote there from being read as a request.
	roff := strings.NewReplacer(`\`, `\e`, "-", `\-`, "'", `\(aq`, "`", `\(ga`, "~", `\(ti`, "\n", "\n\\&")
	var page strings.Builder
	fmt.Fprintf(&page, ".TH %s 1 \"\" \"muster %s\"\n", strings.ToUpper(pageName(cmd)), shell.Version())
	fmt.Fprintf(&page, ".SH NAME\n%s \\- %s\n", pageName(cmd), roff.Replace(cmd.Short))
	section := func(title, text string) {
		if text = strings.TrimRight(text, "\n"); text != "" {
			fmt.Fprintf(&page, ".SH %q\n.nf\n\\&%s\n.fi\n", title, roff.Replace(text))
		}
	}
	section("DESCRIPTION", cmd.Long)
	section("USAGE", strings.TrimPrefix(cmd.UsageString(), "Usage:\n"))
	var related []string
	if cmd.HasParent() {
		related = append(related, pageName(cmd.Parent())+"(1)")
	}
	for _, child := range cmd.Commands() {
		if !child.IsAvailableCommand() {
			continue
		}
		related = append(related, pageName(child)+"(1)")
		if err := writeManual(child, dir); err != nil {
			return err
		}
	}
	section("SEE ALSO", strings.Join(related, "\n"))
	return os.WriteFile(filepath.Join(dir, pageName(cmd)+".1"), []byte(page.String()), 0o666)
}
