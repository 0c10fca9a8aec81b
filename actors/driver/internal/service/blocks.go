package service

import (
	"bytes"
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/messages"
)

// A small block of --pipe arrives inside its task. That is fast, but a log never shrinks, so the
// block could not be deleted. Once a job's log has taken a part of the room, its blocks become blobs.

const (
	inlineOneIn = 16
	// A block smaller than this is not worth a file: its task's records are nearly as large.
	smallestSpilled = 512
	// parallelSpills lets the file system commit several blobs together.
	parallelSpills = 16
)

// spillBlocks returns the tasks of a chunk that the job lacks, after storing their blocks as blobs
// if it is time to. It may be repeated.
func (s *Service) spillBlocks(ctx context.Context, job *store.Job, chunk *messages.TaskChunk) (*messages.TaskChunk, error) {
	have := job.Summary()
	roomy := have.LogBytes+uint64(len(chunk.Inputs)) <= job.Room().Bytes/inlineOneIn
	if roomy || chunk.Validate() != nil || chunk.First > have.Tasks || chunk.Next() <= have.Tasks { // appending judges these
		return chunk, nil
	}
	chunk = chunk.From(have.Tasks)
	spilled, blocks := &messages.TaskChunk{First: chunk.First}, map[string][]byte{}
	upload := control.Upload{}
	for i := range chunk.Len() {
		var input messages.TaskInput
		if input.Unmarshal(chunk.Input(i)) != nil {
			return chunk, nil // its executor fails a garbled task
		}
		if size := input.Data.Len(); size >= smallestSpilled && input.Data.Blob == "" {
			name := fmt.Sprint("block-", spilled.Next())
			blocks[name], input.Data = input.Data.Inline, &messages.Data{Blob: name, BlobSize: size}
			upload.Blocks, upload.Bytes = upload.Blocks+1, upload.Bytes+size
		}
		spilled.Add(&input)
	}
	if len(blocks) == 0 {
		return chunk, nil
	}
	if err := s.admit(ctx, job, upload); err != nil {
		return nil, err
	}
	var puts errgroup.Group
	puts.SetLimit(parallelSpills)
	for name, block := range blocks {
		puts.Go(func() error { return job.PutBlob(name, bytes.NewReader(block)) })
	}
	return spilled, puts.Wait()
}
