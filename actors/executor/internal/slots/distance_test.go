package slots

import (
	"testing"
	"time"

	"github.com/muster/muster/messages"
)

const farAway = 90 * time.Millisecond

func TestAQueueWaitsTwoRoundTripsLongerForADistantDriver(t *testing.T) {
	onRig(t, 1, func(t *testing.T, r *rig) {
		r.SetRoundTrip(farAway)
		expect(t, r.run(time.Second, tiny, tiny), report{at: queueSweeps*sweepInterval + 2*farAway, returned: 2}, report{at: time.Second, succeeded: 1})
	})
}

func TestAnAttemptThatWaitsForADistantDriverLendsItsCore(t *testing.T) {
	r := newCommandRig(t, 1)
	r.SetRoundTrip(farAway)
	r.introduce(1, 1, 0)
	var ids []messages.AttemptID
	for range sendingPerCore + 2 {
		ids = append(ids, r.launch(1, "true", nil))
	}
	for range sendingPerCore + 1 { // the last of these keeps its core
		r.expect(messages.TaskCommitting)
	}
	r.mu.Lock()
	waiting := len(r.queue)
	r.mu.Unlock()
	if waiting != 1 {
		t.Fatalf("%d attempts wait for the core, want 1", waiting)
	}
	r.Commit(ids[sendingPerCore])
	r.expect(messages.TaskEnded)
	r.expect(messages.TaskCommitting)
}
