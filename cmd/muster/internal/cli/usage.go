package cli

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

var usageGroupings = []string{"user", "pool", "job"}

func newUsageCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "usage",
		Short: "Add up the core, GPU and memory hours of users, pools or jobs",
		Long: `Add up the core, GPU and memory hours that tasks have used. A task that holds 4
cores for half an hour uses 2 core hours. Memory is what --mem reserved, in GiB.
Every attempt counts, even if it failed, was stopped or still runs, and even if
its job has since been removed.

Nothing checks the user name that a job comes with, so the figures suit
colleagues who trust each other, and not billing.`,
		Example: `  muster usage --since 7d
  muster usage --since 2026-03-01 --by pool --json`,
		Args: argument("", 0, 0),
	}
	var since sinceFlag
	cmd.Flags().Var(&since, "since", "count from this long ago, as in 7d or 12h, or from a date, as in 2026-03-01 (default: all that is kept)")
	by := cmd.Flags().String("by", "user", "`WHAT` each row is for: user, pool or job")
	_ = cmd.RegisterFlagCompletionFunc("by", cobra.FixedCompletions(usageGroupings, cobra.ShellCompDirectiveNoFileComp)) // the flag exists
	asJSON := jsonFlag(cmd)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if *by = strings.ToLower(*by); !slices.Contains(usageGroupings, *by) {
			return fmt.Errorf("--by cannot be %q; use user, pool or job", *by)
		}
		return nil
	}
	return connected(env, cmd, func(ctx context.Context, c *client.Client, _ []string) error {
		report, err := c.Usage(ctx, since.start, *by)
		if err != nil {
			return err
		}
		for _, warning := range report.Warnings {
			env.Say("%s", shell.Printable(warning))
		}
		if *asJSON {
			return printList(report.Rows, true, "", nil)
		}
		if err := printUsage(report.Rows, *by); err != nil {
			return err
		}
		if *by != "pool" && len(report.Rows) > 0 {
			env.Say("user names are self-declared; nothing checks them")
		}
		return nil
	})
}

// printUsage prints a table that ends with the total.
func printUsage(rows []client.UsageRow, by string) error {
	var total client.UsageRow
	for _, row := range rows {
		total.CoreHours += row.CoreHours
		total.GPUHours += row.GPUHours
		total.MemoryGiBHours += row.MemoryGiBHours
	}
	decimals := 2
	if total.CoreHours < 1 { // a few seconds of work should not look like none
		decimals = 4
	}
	line := func(row client.UsageRow, labels ...string) []string {
		return append(labels, hours(row.CoreHours, decimals), hours(row.GPUHours, decimals), hours(row.MemoryGiBHours, decimals))
	}
	var lines [][]string
	for _, row := range rows {
		switch {
		case by == "user":
			lines = append(lines, line(row, row.User))
		case by == "pool":
			lines = append(lines, line(row, row.Pool))
		case row.Job == 0:
			lines = append(lines, line(row, "", "(earlier jobs)", row.User))
		default:
			lines = append(lines, line(row, number(row.Job), shorten(row.Name), row.User))
		}
	}
	header, last := strings.ToUpper(by), line(total, "TOTAL")
	if by == "job" {
		header, last = "JOB NAME USER", line(total, "TOTAL", "", "")
	}
	return printList(append(lines, last), false, header+" CORE-HOURS GPU-HOURS MEMORY-GIB-HOURS", func(cells *[]string) []string { return *cells })
}

// hours never rounds something down to nothing.
func hours(amount float64, decimals int) string {
	if least := math.Pow10(-decimals); amount > 0 && amount < least/2 {
		return "<" + strconv.FormatFloat(least, 'f', decimals, 64)
	}
	return strconv.FormatFloat(amount, 'f', decimals, 64)
}

// sinceFlag is a moment in the past, given as a span or a date.
type sinceFlag struct {
	text  string
	start time.Time
}

func (f *sinceFlag) Set(text string) (err error) {
	f.text = text
	f.start, err = parseSince(text, time.Now())
	return err
}

func (f *sinceFlag) String() string { return f.text }
func (*sinceFlag) Type() string     { return "WHEN" }

var dateLayouts = []string{"2006-01", time.DateOnly, "2006-01-02T15:04", "2006-01-02T15:04:05", "2006-01-02T15:04Z07:00", time.RFC3339}

// parseSince reads a date without a zone in that of now.
func parseSince(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	for _, layout := range dateLayouts {
		start, err := time.ParseInLocation(layout, strings.Replace(strings.ToUpper(text), " ", "T", 1), now.Location())
		if err == nil && start.After(now) {
			return time.Time{}, errors.New("that is in the future")
		} else if err == nil {
			return start, nil
		}
	}
	// Other flags take a bare number for seconds, but here 7 or 2026 would surely mean something else.
	var span shell.Duration
	if strings.Trim(text, "+0123456789.") == "" || span.Set(text) != nil {
		return time.Time{}, errors.New("use a span such as 7d, 12h or 30m, or a date such as 2026-03-01 or 2026-03-01T14:30")
	}
	return now.Add(-time.Duration(span)), nil
}
