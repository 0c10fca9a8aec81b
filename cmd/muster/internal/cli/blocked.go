package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

// The time between two looks at a chain of --after grows from the first of these to the second.
const firstChainLook, slowestChainLook = 100 * time.Millisecond, 2 * time.Second

// reportBlocked tells whoever waits for some jobs when one of them can be released only by a retry of
// another, however far up its chain of --after that is. It returns once none of them is blocked.
func reportBlocked(ctx context.Context, env *shell.Env, c *client.Client, jobs []*client.Job, say func(string, ...any)) {
	// A block is reported when it is seen for the second time. It may be over by then: the driver
	// releases a job a moment after the end that it waits for, and some jobs wait for any end.
	type block struct {
		job, by uint64
		since   int64
	}
	seen := map[block]int{}
	for pause := firstChainLook; len(jobs) > 0; pause = min(2*pause, slowestChainLook) {
		began, causes := time.Now(), blockers{client: c, found: map[uint64]*client.JobStatus{}}
		var blocked []*client.Job
		for _, job := range jobs {
			status, err := job.Status(ctx)
			if err != nil || status.Blocked { // after an error, the driver may be back next time
				blocked = append(blocked, job)
			}
			if !status.Blocked {
				continue
			}
			if by := causes.from(ctx, status.After); by != nil {
				b := block{status.ID, by.ID, by.Ended.UnixNano()}
				if seen[b]++; seen[b] == 2 {
					say("%s", describeBlock(env, &status, by))
				}
			}
		}
		if jobs = blocked; restAfter(ctx, began, pause) != nil {
			return
		}
	}
}

func describeBlock(env *shell.Env, job, by *client.JobStatus) string {
	through := ""
	if by.ID != job.After {
		through = fmt.Sprintf(", through job %d,", job.After)
	}
	return fmt.Sprintf("job %d still waits%s for %s, which did not succeed; `%s` runs it again", job.ID, through, jobTitle(by), retryCommand(env, by.ID))
}

// blockers follows chains of --after. It asks about each job once, however many chains pass through it.
type blockers struct {
	client *client.Client
	found  map[uint64]*client.JobStatus
}

// from finds the first job that has ended without success, going up the chain from a job and including
// it. It is nil if the chain is only waiting for a job that runs, or cannot be read just now.
func (b *blockers) from(ctx context.Context, id uint64) (blocker *client.JobStatus) {
	blocker, known := b.found[id]
	if known {
		return blocker
	}
	var status client.JobStatus
	job, err := b.client.Job(ctx, number(id))
	if err == nil {
		status, err = job.Status(ctx)
	}
	switch {
	case err != nil:
	case status.Blocked:
		blocker = b.from(ctx, status.After)
	case status.Ended != nil && status.State != client.Succeeded:
		blocker = &status
	}
	b.found[id] = blocker
	return blocker
}
