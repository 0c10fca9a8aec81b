package executor

import (
	"sync"
	"time"
)

// strandedPatience is how long an executor that is to leave, and runs nothing, waits for a driver that is away.
// It is enough for a restart, after which the results that the executor holds need not be made again.
const strandedPatience = 10 * time.Second

// lifetime is the time at which an executor stops its tasks and leaves.
type lifetime struct {
	mu    sync.Mutex
	end   time.Time
	timer *time.Timer // nil if there is no limit
}

// lifetimeChanged makes the ExecutorActor register again, which is how the driver learns a lifetime.
type lifetimeChanged struct{}

// set replaces the limit with one that calls expire a span after from. A span of 0 is no limit.
func (l *lifetime) set(from time.Time, span time.Duration, expire func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timer != nil {
		l.timer.Stop()
	}
	if l.end, l.timer = from.Add(span), nil; span > 0 {
		l.timer = time.AfterFunc(time.Until(l.end), expire)
	}
}

// left is 0 only if there is no limit.
func (l *lifetime) left() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.timer == nil {
		return 0
	}
	return max(time.Until(l.end), 1)
}

// strandedWatch notices that only a missing driver keeps an executor from leaving: it holds results, output or
// files that it cannot hand over.
type strandedWatch struct {
	// since is when the executor was first seen with neither a driver nor work, or zero while it has either.
	// drainingSince is when it was first seen to drain.
	since, drainingSince time.Time
	ended                uint64
}

// overdue is called at each heartbeat, and reports whether the executor should give up waiting.
func (w *strandedWatch) overdue(e *Executor, connected, draining bool) bool {
	now := time.Now()
	ended, running := e.env.Activity()
	if draining && w.drainingSince.IsZero() {
		w.drainingSince = now
	}
	if connected || running || ended != w.ended {
		w.since, w.ended = time.Time{}, ended
		return false
	}
	if w.since.IsZero() {
		w.since = now
	}
	if limit := e.config.IdleTimeout; limit > 0 && now.Sub(w.since) >= limit {
		return true
	}
	return draining && min(now.Sub(w.since), now.Sub(w.drainingSince)) >= strandedPatience
}
