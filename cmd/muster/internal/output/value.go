package output

import (
	"context"
	"fmt"

	"github.com/muster/muster/actors/client"
)

// Value is Result for a task of a Go function, whose stdout is CBOR. It prints the value that the function
// returned as a line of JSON, or else its error to stderr. A JSON record gains the member "value".
func (p *Printer) Value(ctx context.Context, r *client.Result) error {
	var value []byte
	if r.Failure == nil {
		var err error
		if value, err = r.Stdout.JSON(ctx); err != nil {
			return p.fail(fmt.Errorf("cannot show the value of task %d: %w", r.Number, err))
		}
	}
	switch {
	case p.o.JSON:
		return p.fail(writeRecord(ctx, p.stream(false, ""), r, value))
	case r.Failure == nil:
		return p.Line(string(value), r.Args, r.Number, r.Slot)
	}
	stderr := p.stream(true, p.tag(r.Args, r.Number, r.Slot))
	_, _ = fmt.Fprintf(stderr, "task %d: %s\n", r.Number, r.Failure.Reason) // the error is kept in p.err
	return p.fail(r.Stderr.CopyTo(ctx, stderr))
}
