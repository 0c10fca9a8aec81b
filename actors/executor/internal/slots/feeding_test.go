package slots

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// feeding is the real scheduler feeding a rig's four cores across a link, on virtual time.
type feeding struct {
	roundTrip, length time.Duration
	// measured is the part of a task's time on its core that its outcome shows.
	measured float64
}

// delayed returns a function that has its arguments called in order, each after a delay.
func delayed(delay time.Duration) (send func(func()), stop func()) {
	type message struct {
		due     time.Time
		deliver func()
	}
	messages := make(chan message, 1<<16)
	go func() {
		for m := range messages {
			time.Sleep(time.Until(m.due))
			m.deliver()
		}
	}()
	return func(deliver func()) { messages <- message{time.Now().Add(delay), deliver} }, func() { close(messages) }
}

// busy is the part of the time for which the cores work, from the first launch to the last report.
func (f feeding) busy(t *testing.T, r *rig) float64 {
	const cores = 4
	tasks, random := int(cores*max(5*time.Second, 50*f.length)/f.length), rand.New(rand.NewPCG(1, 1))
	s, began, out := scheduler.New(scheduler.DefaultConfig()), time.Now(), new(scheduler.Decisions)
	_, err := s.AddExecutor(0, scheduler.Executor{Name: "e", Host: "h", Capacity: scheduler.Capacity{Cores: cores}, MaxQueue: 1024 * cores}, out)
	must(t, err)
	must(t, s.SubmitTasks(0, scheduler.TaskSet{ID: 1, Tasks: tasks}, out))
	s.SetRoundTrip(0, f.roundTrip)
	r.SetRoundTrip(f.roundTrip)
	toExecutor, stopLaunches := delayed(f.roundTrip / 2)
	toDriver, stopReports := delayed(f.roundTrip / 2)
	defer stopLaunches()
	defer stopReports()

	var worked, took time.Duration
	receive := func(reports []messages.TaskStatus) {
		now := time.Since(began)
		for _, status := range reports {
			switch id := scheduler.AttemptID(status.Ref.ID.Serial); {
			case status.State != messages.TaskEnded:
				s.Started(now, id)
			case status.Outcome.Cause == messages.Returned:
				s.Fail(now, id, scheduler.FailReturned, out)
			default:
				s.Finish(now, id, time.Duration(f.measured*float64(status.Outcome.Duration)), out)
				worked, took, tasks = worked+status.Outcome.Duration, now, tasks-1
			}
		}
		offers, all := s.MakeOffers(now)
		s.ResourceOffers(now, offers, all, out)
		var launches []messages.TaskLaunch
		for _, l := range out.Launches {
			length := time.Duration(float64(f.length) * (0.5 + random.Float64()))
			input, _ := (&messages.TaskInput{Data: &messages.Data{Inline: []byte(length.String())}}).Marshal()
			launches = append(launches, messages.TaskLaunch{Ref: messages.AttemptRef{ID: messages.AttemptID{Serial: uint64(l.ID)}, Run: 1}, Input: input, Queued: l.Queued})
		}
		if out.Reset(); len(launches) > 0 {
			toExecutor(func() { r.Launch(launches) })
		}
	}
	r.notify = func() {
		go func() {
			r.mu.Lock() // keeps the reports in order
			defer r.mu.Unlock()
			reports := r.Collect(false)
			toDriver(func() { receive(reports) })
		}()
	}
	toDriver(func() { receive(nil) })
	time.Sleep(time.Hour)
	done := make(chan struct{})
	toDriver(func() { close(done) })
	if <-done; tasks > 0 {
		t.Fatalf("%+v: %d tasks have not ended", f, tasks)
	}
	return float64(worked) / float64(cores*took)
}

func TestADistantDriverKeepsTheCoresBusy(t *testing.T) {
	const ms = time.Millisecond
	for _, f := range []feeding{{100 * ms, ms, 1}, {100 * ms, 2 * ms, 0.4}, {100 * ms, 10 * ms, 1}, {100 * ms, 150 * ms, 1}, {10 * ms, 10 * ms, 1}} {
		onRig(t, 4, func(t *testing.T, r *rig) {
			if busy := f.busy(t, r); busy < 0.85 {
				t.Errorf("%+v: the cores were busy for %.2f of the time", f, busy)
			}
		})
	}
}
