package scheduler

import (
	"testing"
	"time"
)

func TestFractionsSpreadUnlessATaskWaitsForAWholeDevice(t *testing.T) {
	h := newHarness(t)
	h.join(Executor{Capacity: Capacity{Cores: 16, Devices: map[string][]string{"gpu": {"0", "1"}}}})
	var id SetID
	quarter := func() TaskDescription {
		id++
		return h.submit(TaskSet{ID: id, Tasks: 1, Request: gpus(0.25)}, forever)[0]
	}
	are(t, "the first", quarter().Devices, Device{"gpu", "0"})
	second := quarter()
	are(t, "the second", second.Devices, Device{"gpu", "1"})
	are(t, "the third", quarter().Devices, Device{"gpu", "0"})
	is(t, "whole devices", len(h.submit(TaskSet{ID: 100, Tasks: 1, Request: gpus(1)}, forever)), 0)
	are(t, "while a task waits", quarter().Devices, Device{"gpu", "0"})
	are(t, "the task that waited", h.finish(second.ID, time.Millisecond)[0].Devices, Device{"gpu", "1"})
}
