package runner

import (
	"sync"
	"time"
)

const sampleInterval = 100 * time.Millisecond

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
			sample := p.runner.scanner.group(p.pid, p.started, sampleInterval/2)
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
