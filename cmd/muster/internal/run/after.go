package run

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strconv"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
)

// afterFlag names one of the options that wait for another job, or is empty if none is set.
func (o *options) afterFlag() string {
	isSet := func(text string) bool { return text != "" }
	switch {
	case o.job.AfterEach != "":
		return "--after-each"
	case slices.ContainsFunc(o.job.AfterAny, isSet):
		return "--after-any"
	case slices.ContainsFunc(o.job.AlsoAfter, isSet):
		return "--after"
	}
	return ""
}

// reportBlocked says when the run can end only after a retry of an earlier job.
func (a *attached) reportBlocked(ctx context.Context, c *client.Client) (stop func()) {
	ctx, stop = context.WithCancel(ctx)
	if a.afterFlag() != "" {
		go output.ReportBlocked(ctx, c, []*client.Job{a.running}, func(job uint64) string { return a.retryLine(job) }, a.interject)
	}
	return stop
}

// errNeedsDriver is for a run that has no other jobs to wait for.
func (p *plan) errNeedsDriver() error {
	if p.remote.wanted() {
		return fmt.Errorf("-S starts a driver of its own, which has no job for %s to wait for", p.afterFlag())
	}
	return fmt.Errorf("%s waits for another job of a driver; name one with --driver, or use `muster submit`", p.afterFlag())
}

// afterEach reads the flag, of which the last must not silently win.
func afterEach(target *string) flagValue {
	return flagValue{"JOB", func(text string) error {
		if text == "" || *target != "" {
			return errors.New("give one job to take the input from; --after waits for others")
		}
		*target = text
		return nil
	}}
}

// refuseForAfterEach runs before the options are checked against each other, whose advice would mislead.
func (o *options) refuseForAfterEach() error {
	for _, name := range append(inputFlags(), "once", "transferfile") {
		if name != "after-each" && o.wasTyped(name) {
			return fmt.Errorf("--after-each takes its input and columns from the earlier job, so --%s cannot apply; leave it out", name)
		}
	}
	if o.resume || o.resumeFailed {
		return errors.New("--after-each takes every task of the earlier job, so --resume cannot apply; with --output, tasks that are up to date are skipped")
	}
	return nil
}

// openEarlier is the input of --after-each: the tasks that the earlier job has now. Only --dry-run reads
// them, since for a real job the driver copies them.
func (p *plan) openEarlier(ctx context.Context) (*taskSource, error) {
	switch {
	case len(p.sources) > 0:
		return nil, errors.New("--after-each takes its input from the earlier job, so values after ::: or :::: cannot apply; leave them out")
	case len(p.command.Words) == 0:
		return nil, errors.New("--after-each needs a command")
	case !p.detached && (!p.env.NamesDriver() || p.remote.wanted()):
		return nil, p.errNeedsDriver()
	}
	c, err := p.env.Connect(ctx)
	if err != nil {
		return nil, err
	}
	earlier, err := c.NewestJob(ctx, p.job.AfterEach)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("the job to run after: %w", err), c.Close())
	}
	tasks, err := earlier.Follow(ctx, &p.command)
	if err != nil {
		return nil, errors.Join(err, c.Close())
	}
	p.job.AfterEach = strconv.FormatUint(earlier.ID(), 10) // a newer job may take the name meanwhile
	next, stop := iter.Pull2(tasks)
	return &taskSource{
		next: func() (client.Task, error) {
			task, err, more := next()
			if !more {
				return task, io.EOF
			}
			return task, err
		},
		close: func() {
			stop()
			_ = c.Close() // it was only read from
		},
	}, nil
}
