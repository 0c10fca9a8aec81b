package run

import (
	"strings"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

func (o *options) declaresFiles() bool { return len(o.command.Inputs)+len(o.command.Outputs) > 0 }

// forecaster adds to a dry run which tasks are up to date, and why the others would run.
type forecaster struct {
	// dry is nil for a command that declares no files.
	dry      *client.DryRun
	upToDate uint64
}

func (p *plan) newForecaster() (f forecaster, err error) {
	if p.declaresFiles() {
		f.dry, err = p.command.DryRun()
	}
	return f, err
}

// explain adds the reason for running a task to its command line. runs is false if it is up to date.
func (f *forecaster) explain(line string, task client.Task) (text string, runs bool, err error) {
	if f.dry == nil {
		return line, true, nil
	}
	forecast, err := f.dry.Check(task)
	if forecast.UpToDate {
		f.upToDate++
	}
	return withReason(line, forecast.Reason), !forecast.UpToDate, err
}

// withReason writes the reason as a comment, so that a shell can still run the lines of a dry run.
func withReason(line, reason string) string {
	comment := "# " + shell.Printable(reason)
	if strings.Contains(line, "\n") || strings.HasSuffix(line, `\`) { // the last line may end a here-document
		return comment + "\n" + line
	}
	return line + "  " + comment
}

func (f *forecaster) conclude(p *plan, tasks uint64) {
	if f.dry != nil {
		p.sumUpDryRun(tasks, f.upToDate)
	}
}

func (p *plan) sumUpDryRun(tasks, upToDate uint64) {
	p.say("%d of %s would run; %d up to date", tasks-upToDate, output.Count(tasks, "task"), upToDate)
}

// shownWarnings is how many tasks that succeed get their hint printed. The rest are counted.
const shownWarnings = 5

// warn prints the hint of a task that has succeeded. Advice that several executors give is printed once.
func (a *attached) warn(r *client.Result) {
	if r.Hint == "" || r.Failure != nil || a.tally.hints[r.Hint] { // a failure's hint is in the summary
		return
	}
	if len(a.tally.hints) == shownWarnings {
		a.tally.unshownHints++
		return
	}
	if a.tally.hints == nil {
		a.tally.hints = map[string]bool{}
	}
	a.tally.hints[r.Hint] = true
	_ = a.printer.Flush() // the printer keeps its error
	a.interject("%s on %s: %s", output.TaskName(r.Number, r.ID, r.Stage), r.Host, r.Hint)
}

// reportSkipped says how many of the tasks that have ended or were held back were up to date.
func (a *attached) reportSkipped(heldBack uint64) {
	t := &a.tally
	if t.unshownHints > 0 {
		a.screen.EndLine()
		a.say("warnings about %s more are not shown", output.Count(t.unshownHints, "task"))
	}
	if t.skipped > 0 {
		a.screen.EndLine()
		a.say("skipped %d of %s as up to date", t.skipped, output.Count(t.ended+heldBack, "task"))
	}
}
