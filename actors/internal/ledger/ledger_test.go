package ledger

import (
	"testing"

	"github.com/muster/muster/messages"
)

// busySlots has an attempt that never ends.
type busySlots struct {
	Slots
	drained bool
}

func (s *busySlots) Drain()                           { s.drained = true }
func (*busySlots) ForgetJobs()                        {}
func (*busySlots) Collect(bool) []messages.TaskStatus { return nil }
func (*busySlots) Idle() bool                         { return false }

func TestADrainCountsAfterItsSessionIsAbandoned(t *testing.T) {
	for session, want := range map[uint64]bool{7: true, 8: false, 0: false} {
		slots := new(busySlots)
		l := New(slots, func() *messages.RegisterExecutor { return new(messages.RegisterExecutor) }, func(messages.Message) {})
		l.Register()
		l.Handle(&messages.RegisteredExecutor{Request: 1, Session: 7})
		l.Register()
		if l.Handle(&messages.DrainExecutor{Link: messages.Link{Session: session, Seq: 1}}); slots.drained != want {
			t.Errorf("a drain of session %d after session 7: drained is %v", session, slots.drained)
		}
	}
}
