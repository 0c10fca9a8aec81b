package work

import (
	"context"
	"fmt"
	"time"

	"github.com/muster/muster/actors/internal/retry"
	"github.com/muster/muster/actors/internal/shortage"
)

var shortagePauses = retry.Pauses{First: 5 * time.Millisecond, Longest: 100 * time.Millisecond}

// shortageWarnAfter is how long an attempt waits for a shortage to pass before the executor warns of it.
const shortageWarnAfter = 5 * time.Second

// retryShortage repeats try while it fails for lack of descriptors, processes or memory, which is not the
// task's fault. A try that fails must close what it opened, or attempts could wait for each other for ever.
func (e *Environment) retryShortage(ctx context.Context, try func() error) error {
	if err := try(); !shortage.Is(err) { // setting up retries would add a tenth to the cost of a skipped task
		return err
	}
	began := e.Clock.Now()
	return shortagePauses.While(ctx, func(err error) bool {
		short := shortage.Is(err)
		if short && e.Clock.Now()-began > shortageWarnAfter {
			e.shortageWarning.Do(func() { e.Log.Warn().Msgf("tasks wait for a shortage to pass (see ulimit -n and -u): %v", err) })
		}
		return short
	}, try)
}

// moveAfter is how long an attempt waits for a shortage that others have caused before it may go elsewhere.
const moveAfter = 2 * time.Second

// retryStart is retryShortage for the start of a process. While commands of this executor run, the attempt waits
// its turn. With none running the host itself is short, and on a cluster another may do better.
func (e *Environment) retryStart(ctx context.Context, try func() error) error {
	var since time.Duration
	return e.retryShortage(ctx, func() error {
		err := try()
		switch {
		case !shortage.Is(err) || e.Deployment == Local || e.live.count() > 0:
			since = 0
		case since == 0:
			since = e.Clock.Now()
		case e.Clock.Now()-since > moveAfter:
			return fmt.Errorf("%w: %s", errCannotStart, err.Error()) // no longer a shortage to wait for
		}
		return err
	})
}

// semaphore bounds how many goroutines hold something. Unlike a mutex, it lets a stopped attempt give up waiting.
type semaphore chan struct{}

func (s semaphore) acquire(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s semaphore) release() { <-s }
