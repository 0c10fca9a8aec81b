// Package blob moves bulk data to and from the driver, in pieces and through outages.
package blob

import (
	"context"
	"errors"
	"io"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// ChunkBytes is the size of the pieces in which blobs travel.
const ChunkBytes = 256 << 10

// Upload stores the blob that header describes, unless the driver has it already. Each time that
// the driver cannot take it yet, as when it has no room, Upload calls waiting with the reason.
func Upload(ctx context.Context, conn rpc.Conn, header messages.BlobChunk, content io.ReaderAt, waiting func(reason error)) error {
	length := int64(header.Length)
	return api.Persist(ctx, func() (err error) {
		defer func() {
			if errors.Is(err, rpc.ErrUnavailable) {
				waiting(err)
			}
		}()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := rpc.Open(ctx, conn, api.PutBlob)
		if err != nil {
			return err
		}
		// A failed Send is explained by the Recv that follows it.
		_ = stream.Send(&header)
		if reply, err := stream.Recv(); err != nil || reply.Stored {
			return err
		}
		for offset := int64(0); offset < length; offset += ChunkBytes {
			piece := make([]byte, min(ChunkBytes, length-offset))
			if n, err := content.ReadAt(piece, offset); n < len(piece) {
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

// Download copies a job's blob from offset on. After a lost connection it goes on where it was.
func Download(ctx context.Context, conn rpc.Conn, job messages.JobRef, name string, offset uint64, to io.Writer) error {
	return api.Persist(ctx, func() error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := rpc.Open(ctx, conn, api.GetBlob)
		if err != nil {
			return err
		}
		_ = stream.Send(&messages.BlobChunk{Job: job, Name: name, Offset: offset})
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
			offset += uint64(len(piece.Data))
		}
	})
}
