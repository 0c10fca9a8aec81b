// Package service answers clients and executors beside the DriverActor. It does all the waiting
// on disks and networks that their calls need.
package service

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

// expiryInterval is the time between searches for jobs that have expired.
const expiryInterval = 5 * time.Second

// Backend is the DriverActor as the service sees it. Jobs are named by their store.Job.Run.
type Backend interface {
	// Open starts scheduling a job's current run.
	Open(*store.Job)
	Cancel(run uint64, reason string, kill bool)
	// Watch changes the number of clients that follow the output of running tasks.
	Watch(run uint64, change int)
	// Stall pauses launches for a moment, because a write has failed.
	Stall(cause error)
	// Reach dials an executor back.
	Reach(ctx context.Context, address string) error

	// Misfit says why no executor could run a job with so many tasks, or is empty.
	Misfit(ctx context.Context, run uint64, tasks int) (string, error)
	Running(ctx context.Context, runs []uint64) ([]uint64, error)
	RunningTasks(ctx context.Context, run uint64) ([]RunningTask, error)
	Why(ctx context.Context, run uint64) ([]messages.WaitReason, error)
	Executors(ctx context.Context) ([]messages.ExecutorStatus, error)
	Pools(ctx context.Context) ([]messages.PoolStatus, error)
	Drain(ctx context.Context, idOrHost string) ([]messages.ExecutorStatus, error)
}

// RunningTask is an attempt that has started and not ended.
type RunningTask struct {
	Index                    uint64
	Input                    []byte
	Attempt                  int32
	Host, Executor, Locality string
	Speculative              bool
	Elapsed                  time.Duration
}

// Config is what a Service needs.
type Config struct {
	Store   *store.Store
	Backend Backend
	// AbandonAfter is how long a job waits for the rest of its input once its submitter has gone.
	AbandonAfter time.Duration
	Log          zerolog.Logger
}

// Service serves the calls of package api.
type Service struct {
	Config
	mux    rpc.Mux
	closed chan struct{}
	// changing orders the calls that open or remove a job.
	changing   sync.Mutex
	submitters submitters
	watchers   watchers
}

// New returns a service that holds back changes until Start.
func New(cfg Config) *Service {
	s := &Service{Config: cfg, closed: make(chan struct{})}
	s.mux.Log = cfg.Log
	s.changing.Lock()
	rpc.HandleUnary(&s.mux, api.Hello, s.hello)
	rpc.HandleStream(&s.mux, api.Submit, s.submit)
	rpc.HandleLine(&s.mux, api.Run, s.run)
	handleJob(s, api.Results, func(r *messages.ResultsRequest) *messages.JobRef { return &r.Job }, s.results)
	rpc.HandleStream(&s.mux, api.Live, s.live)
	blobsJob := func(header *messages.BlobChunk) *messages.JobRef { return &header.Job }
	handleJob(s, api.PutBlob, blobsJob, s.putBlob)
	handleJob(s, api.GetBlob, blobsJob, s.getBlob)
	handleJob(s, api.Export, func(r *messages.ExportRequest) *messages.JobRef { return &r.Job }, s.export)
	rpc.HandleUnary(&s.mux, api.Job, s.Job)
	rpc.HandleUnary(&s.mux, api.Wait, s.wait)
	rpc.HandleUnary(&s.mux, api.Why, s.Why)
	rpc.HandleUnary(&s.mux, api.Jobs, s.Jobs)
	rpc.HandleUnary(&s.mux, api.Tasks, s.Tasks)
	rpc.HandleUnary(&s.mux, api.Executors, s.executors)
	rpc.HandleUnary(&s.mux, api.Pools, s.pools)
	rpc.HandleUnary(&s.mux, api.Cancel, s.cancel)
	rpc.HandleUnary(&s.mux, api.Retry, s.retry)
	rpc.HandleUnary(&s.mux, api.Remove, s.remove)
	rpc.HandleUnary(&s.mux, api.Drain, s.drain)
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

// Start is called once the backend has the store's unfinished jobs.
func (s *Service) Start() {
	for _, job := range s.Store.Unfinished() {
		s.attend(job)()
	}
	s.changing.Unlock()
	go s.expire()
}

// Close stops the service's timers.
func (s *Service) Close() {
	close(s.closed)
	s.submitters.stop()
}

func (s *Service) expire() {
	ticker := time.NewTicker(expiryInterval)
	defer ticker.Stop()
	for {
		select {
		case now := <-ticker.C:
			s.Store.Expire(now)
		case <-s.closed:
			return
		}
	}
}

func (s *Service) hello(ctx context.Context, request *messages.HelloRequest) (*messages.Empty, error) {
	if request.DialBack != "" {
		if err := s.Backend.Reach(ctx, request.DialBack); err != nil {
			return nil, rpc.Errorf(rpc.ErrRefused, "%v", err)
		}
	}
	return new(messages.Empty), nil
}

// maxNamedIDs bounds the ids that the refusal of an ambiguous name lists.
const maxNamedIDs = 10

// Find resolves a reference to a job.
func (s *Service) Find(ref *messages.JobRef) (*store.Job, error) {
	var job *store.Job
	id, notNumber := strconv.ParseUint(ref.Text, 10, 64)
	switch {
	case ref.Key != "":
		if job = s.Store.JobByKey(ref.Key); job == nil {
			return nil, rpc.Errorf(rpc.ErrNotFound, "the driver no longer has this job: it was removed, or the driver has another state folder")
		}
		return job, nil
	case ref.ID != 0 || notNumber == nil:
		if job = s.Store.Job(max(id, ref.ID)); job == nil {
			return nil, rpc.Errorf(rpc.ErrNotFound, "there is no job %d; `muster status` lists the jobs", max(id, ref.ID))
		}
		return job, nil
	}
	named := s.Store.JobsNamed(ref.Text)
	switch {
	case len(named) == 0 || ref.Text == "":
		return nil, rpc.Errorf(rpc.ErrNotFound, "there is no job named %q; `muster status` lists the jobs", ref.Text)
	case len(named) == 1:
		return named[0], nil
	}
	var ids []string
	for _, job := range named[max(0, len(named)-maxNamedIDs):] {
		ids = append(ids, strconv.FormatUint(job.ID(), 10))
	}
	return nil, rpc.Errorf(rpc.ErrRefused, "the name %q is ambiguous: %d jobs have it; use an id, such as %s", ref.Text, len(named), strings.Join(ids, ", "))
}

// coded gives an error of the store the code that tells a caller what to do.
func coded(err error) error {
	switch {
	case errors.Is(err, store.ErrClosed):
		return rpc.Errorf(rpc.ErrUnavailable, "the driver is stopping")
	case errors.Is(err, store.ErrRemoved), errors.Is(err, store.ErrNoBlob), errors.Is(err, store.ErrNoTask):
		return rpc.Errorf(rpc.ErrNotFound, "%v", err)
	case errors.Is(err, store.ErrFull), errors.Is(err, store.ErrRunning), errors.Is(err, store.ErrEnded):
		return rpc.Errorf(rpc.ErrRefused, "%v", err)
	}
	return err
}

// roomInterval is the time between tries of a write to a full store.
const roomInterval = 100 * time.Millisecond

// whenRoom repeats a write while the store is full.
func (s *Service) whenRoom(ctx context.Context, write func() error) error {
	for {
		err := write()
		if !errors.Is(err, store.ErrFull) {
			return err
		}
		s.Backend.Stall(err)
		select {
		case <-time.After(roomInterval):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
