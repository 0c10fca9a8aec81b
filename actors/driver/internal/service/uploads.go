package service

import (
	"errors"
	"io"
	"sync"
	"time"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// An upload outlasts its connection. The store reads it from a pipe, which one stream after another fills,
// so what has arrived stays in the store's partial file while the sender connects again.

const (
	// resumeWithin is how long a broken upload waits for its sender.
	resumeWithin = 10 * time.Minute
	// maxBroken bounds the broken uploads, since each holds a descriptor.
	maxBroken = 128
	// brokenCheck is how often one looks whether its job still wants it.
	brokenCheck = time.Second
	// resumesToWarn is how often an upload resumes before that is logged.
	resumesToWarn = 3
)

// errAbandoned ends an upload that is not waited for any longer. A sender who is still there starts again.
var errAbandoned = rpc.Errorf(rpc.ErrUnavailable, "the upload was given up")

// uploads are those that may be resumed. The zero value is ready to use.
type uploads struct {
	mu    sync.Mutex
	byKey map[uploadKey]*partialUpload
	// broken has those that no stream feeds.
	broken map[*partialUpload]struct{}
}

type uploadKey struct {
	job            *store.Job
	name           string
	number, length uint64
}

type partialUpload struct {
	key  uploadKey
	pipe *io.PipeWriter
	// done is closed once the store has the blob, or err is set.
	done chan struct{}
	err  error
	// turn counts the streams that have fed it. The mu of uploads guards it.
	turn int

	// feeding guards the rest. A stream that the driver has not yet seen to break may still have pieces to give.
	feeding  sync.Mutex
	feeder   int
	received uint64
}

func keyOf(job *store.Job, header *messages.BlobChunk) uploadKey {
	return uploadKey{job, header.Name, header.Upload, header.Length}
}

// resume returns the upload, if there is one, and the turn of the stream that takes it over.
func (u *uploads) resume(key uploadKey) (*partialUpload, int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	p := u.byKey[key]
	if p == nil {
		return nil, 0
	}
	delete(u.broken, p)
	p.turn++
	return p, p.turn
}

// begin starts an upload, whose first stream has turn 0.
func (u *uploads) begin(key uploadKey) *partialUpload {
	reader, writer := io.Pipe()
	p := &partialUpload{key: key, pipe: writer, done: make(chan struct{})}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.byKey == nil {
		u.byKey, u.broken = map[uploadKey]*partialUpload{}, map[*partialUpload]struct{}{}
	}
	u.byKey[key] = p
	go func() {
		p.err = key.job.PutBlob(key.name, reader)
		_ = reader.Close()
		u.mu.Lock()
		defer u.mu.Unlock()
		if u.byKey[key] == p {
			delete(u.byKey, key)
		}
		delete(u.broken, p)
		close(p.done)
	}()
	return p
}

// feed tells a stream where to go on, and passes its pieces to the store.
func (u *uploads) feed(p *partialUpload, turn int, stream putStream) error {
	offset := p.takeOver(turn)
	err := stream.Send(&messages.BlobReply{Offset: offset})
	for err == nil && offset < p.key.length {
		var chunk *messages.BlobChunk
		if chunk, err = stream.Recv(); err != nil {
			break
		}
		if offset += uint64(len(chunk.Data)); offset > p.key.length {
			_ = p.pipe.CloseWithError(errTooLong)
		}
		switch err := p.write(turn, chunk.Data); {
		case errors.Is(err, errAbandoned):
			return err
		case err != nil: // the store has stopped reading, and says why
			<-p.done
			return p.err
		}
	}
	if err != nil {
		u.suspend(p, turn)
		return err
	}
	_ = p.pipe.Close()
	<-p.done
	return p.err
}

func (p *partialUpload) takeOver(turn int) (offset uint64) {
	p.feeding.Lock()
	defer p.feeding.Unlock()
	p.feeder = max(p.feeder, turn)
	return p.received
}

func (p *partialUpload) write(turn int, piece []byte) error {
	p.feeding.Lock()
	defer p.feeding.Unlock()
	if turn != p.feeder {
		return errAbandoned
	}
	n, err := p.pipe.Write(piece)
	p.received += uint64(n)
	return err
}

// suspend lets an upload whose stream has broken wait for the next, unless that has come already.
func (u *uploads) suspend(p *partialUpload, turn int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	switch {
	case p.turn != turn:
	case u.byKey[p.key] != p || len(u.broken) >= maxBroken:
		u.abandon(p)
	default:
		u.broken[p] = struct{}{}
		go u.expire(p, turn)
	}
}

// expire abandons a broken upload in the end, or as soon as its job has ended or has the blob from elsewhere.
func (u *uploads) expire(p *partialUpload, turn int) {
	for waited, waiting := time.Duration(0), true; waiting; waited += brokenCheck {
		select {
		case <-p.done:
			return
		case <-time.After(brokenCheck):
		}
		held, err := p.key.job.LinkBlob(p.key.name)
		u.mu.Lock()
		if waiting = p.turn == turn; waiting && (held || err != nil && !store.Passing(err) || waited >= resumeWithin) {
			u.abandon(p)
		}
		u.mu.Unlock()
	}
}

// abandon needs mu.
func (u *uploads) abandon(p *partialUpload) {
	if u.byKey[p.key] == p {
		delete(u.byKey, p.key)
	}
	delete(u.broken, p)
	_ = p.pipe.CloseWithError(errAbandoned)
}

// abandonBroken frees the room of all broken uploads, whose senders may be gone, and reports whether there were any.
func (u *uploads) abandonBroken() bool {
	var ending []*partialUpload
	u.mu.Lock()
	for p := range u.broken {
		u.abandon(p)
		ending = append(ending, p)
	}
	u.mu.Unlock()
	for _, p := range ending {
		<-p.done
	}
	return len(ending) > 0
}
