package slots

import (
	"slices"

	"github.com/muster/muster/actors/executor/internal/work"
	"github.com/muster/muster/messages"
)

const maxBatch = 512

// runBatch sends a Python call to its worker with the queued ones that follow it, which use its cores
// in turn. It returns the attempt that has those cores afterwards, for Execute.
func (s *Slots) runBatch(first *attempt) *attempt {
	batch := s.takeFollowers(first)
	if batch == nil {
		return first
	}
	attempts := make([]*work.Attempt, len(batch))
	for i, a := range batch {
		attempts[i] = &a.Attempt
	}
	outcomes := first.job.RunBatch(attempts)

	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range outcomes {
		outcomes[i].Slot = int32(first.Slot)
		delete(s.running, batch[i].Ref.ID)
		s.noteLength(batch[i], outcomes[i].Duration)
		s.end(batch[i], &outcomes[i])
	}
	current, unstarted := batch[len(outcomes)], batch[len(outcomes)+1:]
	current.Slot, current.state = first.Slot, messages.TaskRunning
	if len(unstarted) > 0 {
		for _, a := range unstarted {
			delete(s.running, a.Ref.ID)
		}
		s.queue = slices.Concat(unstarted, s.queue)
		s.handBack(func(a *attempt) bool { return s.draining || a.Stopped() })
		s.dispatch()
	}
	s.armSweep() // in case the current one is long
	return current
}

// takeFollowers returns nil, or first and this core's part of the queue. Those stay queued as far as
// the driver knows, but are in running meanwhile, where a kill finds them.
func (s *Slots) takeFollowers(first *attempt) []*attempt {
	s.mu.Lock()
	defer s.mu.Unlock()
	count, most := 0, min(len(s.queue)/s.busy, maxBatch)
	for ; count < most; count++ {
		a := s.queue[count]
		if !a.Queued || a.job != first.job || !first.job.CanBatch(&first.Attempt, &a.Attempt) {
			break
		}
		s.running[a.Ref.ID] = a
	}
	if count == 0 {
		return nil
	}
	batch := append(append(make([]*attempt, 0, count+1), first), s.queue[:count]...)
	clear(s.queue[:count])
	s.queue = s.queue[count:]
	return batch
}
