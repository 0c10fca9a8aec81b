// Package output shows what tasks did: their output, a job log, progress and failures.
package output

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"

	"github.com/muster/muster/actors/client"
)

// TaskText makes a text for a task, such as its tag.
type TaskText func(args []string, number uint64, slot int) string

// Options say how results are printed. With the zero value each task's output is printed as it is.
type Options struct {
	Tag     TaskText // begins each line, with a tab; a task that has an id gives it that as its one value
	Command TaskText // is printed before a task's output
	JSON    bool     // one record for each task, with its output inside

	// These concern Printer.Live.
	Ungrouped bool // do not wait for the end of a line
	Ordered   bool // results come in order, and so must live output
}

// Printer prints results. It buffers them, so call Flush before waiting. Once a write has failed,
// every method returns that error. It is for one goroutine.
type Printer struct {
	o              Options
	stdout, stderr io.Writer
	// One buffer serves both streams, which keeps their order where they meet.
	buffer   *bufio.Writer
	toStderr bool
	err      error

	live   map[uint64]*liveTask
	queued int    // bytes that came before their task's turn
	last   uint64 // the number of the last result
}

// NewPrinter prints tasks' output to stdout and stderr.
func NewPrinter(stdout, stderr io.Writer, o Options) *Printer {
	return &Printer{o: o, stdout: stdout, stderr: stderr, buffer: bufio.NewWriterSize(stdout, 64<<10), live: map[uint64]*liveTask{}}
}

// Result prints a task's output, whole, less what Live has printed.
func (p *Printer) Result(ctx context.Context, r *client.Result) error {
	if p.o.JSON {
		return p.fail(writeRecord(ctx, p.stream(false, ""), r, nil))
	}
	task := p.live[r.Number]
	p.forget(r.Number)
	if task == nil {
		task = p.newTask(r.ID, r.Args, r.Number, r.Slot)
	}
	if !r.Skipped {
		p.announce(task)
	}
	for i, output := range [2]client.Output{r.Stdout, r.Stderr} {
		if output.Len() == 0 || p.err != nil {
			continue
		}
		w, s := p.stream(i == 1, task.tag), &task.streams[i]
		switch rest := output.Rest(); {
		case rest.Len() == output.Len(): // what was printed live was another attempt's
		case s.overflowed:
			w.skip = s.printed
		default:
			_, _ = w.Write(s.held) // the error is kept in p.err
			output = rest
		}
		if err := output.CopyTo(ctx, w); err != nil && p.err == nil {
			p.err = fmt.Errorf("cannot fetch the output of task %d: %w", r.Number, err)
		}
	}
	p.last = r.Number
	if next := p.live[p.last+1]; next != nil && p.o.Ordered {
		p.release(next)
	}
	return p.err
}

// Line prints a line to stdout on behalf of a task, such as what it would run.
func (p *Printer) Line(text string, args []string, number uint64, slot int) error {
	if p.o.Tag == nil && !p.toStderr && p.err == nil {
		_, _ = p.buffer.WriteString(text) // a bufio.Writer repeats its error
		return p.fail(writeError(p.buffer.WriteByte('\n')))
	}
	_, err := p.stream(false, p.tag(args, number, slot)).Write([]byte(text + "\n"))
	return err
}

// Flush writes out what is buffered.
func (p *Printer) Flush() error { return p.fail(writeError(p.buffer.Flush())) }

func (p *Printer) fail(err error) error {
	if p.err == nil {
		p.err = err
	}
	return p.err
}

func writeError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot write the output, so it is incomplete: %w", err)
}

func (p *Printer) tag(args []string, number uint64, slot int) string {
	if p.o.Tag == nil {
		return ""
	}
	return p.o.Tag(args, number, slot) + "\t"
}

// announce prints a task's command, once.
func (p *Printer) announce(task *liveTask) {
	if task.command != "" {
		_, _ = p.stream(false, task.tag).Write([]byte(task.command + "\n")) // the error is kept in p.err
		task.command = ""
	}
}

// stream points the buffer at a stream, and returns a writer that stands at the start of a line.
func (p *Printer) stream(toStderr bool, tag string) *taskWriter {
	if toStderr != p.toStderr && p.Flush() == nil {
		if p.toStderr = toStderr; toStderr {
			p.buffer.Reset(p.stderr)
		} else {
			p.buffer.Reset(p.stdout)
		}
	}
	return &taskWriter{printer: p, tag: tag}
}

// taskWriter writes one task's share of a stream.
type taskWriter struct {
	printer  *Printer
	tag      string
	skip     int64 // bytes at the start that were printed before
	lineOpen bool
}

func (w *taskWriter) Write(data []byte) (int, error) {
	p, size := w.printer, len(data)
	skipped := min(w.skip, int64(size))
	w.skip, data = w.skip-skipped, data[skipped:]
	for len(data) > 0 && p.err == nil {
		part := data
		if w.tag != "" {
			if !w.lineOpen {
				_, _ = p.buffer.WriteString(w.tag) // a bufio.Writer repeats its error
			}
			end := bytes.IndexByte(data, '\n')
			if w.lineOpen = end < 0; end >= 0 {
				part = data[:end+1]
			}
		}
		_, err := p.buffer.Write(part)
		p.err, data = writeError(err), data[len(part):]
	}
	if p.err != nil {
		return 0, p.err
	}
	return size, nil
}
