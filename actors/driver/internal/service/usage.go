package service

import (
	"context"
	"slices"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/usage"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// usageRows keeps each piece of a report small, however many jobs there are.
const usageRows = 256

func (s *Service) usage(ctx context.Context, stream rpc.ServerStream[messages.UsageRequest, messages.UsageReport]) error {
	request, err := stream.Recv()
	if err != nil {
		return err
	}
	report, err := s.UsageReport(ctx, request)
	if err != nil {
		return err
	}
	for rows := range slices.Chunk(report.Rows, usageRows) {
		if err := stream.Send(&messages.UsageReport{Rows: rows}); err != nil {
			return err
		}
	}
	return stream.Send(&messages.UsageReport{Warnings: report.Warnings})
}

// UsageReport says what attempts have held of the cluster.
func (s *Service) UsageReport(ctx context.Context, request *messages.UsageRequest) (*messages.UsageReport, error) {
	query := usage.Query{By: usage.Grouping(request.By)}
	switch {
	case s.Usage == nil:
		return nil, rpc.Errorf(rpc.ErrRefused, "a local run keeps no account of usage; ask a driver")
	case !slices.Contains([]usage.Grouping{usage.ByUser, usage.ByPool, usage.ByJob}, query.By):
		return nil, invalid("usage cannot be listed by %q; use user, pool or job", request.By)
	case request.Since != nil:
		query.Since = *request.Since
	}
	report, err := s.Usage.Report(ctx, query, func() ([]control.Holder, error) { return Ask(ctx, s, (*control.Control).Holders) })
	return report, coded(err)
}
