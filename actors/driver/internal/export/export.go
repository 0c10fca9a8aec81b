// Package export writes a job's history for other programs.
package export

import (
	"bufio"
	"context"
	"io"
	"maps"
	"slices"
	"strconv"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/web/tracks"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

// The formats.
const (
	Trace    = "trace"
	CSV      = "csv"
	Workload = "workload"
)

const bufferBytes = 256 << 10

// Write writes the attempts that have ended. A refusal comes before any output.
func Write(ctx context.Context, to io.Writer, format string, job *store.Job, executors []messages.ExecutorStatus) (err error) {
	// The buffer keeps its first error, so the formats check only where they could stop early.
	w := bufio.NewWriterSize(to, bufferBytes)
	switch format {
	case Trace:
		err = writeTrace(ctx, w, job)
	case CSV:
		err = writeCSV(ctx, w, job)
	case Workload:
		err = writeWorkload(ctx, w, job, executors)
	default:
		err = rpc.Errorf(rpc.ErrInvalid, "there is no format %q; use trace, csv or workload", format)
	}
	if err != nil {
		return err
	}
	return w.Flush()
}

// attempt is a recorded attempt with its place among those of its executor.
type attempt struct {
	messages.TaskResult
	args  []string
	track int
	// start is in Unix nanoseconds.
	start int64
}

// eachAttempt visits every attempt. One that was superseded is recorded without its arguments,
// so it is held back until its task's result supplies them.
func eachAttempt(ctx context.Context, job *store.Job, visit func(*attempt) error) error {
	layouts, held := map[string]*tracks.Tracks{}, map[uint64][]attempt{}
	release := func(index uint64, args []string) error {
		for _, a := range held[index] {
			a.args = args
			if err := visit(&a); err != nil {
				return err
			}
		}
		delete(held, index)
		return nil
	}
	for cursor := uint64(0); ; {
		results, next, err := job.Attempts(cursor)
		if err != nil {
			return err
		}
		if cursor = next; len(results) == 0 {
			break
		}
		for i := range results {
			a := attempt{TaskResult: results[i]}
			if layouts[a.Executor] == nil {
				layouts[a.Executor] = new(tracks.Tracks)
			}
			a.track, a.start = layouts[a.Executor].Place(a.Outcome.Slot, a.Started, int64(a.Outcome.Duration))
			if held[a.Index] = append(held[a.Index], a); a.Superseded && a.Input == nil {
				continue
			}
			if err := release(a.Index, decode(a.Input).Args); err != nil {
				return err
			}
		}
		if err := context.Cause(ctx); err != nil {
			return err
		}
	}
	for _, index := range slices.Sorted(maps.Keys(held)) {
		stored, _ := job.Task(task.Index(index)) // a task that cannot be read is written without arguments
		if err := release(index, decode(stored.Input).Args); err != nil {
			return err
		}
	}
	return nil
}

func decode(encoded []byte) (input messages.TaskInput) {
	_ = input.Unmarshal(encoded) // a garbled task is written without arguments
	return input
}

func jobName(job *store.Job) string {
	if name := job.Spec().Name; name != "" {
		return name
	}
	return "job " + strconv.FormatUint(job.ID(), 10)
}
