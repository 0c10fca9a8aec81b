package scheduler

import (
	"cmp"
	"slices"
	"time"
)

// AttemptInfo describes an attempt that has not ended.
type AttemptInfo struct {
	Set      SetID
	Index    int
	Executor ExecutorID
	Queued   bool
	Since    time.Duration // its start, or its launch while it is queued
}

// Attempt describes an attempt; ok is false once it has ended.
func (s *TaskScheduler) Attempt(id AttemptID) (info AttemptInfo, ok bool) {
	slot := s.attempts.find(id)
	if slot == 0 {
		return AttemptInfo{}, false
	}
	a := s.attempts.at(slot)
	return AttemptInfo{Set: a.set.spec.ID, Index: int(a.index), Executor: a.on.ID, Queued: a.queued, Since: a.since}, true
}

// SetStatus counts the tasks of a set from its FirstIndex on.
type SetStatus struct {
	Tasks, Waiting, Succeeded, Failed int
	Running, Queued                   int // attempts; Running leaves out the queued
	Sealed, Live                      bool
}

// Status describes a set; ok is false once it has been removed.
func (s *TaskScheduler) Status(id SetID) (status SetStatus, ok bool) {
	m := s.sets[id]
	if m == nil {
		return SetStatus{}, false
	}
	return SetStatus{
		Tasks: m.tasks.count(), Waiting: m.waiting, Succeeded: m.succeeded, Failed: m.failed,
		Running: len(m.attempts) - m.queued, Queued: m.queued, Sealed: m.sealed, Live: m.live,
	}, true
}

// PoolStatus describes a pool.
type PoolStatus struct {
	PoolConfig
	Sets    int     // a group counts as one
	Running int     // attempts, queued ones included
	Waiting int     // tasks
	Cores   int     // held by its attempts that have started
	Due     float64 // the cores that weights, minimum shares and demand entitle it to
}

// Pools describes the pools that are configured or have sets, by name.
func (s *TaskScheduler) Pools() []PoolStatus {
	tree := &s.pools
	var pools []PoolStatus
	for i, due := range s.poolShares() {
		p := tree.all[i]
		status := PoolStatus{PoolConfig: p.config, Due: roundShare(due)}
		for _, m := range p.members {
			if m.group == nil || m == m.group.members[0] {
				status.Sets++
			}
			status.Running += len(m.attempts)
			status.Cores += m.cores - m.queued
			if m.live {
				status.Waiting += m.waiting
			}
		}
		pools = append(pools, status)
	}
	for name, config := range tree.configured {
		if tree.byName[name] == nil {
			pools = append(pools, PoolStatus{PoolConfig: config})
		}
	}
	slices.SortFunc(pools, func(a, b PoolStatus) int { return cmp.Compare(a.Name, b.Name) })
	return pools
}

// ExecutorStatus describes an executor.
type ExecutorStatus struct {
	FreeCores       int // never negative
	FreeMemory      int64
	Running, Queued int
	Draining        bool
	// ExcludedUntil is when its exclusion, or its host's, ends; 0 if there is none.
	// It may have passed, if no round has run since.
	ExcludedUntil time.Duration
	// Speed is learned from finished attempts: 1 is typical, 0.25 four times slower.
	Speed float64
}

// ExecutorStatus describes an executor; ok is false if it is not known.
func (s *TaskScheduler) ExecutorStatus(id ExecutorID) (status ExecutorStatus, ok bool) {
	e := s.cluster.find(id)
	if e == nil {
		return ExecutorStatus{}, false
	}
	return ExecutorStatus{
		FreeCores: max(e.offer.Cores, 0), FreeMemory: max(e.offer.Memory, 0),
		Running: len(e.attempts) - e.queued, Queued: e.queued, Draining: e.draining,
		ExcludedUntil: max(s.health.excludedUntil(e), 0), Speed: 1 / cmp.Or(e.speed.slowness, 1),
	}, true
}
