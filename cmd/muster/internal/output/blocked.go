package output

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

// The time between two looks at a chain of --after grows from the first of these to the second.
const firstChainLook, slowestChainLook = 100 * time.Millisecond, 2 * time.Second

// ReportBlocked tells whoever waits for some jobs when one of them can end only after a retry of another,
// however far up its chain of --after, --after-any and --after-each that is. It returns once none of them
// waits for another job.
func ReportBlocked(ctx context.Context, c *client.Client, jobs []*client.Job, retryLine func(job uint64) string, say func(string, ...any)) {
	// A block is reported when it is seen for the second time. It may be over by then: the driver
	// releases a job a moment after the end that it waits for.
	type sighting struct {
		job, by uint64
		since   int64
	}
	seen := map[sighting]int{}
	for pause := firstChainLook; len(jobs) > 0; pause = min(2*pause, slowestChainLook) {
		began, causes := time.Now(), blockers{client: c, statuses: map[uint64]*client.JobStatus{}, blocks: map[uint64]*block{}}
		var waiting []*client.Job
		for _, job := range jobs {
			status, err := job.Status(ctx)
			if err != nil || waitsForAnother(&status) { // after an error, the driver may be back next time
				waiting = append(waiting, job)
			}
			if b := causes.of(ctx, &status); b != nil {
				s := sighting{job: status.ID, by: b.by.ID}
				if b.by.Ended != nil {
					s.since = b.by.Ended.UnixNano()
				}
				if seen[s]++; seen[s] == 2 {
					say("%s", b.describe(status.ID, retryLine(b.by.ID)))
				}
			}
		}
		if jobs = waiting; RestAfter(ctx, began, pause) != nil {
			return
		}
	}
}

func waitsForAnother(job *client.JobStatus) bool {
	return job.Blocked || job.AfterEach != 0 && job.Ended == nil
}

// MustSucceed lists the jobs of a job's --after.
func MustSucceed(job *client.JobStatus) []uint64 {
	if job.After == 0 {
		return job.AlsoAfter
	}
	return append([]uint64{job.After}, job.AlsoAfter...)
}

// block is a job that needs a retry, as seen from one that waits for it.
type block struct {
	by *client.JobStatus
	// through is the first job on the way there, which may be that job itself.
	through uint64
}

func (b *block) describe(job uint64, retryLine string) string {
	through := ""
	if b.by.ID != b.through {
		through = fmt.Sprintf(", through job %d,", b.through)
	}
	fault := "which did not succeed; `%s` runs it again"
	if b.by.State == client.Succeeded { // by --halt
		fault = "which halted before all its tasks had succeeded; `%s --tasks LIST` runs those"
	} else if b.by.Ended == nil {
		fault = "where " + Count(b.by.Failed+b.by.Cancelled, "task") + " did not succeed; `%s` runs what failed again"
	}
	return fmt.Sprintf("job %d still waits%s for %s, "+fault, job, through, JobTitle(b.by), retryLine)
}

// blockers follows what jobs wait for. It asks about each job once, however many chains pass through it.
type blockers struct {
	client   *client.Client
	statuses map[uint64]*client.JobStatus
	blocks   map[uint64]*block
}

// of finds the nearest job that needs a retry before this one can end. It is nil if there is none, or if
// the chain cannot be read just now.
func (b *blockers) of(ctx context.Context, job *client.JobStatus) *block {
	if found, known := b.blocks[job.ID]; known || !waitsForAnother(job) {
		return found
	}
	var awaited []uint64
	if job.Blocked {
		awaited = slices.Concat(MustSucceed(job), job.AfterAny)
	}
	if job.AfterEach != 0 {
		awaited = append(awaited, job.AfterEach)
	}
	b.blocks[job.ID] = nil
	for _, id := range awaited {
		before := b.status(ctx, id)
		lacksJob := before.Ended != nil && before.State != client.Succeeded && (id == job.AfterEach || slices.Contains(MustSucceed(job), id))
		lacksTask := id == job.AfterEach && before.Failed+before.Cancelled > 0
		if lacksJob || lacksTask {
			b.blocks[job.ID] = &block{by: before, through: id}
			break
		}
		if further := b.of(ctx, before); further != nil {
			b.blocks[job.ID] = &block{by: further.by, through: id}
			break
		}
	}
	return b.blocks[job.ID]
}

// status is empty for a job that cannot be read.
func (b *blockers) status(ctx context.Context, id uint64) *client.JobStatus {
	if b.statuses[id] == nil {
		b.statuses[id] = new(client.JobStatus)
		if job, err := b.client.Job(ctx, fmt.Sprint(id)); err == nil {
			*b.statuses[id], _ = job.Status(ctx)
		}
	}
	return b.statuses[id]
}

// JobTitle is such as "job 7 (frames)".
func JobTitle(job *client.JobStatus) string {
	if job.Name == "" {
		return fmt.Sprint("job ", job.ID)
	}
	return fmt.Sprintf("job %d (%s)", job.ID, shell.Printable(job.Name))
}

// RestAfter is the pause after a look at the driver that began at a given time. Slow looks are
// spaced out, so that watching takes only a small part of the driver's time.
func RestAfter(ctx context.Context, began time.Time, least time.Duration) error {
	select {
	case <-time.After(max(least, 4*time.Since(began))):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
