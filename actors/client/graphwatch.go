package client

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// graphWatch gives the warnings of executorWatch for a graph. It asks the driver what the job waits
// for, because tasks may call functions that this program has never heard of. It also looks for calls
// that a user has cancelled, since those have no result by which their futures could end.
type graphWatch struct {
	job     *Job
	results *graphResults
	// cancelled has the tasks that were seen to be cancelled.
	cancelled taskSet
	// checked has the functions whose executors' builds have been looked at.
	checked sync.Map
}

// note tells it of a function that the program calls.
func (w *graphWatch) note(ctx context.Context, function string) {
	if _, seen := w.checked.LoadOrStore(function, true); !seen {
		go w.job.client.checkBuilds(ctx, function)
	}
}

// longOutage is how long a driver must be away before that is worth a warning. A restart is not.
const longOutage = 20 * time.Second

// watchGraph calls look now and then, and warns of a job that waits for an executor, for room or for the driver.
func watchGraph(ctx context.Context, job *Job, look func(context.Context) error) {
	warned, reached := false, time.Now()
	for pause := firstLook; ; pause = min(2*pause, slowestLook) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		_ = look(ctx) // after an error the next look tries again
		switch reasons, err := job.Why(ctx); {
		case err == nil:
			at := slices.IndexFunc(reasons, func(r WaitReason) bool { return lacksExecutor(r) || lacksRoom(ctx, job, r) })
			if at >= 0 && !warned {
				job.client.advise("job %d waits: %s", job.ID(), reasons[at].Text)
			}
			warned, reached = at >= 0, time.Now()
		case errors.Is(err, ErrUnreachable) && !reached.IsZero() && time.Since(reached) > longOutage+slowestLook:
			reached = time.Time{}
			job.client.advise("job %d waits for the driver to return: %v", job.ID(), err)
		}
	}
}

func lacksExecutor(r WaitReason) bool {
	rule := scheduler.Rule(r.Rule)
	return rule == scheduler.RuleNoExecutors || rule == scheduler.RuleCapability || rule == scheduler.RuleTooLarge
}

// lacksRoom reports whether calls wait, to start or to end, for room on the driver. The submission reports input that waits.
func lacksRoom(ctx context.Context, job *Job, r WaitReason) bool {
	if r.Rule != "store" || strings.HasPrefix(r.Text, api.InputWaits) {
		return false
	}
	status, err := job.Status(ctx)
	return err == nil && r.Tasks+status.Running > 0
}

// endCancelled fails the futures of the calls that have been cancelled since the last look.
func (w *graphWatch) endCancelled(ctx context.Context) error {
	if status, err := w.job.Status(ctx); err != nil || status.Cancelled == 0 || status.Ended != nil {
		return err
	}
	for after := uint64(0); ; {
		tasks, err := w.job.Tasks(ctx, Cancelled, after, chunkTasks)
		if err != nil || len(tasks) == 0 {
			return err
		}
		for i := range tasks {
			if after = tasks[i].Task; w.cancelled.has(after - 1) {
				continue
			}
			reply, err := ask(ctx, w.job.client, api.Inspect, &messages.InspectRequest{Job: w.job.ref, Task: after})
			if err != nil {
				return err
			}
			w.cancelled.add(after - 1)
			w.results.record(reply.Input.Number, &messages.TaskResult{Index: after - 1, Outcome: messages.Outcome{Cause: messages.Killed, Error: "it was cancelled"}})
		}
	}
}
