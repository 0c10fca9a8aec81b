package driver

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/actors/driver/internal/attempts"
	"github.com/muster/muster/actors/driver/internal/jobs"
	"github.com/muster/muster/actors/driver/internal/web"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// keptLost bounds the lost executors that the page lists.
const keptLost = 200

// tally is the DriverActor's counts for the page and the metrics. The zero value is ready.
type tally struct {
	pools map[string]*web.Ended
	// lastRun and lastPool spare a look-up for each of a burst of results.
	lastRun  uint64
	lastPool *web.Ended

	localities     map[string]uint64
	delay, commits web.Histogram
	lost           []messages.ExecutorStatus
	losses         uint64
}

func (t *tally) taskEnded(job *jobs.Job, cause messages.Cause) {
	if t.lastPool == nil || t.lastRun != job.Run {
		t.lastRun, t.lastPool = job.Run, t.pool(cmp.Or(job.Spec.Scheduling.Pool, scheduler.DefaultPool))
	}
	if cause == messages.Succeeded {
		t.lastPool.Succeeded++
	} else {
		t.lastPool.Failed++
	}
}

func (t *tally) pool(name string) *web.Ended {
	if t.pools == nil {
		t.pools = map[string]*web.Ended{}
	}
	label := web.PoolLabel(t.pools, name)
	if t.pools[label] == nil {
		t.pools[label] = new(web.Ended)
	}
	return t.pools[label]
}

func (t *tally) attemptEnded(a *attempts.Attempt, outcome *messages.Outcome, now time.Duration) {
	if outcome.Cause == messages.Returned {
		return
	}
	// It is negative for an attempt that was adopted, or that started from a queue before the driver heard of it.
	t.delay.Observe(max(now-a.Since-outcome.Duration, 0))
	if a.Locality != "" {
		if t.localities == nil {
			t.localities = map[string]uint64{}
		}
		t.localities[a.Locality]++
	}
}

func (t *tally) executorLost(e messages.ExecutorStatus) {
	e.State, e.CPUsUsed, e.Running, e.ExcludedSeconds = web.StateLost, 0, 0, 0
	t.lost = slices.DeleteFunc(t.lost, func(earlier messages.ExecutorStatus) bool { return earlier.ID == e.ID })
	t.lost = append(t.lost[max(0, len(t.lost)-keptLost+1):], e)
	t.losses++
}

// totals is a copy that may leave the actor.
func (t *tally) totals() web.Totals {
	totals := web.Totals{
		Pools: map[string]web.Ended{scheduler.DefaultPool: {}}, Localities: maps.Clone(t.localities),
		LostExecutors: t.losses, Delay: t.delay, Commits: t.commits,
	}
	for label, ended := range t.pools {
		totals.Pools[label] = *ended
	}
	return totals
}
