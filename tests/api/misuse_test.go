package api

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/actors/executor"
	"github.com/muster/muster/tests/harness"
)

func TestAKeyNeverGivesMissingOrForeignResults(t *testing.T) {
	bothWays(t, double, func(t *testing.T, c *client.Client) {
		keyed := client.JobOptions{Key: "once"}
		inputs := []int{1, 2, 3}
		_, err := client.Map(t.Context(), c, double.With(keyed), inputs)
		check(t, err)

		got, err := client.Map(t.Context(), c, double.With(keyed), inputs)
		if c.IsLocal() && (err == nil || !strings.Contains(err.Error(), "earlier reading")) || !c.IsLocal() && !slices.Equal(got, []int{2, 4, 6}) {
			t.Fatalf("the same again: %v, %v", got, err)
		}
		if got, err := client.Map(t.Context(), c, double.With(keyed), []int{1, 2, 3, 4}); err == nil {
			t.Fatalf("more inputs: %v", got)
		}
		negate := client.Define("negate", func(_ context.Context, n int) (int, error) { return -n, nil })
		if got, err := client.Map(t.Context(), c, negate.With(keyed), inputs); err == nil || !strings.Contains(err.Error(), "does not run negate") {
			t.Fatalf("another function: %v, %v", got, err)
		}
		if got, err := client.Map(t.Context(), c, double.Version("2").With(keyed), inputs); err == nil {
			t.Fatalf("another version: %v", got)
		}
	})
}

func TestAKeyBelongsToOneCommand(t *testing.T) {
	bothWays(t, double, func(t *testing.T, c *client.Client) {
		submit := func(key, command string) (*client.Job, error) {
			return c.Submit(t.Context(), client.Command{Words: []string{command}}, client.Args("a"), client.JobOptions{Key: key})
		}
		first, err := submit("command", "echo")
		check(t, err)
		again, err := submit("command", "echo")
		if check(t, err); again.ID() != first.ID() {
			t.Errorf("the same command made jobs %d and %d", first.ID(), again.ID())
		}
		_, err = client.Map(t.Context(), c, double.With(client.JobOptions{Key: "function"}), []int{1})
		check(t, err)
		for _, key := range []string{"command", "function"} {
			if _, err := submit(key, "ls"); err == nil || !strings.Contains(err.Error(), "does not run this command") {
				t.Errorf("ls under the key of a %s gave %v", key, err)
			}
		}
	})
}

func TestAClosedClientSaysSo(t *testing.T) {
	bothWays(t, double, func(t *testing.T, c *client.Client) {
		ctx := t.Context()
		job, err := client.Start(ctx, c, double, counting(1))
		check(t, err)
		check(t, c.Close())
		_, mapped := client.Map(ctx, c, double, []int{1})
		_, listed := c.Executors(ctx)
		_, waited := job.Wait(ctx)
		_, cancelled := job.Cancel(ctx, client.CancelOptions{})
		for i, err := range []error{mapped, listed, waited, cancelled, job.Export(ctx, io.Discard, "csv")} {
			if !errors.Is(err, client.ErrClosed) {
				t.Errorf("call %d: %v", i, err)
			}
		}
	})
}

func TestCloseCancelsAMapButNoDetachedJob(t *testing.T) {
	t.Parallel()
	endless := client.Define("endless", func(ctx context.Context, _ int) (int, error) {
		<-ctx.Done()
		return 0, ctx.Err()
	})
	cluster := harness.StartCluster(t)
	serve(t, cluster, executor.Machine{CPUs: 2}, endless)
	c, err := client.Connect(t.Context(), client.Config{Driver: cluster.Address, SecretFile: cluster.SecretFile()})
	check(t, err)
	detached, err := client.Start(t.Context(), c, endless, counting(1))
	check(t, err)
	check(t, detached.Accepted(t.Context()))
	mapped := make(chan error, 1)
	go func() {
		_, err := client.Map(t.Context(), c, endless, []int{1})
		mapped <- err
	}()
	harness.Eventually(t, "both jobs run", func() bool {
		jobs, _ := c.Unfinished(t.Context())
		return len(jobs) == 2 && jobs[0].Running == 1 && jobs[1].Running == 1
	})
	check(t, c.Close())
	if err := <-mapped; !errors.Is(err, client.ErrClosed) {
		t.Fatalf("Map gave %v", err)
	}
	if first, second := cluster.Status("1").State, cluster.Status("2").State; first != client.Running || second != client.Cancelled {
		t.Fatalf("the detached job is %s and the attached one %s", first, second)
	}
}

func TestALocalJobEndsIfTheOneBeforeItFails(t *testing.T) {
	t.Parallel()
	c, err := client.Local(client.Config{})
	check(t, err)
	defer c.Close()
	failing := client.Define("failing", func(context.Context, int) (int, error) { return 0, io.EOF })
	_, err = client.Start(t.Context(), c, failing.With(client.JobOptions{Name: "first"}), counting(1))
	check(t, err)
	if got, err := client.Map(t.Context(), c, double.With(client.JobOptions{After: "first"}), []int{1}); !errors.Is(err, client.ErrIncomplete) {
		t.Fatalf("%v, %v", got, err)
	}
}
