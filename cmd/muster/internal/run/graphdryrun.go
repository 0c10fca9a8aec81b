package run

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
)

// printGraph is --dry-run for a graph. Its output is a script: each command that would run, in an order
// that works, with a comment that says why.
func (p *plan) printGraph() error {
	tag, err := p.tag()
	if err != nil {
		return err
	}
	files, err := p.command.DryRun()
	if err != nil {
		return err
	}
	screen := output.NewScreen(os.Stdout, os.Stderr)
	printer := output.NewPrinter(screen.Stdout(), screen.Stderr(), output.Options{Tag: tag})
	var running []uint64 // the tasks that would run, in rising order
	var number uint64
	for step := range p.graph.Steps() {
		number++
		reason, err := p.whyItRuns(&step, number, running, files)
		if err != nil {
			return cmp.Or(printer.Flush(), fmt.Errorf("%s: %w", p.graph.Name(number), err))
		} else if reason == "" {
			continue
		}
		running = append(running, number)
		text := withReason(step.Command, output.TaskName(number, step.ID, step.Stage)+": "+reason)
		if err := printer.Line(text, output.KnownBy(step.ID, []string{step.Command}), number, 1); err != nil {
			return err
		}
	}
	if err := printer.Flush(); err != nil {
		return err
	}
	p.sumUpDryRun(number, number-uint64(len(running)))
	return nil
}

// whyItRuns is empty for a task that would be skipped. A parent that would run comes before what the
// files say, since it may yet make or change them.
func (p *plan) whyItRuns(step *client.Step, number uint64, running []uint64, files *client.DryRun) (string, error) {
	if parent := firstAmong(running, step.After); parent != 0 {
		return fmt.Sprintf("it is after %s, which would run", p.graph.Name(parent)), nil
	}
	if parent := firstAmong(running, step.Makers); parent != 0 {
		return fmt.Sprintf("it reads a file of %s, which would run", p.graph.Name(parent)), nil
	}
	forecast, err := files.CheckStep(*step, number)
	return forecast.Reason, err
}

// firstAmong returns the first of some rising numbers that lies in one of the ranges, or 0.
func firstAmong(numbers []uint64, ranges []client.TaskRange) uint64 {
	for _, r := range ranges {
		if at, _ := slices.BinarySearch(numbers, r.First); at < len(numbers) && numbers[at] <= r.Last {
			return numbers[at]
		}
	}
	return 0
}
