package cli

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

const aJob = "a job's id or name"

// connected gives a command the flags that name a driver, and runs it with a client of that driver.
func connected(env *shell.Env, cmd *cobra.Command, run func(context.Context, *client.Client, []string) error) *cobra.Command {
	env.AddDriverFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, err := env.Connect(cmd.Context())
		if err != nil {
			return err
		}
		defer c.Close()
		return run(cmd.Context(), c, args)
	}
	return cmd
}

// forJobs is connected for a command that changes the jobs that its arguments name. If one of them is
// a mistake, no job is touched. After that, a job for which run fails does not stop the others.
func forJobs(env *shell.Env, cmd *cobra.Command, run func(context.Context, *client.Job) error) *cobra.Command {
	return connected(env, cmd, func(ctx context.Context, c *client.Client, args []string) error {
		jobs, failures, err := findJobs(ctx, args, c.Job)
		if err != nil && len(args) > 1 {
			return fmt.Errorf("%w; no job was changed", err)
		} else if err != nil {
			return err
		}
		for _, job := range jobs {
			failures = append(failures, run(ctx, job))
		}
		return errors.Join(failures...)
	})
}

// findJobs looks up ids and names, and returns each job once. It fails if any of them is unknown or
// ambiguous. The id of a job that is gone was right once, so it is only listed in removed.
func findJobs(ctx context.Context, args []string, find func(context.Context, string) (*client.Job, error)) (jobs []*client.Job, removed []error, err error) {
	var mistakes []error
	asked, found := map[string]bool{}, map[uint64]bool{}
	for _, arg := range args {
		if asked[arg] {
			continue
		}
		asked[arg] = true
		switch job, err := find(ctx, arg); {
		case errors.Is(err, client.ErrRemoved):
			removed = append(removed, err)
		case errors.Is(err, client.ErrUnreachable):
			return nil, nil, err
		case err != nil:
			mistakes = append(mistakes, err)
		case !found[job.ID()]:
			found[job.ID()], jobs = true, append(jobs, job)
		}
	}
	return jobs, removed, errors.Join(mistakes...)
}

// readJob is connected for a command that only reads the job that its first argument names. A name that
// jobs share means the caller's newest.
func readJob(env *shell.Env, cmd *cobra.Command, run func(context.Context, *client.Job) error) *cobra.Command {
	return connected(env, cmd, func(ctx context.Context, c *client.Client, args []string) error {
		job, err := c.NewestJob(ctx, args[0])
		if err != nil {
			return err
		}
		return run(ctx, job)
	})
}

func jsonFlag(cmd *cobra.Command) *bool { return cmd.Flags().Bool("json", false, "print JSON") }

func printJSON[T any](value T) error { return writeJSON(os.Stdout, value) }

func writeJSON[T any](w io.Writer, value T) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// printList prints items as a JSON array, or as a table with one row each.
func printList[T any](items []T, asJSON bool, header string, row func(*T) []string) error {
	return writeList(os.Stdout, slices.Values(items), asJSON, header, row)
}

// alignedRows is how many rows share their columns' widths, so that a list of millions needs no memory.
const alignedRows = 10_000

// writeList is printList for items that are still being fetched.
func writeList[T any](w io.Writer, items iter.Seq[T], asJSON bool, header string, row func(*T) []string) error {
	out := bufio.NewWriter(w)
	if asJSON {
		return cmp.Or(writeArray(out, items), out.Flush())
	}
	table, rows := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0), 0
	fmt.Fprintln(table, strings.ReplaceAll(header, " ", "\t"))
	for item := range items {
		cells := row(&item)
		for k, cell := range cells {
			cells[k] = cmp.Or(shell.Printable(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
		if rows++; rows%alignedRows == 0 && table.Flush() != nil {
			break // out keeps the error
		}
	}
	return cmp.Or(table.Flush(), out.Flush())
}

// writeArray writes a JSON array as printJSON would.
func writeArray[T any](out *bufio.Writer, items iter.Seq[T]) error {
	var line bytes.Buffer
	encoder, separator, end := json.NewEncoder(&line), "[", "[]\n"
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("  ", "  ")
	for item := range items {
		line.Reset()
		if err := encoder.Encode(item); err != nil {
			return err
		}
		fmt.Fprintf(out, "%s\n  %s", separator, bytes.TrimSpace(line.Bytes()))
		separator, end = ",", "\n]\n"
	}
	_, err := out.WriteString(end)
	return err
}

func number[N int32 | uint64 | int](n N) string { return fmt.Sprint(n) }

// brief rounds a span to what is worth reading.
func brief(d time.Duration) string {
	switch {
	case d >= time.Minute:
		return d.Round(time.Second).String()
	case d >= time.Second:
		return d.Round(100 * time.Millisecond).String()
	}
	return d.Round(time.Millisecond).String()
}

func seconds(s float64) string { return brief(time.Duration(s * float64(time.Second))) }

// shorten cuts a text for a table's cell.
func shorten(text string) string {
	const width = 60
	if runes := []rune(shell.Printable(text)); len(runes) > width {
		return string(runes[:width-3]) + "..."
	}
	return text
}
