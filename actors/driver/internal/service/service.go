// Package service answers the calls of clients and executors beside the DriverActor. It turns them
// into events for the control, which decides, and streams bulk data to and from the store, which
// stays out of the actor's mailbox that way. It does all the waiting that the calls need.
package service

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/usage"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/retry"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// Config is what a Service needs.
type Config struct {
	Store *store.Store
	Usage *usage.Ledger
	// Tell sends the DriverActor an event of package control, or a Question. It keeps the order of calls.
	Tell func(event any)
	// Reach dials an executor back.
	Reach func(ctx context.Context, address string) error
	Log   zerolog.Logger
}

// Service serves the calls of package api.
type Service struct {
	Config
	mux rpc.Mux
	// creating is held from the making of a job until the control has been told of it, so that no
	// other submitter's event for the job can come first.
	creating sync.Mutex
	watchers watchers
	uploads  uploads
}

// New returns a service that is ready to serve.
func New(cfg Config) *Service {
	s := &Service{Config: cfg}
	s.mux.Log = cfg.Log
	rpc.HandleUnary(&s.mux, api.Hello, s.hello)
	rpc.HandleStream(&s.mux, api.Submit, s.submit)
	rpc.HandlePooled(&s.mux, api.Run, s.run)
	handleJob(s, api.Results, func(r *messages.ResultsRequest) *messages.JobRef { return &r.Job }, s.results)
	rpc.HandleStream(&s.mux, api.Live, s.live)
	blobsJob := func(header *messages.BlobChunk) *messages.JobRef { return &header.Job }
	handleJob(s, api.PutBlob, blobsJob, s.putBlob)
	handleJob(s, api.RelayBlob, blobsJob, s.relayBlob)
	handleJob(s, api.GetBlob, blobsJob, s.getBlob)
	rpc.HandleUnary(&s.mux, api.PutBlobs, s.putBlobs)
	rpc.HandleUnary(&s.mux, api.GetBlobs, s.getBlobs)
	handleJob(s, api.Values, func(r *messages.ValuesRequest) *messages.JobRef { return &r.Job }, s.values)
	handleJob(s, api.Export, func(r *messages.ExportRequest) *messages.JobRef { return &r.Job }, s.export)
	rpc.HandleUnary(&s.mux, api.Job, s.Job)
	rpc.HandleUnary(&s.mux, api.Spec, s.spec)
	rpc.HandleUnary(&s.mux, api.Followers, s.followers)
	rpc.HandleUnary(&s.mux, api.Wait, s.wait)
	rpc.HandleUnary(&s.mux, api.Why, s.Why)
	rpc.HandleUnary(&s.mux, api.Jobs, s.Jobs)
	rpc.HandleUnary(&s.mux, api.Tasks, s.Tasks)
	rpc.HandleUnary(&s.mux, api.Executors, s.executors)
	rpc.HandleUnary(&s.mux, api.Pools, s.pools)
	rpc.HandleStream(&s.mux, api.Usage, s.usage)
	rpc.HandleUnary(&s.mux, api.Cancel, s.cancel)
	rpc.HandleUnary(&s.mux, api.Retry, s.retry)
	rpc.HandleUnary(&s.mux, api.Change, s.change)
	rpc.HandleUnary(&s.mux, api.Free, s.free)
	rpc.HandleUnary(&s.mux, api.Cancelled, s.cancelled)
	rpc.HandleUnary(&s.mux, api.Remove, s.remove)
	rpc.HandleUnary(&s.mux, api.Drain, s.drain)
	rpc.HandleUnary(&s.mux, api.Inspect, s.inspect)
	rpc.HandleUnary(&s.mux, api.Table, s.table)
	handleJob(s, api.Rows, func(r *messages.RowsRequest) *messages.JobRef { return &r.Job }, s.rows)
	return s
}

// handleJob serves a stream whose first request names a job.
func handleJob[Req, Resp any](s *Service, method rpc.Method[Req, Resp], ref func(*Req) *messages.JobRef,
	serve func(context.Context, rpc.ServerStream[Req, Resp], *Req, *store.Job) error,
) {
	rpc.HandleStream(&s.mux, method, func(ctx context.Context, stream rpc.ServerStream[Req, Resp]) error {
		first, err := stream.Recv()
		if err != nil {
			return err
		}
		job, err := s.Find(ref(first))
		if err != nil {
			return err
		}
		return serve(ctx, stream, first, job)
	})
}

// Mux holds the handlers.
func (s *Service) Mux() *rpc.Mux { return &s.mux }

func (s *Service) hello(ctx context.Context, request *messages.HelloRequest) (*messages.HelloReply, error) {
	if request.DialBack != "" {
		if err := s.Reach(ctx, request.DialBack); errors.Is(err, rpc.ErrUnavailable) {
			return nil, err
		} else if err != nil {
			return nil, rpc.Errorf(rpc.ErrRefused, "%v", err)
		}
	}
	return &messages.HelloReply{Features: api.DriverFeatures}, nil
}

// coded gives an error of the store the code that tells a caller what to do.
func coded(err error) error {
	switch {
	case errors.Is(err, store.ErrClosed):
		return rpc.Errorf(rpc.ErrUnavailable, "the driver is stopping")
	case store.Passing(err):
		return rpc.Errorf(rpc.ErrUnavailable, "the driver cannot use its state just now: %v", err)
	case errors.Is(err, store.ErrRemoved), errors.Is(err, store.ErrNoBlob), errors.Is(err, store.ErrNoTask):
		return rpc.Errorf(rpc.ErrNotFound, "%v", err)
	case errors.Is(err, store.ErrFull), errors.Is(err, store.ErrRunning), errors.Is(err, store.ErrEnded):
		return rpc.Errorf(rpc.ErrRefused, "%v", err)
	}
	return err
}

func invalid(format string, args ...any) error { return rpc.Errorf(rpc.ErrInvalid, format, args...) }

var storePauses = retry.Pauses{First: 10 * time.Millisecond, Longest: 100 * time.Millisecond}

// mustWait reports whether a write may succeed later, once there is room or a shortage has passed.
func mustWait(err error) bool {
	return errors.Is(err, store.ErrFull) || store.Passing(err) || errors.Is(err, rpc.ErrUnavailable)
}

// sync returns once all that was written so far is on disk.
func (s *Service) sync(ctx context.Context) error {
	return storePauses.While(ctx, mustWait, s.Store.Sync)
}
