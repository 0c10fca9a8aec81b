package output

import (
	"context"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

// The time between two looks at a job grows from the first to the second of these while it stands still.
const firstLook, slowestLook = time.Second, 15 * time.Second

// storeRule is the rule of a job that waits for the driver's disk.
const storeRule = "store"

// ReportShortages says, once for each cause, when a job stands still because the driver has no room
// for its output or cannot use its disk. It is for commands that wait with no progress bar to show
// that, and returns when ctx ends. A submission reports a lack of room for input by itself.
func ReportShortages(ctx context.Context, job *client.Job, say func(format string, args ...any)) {
	var said string
	var ended uint64
	for pause := firstLook; ; pause = min(2*pause, slowestLook) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		status, err := job.Status(ctx)
		if err != nil { // whoever waits for the job hears of that
			continue
		}
		if now := status.Succeeded + status.Failed; now != ended {
			ended, pause = now, firstLook
			continue
		}
		reasons, _ := job.Why(ctx)
		if len(reasons) > 0 && reasons[0].Rule == storeRule && reasons[0].Text != said && (reasons[0].Tasks > 0 || status.Running > 0 || status.Sealed) {
			said = reasons[0].Text
			say("job %d waits: %s", status.ID, shell.Printable(said))
		}
	}
}
