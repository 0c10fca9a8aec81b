package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

func newShowCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "show JOB TASK",
		Short: "Show what one task runs, and its attempts",
		Long: `Show a task's command with its values filled in, its folder, the variables that
were sent with it, its limits and its attempts. Tasks are numbered from 1, and
in a graph TASK may be an id. With --script, print bash that runs the task
again by hand.`,
		Example: "  muster show frames 17\n  muster show frames 17 --script > task.sh",
		Args:    argument(aJob+", and a task's number", 2, 2),
	}
	asJSON := jsonFlag(cmd)
	script := cmd.Flags().Bool("script", false, "print bash that runs the task again by hand")
	force := cmd.Flags().Bool("force", false, "show the values of variables even if the job is another user's")
	return connected(env, cmd, func(ctx context.Context, c *client.Client, args []string) error {
		if *script && *asJSON {
			return errors.New("--script and --json ask for different formats; leave one out")
		}
		job, err := c.NewestJob(ctx, args[0])
		if err != nil {
			return err
		}
		task, err := taskNumber(ctx, job, args[1])
		if err != nil {
			return err
		}
		detail, err := job.Inspect(ctx, task, *force)
		switch {
		case err != nil:
			return err
		case *script:
			return detail.WriteScript(ctx, os.Stdout)
		case *asJSON:
			return printJSON(detail)
		}
		if _, err := fmt.Print(describeTask(detail)); err != nil || len(detail.Attempts) == 0 {
			return err
		}
		fmt.Println()
		return printList(detail.Attempts, false, "ATTEMPT HOST STARTED TIME CPU MEMORY OUTCOME", attemptRow)
	})
}

func describeTask(d *client.TaskDetail) string {
	var text strings.Builder
	// A value of several lines keeps them, indented so that none can pass for another field.
	field := func(label, value string) {
		for line := range strings.Lines(value) {
			fmt.Fprintf(&text, "%-10s %s\n", label, shell.Printable(strings.TrimSuffix(line, "\n")))
			label = ""
		}
	}
	field("task", fmt.Sprintf("%d of job %d", d.Task, d.Job))
	field("id", d.ID)
	field("stage", d.Stage)
	field("state", d.State)
	field("command", d.Command)
	field("cannot run", d.Problem)
	field("function", d.Function)
	field("input", string(d.Input))
	field("shell", d.Shell)
	if d.Scratch {
		field("folder", "a scratch folder, with files from "+d.Folder)
	} else {
		field("folder", d.Folder)
	}
	if d.StdinBytes > 0 {
		field("stdin", "a block of "+output.Count(d.StdinBytes, "byte"))
	}
	if after := taskList(d.After); len(after) > 0 {
		field("after", "tasks "+shorten(after.String()))
	}
	field("inputs", firstPaths(d.Inputs))
	field("outputs", firstPaths(d.Outputs))
	field("stdout", d.StdoutFile)
	field("stderr", d.StderrFile)
	field("variables", describeEnv(d))
	field("limits", describeTaskLimits(&d.Limits))
	if len(d.Attempts) == 0 {
		field("attempts", "none")
	} else if d.OmittedAttempts > 0 {
		field("attempts", fmt.Sprintf("%d before these; `muster export %d --format csv` has all", d.OmittedAttempts, d.Job))
	}
	return text.String()
}

// firstPaths has a line for each path, up to a screenful.
func firstPaths(paths []string) string {
	const most = 10
	var text strings.Builder
	for _, path := range paths[:min(len(paths), most)] {
		text.WriteString(shell.Printable(path) + "\n")
	}
	if len(paths) > most {
		fmt.Fprintf(&text, "and %d more; --json has all", len(paths)-most)
	}
	return text.String()
}

func describeEnv(d *client.TaskDetail) string {
	lines := slices.Sorted(maps.Keys(d.Env))
	for i, name := range lines {
		if lines[i] = shell.Printable(name); !d.EnvHidden {
			lines[i] += "=" + shell.Printable(d.Env[name])
		}
	}
	if d.EnvHidden {
		lines = append(lines, "(the job is another user's; --force shows the values)")
	}
	return strings.Join(lines, "\n")
}

func describeTaskLimits(l *client.TaskLimits) string {
	parts := []string{output.Count(uint64(l.CPUs), "core")}
	if l.Memory > 0 {
		parts = append(parts, units.BytesSize(float64(l.Memory))+" of memory")
	}
	if l.GPUs > 0 {
		parts = append(parts, fmt.Sprint("GPUs ", l.GPUs))
	}
	for _, name := range slices.Sorted(maps.Keys(l.Resources)) {
		parts = append(parts, fmt.Sprint(name, "=", l.Resources[name]))
	}
	if l.TimeoutSeconds > 0 {
		parts = append(parts, "timeout "+seconds(l.TimeoutSeconds))
	}
	if l.Attempts == 0 {
		return strings.Join(append(parts, "attempts without end"), ", ")
	}
	return strings.Join(append(parts, output.Count(uint64(l.Attempts), "attempt")), ", ")
}

func attemptRow(a *client.AttemptInfo) []string {
	outcome, cpu, memory := a.Outcome, "", ""
	if a.Cause != "" && !strings.HasSuffix(a.Cause, outcome) { // such as "its executor was lost"
		outcome += ": " + a.Cause
	}
	if a.Skipped {
		outcome += ": it was up to date"
	}
	if a.Warning != "" {
		outcome += ": " + a.Warning
	}
	if a.Speculative {
		outcome += " (a second copy)"
	}
	if a.CPUSeconds > 0 {
		cpu = seconds(a.CPUSeconds)
	}
	if a.PeakMemory > 0 {
		memory = units.BytesSize(float64(a.PeakMemory))
	}
	return []string{number(a.Attempt), a.Host, a.Started.Local().Format(time.DateTime), seconds(a.Seconds), cpu, memory, outcome}
}
