package output

import (
	"bytes"
	"context"

	"github.com/muster/muster/actors/client"
)

// maxTailBytes bounds what is kept of the lines that a running task has printed so far.
const maxTailBytes = 16 << 20

// Tail cuts what running tasks printed before anyone followed them down to its last lines, as `tail -f` does.
// Whatever they print afterwards is passed on whole.
type Tail struct {
	printer *Printer
	lines   int
	tasks   map[uint64]*[2]backlog
}

// backlog is the start of one stream of a running attempt.
type backlog struct {
	kept    []byte
	dropped int64
	// trimAt is the length at which kept is next cut down.
	trimAt int
	// behind is set from the first piece until the backlog has arrived, and caughtUp from then on.
	behind, caughtUp bool
}

// NewTail passes the last so many lines of each stream to a printer.
func NewTail(printer *Printer, lines int) *Tail {
	return &Tail{printer: printer, lines: lines, tasks: map[uint64]*[2]backlog{}}
}

// Live suits client.ResultOptions.Live.
func (t *Tail) Live(piece client.LiveOutput) {
	if piece.First {
		t.tasks[piece.Number] = new([2]backlog)
		start := piece
		start.Data = nil
		t.printer.Live(start)
		piece.First = false
	}
	stream := 0
	if piece.Stderr {
		stream = 1
	}
	b := &t.tasks[piece.Number][stream]
	if !b.caughtUp {
		old := min(piece.Backlog, int64(len(piece.Data)))
		b.kept, b.behind = append(b.kept, piece.Data[:old]...), old < piece.Backlog
		if !b.behind || len(b.kept) >= b.trimAt {
			b.trim(t.lines)
		}
		if b.behind {
			return
		}
		t.printer.live[piece.Number].streams[stream].printed = b.dropped
		piece.Data = append(b.kept, piece.Data[old:]...)
		*b = backlog{caughtUp: true}
	}
	t.printer.Live(piece)
}

func (b *backlog) trim(lines int) {
	start := len(b.kept)
	for ; lines > 0 && start > 0; lines-- {
		start = bytes.LastIndexByte(b.kept[:start-1], '\n') + 1
	}
	start = max(start, len(b.kept)-maxTailBytes)
	b.kept, b.dropped = b.kept[:copy(b.kept, b.kept[start:])], b.dropped+int64(start)
	b.trimAt = 2 * len(b.kept)
}

// Behind reports whether a part of the task's backlog is still to come.
func (t *Tail) Behind(number uint64) bool {
	streams := t.tasks[number]
	return streams != nil && (streams[0].behind || streams[1].behind)
}

// Cut shortens the output of a result to its last lines, if it is old or if its task has ended before
// its backlog arrived. It leaves a stream whose tail has been printed live.
func (t *Tail) Cut(ctx context.Context, r *client.Result, old bool) (err error) {
	old = old || t.Behind(r.Number)
	streams := t.tasks[r.Number]
	delete(t.tasks, r.Number)
	for i, output := range [2]*client.Output{&r.Stdout, &r.Stderr} {
		if old && err == nil && (streams == nil || !streams[i].caughtUp) {
			*output, err = output.Tail(ctx, t.lines)
		}
	}
	return err
}

// Finish prints the unfinished last lines of a task that is followed no further.
func (t *Tail) Finish(number uint64) {
	task := t.printer.live[number]
	if task == nil {
		return
	}
	for i := range task.streams {
		_, _ = t.printer.stream(i == 1, task.tag).Write(task.streams[i].held) // the printer keeps the error
	}
	t.printer.forget(number)
}
