package run

import (
	"cmp"
	"os"
	"strings"

	"github.com/muster/muster/cmd/muster/internal/input"
	"github.com/muster/muster/cmd/muster/internal/output"
)

// watchedReader calls beforeRead, if that is set, whenever it may be about to wait.
type watchedReader struct {
	*os.File
	beforeRead func()
}

func (r *watchedReader) Read(p []byte) (int, error) {
	if r.beforeRead != nil {
		r.beforeRead()
	}
	return r.File.Read(p)
}

// printLines prints what each task would run.
func (p *plan) printLines(stdin *watchedReader) error {
	tag, err := p.tag()
	if err != nil {
		return err
	}
	past, err := p.readHistory(p.say)
	if err != nil {
		return err
	}
	forecasts, err := p.newForecaster()
	if err != nil {
		return p.tasks.blameHeaders(err)
	}
	screen := output.NewScreen(os.Stdout, os.Stderr)
	printer := output.NewPrinter(screen.Stdout(), screen.Stderr(), output.Options{Tag: tag})
	stdin.beforeRead = func() { _ = printer.Flush() } // the printer keeps its error
	machine, maxRunning := p.localMachine()
	slots := uint64(cmp.Or(maxRunning, max(1, machine.CPUs/max(1, p.job.CPUs))))

	var count uint64
	var failures output.Failures
	for task, err := range past.remaining(p.tasks.all(), nil) {
		if err != nil {
			return cmp.Or(printer.Flush(), err)
		}
		slot := int(count%slots) + 1
		count++
		if _, err := p.needsOf(task); err != nil {
			failures.Add(err.Error(), task.Number, task.Args)
		} else if line, err := p.template.Line(task.Args, task.Number, slot); err != nil {
			failures.Add(err.Error(), task.Number, task.Args)
		} else if line, runs, err := forecasts.explain(line, task); err != nil {
			return cmp.Or(printer.Flush(), err)
		} else if !runs {
			continue
		} else if err := printer.Line(line, task.Args, task.Number, slot); err != nil {
			return err
		}
	}
	if err := printer.Flush(); err != nil {
		return err
	}
	forecasts.conclude(p, count-failures.Count())
	failures.Print(screen, count, "")
	return failureExit(&failures)
}

// tag is nil if lines are not tagged.
func (p *plan) tag() (tag output.TaskText, err error) {
	if p.output.tagString != "" {
		if tag, err = p.template.Text(input.Unescape(p.output.tagString)); err != nil {
			return nil, p.tasks.blameHeaders(err)
		}
	} else if p.output.tag {
		tag = func(args []string, _ uint64, _ int) string { return strings.Join(args, " ") }
	}
	return tag, nil
}
