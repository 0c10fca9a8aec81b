package run

import (
	"context"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/shell"
)

// patience bounds a request to the driver that the user is waiting on.
const patience = 5 * time.Second

// watchSignals reports requests to stop, and makes a write to a closed pipe an error that can be handled.
// SIGPIPE is caught, not ignored, because tasks would inherit the ignoring.
func watchSignals() (stops chan os.Signal, release func()) {
	requests, pipes := make(chan os.Signal, 2), make(chan os.Signal, 1)
	signal.Notify(pipes, syscall.SIGPIPE)
	signal.Notify(requests, syscall.SIGINT, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // nohup
		signal.Notify(requests, syscall.SIGHUP)
	}
	return requests, func() { signal.Stop(requests) }
}

// exitFor is the status that a shell reports after this signal.
func exitFor(s os.Signal) error {
	number, _ := s.(syscall.Signal)
	return shell.Exit(128 + int(number))
}

func cancel(ctx context.Context, job *client.Job, o client.CancelOptions) error {
	ctx, done := context.WithTimeout(ctx, patience)
	defer done()
	_, err := job.Cancel(ctx, o)
	return err
}
