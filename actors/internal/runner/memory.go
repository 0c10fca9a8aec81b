package runner

import (
	"sync"
	"sync/atomic"
	"time"
)

const sampleInterval = 100 * time.Millisecond

// groupMemory is what a scan finds of one process group.
type groupMemory struct {
	resident uint64 // pages that members share are counted for each
	members  []int
}

// memoryMeter shares one scan of the machine's processes among all tasks.
type memoryMeter struct {
	ownPeak atomic.Uint64

	mu       sync.Mutex
	groups   map[int]groupMemory
	scanned  time.Time
	nextScan time.Time
}

// group returns a recent sample, or nothing if the last scan began before the task did.
func (m *memoryMeter) group(id int, started time.Time) groupMemory {
	m.mu.Lock()
	defer m.mu.Unlock()
	if now := time.Now(); !now.Before(m.nextScan) {
		m.groups, m.scanned = scanGroups(), now
		m.nextScan = now.Add(max(sampleInterval/2, 20*time.Since(now))) // at most 5% of a core
	}
	if m.scanned.Before(started) {
		return groupMemory{}
	}
	return m.groups[id]
}

// sampleMemory kills the task when it outgrows its limit. It gets no grace, in which it would grow on.
func (p *Process) sampleMemory() (stop func()) {
	limit := p.task.MemoryLimit
	if limit == 0 {
		return func() {}
	}
	done := make(chan struct{})
	var sampling sync.WaitGroup
	sampling.Go(func() {
		tick := time.NewTicker(sampleInterval)
		defer tick.Stop()
		for {
			select {
			case <-done:
				return
			case <-tick.C:
			}
			sample := p.runner.memory.group(p.pid, p.started)
			if sample.resident > limit && len(sample.members) > 1 {
				sample.resident = sample.withoutDoubleCounting()
			}
			if p.sampled = max(p.sampled, sample.resident); sample.resident > limit {
				p.kill(OutOfMemory, nil)
			}
		}
	})
	return func() {
		close(done)
		sampling.Wait()
	}
}
