package service

import (
	"context"
	"errors"
	"io"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/messages"
)

// relayBlob stores the output of an attempt that still runs, and so has no length yet. It answers once when
// it is ready, and again when a piece with no data has ended the blob and all is stored.
func (s *Service) relayBlob(ctx context.Context, stream putStream, header *messages.BlobChunk, job *store.Job) error {
	if err := s.admit(ctx, job, control.Upload{Output: true, Bytes: 1}); err != nil {
		return err
	}
	if err := stream.Send(&messages.BlobReply{}); err != nil {
		return err
	}
	if err := job.PutBlob(header.Name, &relayReader{stream: stream, job: job}); errors.Is(err, store.ErrFull) {
		return invalid("%v", err) // the sender no longer has the start, so it cannot try again
	} else if err != nil {
		return coded(err)
	}
	return stream.Send(&messages.BlobReply{Stored: true})
}

type relayReader struct {
	stream putStream
	job    *store.Job
	piece  []byte
}

func (r *relayReader) Read(b []byte) (int, error) {
	if len(r.piece) == 0 {
		chunk, err := r.stream.Recv()
		switch {
		case errors.Is(err, io.EOF):
			return 0, io.ErrUnexpectedEOF
		case err != nil:
			return 0, err
		case len(chunk.Data) == 0:
			return 0, io.EOF
		}
		if err := r.job.Room().Check(uint64(len(chunk.Data))); err != nil {
			return 0, err
		}
		r.piece = chunk.Data
	}
	n := copy(b, r.piece)
	r.piece = r.piece[n:]
	return n, nil
}
