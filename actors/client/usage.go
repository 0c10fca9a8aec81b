package client

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

type (
	// UsageReport has its rows with the most core hours first, and warnings if they may be too low.
	UsageReport = messages.UsageReport
	// UsageRow is the core, GPU and memory hours of one user, pool or job.
	UsageRow = messages.UsageRow
)

// Usage adds up what attempts have held of the cluster since a time, by "user", "pool" or "job".
// The zero time means all that the driver keeps, which includes removed jobs. Users' names are
// those that their clients gave; nothing checks them.
func (c *Client) Usage(ctx context.Context, since time.Time, by string) (UsageReport, error) {
	if c.IsLocal() {
		return UsageReport{}, errors.New("a local run keeps no account of usage; ask a driver")
	}
	if err := c.require(api.FeatureUsage, "usage"); err != nil {
		return UsageReport{}, err
	}
	stream, err := rpc.Open(ctx, c.conn, api.Usage)
	if err != nil {
		return UsageReport{}, c.explain(err)
	}
	defer stream.Close()
	request := &messages.UsageRequest{By: by}
	if since.After(time.Unix(0, 0)) {
		request.Since = &since
	}
	_ = stream.Send(request) // Recv explains a failure
	var report UsageReport
	for {
		piece, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return report, nil
		} else if err != nil {
			return UsageReport{}, c.explain(err)
		}
		report.Rows, report.Warnings = append(report.Rows, piece.Rows...), append(report.Warnings, piece.Warnings...)
	}
}
