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
	"github.com/muster/muster/actors/internal/store"
	"github.com/muster/muster/messages"
)

const (
	// syncInterval is how long results gather for one fsync. Only executors' memory waits for it.
	syncInterval = 50 * time.Millisecond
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
	j.mu.Lock()
	f := j.feeds[entry.Run]
	if entry.End != nil {
		delete(j.feeds, entry.Run)
	}
	j.mu.Unlock()
	if f == nil {
		return true
	}
	if len(entry.Results) > 0 {
		keepToOutputLimit(f.job, entry.Results)
		if !j.insist(func() error { return f.job.AppendResults(entry.Results) }) {
			return false
		}
		entry.Recycle()
	}
	if entry.End == nil {
		return true
	}
	defer f.cancel()
	return j.insist(func() error { return f.job.End(conclude(*entry.End, f.job.Summary())) })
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
		select {
		case <-time.After(retryInterval):
		case <-j.ctx.Done():
			return false
		}
	}
}

// Stall pauses launches for a moment, because a write has failed.
func (j *Journal) Stall(cause error) {
	reason := fmt.Sprintf("the driver cannot write its state: %v", cause)
	if errors.Is(cause, store.ErrFull) {
		reason = fmt.Sprintf("%v; free some disk space, or remove finished jobs with `muster rm`", cause)
	}
	j.post(commit.Stalled{Reason: reason})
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
		serial := j.written.Load()
		if j.insist(j.store.Sync) {
			j.post(commit.Synced{Serial: serial})
		}
	}
}
