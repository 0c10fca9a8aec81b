package runner

import (
	"sync"
	"time"

	"github.com/muster/muster/actors/executor/internal/proctree"
)

const sampleInterval = 100 * time.Millisecond

// memorySamples is the most that the samples of a task have seen, in bytes.
type memorySamples struct {
	peak   uint64 // memory that cannot be reclaimed, in all its processes together
	mapped uint64 // resident pages of files, in one process
}

// sampleMemory kills a task that has no cgroup when it outgrows its limit. It gets no grace, in which it would grow on.
func (p *Process) sampleMemory() (stop func()) {
	limit := p.task.MemoryLimit
	if limit == 0 || p.cgroup != nil {
		return func() {}
	}
	done := make(chan struct{})
	var sampling sync.WaitGroup
	sampling.Go(func() {
		tick := time.NewTicker(sampleInterval)
		defer tick.Stop()
		var last *proctree.Table
		for {
			select {
			case <-done:
				return
			case <-tick.C:
			}
			table := p.runner.scanner.sample(p.started, sampleInterval/2)
			if table == nil || table == last {
				continue
			}
			last = table
			p.mu.Lock()
			members := p.tree.Members(func() *proctree.Table { return table })
			p.mu.Unlock()
			if p.sampled.add(members, limit) > limit {
				p.kill(OutOfMemory, nil)
			}
		}
	})
	return func() {
		close(done)
		sampling.Wait()
	}
}

// add takes a sample and returns the memory that cannot be reclaimed. Pages of files do not count, since the
// kernel drops them when it needs room.
func (s *memorySamples) add(members []proctree.Process, limit uint64) (total uint64) {
	held := make([]uint64, len(members))
	for i, member := range members {
		var mapped uint64
		held[i], mapped = residentMemory(member)
		total, s.mapped = total+held[i], max(s.mapped, mapped)
	}
	if total > limit && len(members) > 1 { // forked workers share most of their pages, which is slow to find out
		total = 0
		for i, member := range members {
			total += proportionalMemory(member, held[i])
		}
	}
	s.peak = max(s.peak, total)
	return total
}
