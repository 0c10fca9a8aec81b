// Package journal does the DriverActor's waiting for it: it performs the reads and writes that the
// control asks of the store, and answers with events. It decides nothing, and never alters a write.
//
// Queues and the package's functions are synchronous, so that a simulation can run them on virtual
// time. A Journal runs them on goroutines.
package journal

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/retry"
)

const (
	// syncInterval is how long results gather for one fsync. Only executors' memory waits for it.
	syncInterval = 150 * time.Millisecond
	// interimDelay is how long the write of an interim batch waits for others.
	interimDelay = 2 * time.Millisecond
	// checkInterval is the time between looks at the store's room, and between tries of stalled jobs.
	checkInterval = 100 * time.Millisecond
	// expiryInterval is the time between searches for jobs that have expired.
	expiryInterval = 5 * time.Second
)

var syncPauses = retry.Pauses{First: 20 * time.Millisecond, Longest: checkInterval}

// Journal stands between one DriverActor and its store.
type Journal struct {
	store *store.Store
	post  func(event any)

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	// These wake the writer and the syncer.
	toWrite, dirty, urgent chan struct{}

	mu      sync.Mutex
	batches []*control.Batch
	written control.Synced
	// full and unsyncable are the two reasons for a control.StoreStalled.
	full, unsyncable string
}

// Start begins serving. post delivers an event to the actor.
func Start(s *store.Store, post func(event any)) *Journal {
	j := &Journal{store: s, post: post, toWrite: make(chan struct{}, 1), dirty: make(chan struct{}, 1), urgent: make(chan struct{}, 1)}
	j.ctx, j.cancel = context.WithCancel(context.Background())
	j.workers.Go(j.writeLoop)
	j.workers.Go(j.syncLoop)
	j.workers.Go(j.expiryLoop)
	return j
}

// Close writes what it was given, if it can, and stops. Perform must not follow.
func (j *Journal) Close() {
	j.cancel()
	j.workers.Wait()
}

// Perform starts on the store's part of a Ready. It does not wait.
func (j *Journal) Perform(ready *control.Ready) {
	if ready.Batch != nil {
		j.mu.Lock()
		j.batches = append(j.batches, ready.Batch)
		first := len(j.batches) == 1
		j.mu.Unlock()
		if !ready.Batch.Interim {
			wake(j.toWrite)
		} else if first {
			time.AfterFunc(interimDelay, func() { wake(j.toWrite) })
		}
	}
	for _, load := range ready.Loads {
		j.workers.Go(func() { j.post(Load(j.store, load)) })
	}
	for _, id := range ready.Lookups {
		j.workers.Go(func() { j.post(LookUp(j.store, id)) })
	}
	for _, reopen := range ready.Reopens {
		j.workers.Go(func() { j.post(Reopen(j.store, reopen, j.post)) })
	}
	for _, removal := range ready.Removals {
		j.workers.Go(func() { j.post(Remove(j.store, removal, time.Now())) })
	}
}

func wake(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (j *Journal) writeLoop() {
	queues, check := NewQueues(j.store, j.post), time.NewTicker(checkInterval)
	defer check.Stop()
	for open := true; open; {
		wrote, urgent := false, false
		select {
		case <-j.toWrite:
		case <-check.C:
			wrote = queues.Retry()
			j.setStall(&j.full, j.store.Full())
		case <-j.ctx.Done():
			open = false
		}
		j.mu.Lock()
		batches := j.batches
		j.batches = nil
		j.mu.Unlock()
		for _, batch := range batches {
			queues.Write(batch)
			wrote, urgent = true, urgent || batch.Urgent
		}
		if !wrote {
			continue
		}
		j.mu.Lock()
		j.written = queues.Written()
		j.mu.Unlock()
		if wake(j.dirty); urgent {
			wake(j.urgent)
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
		case <-j.urgent:
		case <-j.ctx.Done():
			return
		}
		j.mu.Lock()
		synced, began := j.written, time.Now()
		j.mu.Unlock()
		err := syncPauses.While(j.ctx, func(error) bool { return true }, func() error {
			err := j.store.Sync()
			j.setStall(&j.unsyncable, err)
			return err
		})
		if err == nil {
			synced.Took = time.Since(began)
			j.post(synced)
			j.store.Prepare()
		}
	}
}

// setStall sets one of the reasons for which the whole store stalls, and tells the control of a change.
func (j *Journal) setStall(reason *string, cause error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if text := complaint(cause); text != *reason {
		*reason = text
		j.post(control.StoreStalled{Reason: cmp.Or(j.unsyncable, j.full)})
	}
}

func (j *Journal) expiryLoop() {
	ticker := time.NewTicker(expiryInterval)
	defer ticker.Stop()
	for {
		select {
		case now := <-ticker.C:
			if expired := Expired(j.store, now); len(expired.Jobs) > 0 {
				j.post(expired)
			}
		case <-j.ctx.Done():
			return
		}
	}
}
