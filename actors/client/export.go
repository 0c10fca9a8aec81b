package client

import (
	"context"
	"errors"
	"io"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// Export writes the job's ended attempts in a format: "trace" for Perfetto, "csv" for a spreadsheet,
// or "workload" for `muster simulate`. A local job remembers only its latest attempts.
func (j *Job) Export(ctx context.Context, to io.Writer, format string) error {
	stream, err := rpc.Open(ctx, j.client.conn, api.Export)
	if err != nil {
		return j.client.explain(err)
	}
	defer stream.Close()
	_ = stream.Send(&messages.ExportRequest{Job: j.ref, Format: format}) // Recv explains a failure
	for {
		piece, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return j.client.explain(err)
		}
		if _, err := to.Write(piece.Data); err != nil {
			return err
		}
	}
}
