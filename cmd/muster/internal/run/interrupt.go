package run

import (
	"context"
	"os"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
)

// hintAfter is how long tasks may take to stop before the user is told how to kill them.
const hintAfter = 300 * time.Millisecond

// These bound the wait for the last results after tasks are told to stop, and after they are killed:
// the reader of the output, or the driver, may be gone.
const (
	stopWait = 10 * time.Second
	killWait = time.Second
)

// interrupt stops the tasks, and kills them at a second signal. What has ended is still printed and logged.
func (a *attached) interrupt(ctx context.Context, printed <-chan error, signals <-chan os.Signal) {
	stopped := make(chan error, 1)
	go func() {
		err := cancel(ctx, a.running, client.CancelOptions{})
		if err == nil {
			<-printed
			a.awaitDeaths(ctx)
		}
		stopped <- err
	}()
	slow, limit := time.After(hintAfter), time.After(stopWait)
	for killed := false; ; {
		select {
		case <-slow:
			go a.say("stopping the tasks; press Ctrl-C again to kill them") // stderr may be a full pipe
			continue
		case err := <-stopped:
			a.reportInterruption(err)
			return
		case <-signals:
		case <-limit:
		}
		if killed {
			return
		}
		go cancel(ctx, a.running, client.CancelOptions{Kill: true}) //nolint:errcheck // the first request reports for both
		killed, slow, limit = true, nil, time.After(killWait)
	}
}

// awaitDeaths keeps the run alive while its tasks are, so that a second signal can still reach them.
func (a *attached) awaitDeaths(ctx context.Context) {
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		if status, err := a.running.Status(ctx); err != nil || status.Stopping == 0 {
			return
		}
		time.Sleep(pause)
	}
}

func (a *attached) reportInterruption(cancelErr error) {
	a.screen.EndLine()
	switch {
	case cancelErr != nil:
		a.say("interrupted, but job %d may still be running (%v); use `muster cancel %[1]d`", a.running.ID(), cancelErr)
	case a.resumable():
		resume := "--resume"
		if a.resumeFailed {
			resume = "--resume-failed"
		}
		a.say("interrupted after %s; to go on, %s", output.Count(a.tally.ended, "task"), a.resumeLine(resume))
	default:
		a.say("interrupted after %s", output.Count(a.tally.ended, "task"))
	}
}
