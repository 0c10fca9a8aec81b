package work

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/muster/muster/actors/executor/internal/runner"
	"github.com/muster/muster/actors/internal/blob"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// The last parts of the names of the blobs that hold an attempt's two streams.
const (
	stdoutPart = "out"
	stderrPart = "err"
)

func blobName(a *Attempt, part string) string {
	return fmt.Sprintf("%08x-%d.%s", a.Ref.ID.Epoch, a.Ref.ID.Serial, part)
}

func (j *Job) blobs() blob.Remote {
	return blob.Remote{Conn: j.env.Driver.Conn, Job: j.ref(), Log: &j.env.Log, Warnings: &j.env.transferWarnings}
}

// upload stores content with the driver before the result that names it is sent. It calls noRoom
// each time that the driver cannot take it yet.
func (j *Job) upload(ctx context.Context, name string, content io.ReaderAt, size int64, noRoom func()) (*messages.Data, error) {
	remote := j.blobs()
	remote.Waiting = func(error) { noRoom() }
	if err := remote.Upload(ctx, blob.Header{Name: name, Size: size}, content); err != nil {
		return nil, err
	}
	return &messages.Data{Blob: name, BlobSize: uint64(size)}, nil
}

// deliverStream turns one captured stream into a part of an outcome: nil if it is empty, inline if it
// is short, and otherwise a blob. An upload reads it through content.
func (j *Job) deliverStream(ctx context.Context, name string, captured *runner.Output, content io.ReaderAt, noRoom func()) (*messages.Data, error) {
	size := captured.Size()
	if size == 0 {
		return nil, nil
	}
	if inline, small := captured.Bytes(); small {
		return &messages.Data{Inline: inline}, nil
	}
	if j.env.Driver.Adopt == nil {
		return j.upload(ctx, name, content, size, noRoom)
	}
	spool := captured.TakeFile()
	if spool == nil {
		return nil, errors.New("the driver has refused it")
	}
	if err := j.env.Driver.Adopt(j.Job, name, spool); err != nil {
		return nil, err
	}
	return &messages.Data{Blob: name, BlobSize: uint64(size)}, nil
}

// deliverOutput puts an ended process's output into its outcome.
func (j *Job) deliverOutput(ctx context.Context, a *Attempt, process *runner.Process, files *taskFiles, outcome *messages.Outcome) (err error) {
	deliver := func(part string, captured *runner.Output, relay *relay) (*messages.Data, error) {
		if data, err := relay.finish(ctx); data != nil || err != nil {
			return data, err
		}
		if captured.Size() > messages.InlineBytes {
			a.owner.Sending()
		}
		return j.deliverStream(ctx, blobName(a, part), captured, captured, a.owner.Delivering)
	}
	if outcome.Stdout, err = deliver(stdoutPart, process.Stdout(), files.room.relays[0]); err != nil {
		return err
	}
	if outcome.Cause != messages.Succeeded {
		outcome.StderrEnd = endOfLong(process.Stderr())
	}
	if outcome.Stderr, err = deliver(stderrPart, process.Stderr(), files.room.relays[1]); err != nil {
		return err
	}
	if outcome.Cause != messages.Succeeded && outcome.Stderr == nil {
		outcome.Stderr = fileTail(files.stderr) // a failed task's --stderr file is not published
	}
	return nil
}

// endOfLong is the end of a stream that is too long to travel inline, or nil. If the task runs again, that is all that the driver keeps.
func endOfLong(stream *runner.Output) []byte {
	if stream.Size() <= messages.InlineBytes {
		return nil
	}
	end := make([]byte, messages.StderrEndBytes)
	n, _ := stream.ReadAt(end, stream.Size()-messages.StderrEndBytes) // what could be read is better than nothing
	return end[:n]
}

// undelivered turns a failed delivery into the attempt's outcome, or passes the error on.
func undelivered(err error, outcome *messages.Outcome) error {
	if errors.Is(err, context.Canceled) {
		return err // the attempt was stopped, and may have to keep what it has delivered
	}
	outcome.DropOutput()
	if errors.Is(err, rpc.ErrRefused) {
		outcome.Cause, outcome.ExitCode, outcome.Error = messages.OutputTooLong, messages.NoExitCode, clip(err.Error())
		return nil
	}
	return fmt.Errorf("cannot deliver its output: %w", err)
}
