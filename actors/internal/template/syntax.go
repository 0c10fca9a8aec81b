package template

import (
	"github.com/muster/muster/messages"
)

// SyntaxOf is how a job's templates are read, by the client and the executor alike.
func SyntaxOf(c *messages.Command) Syntax {
	return Syntax{
		Replace: c.Replace, Plus: c.Plus, Quote: c.Quote, Columns: c.Columns,
		NoAppend: c.Pipe, Repeat: c.Repeat, Shell: c.Shell, Pipefail: c.Pipefail,
	}
}
