// Package rerun works out what an executor runs for one task of a command, and writes it down as a
// bash script that does the same by hand.
package rerun

import (
	"errors"
	"path/filepath"

	"github.com/muster/muster/actors/internal/template"
	"github.com/muster/muster/messages"
)

// Task is a job's command with one task's values filled in.
type Task struct {
	// Line is the command as one would type it.
	Line string
	// Dir is where it runs or, if that is a scratch folder, where its files come from.
	Dir string
	// Stdout and Stderr are the absolute paths of the files that take its output, or empty.
	Stdout, Stderr string
	// Inputs and Outputs are the files that it declares, as they were written.
	Inputs, Outputs []string

	command  *messages.Command
	template *template.Command
	values   template.Values
	returns  []string
}

// Expand fills in a command. If no executor could run it, the error says why, and the task has no Line.
func Expand(c *messages.Command, input *messages.TaskInput, values template.Values) (*Task, error) {
	t := &Task{Dir: c.Dir, command: c, values: values}
	syntax := template.SyntaxOf(c)
	var failures []error
	parse := func(text string) *template.Text {
		parsed, err := template.ParseText(text, syntax)
		if failures = append(failures, err); err != nil {
			return new(template.Text)
		}
		return parsed
	}
	if c.Workdir != "" {
		t.Dir = within(c.Dir, parse(c.Workdir).Expand(values))
	}
	if c.StdoutFile != "" {
		t.Stdout = within(t.Dir, parse(c.StdoutFile).Expand(values))
	}
	if c.StderrFile != "" {
		t.Stderr = within(t.Dir, parse(c.StderrFile).Expand(values))
	}
	expand := func(texts []string) (paths []string) {
		for _, text := range texts {
			paths = append(paths, template.Paths([]*template.Text{parse(text)}, values)...)
		}
		return paths
	}
	t.returns, t.Inputs, t.Outputs = expand(c.Returns), expand(c.Inputs), expand(c.Outputs)
	var err error
	if t.template, err = template.Parse(c.Words, syntax); err == nil {
		err = t.template.Check(values)
	}
	if input.Failure != "" {
		err = errors.New(input.Failure)
	}
	if err = errors.Join(append(failures, err)...); err == nil {
		t.Line = t.template.Line(values)
	}
	return t, err
}

func within(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}
