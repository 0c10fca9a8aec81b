// Package journal does the DriverActor's waiting for it: it reads tasks from the store, writes
// results to it, and answers with messages.
package journal

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/actors/driver/internal/commit"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/messages"
)

const (
	// syncInterval is how long results gather for one fsync. Only executors' memory waits for it.
	syncInterval = 150 * time.Millisecond
	// retryInterval is the time between tries of a write that failed.
	retryInterval = 100 * time.Millisecond
)

// Journal stands between one DriverActor and its store.
type Journal struct {
	store *store.Store
	post  func(message any)

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup

	mu      sync.Mutex
	feeds   map[uint64]*feed
	batches []*commit.Batch

	written        atomic.Uint64
	toWrite, dirty chan struct{}
}

// Start begins serving. post delivers a message to the actor and must not block.
func Start(s *store.Store, post func(message any)) *Journal {
	j := &Journal{store: s, post: post, feeds: map[uint64]*feed{}, toWrite: make(chan struct{}, 1), dirty: make(chan struct{}, 1)}
	j.ctx, j.cancel = context.WithCancel(context.Background())
	j.workers.Go(j.writeLoop)
	j.workers.Go(j.syncLoop)
	j.workers.Go(j.roomLoop)
	return j
}

// Close writes what it was given, if it can, and stops.
func (j *Journal) Close() {
	j.cancel()
	j.workers.Wait()
}

func nudge(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Record queues a batch, which commit.Synced answers.
func (j *Journal) Record(batch *commit.Batch) {
	j.mu.Lock()
	j.batches = append(j.batches, batch)
	for _, entry := range batch.Entries {
		if f := j.feeds[entry.Run]; f != nil && entry.End != nil && entry.End.State == messages.JobCancelled {
			f.cancelled = entry.End
		}
	}
	j.mu.Unlock()
	nudge(j.toWrite)
}

func (j *Journal) writeLoop() {
	for open := true; open; {
		select {
		case <-j.toWrite:
		case <-j.ctx.Done():
			open = false
		}
		j.mu.Lock()
		batches := j.batches
		j.batches = nil
		j.mu.Unlock()
		for _, batch := range batches {
			for i := range batch.Entries {
				if !j.write(&batch.Entries[i]) {
					return
				}
			}
			j.written.Store(batch.Serial)
			nudge(j.dirty)
		}
	}
}

// write reports false if the journal was closed while the entry could not be written.
func (j *Journal) write(entry *commit.Entry) bool {
	f := j.feed(entry.Run)
	if f == nil {
		return true
	}
	// A run whose cancellation has overtaken its results may have been retried since.
	whileCurrent := func(write func() error) bool {
		return j.insist(func() error {
			if f.job.Run() != entry.Run {
				return nil
			}
			return write()
		})
	}
	if len(entry.Results) > 0 {
		keepToOutputLimit(f.job, entry.Results)
		if !whileCurrent(func() error { return f.job.AppendResults(entry.Results) }) {
			return false
		}
		entry.Recycle()
	}
	if entry.End == nil {
		return true
	}
	defer func() {
		f.cancel()
		j.mu.Lock()
		defer j.mu.Unlock()
		delete(j.feeds, entry.Run)
	}()
	return whileCurrent(func() error { return f.job.End(conclude(*entry.End, f.job.Summary())) })
}

// conclude decides the state of a job all of whose tasks have a result.
func conclude(end messages.JobEnd, summary store.Summary) messages.JobEnd {
	switch {
	case end.State != messages.JobRunning:
	case summary.Broken != "":
		end = messages.JobEnd{State: messages.JobFailed, Broken: true, Reason: summary.Broken}
	case summary.Failed > 0:
		end.State = messages.JobFailed
	default:
		end.State = messages.JobSucceeded
	}
	return end
}

// keepToOutputLimit fails the tasks whose output the job has no room for: cut output is no success.
func keepToOutputLimit(job *store.Job, results []messages.TaskResult) {
	room := job.OutputRoom()
	for i := range results {
		o := &results[i].Outcome
		size := o.Stdout.Len() + o.Stderr.Len()
		for k := range o.Files {
			size += o.Files[k].Data.Len()
		}
		if size <= room {
			room -= size
			continue
		}
		job.DropBlobs(o)
		o.Stdout, o.Stderr, o.Files = nil, nil, nil
		if !results[i].Superseded {
			o.Cause, o.ExitCode, o.Error = messages.OutputTooLong, messages.NoExitCode, messages.JobOutputFull
		}
	}
}

// insist repeats a write until it works, and keeps launches paused meanwhile.
func (j *Journal) insist(write func() error) bool {
	for {
		err := write()
		if err == nil || errors.Is(err, store.ErrEnded) || errors.Is(err, store.ErrRemoved) {
			return true
		}
		j.Stall(err)
		j.endCancelled()
		select {
		case <-time.After(retryInterval):
		case <-j.ctx.Done():
			return false
		}
	}
}

// endCancelled lets cancellations overtake results that cannot be written, since removing the
// job may be the only way to make room. Tasks whose results are overtaken count as cancelled.
func (j *Journal) endCancelled() {
	ends := map[*store.Job]*messages.JobEnd{}
	j.mu.Lock()
	for run, f := range j.feeds {
		if f.cancelled != nil && f.job.Run() == run {
			ends[f.job] = f.cancelled
		}
	}
	j.mu.Unlock()
	for job, end := range ends {
		_ = job.End(*end) // if this fails too, the end is written in its turn
	}
}

// Stall pauses launches for a moment, because a write has failed.
func (j *Journal) Stall(cause error) {
	if !errors.Is(cause, store.ErrFull) {
		cause = fmt.Errorf("the driver cannot write its state: %w", cause)
	}
	j.post(commit.Stalled{Reason: cause.Error()})
}

// roomLoop pauses launches at the store's size limit, which still lets small results through.
func (j *Journal) roomLoop() {
	ticker := time.NewTicker(retryInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			if j.store.Room() == 0 {
				j.Stall(fmt.Errorf("%w: it has reached --max-state-size; remove finished jobs with `muster rm`", store.ErrFull))
			}
		case <-j.ctx.Done():
			return
		}
	}
}

func (j *Journal) syncLoop() {
	for {
		select {
		case <-j.dirty:
		case <-j.ctx.Done():
			return
		}
		select {
		case <-time.After(syncInterval):
		case <-j.ctx.Done():
			return
		}
		serial, began := j.written.Load(), time.Now()
		if j.insist(j.store.Sync) {
			j.post(commit.Synced{Serial: serial, Took: time.Since(began)})
			j.store.Prepare()
		}
	}
}
