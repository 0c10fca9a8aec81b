package api

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/actors/executor"
	"github.com/muster/muster/tests/harness"
)

func awaitJob(t *testing.T, job *client.Job, what string, holds func(client.JobStatus) bool) {
	t.Helper()
	harness.Eventually(t, "the job "+what, func() bool {
		status, err := job.Status(t.Context())
		return err == nil && holds(status)
	})
}

func expectCount(t *testing.T, want uint64) func(uint64, error) {
	return func(got uint64, err error) {
		t.Helper()
		if check(t, err); got != want {
			t.Fatalf("the change concerned %d tasks, want %d", got, want)
		}
	}
}

func only(task uint64) []client.TaskRange { return []client.TaskRange{{First: task, Last: task}} }

func TestAFunctionsJobCanBeSteered(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), harness.StartCluster(t)
	// The first attempt of the first task runs until it is stopped.
	f := client.Define("attempt", func(ctx context.Context, n int) (string, error) {
		own, _ := client.AttemptOf(ctx)
		if n == 0 && own.Attempt == 1 {
			<-ctx.Done()
		}
		return fmt.Sprint(n, "/", own.Attempt), ctx.Err()
	})
	serve(t, c, executor.Machine{Host: "here", CPUs: 2}, f)
	job, err := client.Start(ctx, c.Client(), f.With(client.JobOptions{MaxRunning: 1}), counting(4))
	check(t, err)
	check(t, job.Accepted(ctx))
	awaitJob(t, job, "runs", func(s client.JobStatus) bool { return s.Running == 1 })

	_, err = job.Pause(ctx, false)
	check(t, err)
	expectCount(t, 1)(job.CancelTasks(ctx, client.CancelTasksOptions{Tasks: only(3)}))
	expectCount(t, 1)(job.Requeue(ctx, client.RequeueOptions{Running: 5}))
	status, err := job.Update(ctx, client.UpdateOptions{Limits: client.JobOptions{Priority: 2}, Unset: []string{"jobs"}})
	if check(t, err); !status.Paused || status.Needs.MaxRunning != 0 || status.Limits.Priority != 2 {
		t.Fatalf("after the update: %+v", status)
	}
	if _, err := job.Update(ctx, client.UpdateOptions{Env: []string{"A=1"}}); err == nil || !strings.Contains(err.Error(), "runs a function") {
		t.Fatalf("a variable for a function gave %v", err)
	}
	_, err = job.Resume(ctx, false)
	check(t, err)
	if status, err = job.Wait(ctx); err != nil || status.Succeeded != 3 || status.Cancelled != 1 {
		t.Fatalf("the job ended as %+v, %v", status, err)
	}
	expectCount(t, 2)(job.RetryTasks(ctx, []client.TaskRange{{First: 3, Last: 4}}, client.RetryOptions{}))
	_, err = job.Wait(ctx)
	check(t, err)
	var got []string
	for value, err := range client.Values(ctx, job, f, client.ResultOptions{Ordered: true}) {
		check(t, err)
		got = append(got, value.Out)
	}
	if want := []string{"0/2", "1/1", "2/1", "3/2"}; !slices.Equal(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestAppendAndOnDone(t *testing.T) {
	t.Parallel()
	ctx, c := t.Context(), harness.StartCluster(t)
	c.StartExecutor("here", "--cpus", "2")
	command := client.Command{Words: []string{"until [ -e go ]; do sleep 0.02; done; echo {}"}, Workdir: c.Dir, OnDone: "echo $MUSTER_DONE_JOB $MUSTER_DONE_SUCCEEDED >" + c.Path("end")}
	job, err := c.Client().Submit(ctx, command, client.Args("a"), client.JobOptions{})
	check(t, err)
	check(t, job.Accepted(ctx))
	added, err := job.Append(ctx, client.Args("b", "c"), client.AppendOptions{})
	if check(t, err); added != (client.TaskRange{First: 2, Last: 3}) {
		t.Fatalf("the new tasks are %v", added)
	}
	c.Write("go", "")
	_, err = job.OnDone().Wait(ctx)
	if check(t, err); c.Read("end") != "1 3\n" || c.Must("logs", "1") != "a\nb\nc\n" {
		t.Fatalf("the end saw %q of %q", c.Read("end"), c.Must("logs", "1"))
	}
}

// loseAnswer makes a change through a proxy, and keeps its answer back until the returned function
// breaks the connection. Bytes flow one way at a time, so that the calls before the change get through.
func loseAnswer(t *testing.T, proxy *harness.Proxy, change func() error, arrived func() bool) (resend func()) {
	t.Helper()
	const turn = 300 * time.Millisecond
	done := make(chan error, 1)
	proxy.Set(harness.HoldReplies)
	go func() { done <- change() }()
	turned := time.Now()
	harness.Eventually(t, "the change has arrived", func() bool {
		if arrived() {
			return true
		}
		if time.Since(turned) > turn {
			proxy.Set(harness.HoldRequests)
			time.Sleep(turn / 10)
			proxy.Set(harness.HoldReplies)
			turned = time.Now()
		}
		return false
	})
	return func() {
		t.Helper()
		if len(done) > 0 {
			t.Skip("the driver took so long over the change that its answer got through")
		}
		proxy.Set(harness.Refuse)
		proxy.Set(0)
		check(t, <-done)
	}
}

// Each change takes effect and is then undone by another user. Sent again, also to the next driver,
// it must leave the job alone and get its first answer.
func TestAChangeWhoseAnswerIsLostActsOnce(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	uncounted := func(_ client.JobStatus, err error) (uint64, error) { return 0, err }
	for name, story := range map[string]struct {
		before, undo string
		change       func(*client.Job) (uint64, error)
		count        uint64
	}{
		"pause":  {"", "resume 1", func(j *client.Job) (uint64, error) { return uncounted(j.Pause(ctx, false)) }, 0},
		"resume": {"pause 1", "pause 1", func(j *client.Job) (uint64, error) { return uncounted(j.Resume(ctx, false)) }, 0},
		"update": {"", "update 1 --unset priority", func(j *client.Job) (uint64, error) {
			return uncounted(j.Update(ctx, client.UpdateOptions{Limits: client.JobOptions{Priority: 1}}))
		}, 0},
		"cancel": {"", "retry 1", func(j *client.Job) (uint64, error) {
			return j.CancelTasks(ctx, client.CancelTasksOptions{Waiting: true})
		}, 2},
		"retry": {"cancel 1 --tasks 2", "cancel 1 --tasks 2", func(j *client.Job) (uint64, error) {
			return j.RetryTasks(ctx, only(2), client.RetryOptions{})
		}, 1},
		"requeue": {"", "", func(j *client.Job) (uint64, error) { return j.Requeue(ctx, client.RequeueOptions{Running: 1}) }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := harness.StartCluster(t)
			c.StartExecutor("here", "--cpus", "1")
			c.AwaitRunning(c.Submit("sleep", ":::", "1000", "1000", "1000"), 1)
			do := func(line string) {
				if line != "" {
					c.Must(strings.Fields(line)...)
				}
			}
			do(story.before)
			direct, err := c.Client().Job(ctx, "1")
			check(t, err)
			// look sums the job up, once its first task runs.
			look := func() (seen string) {
				harness.Eventually(t, "the first task runs", func() bool {
					s, _ := direct.Status(ctx)
					first, err := direct.Inspect(ctx, 1, false)
					if err != nil || s.Running != 1 || first.State != client.Running {
						return false
					}
					seen = fmt.Sprintf("paused %v, priority %d, %d cancelled, %d attempts", s.Paused, s.Limits.Priority, s.Cancelled, len(first.Attempts))
					return true
				})
				return seen
			}
			proxy := harness.NewProxy(t, c.Address)
			remote, err := client.Connect(ctx, client.Config{Driver: proxy.Address, SecretFile: c.SecretFile()})
			check(t, err)
			defer remote.Close()
			job, err := remote.Job(ctx, "1")
			check(t, err)

			before, count := look(), uint64(0)
			resend := loseAnswer(t, proxy, func() (err error) { count, err = story.change(job); return err }, func() bool { return look() != before })
			do(story.undo)
			c.Driver.Kill()
			c.StartDriver()
			undone := look()
			resend()
			if now := look(); now != undone || count != story.count {
				t.Fatalf("the job went from %q to %q, and the answer counts %d tasks, want %d", undone, now, count, story.count)
			}
			// A second requeue would show only once its kill has worked, which a cancellation waits for.
			c.Must("cancel", "1")
			if shown := c.Must("show", "1", "1"); strings.Count(shown, "requeued by") > 1 {
				t.Fatalf("the task was requeued twice:\n%s", shown)
			}
		})
	}
}
