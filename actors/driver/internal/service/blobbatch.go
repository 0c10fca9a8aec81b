package service

import (
	"bytes"
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/blob"
	"github.com/muster/muster/messages"
)

// parallelPuts lets the file system commit several blobs together.
const parallelPuts = 8

// findForBatch refuses a batch that is past the bounds of package blob.
func (s *Service) findForBatch(batch *messages.BlobBatch) (*store.Job, error) {
	var total uint64
	for _, b := range batch.Blobs {
		if b.Offset > b.Length || len(b.Data) > 0 && uint64(len(b.Data)) != b.Length {
			return nil, invalid("the blob %.140q does not have the length that was announced", b.Name)
		}
		total += min(b.Length-b.Offset, blob.BatchBytes+1)
	}
	if total > blob.BatchBytes || len(batch.Blobs) > blob.BatchBlobs {
		return nil, invalid("a batch holds at most %d blobs and %d bytes", blob.BatchBlobs, blob.BatchBytes)
	}
	return s.Find(&batch.Job)
}

// putBlobs stores the blobs that come with their data, and says which of the others it needs.
func (s *Service) putBlobs(ctx context.Context, batch *messages.BlobBatch) (*messages.MissingBlobs, error) {
	job, err := s.findForBatch(batch)
	if err != nil {
		return nil, err
	}
	held := make([]bool, len(batch.Blobs))
	err = inParallel(len(held), func(i int) (err error) {
		held[i], err = job.LinkBlob(batch.Blobs[i].Name)
		return err
	})
	if err != nil {
		return nil, coded(err)
	}
	var whole []messages.BatchedBlob
	missing, upload := new(messages.MissingBlobs), control.Upload{Output: isOutput(&batch.Job)}
	for i, b := range batch.Blobs {
		switch {
		case held[i]:
			continue
		case uint64(len(b.Data)) == b.Length:
			whole = append(whole, b)
		default:
			missing.Places = append(missing.Places, uint32(i))
		}
		upload.Bytes += b.Length
	}
	if len(whole)+len(missing.Places) == 0 {
		return missing, nil
	}
	if err := s.admit(ctx, job, upload); err != nil {
		return nil, coded(err)
	}
	return missing, coded(inParallel(len(whole), func(i int) error { return job.PutBlob(whole[i].Name, bytes.NewReader(whole[i].Data)) }))
}

func inParallel(count int, do func(i int) error) error {
	if count == 1 {
		return do(0)
	}
	var group errgroup.Group
	group.SetLimit(parallelPuts)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

// getBlobs answers with the data of each blob, in order.
func (s *Service) getBlobs(_ context.Context, batch *messages.BlobBatch) (*messages.BlobBatch, error) {
	job, err := s.findForBatch(batch)
	if err != nil {
		return nil, err
	}
	reply := &messages.BlobBatch{Blobs: make([]messages.BatchedBlob, len(batch.Blobs))}
	for i := range batch.Blobs {
		if reply.Blobs[i].Data, err = readBatched(job, &batch.Blobs[i]); err != nil {
			return nil, coded(err)
		}
	}
	return reply, nil
}

func readBatched(job *store.Job, b *messages.BatchedBlob) ([]byte, error) {
	content, err := job.OpenBlob(b.Name)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	if uint64(content.Size()) != b.Length {
		return nil, invalid("the blob %q has %d bytes, not %d", b.Name, content.Size(), b.Length)
	}
	data := make([]byte, b.Length-b.Offset)
	if n, err := content.ReadAt(data, int64(b.Offset)); n < len(data) {
		return nil, err
	}
	return data, nil
}
