package worker

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"
)

// ErrTimedOut says that a call has run for too long. The worker is being stopped, and Exit must follow.
var ErrTimedOut = errors.New("it has timed out")

// Reply is how a call has ended.
type Reply struct {
	Duration time.Duration `json:"-"`
	// Error is the last line of Traceback. Both are empty unless the call has raised an exception.
	Error, Traceback string
	// Missing says that a module was missing before the function had begun, which another host may have.
	Missing bool
	// Value reads the pickled result or exception, which has Size bytes. It must be read before the worker's next call.
	Value io.Reader `json:"-"`
	Size  int64     `json:"-"`

	// Spawned says that a call may have started a process, and Retire that the worker wants no more calls.
	Spawned, Retire bool
}

// Finish waits for the end of the call that the worker has. The timeout, unless it is 0, counts from
// when the function and its arguments are loaded, since imports may take longer than any call.
func (w *Worker) Finish(output Output, timeout time.Duration) (reply Reply, err error) {
	var deadline time.Time
	if timeout > 0 {
		deadline = time.Now().Add(timeout + startPatience)
	}
	f, err := w.next(output, deadline)
	if err == nil && f.Kind == kindStarted {
		f, err = w.next(output, time.Now().Add(timeout))
	}
	if errors.Is(err, errTimeout) {
		w.process.Stop()
		return reply, ErrTimedOut
	} else if err != nil {
		return reply, err
	}
	if f.Kind != kindDone && f.Kind != kindStopped || f.Decode(&reply) != nil {
		return reply, fmt.Errorf("its Python worker has sent a garbled frame of kind %q", f.Kind)
	}
	w.used, w.spent = true, reply.Retire || reply.Spawned && w.leftovers.pileUp(w.process)
	if f.Kind == kindStopped {
		late, found := w.lateResult()
		if !found {
			return reply, ErrNotBegun
		}
		return late, nil
	}
	// The body is the call's duration (8 bytes), and then its value.
	took := w.buffer[:8]
	if _, err := io.ReadFull(f.Body, took); err != nil {
		return Reply{}, ErrDied
	}
	reply.Duration, reply.Value, reply.Size = time.Duration(binary.LittleEndian.Uint64(took)), f.Body, f.Size-int64(len(took))
	return reply, w.drain(output)
}

// leftovers notices processes that calls leave behind. A library may keep a few helpers for good, and
// ending the worker for those would cost each call its imports. So only a number that keeps rising counts.
type leftovers struct {
	most, rises int
	// Counting takes a scan of all processes, so the pauses between counts grow while the number does not.
	skipped, pause int
}

const maxRises, longestPause = 3, 16

func (l *leftovers) pileUp(process interface{ Descendants() int }) bool {
	if l.skipped++; l.skipped <= l.pause {
		return false
	}
	l.skipped, l.pause = 0, min(2*l.pause+1, longestPause)
	if count := process.Descendants(); count > l.most {
		l.most, l.rises, l.pause = count, l.rises+1, 0
	}
	return l.rises >= maxRises
}
