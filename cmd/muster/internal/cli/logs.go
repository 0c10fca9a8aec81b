package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

// logs is the flags of `muster logs`, and what it prints with.
type logs struct {
	env                              *shell.Env
	task                             uint64
	failed, follow, tag, asJSON, raw bool
	lines                            int

	printer *output.Printer
	// tail is nil without --tail.
	tail *output.Tail
}

func newLogsCommand(env *shell.Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "logs JOB",
		Short: "Print the output of a job's tasks",
		Long: `Print what a job's finished tasks wrote, in task order. Their stdout goes to
stdout, and their stderr to stderr. The results of a Go function are shown as
JSON. JOB is a job's id or name.

To see a task that is still running, use --follow, or --task with --tail. --task
also shows what a task had printed before its job was cancelled or halted.`,
		Example: "  muster logs frames --failed --tail 5\n  muster logs frames --task 17 --follow",
		Args:    argument(aJob, 1, 1),
	}
	l := &logs{env: env}
	task := oneTask("0")
	cmd.Flags().Var(&task, "task", "only the task numbered `N`, or in a graph with this id")
	cmd.Flags().BoolVar(&l.failed, "failed", false, "only the tasks that failed")
	cmd.Flags().BoolVarP(&l.follow, "follow", "f", false, "go on until the job ends, with the output of running tasks")
	cmd.Flags().IntVar(&l.lines, "tail", 0, "only the last `N` lines that each task has printed so far")
	cmd.Flags().BoolVar(&l.tag, "tag", false, "begin each line with its task's arguments, or in a graph its id")
	cmd.Flags().BoolVar(&l.asJSON, "json", false, "print one JSON record for each task")
	cmd.Flags().BoolVar(&l.raw, "raw", false, "print a Go function's results in their binary form, CBOR")
	return readJob(env, cmd, func(ctx context.Context, job *client.Job) error {
		status, err := job.Status(ctx)
		if err == nil && cmd.Flags().Changed("task") {
			l.task, err = taskNumber(ctx, job, string(task))
		}
		switch {
		case err != nil:
			return err
		case (status.Sealed || status.Ended != nil) && l.task > status.Tasks:
			return fmt.Errorf("job %d has no task %d: it has %s", status.ID, l.task, output.Count(status.Tasks, "task"))
		case l.lines < 0:
			return errors.New("--tail takes a number of lines, which cannot be negative")
		}
		printing := output.Options{JSON: l.asJSON}
		if l.tag {
			printing.Tag = func(args []string, _ uint64, _ int) string { return strings.Join(args, " ") }
		}
		l.printer, l.follow = output.NewPrinter(os.Stdout, os.Stderr, printing), l.follow && status.Ended == nil
		if cmd.Flags().Changed("tail") {
			l.tail = output.NewTail(l.printer, l.lines)
		}
		err = l.run(ctx, job, &status)
		return cmp.Or(l.printer.Flush(), err)
	})
}

func (l *logs) run(ctx context.Context, job *client.Job, status *client.JobStatus) error {
	o := client.ResultOptions{Task: l.task, FailedOnly: l.failed, Ordered: !l.follow, NoWait: !l.follow, Stopped: true}
	o.Idle = func() { _ = l.printer.Flush() } // the next Result or Flush reports a failure
	isFunction := status.Needs.Function != ""
	showsLive := !l.failed && !l.asJSON && !isFunction
	// A follower gets the results that the job has already before the others, which --tail does not cut.
	oldResults := status.Succeeded + status.Failed
	if l.tail != nil && l.task != 0 && showsLive {
		tasks, err := job.Tasks(ctx, "", l.task-1, 1)
		if err != nil {
			return err
		}
		if oldResults = 0; len(tasks) > 0 && (tasks[0].State == client.Succeeded || tasks[0].State == client.Failed) {
			oldResults = 1
		} else if len(tasks) > 0 && tasks[0].State == client.Running && !l.follow {
			return l.glance(ctx, job)
		}
	}
	if l.follow && showsLive {
		if o.Live = l.printer.Live; l.tail != nil {
			o.Live = l.tail.Live
		}
	}
	var printed uint64
	hinted := false
	for result, err := range job.Results(ctx, o) {
		if err == nil {
			err = l.print(ctx, &result, isFunction, o.Live == nil || printed < oldResults)
		}
		if printed++; err != nil {
			return err
		}
		if !hinted && result.Hint != "" {
			hinted, _ = true, l.printer.Flush() // the last flush repeats an error
			l.env.Say("muster: %s on %s: %s", output.TaskName(result.Number, result.ID, result.Stage), shell.Printable(result.Host), shell.Printable(result.Hint))
		}
	}
	switch {
	case printed > 0 || l.follow || l.failed:
	case l.task != 0 && status.Ended != nil:
		l.env.Say("task %d has no result: it was cancelled", l.task)
	case l.task != 0:
		l.env.Say("task %d has no result yet; --follow shows the output of a running task", l.task)
	case status.Ended == nil:
		l.env.Say("no task has ended yet; --follow shows the output of running tasks")
	}
	return nil
}

func (l *logs) print(ctx context.Context, r *client.Result, isFunction, old bool) error {
	if l.tail != nil {
		whole := r.Stdout
		if err := l.tail.Cut(ctx, r, old); err != nil {
			return fmt.Errorf("cannot fetch the output of task %d: %w", r.Number, err)
		}
		if isFunction { // its value is one line, whatever bytes encode it
			if r.Stdout = whole; l.lines == 0 && !l.asJSON {
				return nil
			}
		}
	}
	if isFunction && !l.raw {
		return l.printer.Value(ctx, r)
	}
	return l.printer.Result(ctx, r)
}

// An executor sends nothing for a stream that is empty, so only silence tells that there is no more.
const (
	// firstPieceWait is for any output at all, and otherStreamWait for stderr once stdout has arrived.
	firstPieceWait, otherStreamWait = 2 * time.Second, 250 * time.Millisecond
	// backlogWait is for the next piece when more is known to come.
	backlogWait = 10 * time.Second
)

// glance prints the last lines of a running task, by following it until they have arrived.
func (l *logs) glance(ctx context.Context, job *client.Job) error {
	following, stop := context.WithCancel(ctx)
	defer stop()
	timer := time.AfterFunc(firstPieceWait, stop)
	defer timer.Stop()
	// The task's own number differs from its position in a run that was resumed.
	var number uint64
	var caughtUp [2]bool
	o := client.ResultOptions{Task: l.task, Stopped: true, Live: func(piece client.LiveOutput) {
		stream := 0
		if piece.Stderr {
			stream = 1
		}
		if caughtUp[stream] { // it was printed after the glance began
			return
		}
		timer.Stop() // printing may take any time
		piece.Data = piece.Data[:min(int64(len(piece.Data)), piece.Backlog)]
		number, caughtUp[stream] = piece.Number, int64(len(piece.Data)) == piece.Backlog
		if l.tail.Live(piece); l.tail.Behind(number) {
			timer.Reset(backlogWait)
		} else {
			timer.Reset(otherStreamWait)
		}
	}}
	for result, err := range job.Results(following, o) {
		if err == nil { // it has ended meanwhile, and its result has the streams that have not arrived
			for i, stream := range [2]*client.Output{&result.Stdout, &result.Stderr} {
				if caughtUp[i] {
					*stream = client.Output{}
				}
			}
			l.tail.Finish(number)
			return l.print(ctx, &result, false, true)
		} else if following.Err() == nil {
			return err
		}
	}
	switch {
	case number == 0:
		l.env.Say("task %d is running, and has printed nothing so far", l.task)
	case l.tail.Behind(number):
		return fmt.Errorf("the output of task %d stopped arriving from its executor; try again", l.task)
	}
	l.tail.Finish(number)
	return nil
}
