package blob

import (
	"context"
	"io"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/internal/shortage"
)

const (
	// flightBytes is about what a Sender has on its way at once, which is what a connection's window holds.
	// A batch or a large blob counts as at least BatchBytes and at most half, so 2 to 32 travel side by side.
	flightBytes = 16 << 20
	// gatherTime is how long a small blob waits for others.
	gatherTime = 2 * time.Millisecond
)

// Source is a blob to upload, from a file or from memory.
type Source struct {
	Header
	// Open, if set, is called when the blob's turn comes, so that those which wait hold no descriptor.
	Open    func() (*os.File, error)
	Content io.ReaderAt
}

// Receipt tells when an upload has ended, and how.
type Receipt struct {
	done chan struct{}
	err  error
}

// Wait returns nil once the driver has the blob. It returns soon after the Sender's context has ended.
func (r *Receipt) Wait() error {
	<-r.done
	return r.err
}

func (r *Receipt) finish(err error) {
	r.err = err
	close(r.done)
}

// Sender uploads many blobs at once. In a local run, where there is no round trip to save and a later blob
// could take the room that an earlier one waits for, it uploads each before Send returns.
type Sender struct {
	ctx    context.Context
	remote Remote
	flight *semaphore.Weighted
	// descriptors is held for reading by each open file.
	descriptors sync.RWMutex

	mu        sync.Mutex
	gathering *batch
}

type batch struct {
	room     batchRoom
	blobs    []smallBlob
	receipts []*Receipt
	timer    *time.Timer
}

// NewSender returns a Sender whose uploads end with ctx.
func (r Remote) NewSender(ctx context.Context) *Sender {
	return &Sender{ctx: ctx, remote: r, flight: semaphore.NewWeighted(flightBytes)}
}

// Send starts an upload. It waits while too much is on its way. Only one goroutine may call it.
func (s *Sender) Send(source Source) *Receipt {
	receipt := &Receipt{done: make(chan struct{})}
	upload := func() {
		receipt.finish(s.read(&source, func(content io.ReaderAt) error { return s.remote.stream(s.ctx, &source.Header, content) }))
	}
	switch {
	case rpc.IsInProcess(s.remote.Conn):
		upload()
	case s.remote.batches(&source.Header):
		if err := s.gather(&source, receipt); err != nil {
			receipt.finish(err)
		}
	default:
		weight := min(max(source.Size, BatchBytes), flightBytes/2)
		if err := s.flight.Acquire(s.ctx, weight); err != nil {
			receipt.finish(err)
			break
		}
		go func() {
			defer s.flight.Release(weight)
			upload()
		}()
	}
	return receipt
}

// read passes a source's content to use. If there is no descriptor for it, it tries again once no other is open.
func (s *Sender) read(source *Source, use func(io.ReaderAt) error) error {
	if source.Open == nil {
		return use(source.Content)
	}
	try := func(lock sync.Locker) error {
		lock.Lock()
		defer lock.Unlock()
		file, err := source.Open()
		if err != nil {
			return err
		}
		defer file.Close()
		return use(file)
	}
	if err := try(s.descriptors.RLocker()); !shortage.Is(err) {
		return err
	}
	return try(&s.descriptors)
}

// gather adds a small blob to the batch that leaves next.
func (s *Sender) gather(source *Source, receipt *Receipt) error {
	small := smallBlob{Header: source.Header}
	err := s.read(source, func(content io.ReaderAt) (err error) {
		small.data, err = readPiece(content, 0, uint64(source.Size))
		return err
	})
	for err == nil && !s.join(small, receipt) {
		s.Flush()
		if err = s.flight.Acquire(s.ctx, BatchBytes); err == nil {
			s.mu.Lock()
			s.gathering = &batch{timer: time.AfterFunc(gatherTime, s.Flush)}
			s.mu.Unlock()
		}
	}
	return err
}

func (s *Sender) join(small smallBlob, receipt *Receipt) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	b := s.gathering
	if b == nil || !b.room.take(small.Size) {
		return false
	}
	b.blobs, b.receipts = append(b.blobs, small), append(b.receipts, receipt)
	return true
}

// Flush sends the small blobs that wait for others.
func (s *Sender) Flush() {
	s.mu.Lock()
	b := s.gathering
	s.gathering = nil
	s.mu.Unlock()
	if b == nil {
		return
	}
	b.timer.Stop()
	go func() {
		defer s.flight.Release(BatchBytes)
		if len(b.blobs) > 0 {
			for i, err := range s.remote.uploadBatch(s.ctx, b.blobs) {
				b.receipts[i].finish(err)
			}
		}
	}()
}
