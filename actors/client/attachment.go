package client

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/messages"
)

// cancelPatience bounds each wait for the driver on behalf of a caller that has gone.
const cancelPatience = 2 * time.Second

// attachment ties a job to the loop that reads it, whose end or whose client's end cancels the job.
type attachment struct {
	job Job
	// submitting outlives the caller's context, and is ended by stop. A cancellation that overtook
	// the submission would find no job, and the job would then run.
	submitting context.Context
	stop       context.CancelFunc
	// started is closed once the driver has answered the submission, or that has failed.
	started chan struct{}
	ending  sync.Once
	// uncancelled is set by a cancel that has not reached the driver.
	uncancelled bool
}

func (a *attachment) awaitStart() {
	select {
	case <-a.started:
	case <-time.After(cancelPatience):
		a.stop()
	}
}

// cancel returns once the job is cancelled, whoever called it first.
func (a *attachment) cancel() {
	a.ending.Do(func() {
		a.awaitStart()
		a.uncancelled = !a.job.abandon()
		a.stop()
	})
}

// release says that there is nothing to cancel.
func (a *attachment) release() { a.ending.Do(a.stop) }

// attachments are those of one client.
type attachments struct {
	mu     sync.Mutex
	live   map[*attachment]struct{}
	closed bool
}

// attach precedes the submission of the job with this key. Call detach afterwards.
func (c *Client) attach(ctx context.Context, key string) (*attachment, error) {
	c.attached.mu.Lock()
	defer c.attached.mu.Unlock()
	if c.attached.closed {
		return nil, ErrClosed
	}
	a := &attachment{job: Job{client: c, ref: messages.JobRef{Key: key}}, started: make(chan struct{})}
	a.submitting, a.stop = context.WithCancel(context.WithoutCancel(ctx))
	c.attached.live[a] = struct{}{}
	return a, nil
}

// detach cancels the job unless it was released.
func (c *Client) detach(a *attachment) {
	a.cancel()
	c.attached.mu.Lock()
	defer c.attached.mu.Unlock()
	delete(c.attached.live, a)
}

// close cancels all attached jobs, and refuses more. interrupt ends the client's calls: after the
// submissions, which it would cut short, and before the cancellations, which would pass for the cause.
func (t *attachments) close(interrupt func()) {
	t.mu.Lock()
	t.closed = true
	live := slices.Collect(maps.Keys(t.live))
	t.mu.Unlock()
	forAll := func(step func(*attachment)) {
		var steps sync.WaitGroup
		for _, a := range live {
			steps.Go(func() { step(a) })
		}
		steps.Wait()
	}
	forAll((*attachment).awaitStart)
	interrupt()
	forAll((*attachment).cancel)
}

// abandon cancels a job whose results nobody will read. If the driver is away, it goes on trying in
// the background until the client is closed, and returns false.
func (j *Job) abandon() bool {
	cancel := func(ctx context.Context) error {
		_, err := j.Cancel(ctx, CancelOptions{})
		return err
	}
	limited, release := context.WithTimeout(context.Background(), cancelPatience)
	defer release()
	if err := api.Persist(limited, func() error { return cancel(limited) }); err == nil || limited.Err() == nil {
		return true
	}
	life := j.client.closing
	go api.Persist(life, func() error { return cancel(life) }) //nolint:errcheck // nobody is left to tell
	return false
}
