package slots

import (
	"context"

	"github.com/muster/muster/messages"
)

// Delivering implements work.Owner. The attempt keeps its goroutine, and its cores get new ones.
func (a *attempt) Delivering() {
	s := a.job.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	if a.state != messages.TaskRunning || a.requeued {
		return
	}
	a.state = messages.TaskDelivering
	s.releaseCores(a)
	s.reportState(a, nil)
	s.dispatch()
	s.notifyOnce()
}

// AwaitCommit implements work.Owner.
func (a *attempt) AwaitCommit(ctx context.Context) bool {
	s, granted := a.job.slots, make(chan struct{})
	s.mu.Lock()
	if a.requeued {
		s.mu.Unlock()
		return false
	}
	a.state, a.granted = messages.TaskCommitting, granted
	s.reportState(a, nil)
	s.notifyOnce()
	s.lendCores(a)
	s.mu.Unlock()
	select {
	case <-granted:
		return true
	case <-ctx.Done():
		return false
	}
}
