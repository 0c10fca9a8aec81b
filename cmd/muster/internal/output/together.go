package output

import (
	"context"
	"errors"
	"fmt"

	"github.com/muster/muster/actors/client"
)

// maxAsked bounds the jobs that are asked about for one drawing of the bar. With more, they take turns.
const maxAsked = 50

// Together lets one progress bar follow one or more jobs.
func Together[Job WatchedJob](jobs []Job) WatchedJob {
	if len(jobs) == 1 {
		return jobs[0]
	}
	return &together[Job]{jobs: jobs, statuses: make([]client.JobStatus, len(jobs))}
}

type together[Job WatchedJob] struct {
	jobs []Job
	// statuses has the latest of each job, and next is whose turn it is.
	statuses []client.JobStatus
	next     int
}

// Status has the sums of the counts, and the time left of the job that ends last, if each has one.
func (t *together[Job]) Status(ctx context.Context) (client.JobStatus, error) {
	for passed, asked := 0, 0; passed < len(t.jobs) && asked < maxAsked; passed++ {
		if t.statuses[t.next].Ended == nil {
			asked++
			if status, err := t.jobs[t.next].Status(ctx); err == nil {
				t.statuses[t.next] = status
			} else if !errors.Is(err, client.ErrNotFound) {
				return status, err
			}
		}
		t.next = (t.next + 1) % len(t.jobs)
	}
	sum := client.JobStatus{Sealed: true, Retrying: new(client.RetryingTasks)}
	estimated := true
	for i := range t.statuses {
		s := &t.statuses[i]
		sum.Tasks += s.Tasks
		sum.Waiting += s.Waiting
		sum.Running += s.Running
		sum.Succeeded += s.Succeeded
		sum.Skipped += s.Skipped
		sum.Failed += s.Failed
		sum.Cancelled += s.Cancelled
		sum.Sealed = sum.Sealed && (s.Sealed || s.Ended != nil)
		sum.TasksPerSecond += s.TasksPerSecond
		sum.SecondsLeft, sum.Guessed = max(sum.SecondsLeft, s.SecondsLeft), sum.Guessed || s.Guessed
		estimated = estimated && (s.SecondsLeft > 0 || s.Ended != nil)
		if s.Retrying != nil {
			sum.Retrying.Tasks += s.Retrying.Tasks
		}
	}
	if !estimated {
		sum.SecondsLeft = 0
	}
	return sum, nil
}

// Why answers for the first job that has waiting tasks.
func (t *together[Job]) Why(ctx context.Context) ([]client.WaitReason, error) {
	for i := range t.statuses {
		if s := &t.statuses[i]; s.Waiting > 0 {
			reasons, err := t.jobs[i].Why(ctx)
			for k := range reasons {
				reasons[k].Text = fmt.Sprintf("job %d: %s", s.ID, reasons[k].Text)
			}
			return reasons, err
		}
	}
	return nil, nil
}
