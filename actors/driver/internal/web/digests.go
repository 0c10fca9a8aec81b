package web

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/service"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/web/digest"
	"github.com/muster/muster/messages"
)

const (
	keptDigests = 6
	// Reading attempts takes at most this share of one core, and far less while the driver is busy.
	calmShare, busyShare = 0.8, 0.01
	// burst is the longest span whose unused share may be spent at once.
	burst = time.Second
	// A graph's tasks are read in parts of this size.
	outlineTasks, outlineBytes = 8 << 10, 2 << 20
)

// digests holds the digests of the jobs that were looked at last, and brings them up to date.
type digests struct {
	mu     sync.Mutex
	recent []*reading // latest first
	budget budget
}

type reading struct {
	run, retries, cursor uint64
	outline              store.Cursor
	digest               *digest.Digest
}

func (s *Server) withDigest(ctx context.Context, job *store.Job, use func(d *digest.Digest, behind bool)) error {
	pulse, err := service.Ask(ctx, s.Service, (*control.Control).Pulse)
	if err != nil {
		return err
	}
	return s.digests.with(job, s.history.busy(time.Now(), pulse), use)
}

// with reads as many new attempts as the budget allows. use is told whether any are left.
func (c *digests) with(job *store.Job, busy bool, use func(d *digest.Digest, behind bool)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.find(job)
	for c.budget.earn(time.Now(), busy); c.budget.credit > 0; {
		began := time.Now()
		more, err := r.readOn(job)
		if c.budget.credit -= time.Since(began); err != nil {
			return err
		}
		if !more {
			use(r.digest, false)
			return nil
		}
	}
	use(r.digest, true)
	return nil
}

// readOn reads the next part of a job. A graph's tasks come before their attempts, which are counted by stage.
func (r *reading) readOn(job *store.Job) (more bool, err error) {
	graph := isGraph(job)
	if graph && uint64(r.outline.Index) < job.Summary().Tasks {
		part, err := job.Outline(r.outline, store.Limit{Tasks: outlineTasks, Bytes: outlineBytes})
		if err != nil {
			return false, err
		}
		for i, index := range part.Indexes {
			r.digest.Outline(index, part.Inputs[i])
		}
		r.outline = part.Next
		return true, nil
	}
	attempts, next, err := job.Attempts(r.cursor)
	if err != nil {
		return false, err
	}
	if graph && slices.ContainsFunc(attempts, func(a messages.TaskResult) bool { return a.Index >= uint64(r.outline.Index) }) {
		return true, nil // tasks have arrived and ended meanwhile
	}
	for i := range attempts {
		r.digest.Add(&attempts[i])
	}
	r.cursor = next
	return len(attempts) > 0, nil
}

// find starts afresh after a retry, which changes what the earlier attempts count as.
func (c *digests) find(job *store.Job) *reading {
	r := &reading{run: job.Run(), retries: job.Summary().Retries}
	if at := slices.IndexFunc(c.recent, func(old *reading) bool { return old.run == r.run && old.retries == r.retries }); at >= 0 {
		r = c.recent[at]
		c.recent = slices.Delete(c.recent, at, at+1)
	} else {
		r.digest = digest.New(job.Summary().Submitted, job.Spec())
	}
	c.recent = slices.Insert(c.recent[:min(len(c.recent), keptDigests-1)], 0, r)
	return r
}

// budget is a token bucket of working time, whose rate depends on how busy the driver is.
type budget struct {
	credit time.Duration
	earned time.Time
}

func (b *budget) earn(now time.Time, busy bool) {
	share := calmShare
	if busy {
		share = busyShare
	}
	b.credit = time.Duration(min(float64(b.credit)+share*float64(now.Sub(b.earned)), share*float64(burst)))
	b.earned = now
}
