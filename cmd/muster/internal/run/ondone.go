package run

import (
	"context"
	"errors"
	"os"

	"github.com/muster/muster/actors/client"
)

// awaitOnDone prints what --on-done prints, once the run's own job has ended. Its failure is reported
// but leaves the exit status to the job. A signal ends the wait.
func (a *attached) awaitOnDone(ctx context.Context, signals <-chan os.Signal) {
	job := a.running.OnDone()
	if job == nil {
		return
	}
	asking, done := context.WithTimeout(ctx, patience)
	defer done()
	// A local job is forgotten once it has been read to its end.
	if status, err := a.running.Status(asking); status.Ended == nil && !errors.Is(err, client.ErrNotFound) {
		return
	}
	printed := make(chan error, 1)
	go func() { printed <- a.printOnDone(ctx, job) }()
	select {
	case err := <-printed:
		if err != nil {
			a.say("--on-done failed: %v", err)
		}
	case <-signals:
	}
}

func (a *attached) printOnDone(ctx context.Context, job *client.Job) error {
	stdout := a.screen.Stdout()
	if a.output.json || a.command.Pipe { // the output is data, which a message would spoil
		stdout = a.screen.Stderr()
	}
	for result, err := range job.Results(ctx, client.ResultOptions{}) {
		if err == nil {
			err = errors.Join(result.Stdout.CopyTo(ctx, stdout), result.Stderr.CopyTo(ctx, a.screen.Stderr()))
		}
		if err == nil && result.Failure != nil {
			err = errors.New(result.Failure.Reason)
		}
		return err
	}
	return errors.New("it was cancelled")
}
