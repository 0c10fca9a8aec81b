package run

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/input"
)

// inputFlags names the options that say how input is read or what is done with a task's values.
func inputFlags() []string {
	names := []string{"xargs-eof", "xargs-lines", "pipe-part", "transfer", "trc", "after-each"}
	all := new(options).flags()
	for _, f := range slices.Concat(all[inputSection], all[pipeSection]) {
		if name := f.name(); name != "once" {
			names = append(names, name)
		}
	}
	return names
}

// openOnce is the input of --once: one task with no values.
func (o *options) openOnce(sources []input.Source) (*taskSource, error) {
	for _, name := range inputFlags() {
		if o.wasTyped(name) {
			return nil, fmt.Errorf("--once runs the command with no input, so --%s cannot apply; leave one out", name)
		}
	}
	if len(sources) > 0 {
		return nil, errors.New("--once runs the command with no input, so values after ::: or :::: cannot apply; leave one out")
	}
	if len(o.command.Words) == 0 {
		return nil, errors.New("--once needs a command")
	}
	o.command.NoInput = true
	if usesValues(&o.command) {
		return nil, errors.New("--once gives the command no value for a placeholder such as {}; if the braces are the command's own, as in find -exec, add -I @@")
	}
	given := false
	return &taskSource{size: 1, close: func() {}, next: func() (client.Task, error) {
		if given {
			return client.Task{}, io.EOF
		}
		given = true
		return client.Task{}, nil
	}}, nil
}

// usesValues reports whether a task's values would change its command line.
func usesValues(c *client.Command) bool {
	template, err := c.Parse()
	if err != nil {
		return false // the caller parses it too, and reports that
	}
	const columns = 100 // enough for {N}
	without, _ := template.Line(nil, 1, 1)
	with, _ := template.Line(slices.Repeat([]string{"1"}, columns), 1, 1)
	return with != without
}

// warnOfNoTasks is for an input that has ended before its first task. Such a job succeeds, and so releases
// those that wait for it, though whoever wrote it may have meant the command to run once.
func (p *plan) warnOfNoTasks() {
	p.say("the input is empty, so the job has no tasks; to run a command once with no input, use --once")
}
