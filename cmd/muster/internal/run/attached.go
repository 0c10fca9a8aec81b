package run

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/output"
)

// attached is a run that prints its job's results.
type attached struct {
	*plan
	screen  *output.Screen
	printer *output.Printer
	log     *output.Joblog // nil without --joblog
	past    *resumption
	running *client.Job
	cluster bool
	tally   tally
	raised  []string // the options that raise the limits which tasks have met
}

func (p *plan) run(ctx context.Context) error {
	if p.env.DriverOff() && !p.wasTyped("sshlogin", "sshloginfile") {
		p.remote = remote{} // hosts from the file of defaults do not make the run any less local
	}
	a := &attached{plan: p, screen: output.NewScreen(os.Stdout, os.Stderr), cluster: p.env.NamesDriver() || p.remote.wanted()}
	if err := a.preparePrinter(); err != nil {
		return err
	}
	defer a.remote.close()
	c, err := a.connect(ctx)
	if err != nil {
		return err
	}
	defer c.Close()
	if err := a.openJoblog(); err != nil {
		return err
	}
	if a.log != nil {
		defer a.log.Close()
	}

	defer a.past.saySkipped() // for a run that ends before its input does

	signals, release := watchSignals()
	defer release()
	if a.running, err = p.start(ctx, c, a.past.remaining(p.tasks.all(), a.log), signals); err != nil {
		return err
	}
	defer a.awaitOnDone(ctx, signals)
	defer a.reportBlocked(ctx, c)()
	hideProgress := a.showProgress(ctx)
	defer hideProgress()
	// Results are printed on their own goroutine so that a stuck reader cannot block Ctrl-C.
	printed := make(chan error, 1)
	var status client.JobStatus
	go func() {
		err := a.printResults(ctx)
		if err == nil {
			status, err = a.running.Wait(ctx)
		}
		printed <- err
	}()
	select {
	case err := <-printed:
		hideProgress()
		if err != nil {
			_ = cancel(ctx, a.running, client.CancelOptions{}) // err says more
			return err
		}
		a.raiseLimits(ctx, c, &status)
		return a.conclude(status)
	case signal := <-signals:
		hideProgress()
		a.interrupt(ctx, printed, signals)
		return exitFor(signal)
	}
}

func (a *attached) preparePrinter() error {
	tag, err := a.tag()
	o := output.Options{Tag: tag, JSON: a.output.json, Ungrouped: a.output.grouping == ungrouped, Ordered: a.output.keepOrder}
	if a.output.verbose {
		o.Command = a.line
	}
	a.printer = output.NewPrinter(a.screen.Stdout(), a.screen.Stderr(), o)
	return err
}

func (a *attached) connect(ctx context.Context) (*client.Client, error) {
	cfg := a.env.ClientConfig()
	cfg.Log = cfg.Log.Hook(zerolog.HookFunc(func(*zerolog.Event, zerolog.Level, string) { a.screen.Erase() }))
	if a.remote.wanted() {
		return a.remote.open(ctx, a.plan, cfg, a.interject)
	}
	if a.cluster {
		return a.openCluster(ctx, cfg)
	}
	return a.openLocal(cfg)
}

// interject says something while a progress bar may be showing.
func (a *attached) interject(format string, args ...any) {
	a.screen.Erase()
	a.say(format, args...)
}

// openJoblog reads the past only once the log is this run's alone.
func (a *attached) openJoblog() (err error) {
	if path, extend := a.joblogPath(); path == "-" {
		a.log = output.NewJoblog(a.screen.Stdout(), a.line, !a.cluster)
	} else if path != "" {
		if a.log, err = output.OpenJoblog(path, extend, a.line, !a.cluster); err != nil {
			return err
		}
	}
	a.past, err = a.readHistory(a.interject)
	return err
}

func (a *attached) showProgress(ctx context.Context) (hide func()) {
	if !a.output.bar && (a.typing || !a.screen.Interactive()) {
		ctx, stop := context.WithCancel(ctx)
		if a.cluster {
			go output.ReportShortages(ctx, a.running, a.say)
		}
		return stop
	}
	expected := uint64(a.tasks.size)
	if a.past.history != nil {
		expected = 0
	}
	return sync.OnceFunc(output.ShowProgress(ctx, a.screen, a.running, expected, a.output.bar))
}

func (a *attached) printResults(ctx context.Context) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	o := client.ResultOptions{Ordered: a.output.keepOrder, Idle: func() {
		if err := a.flush(); err != nil {
			abort(err)
		}
	}}
	if a.output.grouping != byTask {
		o.Live = a.printer.Live
	}
	for result, err := range a.running.Results(ctx, o) {
		if err == nil {
			err = a.print(ctx, &result)
		}
		if err != nil {
			return cmp.Or(context.Cause(ctx), a.flush(), err)
		}
	}
	return cmp.Or(context.Cause(ctx), a.flush())
}

// print logs a task last, so that a logged task has left everything behind that it should.
func (a *attached) print(ctx context.Context, r *client.Result) error {
	if err := r.SaveFiles(ctx, "."); err != nil && r.Failure == nil {
		r.Failure = &client.TaskError{Task: r.Number, Host: r.Host, Kind: client.Other, Reason: err.Error()}
	}
	if a.output.trace && !r.Skipped {
		fmt.Fprintln(a.screen.Stderr(), a.line(r.Args, r.Number, r.Slot))
	}
	if err := a.printer.Result(ctx, r); err != nil {
		return err
	}
	a.warn(r)
	a.tally.add(r)
	if a.log == nil {
		return nil
	}
	if a.log.Add(r); a.joblog == "-" {
		return a.flush() // keeps each line beside its task's output
	}
	return nil
}

func (a *attached) flush() error {
	if err := a.printer.Flush(); err != nil || a.log == nil {
		return err
	}
	return a.log.Flush()
}

// conclude sums up a job that has ended.
func (a *attached) conclude(status client.JobStatus) error {
	var job uint64
	if a.cluster && !a.remote.wanted() {
		job = status.ID
	}
	a.reportSkipped(status.HeldBack)
	tasks := a.tally.ended + a.past.report(&a.tally.failures)
	if a.tally.failures.Count() > 0 {
		advice := ""
		// After an early end, more than the failed tasks is left to do.
		if complete := status.Cancelled == status.HeldBack && !status.Broken && !status.Halted; complete || a.resumable() {
			advice = a.advice(job)
		}
		a.tally.failures.HeldBack = status.HeldBack
		a.tally.failures.Print(a.screen, tasks+status.HeldBack, advice)
	}
	if !status.Broken && (status.Reason != "" || status.State == client.Cancelled) {
		a.screen.EndLine()
		reason := cmp.Or(status.Reason, "the job was cancelled")
		if !status.Sealed {
			reason += "; the rest of the input did not run"
		} else if status.Cancelled > 0 {
			reason += "; " + output.Count(status.Cancelled, "task") + " did not finish"
		}
		a.say("%s", reason)
	}
	return a.tally.verdict(status, a.job.Halt)
}
