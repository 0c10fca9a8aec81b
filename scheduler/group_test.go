package scheduler

import (
	"fmt"
	"testing"
	"time"
)

// stages submits a group's first set, which never has tasks, and a set for each request, with the ids that follow.
func (h *harness) stages(job TaskSet, length time.Duration, requests ...Request) {
	h.t.Helper()
	job.Group, job.Open = job.ID, true
	h.submit(job, length)
	for _, job.Request = range requests {
		job.ID++
		h.submit(job, length)
	}
}

func (h *harness) add(id SetID, urgency ...float32) {
	h.t.Helper()
	if err := h.s.AddUrgentTasks(h.now, id, urgency, nil); err != nil {
		h.t.Fatal(err)
	}
}

func refs(launches []TaskDescription) []string {
	return each(launches, func(l TaskDescription) string { return fmt.Sprint(l.Set, "/", l.Index) })
}

func TestTheMostUrgentTaskOfAGroupLaunchesFirst(t *testing.T) {
	h := newHarness(t).cluster(1, 1)
	h.stages(TaskSet{ID: 1}, time.Second, Request{}, Request{})
	h.add(3, 5, -1, 0)
	h.add(2, 1, 9, 5, -2)
	h.add(3, 5)
	are(t, "order", refs(h.run(time.Minute)), "2/1", "3/0", "2/2", "3/3", "2/0", "3/2", "3/1", "2/3")
}
