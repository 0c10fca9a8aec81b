package shell

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// The layout of --help, which fits a terminal of the usual size.
const (
	helpWidth  = 80
	helpIndent = 30
)

// HelpSection lays out the flags that are not hidden under a heading. With none it is empty.
func HelpSection(heading string, flags []*pflag.Flag) string {
	var text strings.Builder
	for _, f := range flags {
		if !f.Hidden {
			text.WriteString(describeFlag(f))
		}
	}
	if text.Len() == 0 {
		return ""
	}
	return "\n" + heading + ":\n" + text.String()
}

// ListFlags returns a set's flags in the order in which --help shows them.
func ListFlags(set *pflag.FlagSet) (flags []*pflag.Flag) {
	set.VisitAll(func(f *pflag.Flag) { flags = append(flags, f) })
	return flags
}

func describeFlag(f *pflag.Flag) string {
	kind, usage := pflag.UnquoteUsage(f)
	line := "      --" + f.Name + " " + kind
	if f.Shorthand != "" {
		line = "  -" + f.Shorthand + ", --" + f.Name + " " + kind
	}
	if !slices.Contains([]string{"", "0", "0s", "false", "[]"}, f.DefValue) && !strings.Contains(usage, "(default") {
		usage += " (default " + shortDefault(f) + ")"
	}
	var text strings.Builder
	line = strings.TrimRight(line, " ")
	for i, word := range strings.Fields(usage) {
		if i == 0 && len(line) > helpIndent-2 || len(line)+1+len(word) > helpWidth {
			text.WriteString(line + "\n")
			line = ""
		}
		line += strings.Repeat(" ", max(1, helpIndent-len(line))) + word
	}
	return text.String() + line + "\n"
}

// shortDefault writes a duration as a user would type it: 14d, not 336h0m0s.
func shortDefault(f *pflag.Flag) string {
	span, err := time.ParseDuration(f.DefValue)
	if err != nil {
		return f.DefValue
	}
	switch day := 24 * time.Hour; {
	case span%day == 0:
		return strconv.Itoa(int(span/day)) + "d"
	case span%time.Hour == 0:
		return strings.TrimSuffix(span.String(), "0m0s")
	case span%time.Minute == 0:
		return strings.TrimSuffix(span.String(), "0s")
	}
	return f.DefValue
}
