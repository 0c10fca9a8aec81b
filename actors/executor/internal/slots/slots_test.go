package slots

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/muster/muster/actors/executor/internal/work"
	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/messages"
)

// report is one call of Collect.
type report struct {
	at                  time.Duration
	succeeded, returned int
}

// rig runs tasks that sleep, on the virtual clock of synctest.
type rig struct {
	*Slots
	serial uint64

	mu      sync.Mutex
	began   time.Time
	reports []report
}

func onRig(t *testing.T, cores int, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r, sleep, functions := new(rig), messages.Function{Name: "sleep"}, new(call.Registry)
		functions.Add(sleep, func(_ context.Context, argument []byte) ([]byte, error) {
			length, err := time.ParseDuration(string(argument))
			time.Sleep(length)
			return nil, err
		})
		r.Slots = New(&work.Environment{Functions: functions, Clock: work.NewClock()}, cores, func() { go r.collect() })
		defer r.Close()
		r.Introduce(&messages.JobTemplate{Run: 1, CPUs: 1, Work: messages.Work{Function: &sleep}}, 0)
		test(t, r)
	})
}

func (r *rig) collect() {
	r.mu.Lock()
	defer r.mu.Unlock()
	got := report{at: time.Since(r.began)}
	for _, status := range r.Collect(false) {
		switch {
		case status.State != messages.TaskEnded:
		case status.Outcome.Cause == messages.Returned:
			got.returned++
		case status.Outcome.Cause == messages.Succeeded:
			got.succeeded++
		}
	}
	if got.succeeded+got.returned > 0 {
		r.reports = append(r.reports, got)
	}
}

// run launches tasks in one batch, those past the free cores as queued, and returns all reports of their ends.
func (r *rig) run(lengths ...time.Duration) []report {
	var tasks []messages.TaskLaunch
	for i, length := range lengths {
		r.serial++
		input, _ := (&messages.TaskInput{Data: &messages.Data{Inline: []byte(length.String())}}).Marshal()
		tasks = append(tasks, messages.TaskLaunch{Ref: messages.AttemptRef{ID: messages.AttemptID{Serial: r.serial}, Run: 1}, Input: input, Queued: i >= r.free})
	}
	r.began, r.reports = time.Now(), nil
	r.Launch(tasks)
	time.Sleep(time.Hour)
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.reports
}

func expect(t *testing.T, got []report, want ...report) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("reports %v, want %v", got, want)
	}
}

const tiny = time.Microsecond

func times(count int, length time.Duration) []time.Duration {
	return slices.Repeat([]time.Duration{length}, count)
}

func TestTheEndsOfAnUnmeasuredJobAreReportedAtOnce(t *testing.T) {
	onRig(t, 2, func(t *testing.T, r *rig) {
		expect(t, r.run(tiny, time.Second), report{at: tiny, succeeded: 1}, report{at: time.Second, succeeded: 1})
	})
}

func TestTinyTasksThatCameTogetherShareAReport(t *testing.T) {
	onRig(t, 4, func(t *testing.T, r *rig) {
		r.run(times(meanSamples, tiny)...)
		expect(t, r.run(times(64, tiny)...), report{at: 16 * tiny, succeeded: 64})
	})
}

func TestALongTaskAmongTinyOnesHoldsTheirReportForOneSweep(t *testing.T) {
	onRig(t, 2, func(t *testing.T, r *rig) {
		r.run(times(meanSamples, tiny)...)
		expect(t, r.run(time.Second, tiny, tiny), report{at: sweepInterval, succeeded: 2}, report{at: time.Second, succeeded: 1})
	})
}

func TestAQueueIsReportedInTimeToBeRefilled(t *testing.T) {
	const length = 500 * time.Microsecond
	onRig(t, 1, func(t *testing.T, r *rig) {
		expect(t, r.run(times(16, length)...)[:1], report{at: 13 * length, succeeded: 13})
	})
}

func TestAQueueBehindALongTaskIsHandedBack(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		expect(t, r.run(time.Second, tiny, tiny), report{at: queueSweeps * sweepInterval, returned: 2}, report{at: time.Second, succeeded: 1})
	})
}

func TestACallEndsAtItsStartPlusItsDuration(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		r.notify = func() {}
		began := r.Clock()
		r.run(time.Millisecond, 2*time.Millisecond)
		var got []time.Duration
		for _, status := range r.Collect(false) {
			got = append(got, status.Started-began, status.Started+status.Outcome.Duration-began)
		}
		if want := []time.Duration{0, time.Millisecond, time.Millisecond, 3 * time.Millisecond}; began <= 0 || !slices.Equal(got, want) {
			t.Errorf("from %v, the starts and ends are %v, want %v", began, got, want)
		}
	})
}
