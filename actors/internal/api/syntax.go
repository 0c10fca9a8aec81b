package api

import (
	"github.com/muster/muster/actors/internal/runner/template"
	"github.com/muster/muster/messages"
)

// Syntax is how a job's templates are read, by the client and the executor alike.
func Syntax(c *messages.Command) template.Syntax {
	return template.Syntax{
		Replace: c.Replace, Plus: c.Plus, Quote: c.Quote, Columns: c.Columns,
		NoAppend: c.Pipe, Repeat: c.Repeat, Shell: c.Shell, Pipefail: c.Pipefail,
	}
}

// TaskNumber is the number by which users know a task.
func TaskNumber(index uint64, input *messages.TaskInput) uint64 {
	if input.Number != 0 {
		return input.Number
	}
	return index + 1
}
