package work

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/muster/muster/actors/executor/internal/runner"
	"github.com/muster/muster/actors/executor/internal/worker"
	"github.com/muster/muster/actors/internal/blob"
	"github.com/muster/muster/messages"
)

// Large values stream between the driver, files and the worker. None is ever whole in the executor's memory.

var errOverLimit = errors.New("its output is over the limit")

// copyCached writes a value that other calls may take too.
func (j *Job) copyCached(ctx context.Context, data *messages.Data, to io.Writer) error {
	if data.Blob == "" {
		_, err := to.Write(data.Inline)
		return err
	}
	download := func(to io.Writer) error { return j.blobs().Download(ctx, data.Blob, 0, to) }
	file, err := j.openCached(ctx, data, download)
	if err != nil {
		return download(to)
	}
	defer file.Close()
	return copyInBulk(to, file)
}

// copyInBulk is io.Copy with a buffer that makes system calls rare.
func copyInBulk(to io.Writer, from io.Reader) error {
	_, err := io.CopyBuffer(struct{ io.Writer }{to}, struct{ io.Reader }{from}, make([]byte, blob.ChunkBytes))
	return err
}

// pickledValue is a call's result or exception. The zero value is none.
type pickledValue struct {
	// At most one of these has it.
	inline  []byte
	cached  *os.File
	spooled *runner.Output
	size    int64
}

// receiveValue takes a reply's value off the worker. A large one goes straight into the cache, for the
// calls that take it, or else into a spool.
func (j *Job) receiveValue(ctx context.Context, a *Attempt, reply *worker.Reply, v *pickledValue) (err error) {
	switch v.size = reply.Size; {
	case j.outputLimit > 0 && uint64(v.size) > j.outputLimit:
		return errOverLimit
	case v.size <= messages.InlineBytes:
		v.inline = make([]byte, v.size)
		_, err = io.ReadFull(reply.Value, v.inline)
	default:
		data := &messages.Data{Blob: blobName(a, messages.ValueSuffix), BlobSize: uint64(v.size)}
		v.cached, err = j.openCached(ctx, data, func(to io.Writer) error { return copyInBulk(to, reply.Value) })
		if errors.Is(err, errNotCached) {
			v.spooled = new(runner.Output)
			err = copyInBulk(v.spooled, reply.Value)
		} else if err == nil {
			j.python.noteCached(data.Blob)
		}
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		v.close()
		return worker.ErrDied
	}
	return err
}

func (v *pickledValue) deliver(ctx context.Context, j *Job, a *Attempt) (*messages.Data, error) {
	switch {
	case v.cached != nil:
		return j.upload(ctx, blobName(a, messages.ValueSuffix), v.cached, v.size, a.owner.Delivering)
	case v.spooled != nil:
		return j.deliverStream(ctx, blobName(a, messages.ValueSuffix), v.spooled, v.spooled, a.owner.Delivering)
	case v.inline != nil:
		return &messages.Data{Inline: v.inline}, nil
	}
	return nil, nil
}

func (v *pickledValue) close() {
	if v.cached != nil {
		_ = v.cached.Close() // it has only been read since it was filled
	} else if v.spooled != nil {
		v.spooled.Close()
	}
	*v = pickledValue{}
}

func (p *pythonState) noteCached(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.cached == nil {
		p.cached = map[string]bool{}
	}
	p.cached[name] = true
}

// drop evicts the results of a job that has ended, which no task will take again.
func (c *Cache) drop(names map[string]bool) {
	for name := range names {
		c.mu.Lock()
		if entry := c.entries[name]; entry != nil {
			c.evict(entry)
		}
		c.mu.Unlock()
	}
}
