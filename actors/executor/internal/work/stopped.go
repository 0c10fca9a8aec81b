package work

import (
	"context"
	"io"
	"os"
	"time"

	"github.com/muster/muster/actors/executor/internal/runner"
	"github.com/muster/muster/messages"
)

// A stopped attempt holds its cores while it uploads its output, so the upload has two limits.
const (
	// stoppedStallTimeout is how long the driver may take nothing.
	stoppedStallTimeout = 2 * time.Second
	// stoppedUploadTimeout is how long the upload may take in all.
	stoppedUploadTimeout = 30 * time.Second
)

// StoppedOutcome is what remains of the outcome of an attempt that was stopped and does not count.
func (j *Job) StoppedOutcome(a *Attempt, outcome *messages.Outcome) messages.Outcome {
	stopped := messages.Outcome{Cause: messages.Killed, Duration: outcome.Duration}
	if a.keepsOutput() && j.Work.InProcesses() { // a Go function prints nothing; its Stdout is an encoded value
		stopped.PeakMemory, stopped.Stdout, stopped.Stderr = outcome.PeakMemory, outcome.Stdout, outcome.Stderr
	}
	return stopped
}

// deliverStoppedOutput adds to the outcome of a stopped command the streams that it lacks. It never fails
// or waits for room: a stream that the driver does not take is cut down to its tail.
func (j *Job) deliverStoppedOutput(a *Attempt, process *runner.Process, files *taskFiles, outcome *messages.Outcome) {
	ctx, giveUp := context.WithTimeout(context.Background(), stoppedUploadTimeout)
	defer giveUp()
	stalled := time.AfterFunc(stoppedStallTimeout, giveUp)
	defer stalled.Stop()
	deliver := func(part string, captured *runner.Output, file *os.File) *messages.Data {
		if file != nil {
			return fileTail(file)
		}
		fallback := tail(captured, captured.Size()) // read first, since a local driver closes a spool that it refuses
		data, err := j.deliverStream(ctx, blobName(a, part), captured, progressReader{captured, stalled}, giveUp)
		if err != nil {
			return fallback
		}
		return data
	}
	if outcome.Stdout == nil {
		outcome.Stdout = deliver(stdoutPart, process.Stdout(), files.stdout)
	}
	if files.stderr != nil && files.stderr == files.stdout {
		outcome.Stderr = nil // one file has both streams, and its tail is in Stdout
	} else if outcome.Stderr == nil {
		outcome.Stderr = deliver(stderrPart, process.Stderr(), files.stderr)
	}
}

// progressReader restarts a timer at each read. An upload reads a piece only when the one before has been sent.
type progressReader struct {
	content io.ReaderAt
	stalled *time.Timer
}

func (r progressReader) ReadAt(b []byte, offset int64) (int, error) {
	r.stalled.Reset(stoppedStallTimeout)
	return r.content.ReadAt(b, offset)
}

// tail is as much of the end of content as an outcome carries inline, or nil if there is nothing.
func tail(content io.ReaderAt, size int64) *messages.Data {
	end := make([]byte, min(size, messages.InlineBytes))
	n, _ := content.ReadAt(end, size-int64(len(end))) // what could be read is better than nothing
	if n == 0 {
		return nil
	}
	return &messages.Data{Inline: end[:n]}
}

// fileTail is the tail of a --stdout or --stderr file, which may be nil.
func fileTail(file *os.File) *messages.Data {
	if file == nil {
		return nil
	}
	info, err := file.Stat()
	if err != nil {
		return nil
	}
	return tail(file, info.Size())
}
