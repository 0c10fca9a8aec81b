package blob

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"math/rand/v2"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// Header describes a blob to upload.
type Header struct {
	Name string
	Size int64
	// Path is the file that it comes from, if any, for messages.
	Path string
	// Shared says that it is named by its content, so that the driver may well have it already.
	Shared bool
	// Block marks a block of --pipe, which the driver lets in by rules of their own. Paced is as in a BlobChunk.
	Block, Paced bool
}

// batches reports whether the blob can travel with others.
func (r Remote) batches(h *Header) bool {
	return h.Size <= ChunkBytes && !h.Block && !rpc.IsInProcess(r.Conn)
}

// Upload stores a blob, unless the driver has it already.
func (r Remote) Upload(ctx context.Context, h Header, content io.ReaderAt) error {
	if !r.batches(&h) {
		return r.stream(ctx, &h, content)
	}
	data, err := readPiece(content, 0, uint64(h.Size))
	if err != nil {
		return err
	}
	return r.uploadBatch(ctx, []smallBlob{{h, data}})[0]
}

func readPiece(content io.ReaderAt, offset, size uint64) ([]byte, error) {
	piece := make([]byte, size)
	if n, err := content.ReadAt(piece, int64(offset)); n < len(piece) {
		if err == io.EOF {
			return nil, fmt.Errorf("it shrank to %d bytes while it was being sent", offset+uint64(n))
		}
		return nil, err
	}
	return piece, nil
}

// stream uploads a blob in pieces. After a lost connection the driver says how many bytes it has.
func (r Remote) stream(ctx context.Context, h *Header, content io.ReaderAt) error {
	header := messages.BlobChunk{Job: r.Job, Name: h.Name, Length: uint64(h.Size), Paced: h.Paced}
	if !rpc.IsInProcess(r.Conn) {
		header.Upload = rand.Uint64() | 1
	}
	if r.TasksSent != nil {
		header.TasksSent = r.TasksSent()
	}
	t := transfer{Remote: r, what: fmt.Sprintf("the upload of %q", cmp.Or(h.Path, h.Name))}
	return t.persist(ctx, func(ctx context.Context) error {
		stream, err := rpc.Open(ctx, r.Conn, api.PutBlob)
		if t.connected = err == nil; err != nil {
			return err
		}
		_ = stream.Send(&header) // a failed Send is explained by the Recv that follows it
		reply, err := stream.Recv()
		if err != nil || reply.Stored {
			return err
		}
		t.offset = reply.Offset
		for offset := t.offset; offset < header.Length; offset += t.pieceBytes() {
			piece, err := readPiece(content, offset, min(t.pieceBytes(), header.Length-offset))
			if err != nil {
				return err
			}
			if stream.Send(&messages.BlobChunk{Data: piece}) != nil {
				break
			}
		}
		_, err = stream.Recv()
		return err
	})
}

type smallBlob struct {
	Header
	data []byte
}

// unaskedBytes is up to where sending blobs that the driver may have is quicker than asking whether it has.
const unaskedBytes = 64 << 10

// uploadBatch returns an error, or nil, for each blob. If they do not get through together, they go one by
// one, which waits for room, outlasts outages and tells which blob is at fault.
func (r Remote) uploadBatch(ctx context.Context, blobs []smallBlob) []error {
	failures := make([]error, len(blobs))
	if r.putTogether(ctx, blobs) == nil {
		return failures
	}
	var each errgroup.Group
	each.SetLimit(sideBySide)
	for i := range blobs {
		each.Go(func() error {
			failures[i] = r.stream(ctx, &blobs[i].Header, bytes.NewReader(blobs[i].data))
			return nil
		})
	}
	_ = each.Wait()
	return failures
}

func (r Remote) putTogether(ctx context.Context, blobs []smallBlob) error {
	var shared int64
	for i := range blobs {
		if blobs[i].Shared {
			shared += blobs[i].Size
		}
	}
	offer := &messages.BlobBatch{Job: r.Job, Blobs: make([]messages.BatchedBlob, len(blobs))}
	for i, b := range blobs {
		if offer.Blobs[i] = (messages.BatchedBlob{Name: b.Name, Length: uint64(b.Size)}); !b.Shared || shared <= unaskedBytes {
			offer.Blobs[i].Data = b.data
		}
	}
	missing, err := rpc.Call(ctx, r.Conn, api.PutBlobs, offer)
	if err != nil || len(missing.Places) == 0 {
		return err
	}
	rest := &messages.BlobBatch{Job: r.Job}
	for _, i := range missing.Places {
		if int(i) >= len(blobs) {
			return fmt.Errorf("the driver lacks blob %d of %d", i+1, len(blobs))
		}
		rest.Blobs = append(rest.Blobs, messages.BatchedBlob{Name: blobs[i].Name, Length: uint64(blobs[i].Size), Data: blobs[i].data})
	}
	_, err = rpc.Call(ctx, r.Conn, api.PutBlobs, rest)
	return err
}
