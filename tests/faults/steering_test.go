package faults

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

// A helm steers one job after another through every kind of change, for as long as its storm lasts.
// It goes through the clients' proxy, and has a goroutine so that faults fall within its calls.
type helm struct {
	storm    *storm
	client   *client.Client
	stopping atomic.Bool
	stopped  atomic.Bool
	// whole counts the voyages that were checked to their end.
	whole int
}

func startHelm(s *storm) *helm {
	c, err := client.Connect(s.T.Context(), client.Config{Driver: s.clientsDial, SecretFile: s.SecretFile(), Log: zerolog.Nop()})
	if err != nil {
		s.T.Fatal(err)
	}
	h, ctx := &helm{storm: s, client: c}, s.T.Context()
	done := make(chan struct{})
	s.T.Cleanup(func() {
		_ = c.Close()
		<-done
	})
	go func() {
		defer close(done)
		defer h.stopped.Store(true)
		for n := 0; (!h.stopping.Load() || h.whole == 0) && ctx.Err() == nil && !s.T.Failed(); n++ {
			h.sail(ctx, fmt.Sprint("steered", n))
		}
	}()
	return h
}

func (h *helm) finish() {
	h.stopping.Store(true)
	harness.Eventually(h.storm.T, "the last steered job ends", func() bool { h.storm.superviseExecutors(); return h.stopped.Load() })
}

func (h *helm) sail(ctx context.Context, label string) {
	s, v := h.storm, &voyage{helm: h, ctx: ctx, label: label}
	defer v.openGate()
	v.steer()
	switch {
	case ctx.Err() != nil:
	case v.err == nil:
		h.whole++
		s.totals.add("jobs steered through every change", 1)
	case !s.exactlyOnce && slices.ContainsFunc(steeringExcuses, func(text string) bool { return strings.Contains(v.err.Error(), text) }):
		s.totals.add("steered jobs given up for their input or for lost executors", 1)
	default:
		s.T.Errorf("job %s: %v; its ledger is:\n%s", label, v.err, s.Read(label))
	}
}

var steeringExcuses = []string{"no room is left", "broke off", blamed}

// A voyage is one steered job. After its first error, its steps do nothing.
type voyage struct {
	*helm
	ctx   context.Context
	label string
	job   *client.Job
	err   error
}

// steeredLine notes each start in the job's ledger, and holds its task until the gate opens.
const steeredLine = "echo {}/$ROUND >>$LEDGER; until [ -e $LEDGER.go ]; do sleep 0.05; done; echo {}/$ROUND"

func (v *voyage) openGate() { _ = os.WriteFile(v.storm.Path(v.label+".go"), nil, 0o666) } // a closed gate fails the storm

// steer gives each change an effect that would be missing if it were lost, and an answer that would
// be different if it acted twice.
func (v *voyage) steer() {
	ctx, s := v.ctx, v.storm
	command := client.Command{
		Words: []string{steeredLine}, Workdir: s.Dir, Env: []string{"ROUND=1", "LEDGER=" + s.Path(v.label)},
		OnDone: "echo $MUSTER_JOB >>$LEDGER.ends",
	}
	v.call("submit", func() (err error) {
		v.job, err = v.client.Submit(ctx, command, client.Args("1", "2", "3", "4"), client.JobOptions{Name: v.label, Key: v.label, MaxRunning: 1, Priority: 1})
		if err == nil {
			err = v.job.Accepted(ctx)
		}
		return err
	})
	v.await("the first task starts", func() bool { return s.Read(v.label) != "" })
	var requeued uint64
	v.call("requeue", func() (err error) {
		requeued, err = v.job.Requeue(ctx, client.RequeueOptions{Running: 1})
		return err
	})
	v.change("pause", 0, func() (uint64, error) { return uncounted(v.job.Pause(ctx, false)) })
	v.change("update", 0, func() (uint64, error) {
		return uncounted(v.job.Update(ctx, client.UpdateOptions{Env: []string{"ROUND=2"}, Limits: client.JobOptions{MaxRunning: 2}}))
	})
	v.change("cancel", 1, func() (uint64, error) {
		return v.job.CancelTasks(ctx, client.CancelTasksOptions{Tasks: []client.TaskRange{{First: 3, Last: 3}}})
	})
	v.change("append", 6, func() (uint64, error) {
		added, err := v.job.Append(ctx, client.Args("5", "6"), client.AppendOptions{})
		return added.Last, err
	})
	v.openGate()
	v.expect("paused, 6 tasks, 0 succeeded, 1 cancelled", v.job.Status)
	v.change("resume", 0, func() (uint64, error) { return uncounted(v.job.Resume(ctx, false)) })
	v.expect("cancelled, 6 tasks, 5 succeeded, 1 cancelled", v.job.Wait)
	v.change("retry", 2, func() (uint64, error) {
		return v.job.RetryTasks(ctx, []client.TaskRange{{First: 2, Last: 3}}, client.RetryOptions{Env: []string{"ROUND=3"}})
	})
	v.expect("succeeded, 6 tasks, 6 succeeded, 0 cancelled", v.job.Wait)
	v.await("--on-done has run for both ends", func() bool { return len(distinct(s.Read(v.label+".ends"))) >= 2 })
	v.checkResults()
	v.checkLedger(int(requeued))
}

func uncounted(_ client.JobStatus, err error) (uint64, error) { return 0, err }

func distinct(text string) []string { return slices.Compact(slices.Sorted(strings.FieldsSeq(text))) }

// pace spreads a voyage over several faults.
const pace = 40 * time.Millisecond

// call repeats a step that was turned away: a change is sent only once the driver has answered a greeting.
func (v *voyage) call(what string, step func() error) {
	for v.err == nil {
		time.Sleep(pace)
		if err := step(); err == nil {
			return
		} else if !errors.Is(err, client.ErrUnreachable) {
			v.err = fmt.Errorf("%s: %w", what, err)
		}
	}
}

func (v *voyage) change(what string, want uint64, change func() (uint64, error)) {
	v.call(what, func() error {
		got, err := change()
		if err == nil && got != want {
			return fmt.Errorf("the answer is %d, want %d", got, want)
		} else if err == nil {
			v.storm.totals.add("changes acknowledged", 1)
		}
		return err
	})
}

func (v *voyage) await(what string, holds func() bool) {
	for v.err == nil && !holds() {
		v.call(what, v.ctx.Err)
	}
}

func (v *voyage) expect(want string, look func(context.Context) (client.JobStatus, error)) {
	v.call("status", func() error {
		status, err := look(v.ctx)
		if status.Paused { // its first task may have been running, and have ended since
			status.State, status.Succeeded = "paused", max(status.Succeeded, 1)-1
		}
		got := fmt.Sprintf("%s, %d tasks, %d succeeded, %d cancelled", status.State, status.Tasks, status.Succeeded, status.Cancelled)
		if err == nil && got != want {
			return fmt.Errorf("the job is %s, want %s: %s %+v", got, want, status.Reason, status.Failures)
		}
		return err
	})
}

func (v *voyage) checkResults() {
	v.call("results", func() error {
		var printed strings.Builder
		for result, err := range v.job.Results(v.ctx, client.ResultOptions{Ordered: true}) {
			if err == nil {
				err = result.Stdout.CopyTo(v.ctx, &printed)
			}
			if err != nil {
				return err
			}
		}
		// The first task may have started before or after the update.
		if got := strings.Replace(printed.String(), "1/1", "1/2", 1); got != "1/2\n2/3\n3/3\n4/2\n5/2\n6/2\n" {
			return fmt.Errorf("the output is %q", printed.String())
		}
		return nil
	})
}

func (v *voyage) checkLedger(requeued int) {
	if v.err != nil {
		return
	}
	starts, ends := strings.Fields(v.storm.Read(v.label)), v.storm.Read(v.label+".ends")
	others := slices.DeleteFunc(slices.Clone(starts), func(start string) bool { return strings.HasPrefix(start, "1/") })
	want := []string{"2/2", "2/3", "3/3", "4/2", "5/2", "6/2"}
	switch {
	case !slices.Equal(distinct(strings.Join(others, " ")), want) || len(distinct(ends)) != 2:
		v.err = fmt.Errorf("want the starts %v beside those of task 1, and two jobs of --on-done in %q", want, ends)
	case v.storm.exactlyOnce && (len(others) != len(want) || len(starts)-len(others) > 1+requeued || len(strings.Fields(ends)) != 2):
		v.err = fmt.Errorf("a task ran too often, with %d requeued and --on-done in %q", requeued, ends)
	}
}
