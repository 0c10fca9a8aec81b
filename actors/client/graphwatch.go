package client

import (
	"context"
	"slices"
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

func (w *graphWatch) follow(ctx context.Context) {
	warned := false
	for pause := firstLook; ; pause = min(2*pause, slowestLook) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		// After an error the next look tries again. Whoever reads the results hears of a lost driver.
		_ = w.endCancelled(ctx)
		if reasons, err := w.job.Why(ctx); err == nil {
			at := slices.IndexFunc(reasons, hasNoExecutor)
			if at >= 0 && !warned {
				w.job.client.advise("job %d waits: %s", w.job.ID(), reasons[at].Text)
			}
			warned = at >= 0
		}
	}
}

func hasNoExecutor(r WaitReason) bool {
	rule := scheduler.Rule(r.Rule)
	return rule == scheduler.RuleNoExecutors || rule == scheduler.RuleCapability || rule == scheduler.RuleTooLarge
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
