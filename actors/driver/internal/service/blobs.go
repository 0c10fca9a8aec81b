package service

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

type putStream = rpc.ServerStream[messages.BlobChunk, messages.BlobReply]

// putBlob first says whether it has the blob, and if not, says so again once it does.
func (s *Service) putBlob(_ context.Context, stream putStream, header *messages.BlobChunk, job *store.Job) error {
	err := s.receiveBlob(job, header, stream)
	if errors.Is(err, store.ErrFull) {
		s.Backend.Stall(err)
		return rpc.Errorf(rpc.ErrUnavailable, "%v", err)
	} else if err != nil {
		return coded(err)
	}
	return stream.Send(&messages.BlobReply{Stored: true})
}

func (s *Service) receiveBlob(job *store.Job, header *messages.BlobChunk, stream putStream) error {
	if held, err := job.LinkBlob(header.Name); held || err != nil {
		return err
	}
	// Executors name a job by its id and send output; submitters name it by its key and send input.
	if header.Job.ID != 0 && header.Length > job.OutputRoom() {
		return rpc.Errorf(rpc.ErrRefused, "%s", messages.JobOutputFull)
	}
	if header.Length > s.Store.SizeLimit() { // waiting for room would pause the cluster for ever
		return rpc.Errorf(rpc.ErrRefused, "more was sent at once than the driver may keep in all (--max-state-size); use files on a shared disk instead")
	}
	if header.Length > s.Store.Room() {
		return fmt.Errorf("%w: %d more bytes would pass --max-state-size; remove finished jobs with `muster rm`", store.ErrFull, header.Length)
	}
	if err := stream.Send(&messages.BlobReply{}); err != nil {
		return err
	}
	return job.PutBlob(header.Name, &blobReader{stream: stream, left: header.Length})
}

// blobReader reads exactly the length that was announced.
type blobReader struct {
	stream putStream
	piece  []byte
	left   uint64
}

func (r *blobReader) Read(b []byte) (int, error) {
	for len(r.piece) == 0 {
		if r.left == 0 {
			return 0, io.EOF
		}
		chunk, err := r.stream.Recv()
		if errors.Is(err, io.EOF) {
			return 0, io.ErrUnexpectedEOF
		} else if err != nil {
			return 0, err
		}
		if uint64(len(chunk.Data)) > r.left {
			return 0, invalid("a blob is longer than was announced")
		}
		r.piece, r.left = chunk.Data, r.left-uint64(len(chunk.Data))
	}
	n := copy(b, r.piece)
	r.piece = r.piece[n:]
	return n, nil
}

type getStream = rpc.ServerStream[messages.BlobChunk, messages.BlobChunk]

func (s *Service) getBlob(_ context.Context, stream getStream, header *messages.BlobChunk, job *store.Job) error {
	blob, err := job.OpenBlob(header.Name)
	if err != nil {
		return coded(err)
	}
	defer blob.Close()
	for offset := header.Offset; offset < uint64(blob.Size()); offset += api.ChunkBytes {
		piece := make([]byte, min(api.ChunkBytes, uint64(blob.Size())-offset))
		if n, err := blob.ReadAt(piece, int64(offset)); n < len(piece) {
			return err
		}
		if err := stream.Send(&messages.BlobChunk{Data: piece}); err != nil {
			return err
		}
	}
	return nil
}

// AdoptBlob makes a spool file a blob of a job. It takes the file, also when it fails.
func (s *Service) AdoptBlob(id uint64, name string, spool *os.File) error {
	job, err := s.Find(&messages.JobRef{ID: id})
	if err == nil {
		err = job.AdoptBlob(name, spool)
	}
	if err != nil {
		_ = spool.Close()
	}
	return err
}
