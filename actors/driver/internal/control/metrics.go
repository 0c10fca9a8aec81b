package control

import (
	"cmp"
	"maps"
	"time"

	"github.com/muster/muster/actors/driver/internal/stats"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// counters is the counts for the page and the metrics. The zero value is ready.
type counters struct {
	pools map[string]*stats.Ended
	// lastSpec and lastPool spare a look-up for each of a burst of results.
	lastSpec *messages.JobSpec
	lastPool *stats.Ended

	localities     map[string]uint64
	delay, commits stats.Histogram
	lost           []loss
	losses         uint64
}

func (n *counters) taskEnded(j *job, succeeded bool, took time.Duration) {
	if n.lastSpec != j.Spec {
		n.lastSpec, n.lastPool = j.Spec, n.pool(cmp.Or(j.Spec.Scheduling.Pool, scheduler.DefaultPool))
	}
	if succeeded {
		n.lastPool.Succeeded++
		n.lastPool.SucceededSeconds += float64(took) * 1e-9
	} else {
		n.lastPool.Failed++
		n.lastPool.FailedSeconds += float64(took) * 1e-9
	}
}

func (n *counters) pool(name string) *stats.Ended {
	if n.pools == nil {
		n.pools = map[string]*stats.Ended{}
	}
	label := stats.PoolLabel(n.pools, name)
	if n.pools[label] == nil {
		n.pools[label] = new(stats.Ended)
	}
	return n.pools[label]
}

func (n *counters) attemptEnded(a *attempt, outcome *messages.Outcome, now time.Duration) {
	if outcome.Cause == messages.Returned {
		return
	}
	// It is negative for an attempt that was adopted, or that started from a queue before the driver heard of it.
	n.delay.Observe(max(now-a.since-outcome.Duration, 0))
	if a.locality != "" {
		if n.localities == nil {
			n.localities = map[string]uint64{}
		}
		n.localities[a.locality]++
	}
}

// Totals is a copy of the counts.
func (c *Control) Totals() stats.Totals {
	n := &c.counters
	totals := stats.Totals{
		Pools: map[string]stats.Ended{scheduler.DefaultPool: {}}, Localities: maps.Clone(n.localities),
		LostExecutors: n.losses, Delay: n.delay, Commits: n.commits,
	}
	for label, ended := range n.pools {
		totals.Pools[label] = *ended
	}
	return totals
}

// Pulse is the cluster at this moment.
func (c *Control) Pulse() (p stats.Pulse) {
	for e := range c.fleet.All() {
		if status, known := c.scheduler.ExecutorStatus(e.Handle); known {
			p.Executors++
			p.Cores += int(e.Spec.CPUs)
			p.CoresUsed += int(e.Spec.CPUs) - status.FreeCores
		}
	}
	for _, ended := range c.counters.pools {
		p.Add(ended)
	}
	for _, j := range c.unfinished {
		if len(j.executors) > 0 {
			p.Jobs = append(p.Jobs, uint64(j.ID))
		}
	}
	return p
}
