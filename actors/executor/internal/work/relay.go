package work

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/muster/muster/actors/executor/internal/runner"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/blob"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/internal/shortage"
	"github.com/muster/muster/messages"
)

// Output is usually sent once its task has ended, so that it outlasts a restart of the driver. Where the
// temporary disk cannot hold it, a relay sends it while the task runs and frees what it has sent. If that
// connection breaks, the start of the output is lost and the task runs again.

const (
	// relayAfter is how long a task waits for room before its output is relayed.
	relayAfter = 500 * time.Millisecond
	relayPoll  = 5 * time.Millisecond
	// relayMargin stays in the spool, for the tail that a stopped attempt reports.
	relayMargin = 64 << 10
)

// relay sends one stream of a running attempt.
type relay struct {
	output *runner.Output
	name   string
	cancel context.CancelFunc
	// ended is closed when the output is whole. done is closed once err is set.
	ended, done chan struct{}
	err         error
}

func (c *claim) mayRelay() bool { return c.job.env.Deployment != Local && c.hasSpool() }

// startRelays gives a relay to each stream that has a spool and none yet. It is called as the output is
// captured, which is one call at a time and ends before the output is delivered.
func (c *claim) startRelays() {
	if !c.mayRelay() {
		return
	}
	for i, output := range [...]*runner.Output{c.process.Stdout(), c.process.Stderr()} {
		if c.relays[i] == nil && output.Size() > messages.InlineBytes {
			ctx, cancel := context.WithCancel(context.Background())
			name := blobName(c.attempt, [...]string{stdoutPart, stderrPart}[i]+"-relayed")
			r := &relay{output: output, name: name, cancel: cancel, ended: make(chan struct{}), done: make(chan struct{})}
			c.relays[i] = r
			go func() {
				defer close(r.done)
				r.err = r.run(ctx, c.job, func() int64 { return c.job.env.live.sent(c.attempt, i) })
			}()
		}
	}
}

// run frees only what has also been sent as live output, for which sentLive gives the length.
func (r *relay) run(ctx context.Context, j *Job, sentLive func() int64) error {
	return api.Persist(ctx, func() error {
		err := r.send(ctx, j, sentLive)
		if r.output.Discarded() > 0 && (errors.Is(err, rpc.ErrUnreachable) || errors.Is(err, rpc.ErrUnavailable)) {
			return fmt.Errorf("%w: its output did not fit the disk, and the driver was lost while it took it", shortage.ErrBusy)
		}
		return err
	})
}

func (r *relay) send(ctx context.Context, j *Job, sentLive func() int64) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := rpc.Open(ctx, j.env.Driver.Conn, api.RelayBlob)
	if err != nil {
		return err
	}
	_ = stream.Send(&messages.BlobChunk{Job: j.ref(), Name: r.name}) // a failed Send is explained by the next Recv
	if _, err := stream.Recv(); err != nil {
		return err
	}
	for offset := int64(0); ; {
		whole := isClosed(r.ended)
		r.output.Discard(min(offset, sentLive()) - relayMargin)
		piece := make([]byte, min(blob.ChunkBytes, r.output.Size()-offset))
		if len(piece) == 0 && !whole {
			select {
			case <-ctx.Done():
				return ctx.Err()
			case <-r.ended:
			case <-time.After(relayPoll):
			}
			continue
		}
		if n, err := r.output.ReadAt(piece, offset); n < len(piece) {
			return err
		}
		if offset += int64(len(piece)); stream.Send(&messages.BlobChunk{Data: piece}) != nil || len(piece) == 0 {
			break
		}
	}
	if _, err = stream.Recv(); errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// lost is why the output can no longer be delivered, or nil. A relay that has freed nothing, as with a
// driver of the first release, has done no harm.
func (r *relay) lost() error {
	if r != nil && isClosed(r.done) && r.output.Discarded() > 0 {
		return r.err
	}
	return nil
}

// willFree reports whether the relay has yet to free some room.
func (r *relay) willFree() bool {
	return r != nil && !isClosed(r.done) && r.output.Size()-r.output.Discarded() >= 2*relayMargin
}

// finish sends the rest of an output that is whole. It returns neither data nor an error if the output is
// to be delivered in the usual way.
func (r *relay) finish(ctx context.Context) (*messages.Data, error) {
	if r == nil {
		return nil, nil
	}
	close(r.ended)
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-r.done:
	}
	if r.err != nil {
		return nil, r.lost()
	}
	return &messages.Data{Blob: r.name, BlobSize: uint64(r.output.Size())}, nil
}
