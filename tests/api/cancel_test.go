package api

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/actors/executor"
	"github.com/muster/muster/tests/harness"
)

// untilCancelled returns at once for a number below 50.
var untilCancelled = client.Define("until-cancelled", func(ctx context.Context, n int) (int, error) {
	if n >= 50 {
		<-ctx.Done()
	}
	return n, ctx.Err()
})

func awaitNoJob(t *testing.T, c *client.Client) {
	t.Helper()
	harness.Eventually(t, "no job is left", func() bool {
		jobs, err := c.Unfinished(t.Context())
		return err == nil && len(jobs) == 0
	})
}

func awaitSucceeded(t *testing.T, c *client.Client, count uint64) {
	t.Helper()
	harness.Eventually(t, "the quick tasks have ended", func() bool {
		jobs, _ := c.Unfinished(t.Context())
		return len(jobs) == 1 && jobs[0].Succeeded == count
	})
}

func TestCloseLeavesNoJobOfMapsThatAreJustStarting(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t)
	serve(t, cluster, executor.Machine{CPUs: 2}, untilCancelled)
	for round := range 40 {
		c, err := client.Connect(t.Context(), client.Config{Driver: cluster.Address, SecretFile: cluster.SecretFile()})
		if round%2 == 1 {
			check(t, errors.Join(err, c.Close()))
			c, err = client.Local(client.Config{})
		}
		check(t, err)
		var starting, mapping sync.WaitGroup
		for range 8 {
			starting.Add(1)
			mapping.Go(func() {
				starting.Done()
				for range 3 {
					if _, err := client.Map(t.Context(), c, untilCancelled, []int{50}); !errors.Is(err, client.ErrClosed) {
						t.Errorf("Map gave %v", err)
					}
				}
			})
		}
		starting.Wait()
		check(t, c.Close())
		mapping.Wait()
	}
	awaitNoJob(t, cluster.Client())
}

func TestAContextCancelsWhileTheLoopsBodyRuns(t *testing.T) {
	bothWays(t, untilCancelled, func(t *testing.T, c *client.Client) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var errs []error
		for _, err := range client.Stream(ctx, c, untilCancelled, counting(60)) {
			if errs = append(errs, err); len(errs) == 1 {
				awaitSucceeded(t, c, 50)
				cancel()
				awaitNoJob(t, c)
			}
		}
		if len(errs) != 2 || !errors.Is(errs[1], context.Canceled) {
			t.Fatalf("the loop saw %v", errs)
		}
	})
}

func TestResultsInHandAreNotYieldedAfterAContextEnds(t *testing.T) {
	bothWays(t, double, func(t *testing.T, c *client.Client) {
		job, err := client.Start(t.Context(), c, double, counting(10))
		check(t, err)
		_, err = job.Wait(t.Context())
		check(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var errs []error
		for _, err := range client.Values(ctx, job, double, client.ResultOptions{}) {
			errs = append(errs, err)
			cancel()
		}
		if len(errs) != 2 || !errors.Is(errs[1], context.Canceled) {
			t.Fatalf("the loop saw %v", errs)
		}
	})
}

func TestAMapThatEndsWhileTheDriverIsAwayIsCancelledOnItsReturn(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t)
	serve(t, cluster, executor.Machine{CPUs: 2}, untilCancelled)
	ctx, cancel := context.WithCancel(t.Context())
	c, mapped := cluster.Client(), make(chan error)
	go func() {
		_, err := client.Map(ctx, c, untilCancelled, []int{0, 50})
		mapped <- err
	}()
	awaitSucceeded(t, c, 1)
	cluster.Driver.Kill()
	if cancel(); !errors.Is(<-mapped, context.Canceled) {
		t.Fatal("Map did not give its context's error")
	}
	cluster.StartDriver()
	awaitNoJob(t, c)
	expectJobs(t, c, client.Cancelled)
}

func TestAStartCutShortCancelsItsJobUnlessAKeyCanContinueIt(t *testing.T) {
	bothWays(t, double, func(t *testing.T, c *client.Client) {
		for _, key := range []string{"", "again"} {
			ctx, cancel := context.WithCancel(t.Context())
			job, err := client.Start(ctx, c, double.With(client.JobOptions{Key: key}), func(func(int) bool) { <-t.Context().Done() })
			check(t, err)
			if cancel(); !errors.Is(job.Accepted(t.Context()), context.Canceled) {
				t.Fatal("Accepted did not give the context's error")
			}
		}
		expectJobs(t, c, client.Cancelled, client.Waiting)
	})
}

func TestTheKeyOfACancelledMapSaysHowToGoOn(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t)
	serve(t, cluster, executor.Machine{CPUs: 2}, untilCancelled)
	c, keyed := cluster.Client(), untilCancelled.With(client.JobOptions{Key: "k"})
	for range client.AsCompleted(t.Context(), c, keyed, counting(51)) {
		break
	}
	awaitNoJob(t, c)
	_, err := client.Map(t.Context(), c, keyed, make([]int, 51))
	if !errors.Is(err, client.ErrIncomplete) || !strings.Contains(err.Error(), "job 1, so retry or remove") {
		t.Fatalf("the same key again gave %v", err)
	}
}

func TestAHaltIsAnErrorOnlyIfItLeavesTasksUndone(t *testing.T) {
	bothWays(t, double, func(t *testing.T, c *client.Client) {
		halting := double.With(client.JobOptions{MaxRunning: 1, Halt: &client.Halt{OnSuccess: true, Percent: 100}})
		if got, err := client.Map(t.Context(), c, halting, []int{1, 2}); err != nil || got[1] != 4 {
			t.Errorf("met by the last task: %v, %v", got, err)
		}
		halting = double.With(client.JobOptions{MaxRunning: 1, Halt: &client.Halt{OnSuccess: true, Count: 1}})
		if got, err := client.Map(t.Context(), c, halting, []int{1, 2}); !errors.Is(err, client.ErrIncomplete) {
			t.Errorf("met by the first: %v, %v", got, err)
		}
	})
}
