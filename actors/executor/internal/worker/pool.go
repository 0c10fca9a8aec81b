package worker

import (
	"cmp"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// DefaultIdleTimeout is how long a worker waits for another call of its session.
	DefaultIdleTimeout = 30 * time.Second
	// afterJob is how long it waits once a job has ended, for a session that goes on in another.
	afterJob = time.Second
	// spareWorkers is how many more than its cores an executor keeps, for calls whose needs alternate.
	spareWorkers = 2
)

// Pool keeps an executor's idle workers. The zero value is usable, and is safe for concurrent use.
type Pool struct {
	// Cores is set before its first use.
	Cores int

	mu sync.Mutex
	// idle has the one that was used last at its end.
	idle   []*Worker
	closed bool
	ending sync.WaitGroup
}

// Take returns an idle worker, or nil. Release must follow.
func (p *Pool) Take(key Key) *Worker {
	p.mu.Lock()
	defer p.mu.Unlock()
	for at := len(p.idle) - 1; at >= 0; at-- {
		if w := p.idle[at]; w.key == key {
			p.idle = slices.Delete(p.idle, at, at+1)
			if w.idleTimer.Stop(); w.isAlive() && !w.LostModules() {
				return w
			}
			p.ending.Go(w.end)
		}
	}
	return nil
}

// Release takes back a worker. Unless it is sound, which takes a reply that was read to its end, it is
// killed. Release then waits for that, since the call's cores and memory are free only afterwards.
func (p *Pool) Release(w *Worker, sound bool) {
	if w.spent = w.spent || !sound; w.spent || !p.keep(w) {
		w.end()
	}
}

func (p *Pool) keep(w *Worker) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return false
	}
	if len(p.idle) >= p.Cores+spareWorkers {
		oldest := p.idle[0]
		p.remove(func(other *Worker) bool { return other == oldest })
	}
	p.idle = append(p.idle, w)
	if timeout := cmp.Or(w.idleFor, DefaultIdleTimeout); w.idleTimer != nil {
		w.idleTimer.Reset(timeout)
	} else {
		w.idleTimer = time.AfterFunc(timeout, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.remove(func(other *Worker) bool { return other == w })
		})
	}
	return true
}

// remove begins to end some idle workers, and returns them. The caller holds mu.
func (p *Pool) remove(unwanted func(*Worker) bool) (removed []*Worker) {
	p.idle = slices.DeleteFunc(p.idle, func(w *Worker) bool {
		if !unwanted(w) {
			return false
		}
		w.idleTimer.Stop()
		p.ending.Go(w.end)
		removed = append(removed, w)
		return true
	})
	return removed
}

// JobEnded lets the idle workers of a session end soon.
func (p *Pool) JobEnded(session string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.idle {
		if w.key.Session == session {
			w.idleTimer.Reset(afterJob)
		}
	}
}

// Vacate ends the idle workers that have had one of some GPUs, except those with a key, and waits for
// them. Libraries keep a GPU's memory until their process ends.
func (p *Pool) Vacate(gpus []string, except Key) {
	p.mu.Lock()
	removed := p.remove(func(w *Worker) bool {
		return w.key != except && slices.ContainsFunc(strings.Split(w.key.GPUs, ","), func(id string) bool { return slices.Contains(gpus, id) })
	})
	p.mu.Unlock()
	for _, w := range removed {
		<-w.exited
	}
}

// Close ends the idle workers, and any that are released later.
func (p *Pool) Close() {
	p.mu.Lock()
	p.closed = true
	p.remove(func(*Worker) bool { return true })
	p.mu.Unlock()
	p.ending.Wait()
}
