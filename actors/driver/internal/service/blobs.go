package service

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/blob"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

type putStream = rpc.ServerStream[messages.BlobChunk, messages.BlobReply]

// isOutput tells the sender of a blob by how it names the job: an executor by its id, and a submitter by its key.
func isOutput(job *messages.JobRef) bool { return job.ID != 0 }

// putBlob first says whether it has the blob, and if not, says so again once it does.
func (s *Service) putBlob(ctx context.Context, stream putStream, header *messages.BlobChunk, job *store.Job) error {
	upload := control.Upload{Output: isOutput(&header.Job), Bytes: header.Length, Paced: header.Paced, TasksSent: header.TasksSent}
	if !upload.Output && control.ReadsBlocks(job.Spec()) && !store.IsShared(header.Name) {
		upload.Blocks = 1
	}
	err := s.receiveBlob(ctx, job, header, upload, stream)
	if errors.Is(err, store.ErrFull) && upload.Output {
		if refusal := job.RefuseOutput(upload.Bytes); refusal != nil {
			return rpc.Errorf(rpc.ErrRefused, "%v", refusal)
		}
	}
	if errors.Is(err, store.ErrFull) { // others have taken the room meanwhile
		s.Tell(control.OutOfRoom{Job: idOf(job), Output: upload.Output, Reason: err.Error()})
		return rpc.Errorf(rpc.ErrUnavailable, "%v", err)
	} else if err != nil {
		return coded(err)
	}
	return stream.Send(&messages.BlobReply{Stored: true})
}

func (s *Service) receiveBlob(ctx context.Context, job *store.Job, header *messages.BlobChunk, upload control.Upload, stream putStream) error {
	if held, err := job.LinkBlob(header.Name); held || err != nil {
		return err
	}
	key := keyOf(job, header)
	if partial, turn := s.uploads.resume(key); partial != nil {
		if turn == resumesToWarn {
			s.Log.Warn().Uint64("job", job.ID()).Str("blob", header.Name).Msgf("an upload has broken off %d times, and goes on where it was", turn)
		}
		return s.uploads.feed(partial, turn, stream)
	}
	if err := s.admit(ctx, job, upload); err != nil {
		return err
	}
	if header.Upload != 0 {
		return s.uploads.feed(s.uploads.begin(key), 0, stream)
	}
	if err := stream.Send(&messages.BlobReply{}); err != nil {
		return err
	}
	return job.PutBlob(header.Name, &blobReader{stream: stream, left: upload.Bytes})
}

// admit tells the control how much room there is for an upload, and waits for its leave.
func (s *Service) admit(ctx context.Context, job *store.Job, upload control.Upload) error {
	var room store.Room
	measure := func() {
		if upload.Output {
			room = job.Room()
			upload.NoRoom = room.Check(upload.Bytes)
		} else {
			room, upload.NoRoom = job.InputRoom(upload.Bytes, upload.TasksSent)
		}
	}
	if measure(); upload.NoRoom != nil && s.uploads.abandonBroken() {
		measure()
	}
	upload.Job, upload.Room, upload.Capacity = idOf(job), room.Bytes, room.Capacity
	_, err := Request(ctx, s, func(caller control.Caller) control.Upload {
		upload.Caller = caller
		return upload
	})
	return err
}

var errTooLong = invalid("a blob is longer than was announced")

// blobReader reads exactly the length that was announced, from a sender that cannot resume.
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
			return 0, errTooLong
		}
		r.piece, r.left = chunk.Data, r.left-uint64(len(chunk.Data))
	}
	n := copy(b, r.piece)
	r.piece = r.piece[n:]
	return n, nil
}

type getStream = rpc.ServerStream[messages.BlobChunk, messages.BlobChunk]

func (s *Service) getBlob(_ context.Context, stream getStream, header *messages.BlobChunk, job *store.Job) error {
	content, err := job.OpenBlob(header.Name)
	if err != nil {
		return coded(err)
	}
	defer content.Close()
	size := min(max(cmp.Or(header.PieceBytes, blob.ChunkBytes), blob.SmallestChunk), blob.ChunkBytes)
	for offset := header.Offset; offset < uint64(content.Size()); offset += size {
		piece := make([]byte, min(size, uint64(content.Size())-offset))
		if n, err := content.ReadAt(piece, int64(offset)); n < len(piece) {
			return coded(err)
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

// HoldsBack reports whether a local job's task must wait for its reader to free temporary space.
func (s *Service) HoldsBack(id, index uint64) bool {
	job, err := s.Find(&messages.JobRef{ID: id})
	return err == nil && job.HoldsBack(index)
}
