package api

import (
	"context"
	"errors"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/actors/executor"
	"github.com/muster/muster/tests/harness"
)

// A small Map first tries to be done in one call. These are the ways in which that call can end.

func expectJobs(t *testing.T, c *client.Client, states ...string) {
	t.Helper()
	jobs, err := c.Jobs(t.Context(), 0, 100)
	check(t, err)
	var got []string
	for _, job := range slices.Backward(jobs) {
		got = append(got, job.State)
	}
	if !slices.Equal(got, states) {
		t.Fatalf("the jobs are %q, want %q", got, states)
	}
}

func TestASmallMapThatMustWaitIsOneJobAndRunsOnce(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	count := client.Define("count", func(_ context.Context, n int) (int, error) { calls.Add(1); return n, nil })
	cluster := harness.StartCluster(t)
	serve(t, cluster, executor.Machine{CPUs: 1}, double)
	warnings, mapped := make(chan string, 1), make(chan error)
	log := zerolog.New(io.Discard).Hook(zerolog.HookFunc(func(_ *zerolog.Event, _ zerolog.Level, text string) { warnings <- text }))
	c, err := client.Connect(t.Context(), client.Config{Driver: cluster.Address, SecretFile: cluster.SecretFile(), Log: log})
	check(t, err)
	defer c.Close()
	var got []int
	go func() {
		var err error
		got, err = client.Map(t.Context(), c, count, []int{4, 5, 6})
		mapped <- err
	}()
	if warning := <-warnings; !strings.Contains(warning, "job 1 waits") || !strings.Contains(warning, "count") {
		t.Errorf("the warning is %q", warning)
	}
	serve(t, cluster, executor.Machine{CPUs: 1}, count)
	if check(t, <-mapped); !slices.Equal(got, []int{4, 5, 6}) || calls.Load() != 3 {
		t.Fatalf("results %v from %d calls", got, calls.Load())
	}
	expectJobs(t, c, client.Succeeded)
}

func TestSmallMapsOutlastARestartAndKeepTheirResults(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t)
	serve(t, cluster, executor.Machine{CPUs: 1}, double)
	c := cluster.Client()
	for n := range 4 {
		if got, err := client.Map(t.Context(), c, double, []int{n}); err != nil || got[0] != 2*n {
			t.Fatalf("twice %d is %v, %v", n, got, err)
		}
		if n == 1 {
			cluster.Driver.Kill()
			cluster.StartDriver()
		}
	}
	expectJobs(t, c, slices.Repeat([]string{client.Succeeded}, 4)...)
	job, err := c.Job(t.Context(), "2")
	check(t, err)
	var stored []int
	for value, err := range client.Values(t.Context(), job, double, client.ResultOptions{}) {
		check(t, err)
		stored = append(stored, value.Out)
	}
	if !slices.Equal(stored, []int{2}) {
		t.Fatalf("the job before the restart has the results %v", stored)
	}
}

func TestSmallInputsMayHaveResultsOfAnySize(t *testing.T) {
	repeat := client.Define("repeat", func(_ context.Context, n int) (string, error) { return strings.Repeat("x", n), nil })
	bothWays(t, repeat, func(t *testing.T, c *client.Client) {
		// The first is a blob, and the others together are more than one reply holds.
		for _, sizes := range [][]int{{100_000}, slices.Repeat([]int{30_000}, 40)} {
			got, err := client.Map(t.Context(), c, repeat, sizes)
			if check(t, err); !slices.EqualFunc(got, sizes, func(text string, size int) bool { return len(text) == size }) {
				t.Fatalf("%d results do not have the sizes %v", len(got), sizes)
			}
		}
	})
}

func TestTheFirstFailureOfASmallMapCancelsTheRest(t *testing.T) {
	f := client.Define("fail-or-wait", func(ctx context.Context, fail bool) (int, error) {
		if !fail {
			<-ctx.Done()
		}
		return 0, errors.New("no")
	})
	bothWays(t, f, func(t *testing.T, c *client.Client) {
		_, err := client.Map(t.Context(), c, f, []bool{false, true})
		if failure, ok := errors.AsType[*client.TaskError](err); !ok || failure.Task != 2 {
			t.Fatalf("Map gave %v", err)
		}
		expectJobs(t, c, client.Cancelled)
	})
}
