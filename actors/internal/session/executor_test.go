package session

import (
	"runtime"
	"slices"
	"testing"
	"time"
	"weak"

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
func (*busySlots) Clock() time.Duration               { return 1 }
func (*busySlots) Idle() bool                         { return false }

func TestADrainCountsAfterItsSessionIsAbandoned(t *testing.T) {
	for session, want := range map[uint64]bool{7: true, 8: false, 0: false} {
		slots := new(busySlots)
		e := NewExecutor(slots, func() *messages.RegisterExecutor { return new(messages.RegisterExecutor) }, func(messages.Message) {})
		e.Register()
		e.Handle(&messages.RegisteredExecutor{Request: 1, Session: 7})
		e.Register()
		if e.Handle(&messages.DrainExecutor{Link: messages.Link{Session: session, Seq: 1}}); slots.drained != want {
			t.Errorf("a drain of session %d after session 7: drained is %v", session, slots.drained)
		}
	}
}

// endingSlots has no live attempt, and reports the ends that a test gives it.
type endingSlots struct {
	Slots
	ends []messages.TaskStatus
	now  time.Duration
}

func (*endingSlots) Probed() []messages.ProbeResult { return nil }
func (*endingSlots) Fault() string                  { return "" }
func (*endingSlots) Drain()                         {}
func (*endingSlots) ForgetJobs()                    {}
func (s *endingSlots) Idle() bool                   { return len(s.ends) == 0 }
func (s *endingSlots) Clock() time.Duration         { return s.now }

func (s *endingSlots) Collect(bool) (ends []messages.TaskStatus) {
	ends, s.ends = s.ends, nil
	return ends
}

// rig is an executor in a session. It keeps only the latest update that was sent.
type rig struct {
	*Executor
	slots  endingSlots
	latest *messages.StatusUpdate
	serial uint64
}

func newRig() *rig {
	r := new(rig)
	r.Executor = NewExecutor(&r.slots, func() *messages.RegisterExecutor { return new(messages.RegisterExecutor) }, func(m messages.Message) {
		r.latest, _ = m.(*messages.StatusUpdate)
	})
	r.reopen()
	return r
}

// reopen starts a new session, whose update #1 it returns as the serial numbers of its attempts.
func (r *rig) reopen() (serials []uint64) {
	r.Register()
	r.Handle(&messages.RegisteredExecutor{Request: r.request, Session: r.request})
	for _, task := range r.latest.Tasks {
		serials = append(serials, task.Ref.ID.Serial)
	}
	return serials
}

// end sends one update with a result of each of the runs.
func (r *rig) end(runs ...uint64) {
	for _, run := range runs {
		r.serial++
		ref := messages.AttemptRef{ID: messages.AttemptID{Serial: r.serial}, Run: run}
		r.slots.ends = append(r.slots.ends, messages.TaskStatus{Ref: ref, Outcome: messages.Outcome{Stdout: new(messages.Data)}})
	}
	r.Report()
}

func (r *rig) ack(synced, partly uint64, unwritten ...uint64) {
	m := &messages.HeartbeatAck{Link: messages.Link{Session: r.Session()}, Synced: synced}
	if partly > 0 {
		m.Partial = &messages.PartialAck{Synced: partly, UnwrittenRuns: unwritten}
	}
	r.Handle(m)
}

func TestAPartialAckKeepsOnlyTheUnwrittenRuns(t *testing.T) {
	for name, c := range map[string]struct {
		acks func(*rig)
		want []uint64
	}{
		"one run":               {func(r *rig) { r.ack(1, 3, 7) }, []uint64{1, 4, 7, 8, 9}},
		"repeated":              {func(r *rig) { r.ack(1, 3, 7); r.ack(1, 3, 7); r.ack(1, 4, 7) }, []uint64{1, 4, 7}},
		"one of two is written": {func(r *rig) { r.ack(1, 4, 7, 8); r.ack(1, 4, 8) }, []uint64{2, 5, 8}},
		"an older ack is late":  {func(r *rig) { r.ack(1, 4, 7, 8); r.ack(1, 2, 8) }, []uint64{4, 7, 2, 5, 8}},
		"synced passes some":    {func(r *rig) { r.ack(1, 4, 7); r.ack(3, 4, 7) }, []uint64{7}},
		"synced passes all":     {func(r *rig) { r.ack(1, 4, 7); r.ack(4, 0) }, nil},
	} {
		r := newRig()
		for range 3 { // updates 2 to 4
			r.end(7, 8, 9)
		}
		c.acks(r)
		if got := r.reopen(); !slices.Equal(got, c.want) {
			t.Errorf("%s: attempts %v were sent again, want %v", name, got, c.want)
		}
	}
}

func TestAPartialAckFreesMemoryAndChangesNoSentUpdate(t *testing.T) {
	r := newRig()
	r.end(8, 7)
	before, written := r.latest.String(), weak.Make(r.latest.Tasks[0].Outcome.Stdout)
	r.ack(1, 2, 7)
	if after := r.latest.String(); after != before {
		t.Errorf("the update changed from %s to %s", before, after)
	}
	r.latest = nil
	runtime.GC()
	if written.Value() != nil {
		t.Error("the output of a result that is on disk is still in memory")
	}
	runtime.KeepAlive(r)
}

func TestADrainWaitsForUnwrittenResults(t *testing.T) {
	r := newRig()
	r.end(7)
	r.ack(1, 2, 7)
	r.Drain()
	if r.latest.Leaving {
		t.Fatal("the executor left with a result that is not on disk")
	}
	r.slots.now = 5
	r.ack(2, 0)
	if !r.latest.Leaving || r.latest.Clock != 5 {
		t.Fatalf("the last update is %v", r.latest)
	}
}
