package output

import (
	"bytes"

	"github.com/muster/muster/actors/client"
)

// maxHeld bounds the live output that one stream of a task keeps waiting, and maxQueued that of all
// tasks whose turn has not come. Past either, the rest is printed with the task's result.
const (
	maxHeld   = 1 << 20
	maxQueued = 8 << 20
)

type liveTask struct {
	tag     string
	command string // still to be printed
	streams [2]liveStream
	queued  int // its share of Printer.queued
}

type liveStream struct {
	printed    int64
	held       []byte // follows what was printed
	overflowed bool
}

func (p *Printer) newTask(id string, args []string, number uint64, slot int) *liveTask {
	task := &liveTask{tag: p.tag(KnownBy(id, args), number, slot)}
	if p.o.Command != nil {
		task.command = p.o.Command(args, number, slot)
	}
	return task
}

// Live prints the whole lines of a running task. It suits client.ResultOptions.Live; a failed
// write is reported by the next Result or Flush.
func (p *Printer) Live(piece client.LiveOutput) {
	task := p.live[piece.Number]
	if task == nil || piece.First {
		p.forget(piece.Number)
		task = p.newTask(piece.ID, piece.Args, piece.Number, piece.Slot)
		p.live[piece.Number] = task
	}
	s := &task.streams[0]
	if piece.Stderr {
		s = &task.streams[1]
	}
	if s.overflowed {
		return
	}
	switch {
	case !p.o.Ordered || piece.Number == p.last+1:
		s.held = append(s.held, piece.Data...)
		p.release(task)
		piece.Discard(s.printed)
	case p.queued+len(piece.Data) > maxQueued:
		s.overflowed = true
	default:
		s.held = append(s.held, piece.Data...)
		task.queued, p.queued = task.queued+len(piece.Data), p.queued+len(piece.Data)
	}
	if len(s.held) > maxHeld {
		s.held, s.overflowed = nil, true
	}
}

// forget drops a task's live output, if it has any.
func (p *Printer) forget(number uint64) {
	if task := p.live[number]; task != nil {
		p.queued -= task.queued
		delete(p.live, number)
	}
}

// release prints what a task holds, up to the last end of a line.
func (p *Printer) release(task *liveTask) {
	p.announce(task)
	for i := range task.streams {
		s := &task.streams[i]
		end := len(s.held)
		// A tag can stand only at the start of a line. A carriage return ends a line of a progress meter.
		if task.tag != "" {
			end = bytes.LastIndexByte(s.held, '\n') + 1
		} else if !p.o.Ungrouped {
			end = max(bytes.LastIndexByte(s.held, '\n'), bytes.LastIndexByte(s.held[:max(end-1, 0)], '\r')) + 1
		}
		if end > 0 {
			_, _ = p.stream(i == 1, task.tag).Write(s.held[:end]) // the error is kept in p.err
			s.printed += int64(end)
			s.held = s.held[:copy(s.held, s.held[end:])]
		}
	}
}
