package service

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

const (
	// liveBacklog is how many pieces of live output may wait for one client.
	liveBacklog = 64
	// livePatience is how long a client that has fallen behind holds up an executor's live output.
	livePatience = time.Second
)

// follower waits for results and for live output at once.
type follower struct {
	request *messages.ResultsRequest
	job     *store.Job
	read    func() readBatch
	pieces  chan *messages.LiveOutput
	// reading is not nil while a read is under way.
	reading chan readBatch
	cursor  uint64
	release func()
	// lagging is set from a piece that was dropped until one is taken, and spares the wait for the others.
	lagging atomic.Bool
	// closed is nil on a cluster. A local run drops no piece before it closes, because the task's output
	// may only fit on the disk as it is printed.
	closed <-chan struct{}
}

func (s *Service) follow(ctx context.Context, job *store.Job, reader *store.Reader, request *messages.ResultsRequest) *follower {
	ctx, cancel := context.WithCancel(ctx)
	f := &follower{request: request, job: job, pieces: make(chan *messages.LiveOutput, liveBacklog), cursor: request.Cursor}
	if job.IsLocal() {
		f.closed = ctx.Done()
	}
	f.read = func() readBatch {
		batch, err := reader.Next(ctx, request.Follow)
		return readBatch{batch, err}
	}
	s.watchers.add(job.ID(), f)
	run := job.Run()
	s.Tell(control.Watch{Run: run, Change: 1})
	f.release = func() {
		cancel()
		s.Tell(control.Watch{Run: run, Change: -1})
		s.watchers.remove(job.ID(), f)
	}
	return f
}

func (f *follower) next() (*messages.ResultsReply, bool, error) {
	if f.reading == nil {
		reading := make(chan readBatch, 1)
		go func() { reading <- f.read() }()
		f.reading = reading
	}
	select {
	case batch := <-f.reading:
		f.reading, f.cursor = nil, batch.Cursor
		return selectResults(f.request, batch)
	case piece := <-f.pieces:
		reply := &messages.ResultsReply{Cursor: f.cursor, Live: []messages.LiveOutput{*piece}}
		for range len(f.pieces) {
			reply.Live = append(reply.Live, *<-f.pieces)
		}
		return reply, false, nil
	}
}

func (f *follower) offer(piece *messages.LiveOutput) {
	if piece.Run != 0 && !slices.Contains(f.job.Runs(), piece.Run) { // an executor of the first release does not say
		return
	}
	if r := f.request; r.Until != 0 && (piece.Index < r.Cursor || piece.Index >= r.Until) {
		return
	}
	if f.closed != nil {
		select {
		case f.pieces <- piece:
		case <-f.closed:
		}
		return
	}
	select {
	case f.pieces <- piece:
		f.lagging.Store(false)
		return
	default:
	}
	if !f.lagging.Load() {
		select {
		case f.pieces <- piece:
		case <-time.After(livePatience):
			f.lagging.Store(true)
		}
	}
}

func (f *follower) close() {
	if f.release(); f.reading != nil {
		<-f.reading
	}
}

// watchers holds the followers of each job. Its slices are replaced, never changed.
type watchers struct {
	mu    sync.Mutex
	byJob map[uint64][]*follower
}

func (w *watchers) add(job uint64, f *follower) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byJob == nil {
		w.byJob = map[uint64][]*follower{}
	}
	w.byJob[job] = append(slices.Clip(w.byJob[job]), f)
}

func (w *watchers) remove(job uint64, f *follower) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.byJob[job] = slices.DeleteFunc(slices.Clone(w.byJob[job]), func(other *follower) bool { return other == f }); len(w.byJob[job]) == 0 {
		delete(w.byJob, job)
	}
}

func (w *watchers) of(job uint64) []*follower {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.byJob[job]
}

// live passes an executor's live output on to whoever follows it.
func (s *Service) live(_ context.Context, stream rpc.ServerStream[messages.LiveOutput, messages.Empty]) error {
	for {
		piece, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, f := range s.watchers.of(piece.Job) {
			f.offer(piece)
		}
	}
}
