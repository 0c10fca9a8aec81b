package service

import (
	"bytes"
	"context"
	"io"
	"slices"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/export"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/blob"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

type exportStream = rpc.ServerStream[messages.ExportRequest, messages.BlobChunk]

// Export writes a job's history in one of the formats of package export.
func (s *Service) Export(ctx context.Context, to io.Writer, job *store.Job, format string) error {
	executors, err := Ask(ctx, s, (*control.Control).Executors)
	if err != nil {
		return err
	}
	return coded(export.Write(ctx, to, format, job, executors))
}

func (s *Service) export(ctx context.Context, stream exportStream, request *messages.ExportRequest, job *store.Job) error {
	return s.Export(ctx, chunkWriter{stream}, job, request.Format)
}

type chunkWriter struct{ stream exportStream }

func (w chunkWriter) Write(p []byte) (written int, err error) {
	for piece := range slices.Chunk(p, blob.ChunkBytes) {
		if err := w.stream.Send(&messages.BlobChunk{Data: bytes.Clone(piece)}); err != nil {
			return written, err
		}
		written += len(piece)
	}
	return written, nil
}
