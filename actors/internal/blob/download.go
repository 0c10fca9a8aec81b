package blob

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// Download copies a blob from offset on. After a lost connection it goes on where it was.
func (r Remote) Download(ctx context.Context, name string, offset uint64, to io.Writer) error {
	r.Waiting = nil
	t := transfer{Remote: r, what: fmt.Sprintf("the download of %q", name), offset: offset}
	return t.persist(ctx, func(ctx context.Context) error {
		stream, err := rpc.Open(ctx, r.Conn, api.GetBlob)
		if t.connected = err == nil; err != nil {
			return err
		}
		_ = stream.Send(&messages.BlobChunk{Job: r.Job, Name: name, Offset: t.offset, PieceBytes: t.pieceBytes()})
		for {
			piece, err := stream.Recv()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			if _, err := to.Write(piece.Data); err != nil {
				return err
			}
			t.offset += uint64(len(piece.Data))
		}
	})
}

// Part is a blob from an offset to its end.
type Part struct {
	Name string
	// Length is that of the whole blob.
	Offset, Length uint64
}

// Size is the number of bytes in the part.
func (p Part) Size() int64 { return int64(p.Length - p.Offset) }

// Batches splits parts, in order, into those that travel together. A large one is alone.
func Batches(parts []Part) iter.Seq[[]Part] {
	return func(yield func([]Part) bool) {
		for len(parts) > 0 {
			var room batchRoom
			count := 0
			for count < len(parts) && parts[count].Size() <= ChunkBytes && room.take(parts[count].Size()) {
				count++
			}
			if count = max(count, 1); !yield(parts[:count]) {
				return
			}
			parts = parts[count:]
		}
	}
}

// Fetch reads one of Batches into memory. If the parts do not get through together, they come one by one.
func (r Remote) Fetch(ctx context.Context, parts []Part) ([][]byte, error) {
	contents := make([][]byte, len(parts))
	if len(parts) > 1 && r.getTogether(ctx, parts, contents) {
		return contents, nil
	}
	each, ctx := errgroup.WithContext(ctx)
	each.SetLimit(sideBySide)
	for i, part := range parts {
		each.Go(func() error {
			content := bytes.NewBuffer(make([]byte, 0, part.Size()))
			err := r.Download(ctx, part.Name, part.Offset, content)
			contents[i] = content.Bytes()
			return err
		})
	}
	return contents, each.Wait()
}

func (r Remote) getTogether(ctx context.Context, parts []Part, contents [][]byte) bool {
	request := &messages.BlobBatch{Job: r.Job, Blobs: make([]messages.BatchedBlob, len(parts))}
	for i, part := range parts {
		request.Blobs[i] = messages.BatchedBlob{Name: part.Name, Offset: part.Offset, Length: part.Length}
	}
	reply, err := rpc.Call(ctx, r.Conn, api.GetBlobs, request)
	if err != nil || len(reply.Blobs) != len(parts) {
		return false
	}
	for i := range reply.Blobs {
		contents[i] = reply.Blobs[i].Data
	}
	return true
}
