package slots

import (
	"time"

	"github.com/muster/muster/messages"
)

// sendingPerCore bounds the attempts that upload or wait for the driver's answer without holding a core.
const sendingPerCore = 16

// SetRoundTrip implements session.Slots.
func (s *Slots) SetRoundTrip(roundTrip time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.roundTrip = roundTrip
}

// isOverdue says whether a queued attempt has waited too long for a core. It allows two round trips more,
// since a distant driver queues more than one of work.
func (s *Slots) isOverdue(a *attempt) bool {
	return s.sweeps-a.arrived >= queueSweeps+int(2*s.roundTrip/sweepInterval)
}

// Expect implements session.Slots.
func (s *Slots) Expect(tasks []messages.UpcomingTask) {
	if len(tasks) == 0 {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for i := range tasks {
		if j := s.jobs[tasks[i].Run]; j != nil && !s.draining {
			j.FetchAhead(tasks[i].Input)
		}
	}
}

// Sending implements work.Owner.
func (a *attempt) Sending() {
	s := a.job.slots
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lendCores(a)
}

// lendCores lets queued attempts have the cores of one whose work is over, and which only waits for a distant
// driver. The driver is not told: it still counts the cores as taken, so nothing but queued attempts can use them.
func (s *Slots) lendCores(a *attempt) {
	if s.roundTrip > 0 && !a.released && s.sending < sendingPerCore*s.cores {
		a.sending = true
		s.sending++
		s.releaseCores(a)
		s.dispatch()
	}
}
