package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/actors/executor"
	"github.com/muster/muster/tests/harness"
)

// graphBothWays runs a test with a new graph, in this process and then against a driver process.
func graphBothWays(t *testing.T, cores int, functions []client.Function, test func(*testing.T, *client.Client, *client.Graph)) {
	t.Parallel()
	machine := executor.Machine{Host: "here", CPUs: cores, GPUs: []string{"7"}}
	t.Run("local", func(t *testing.T) {
		c, err := client.Local(client.Config{Machine: machine})
		check(t, err)
		t.Cleanup(func() { check(t, c.Close()) })
		test(t, c, newGraph(t, c))
	})
	t.Run("cluster", func(t *testing.T) {
		cluster := harness.StartCluster(t)
		serve(t, cluster, machine, functions...)
		c := cluster.Client()
		test(t, c, newGraph(t, c))
	})
}

func newGraph(t *testing.T, c *client.Client) *client.Graph {
	t.Helper()
	g, err := client.NewGraph(t.Context(), c, client.JobOptions{})
	check(t, err)
	t.Cleanup(g.Close)
	return g
}

func want[T any](t *testing.T, future client.Future[T], wanted T) {
	t.Helper()
	if got, err := future.Get(t.Context()); err != nil || fmt.Sprint(got) != fmt.Sprint(wanted) {
		t.Fatalf("got %.200s, %v; want %.200s", fmt.Sprint(got), err, fmt.Sprint(wanted))
	}
}

func errorOf[T any](t *testing.T, future client.Future[T], text string) error {
	t.Helper()
	_, err := future.Get(t.Context())
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v; want %q", err, text)
	}
	return err
}

func wantFailure[T any](t *testing.T, future client.Future[T], text string) {
	t.Helper()
	_ = errorOf(t, future, text)
}

// weigh gives another result if its numbers come in another order.
func weigh(numbers []int) (total int) {
	for i, n := range numbers {
		total += (i + 1) * n
	}
	return total
}

var (
	weighed = client.Define("weigh", func(_ context.Context, numbers []int) (int, error) { return weigh(numbers), nil })
	repeat  = client.Define("repeat", func(_ context.Context, p client.Pair[string, int]) (string, error) {
		return strings.Repeat(p.First, p.Second), nil
	})
)

func TestFuturesAndPlainValuesCombineIntoArguments(t *testing.T) {
	graphBothWays(t, 2, []client.Function{double, weighed, repeat}, func(t *testing.T, _ *client.Client, g *client.Graph) {
		two, six := double.Call(g, 1), double.Call(g, 3)
		want(t, double.CallOn(g, two), 4)
		want(t, double.CallOn(g, client.Ready(5)), 10)
		want(t, weighed.CallOn(g, client.All(six, client.Ready(100), two, two, six)), weigh([]int{6, 100, 2, 2, 6}))
		want(t, weighed.CallOn(g, client.All[int]()), 0)
		text := repeat.CallOn(g, client.Both(client.Ready("ab"), two))
		want(t, client.Both(repeat.CallOn(g, client.Both(text, two)), client.All(two, six)), client.Pair[string, []int]{First: "abababab", Second: []int{2, 6}})
		check(t, g.Wait(t.Context()))

		g.Close()
		if status, err := g.Job().Status(t.Context()); err != nil || status.State != client.Succeeded || status.Tasks != 8 {
			t.Fatalf("%+v, %v", status, err)
		}
		for _, future := range []client.Future[int]{two, double.Call(g, 1)} {
			if err := errorOf(t, future, "the graph is closed"); !errors.Is(err, client.ErrClosed) {
				t.Fatal(err)
			}
		}
	})
}

func TestManyScatteredFuturesFeedOneCallInTheirOrder(t *testing.T) {
	graphBothWays(t, 2, []client.Function{double, weighed}, func(t *testing.T, _ *client.Client, g *client.Graph) {
		futures, values := make([]client.Future[int], 70_000), make([]int, 70_000)
		var adders sync.WaitGroup
		for first := range 4 {
			adders.Go(func() {
				for i := first; i < len(futures); i += 4 {
					futures[i], values[i] = double.Call(g, i), 2*i
				}
			})
		}
		adders.Wait()
		want(t, weighed.CallOn(g, client.All(futures...)), weigh(values))
	})
}

func TestLargeValuesFlowBetweenCalls(t *testing.T) {
	twice := client.Define("twice", func(_ context.Context, b []byte) ([]byte, error) { return bytes.Repeat(b, 2), nil })
	join := client.Define("join", func(_ context.Context, parts [][]byte) ([]byte, error) { return bytes.Join(parts, nil), nil })
	graphBothWays(t, 2, []client.Function{twice, join}, func(t *testing.T, _ *client.Client, g *client.Graph) {
		large := bytes.Repeat([]byte("0123456"), 200_000)
		doubled := twice.Call(g, large)
		parts, whole := []client.Future[[]byte]{doubled, client.Ready(large), twice.CallOn(g, doubled)}, bytes.Repeat(large, 7)
		for i := range 300 { // each fits in a task, but not all of them
			part := bytes.Repeat([]byte{byte(i)}, 10_000)
			parts, whole = append(parts, twice.Call(g, part)), append(append(whole, part...), part...)
		}
		if got, err := join.CallOn(g, client.All(parts...)).Get(t.Context()); err != nil || !bytes.Equal(got, whole) {
			t.Fatalf("%d bytes of %d, %v", len(got), len(whole), err)
		}
	})
}

var failing = client.Define("failing", func(_ context.Context, how string) (int, error) {
	if how == "panic" {
		explode()
	}
	return 0, &quotaError{42, io.ErrShortWrite}
})

func TestAFailureReachesOnlyItsDependents(t *testing.T) {
	graphBothWays(t, 2, []client.Function{double, weighed, failing}, func(t *testing.T, _ *client.Client, g *client.Graph) {
		fine := double.Call(g, 1)
		last := weighed.CallOn(g, client.All(fine, failing.Call(g, "error")))
		for range 2000 {
			last = double.CallOn(g, last)
		}
		for _, err := range []error{errorOf(t, last, "needs a call that failed: task 2: over quota"), g.Wait(t.Context())} {
			task, _ := errors.AsType[*client.TaskError](err)
			quota, _ := errors.AsType[*quotaError](err)
			if task == nil || task.Task != 2 || task.Kind != client.ReturnedError || quota == nil || quota.Used != 42 || !errors.Is(err, io.ErrShortWrite) {
				t.Fatalf("%v: %+v, %+v", err, task, quota)
			}
		}
		wantFailure(t, double.CallOn(g, last), "task 2: over quota") // added after the failure
		wantFailure(t, double.CallOn(g, failing.Call(g, "panic")), "api.explode")
		want(t, double.CallOn(g, fine), 4)
	})
}

func TestACallThatCannotBeMadeSaysWhy(t *testing.T) {
	graphBothWays(t, 1, []client.Function{double}, func(t *testing.T, c *client.Client, g *client.Graph) {
		foreign := double.Call(newGraph(t, c), 1)
		wantFailure(t, double.CallOn(g, double.CallOn(g, foreign)), "cannot be used in another")
		wantFailure(t, double.CallOn(g, client.Future[int]{}), "a Future must come from")
		wantFailure(t, double.Call(nil, 1), "a Graph must come from")
		wantFailure(t, client.Func[int, int]{}.Call(g, 1), "a Func must come from")
		wantFailure(t, double.With(client.JobOptions{Pool: "p"}).Call(g, 1), "the option Pool is for a whole job")
		wantFailure(t, client.Ready(make(chan int)), "cannot be encoded")
		for _, bad := range []client.JobOptions{{CPUs: -1}, {Timeout: -1}, {Attempts: -1}, {GPUs: 1.5}, {Resources: map[string]int64{"x": 0}}} {
			if _, err := double.With(bad).Call(g, 1).Get(t.Context()); err == nil {
				t.Errorf("%+v was taken", bad)
			}
		}
		if err := g.Wait(t.Context()); err == nil || !strings.Contains(err.Error(), "cannot be used in another") {
			t.Fatal(err)
		}
		if _, err := client.NewGraph(t.Context(), c, client.JobOptions{Key: "k"}); err == nil {
			t.Fatal("a key was taken")
		}
		if _, err := client.Map(t.Context(), c, fibonacci, []int{1}); err == nil || !strings.Contains(err.Error(), "only in a graph") {
			t.Fatal(err)
		}
		want(t, double.Call(g, 2), 4)
	})
}

func TestEachCallHasItsFunctionsOptionsAndBroadcasts(t *testing.T) {
	const word client.Broadcast[string] = "word"
	f := client.Define("describe", func(ctx context.Context, attempts int) (string, error) {
		attempt, _ := client.AttemptOf(ctx)
		if attempts == 0 {
			<-ctx.Done()
		}
		if attempt.Attempt < attempts {
			return "", errors.New("again")
		}
		given, err := word.Get(ctx)
		return fmt.Sprint(given, attempt.GPUs), err
	})
	graphBothWays(t, 2, []client.Function{f}, func(t *testing.T, _ *client.Client, g *client.Graph) {
		want(t, f.Given(word.Of("a")).Call(g, 1), "a[]")
		want(t, f.Given(word.Of("b")).With(client.JobOptions{Attempts: 3, GPUs: 1}).Call(g, 3), "b[7]")
		wantFailure(t, f.Call(g, 2), "again")
		wantFailure(t, f.Call(g, 1), "Func.Given")
		if err := errorOf(t, f.With(client.JobOptions{Timeout: time.Millisecond}).Call(g, 0), "timed out"); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(err)
		}
	})
}

func TestAGraphEndsWithItsContextOrACloseOrItsJob(t *testing.T) {
	started, stopped := make(chan struct{}, 1), make(chan struct{}, 1)
	block := client.Define("block", func(ctx context.Context, _ int) (int, error) {
		started <- struct{}{}
		<-ctx.Done()
		stopped <- struct{}{}
		return 0, ctx.Err()
	})
	graphBothWays(t, 1, []client.Function{block, double}, func(t *testing.T, c *client.Client, _ *client.Graph) {
		for _, how := range []string{"context", "close", "cancel", "client"} {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			g, err := client.NewGraph(ctx, c, client.JobOptions{})
			check(t, err)
			future := double.CallOn(g, block.Call(g, 0))
			<-started
			impatient, giveUp := context.WithTimeout(ctx, 0)
			if _, err := future.Get(impatient); !errors.Is(err, context.DeadlineExceeded) {
				t.Fatal(err)
			}
			giveUp()
			wanted := client.ErrClosed
			switch how {
			case "context":
				wanted = context.Canceled
				cancel()
			case "close":
				g.Close()
			case "cancel":
				wanted = client.ErrIncomplete
				_, err = g.Job().Cancel(ctx, client.CancelOptions{})
			case "client":
				err = c.Close()
			}
			check(t, err)
			<-stopped
			if _, err := future.Get(t.Context()); !errors.Is(err, wanted) {
				t.Fatalf("%s: %v", how, err)
			}
			if _, err := double.Call(g, 1).Get(t.Context()); !errors.Is(err, wanted) {
				t.Fatalf("a call after %s: %v", how, err)
			}
			g.Close()
		}
	})
}

func TestTheFutureOfACancelledTaskFails(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t)
	serve(t, cluster, executor.Machine{CPUs: 1}, double)
	g := newGraph(t, cluster.Client())
	unserved := weighed.CallOn(g, client.All(double.Call(g, 1)))
	dependent := double.CallOn(g, unserved)
	want(t, double.Call(g, 2), 4)
	if task, err := g.Job().Inspect(t.Context(), 2, false); err != nil || task.Function != "weigh" || string(task.Input) != "null" {
		t.Fatalf("%+v, %v", task, err)
	}
	_, err := g.Job().CancelTasks(t.Context(), client.CancelTasksOptions{Tasks: []client.TaskRange{{First: 2, Last: 2}}})
	check(t, err)
	wantFailure(t, dependent, "task 2 was cancelled")
	wantFailure(t, unserved, "task 2: it was cancelled")
	want(t, double.Call(g, 3), 6)
}

func TestLocalClosuresInAGraphMayShareAName(t *testing.T) {
	t.Parallel()
	c, err := client.Local(client.Config{})
	check(t, err)
	defer c.Close()
	adder := func(offset int) client.Func[int, int] {
		return client.Define("add", func(_ context.Context, n int) (int, error) { return n + offset, nil })
	}
	inner := client.DefineGraph("add", func(_ context.Context, g *client.Graph, _ client.Func[int, int], n int) (client.Future[int], error) {
		return adder(100).CallOn(g, adder(1000).Call(g, n)), nil
	})
	g, other := newGraph(t, c), newGraph(t, c)
	want(t, inner.Call(other, 0), 1100)
	future := inner.CallOn(g, adder(10).CallOn(g, adder(1).Call(g, 0)))
	other.Close()
	want(t, future, 1111)
}

func heapBytes() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // what pools held
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// It is not parallel, since it measures the heap.
func TestDroppedFuturesCostTheCallerNothing(t *testing.T) {
	fill := client.Define("fill", func(_ context.Context, size int) ([]byte, error) { return make([]byte, size), nil })
	cluster := harness.StartCluster(t)
	serve(t, cluster, executor.Machine{CPUs: 2}, fill)
	g := newGraph(t, cluster.Client())
	want(t, fill.Call(g, 1), []byte{0})
	before := heapBytes()
	kept := fill.Call(g, 20<<20)
	for range 2000 {
		fill.Call(g, 10_000)
	}
	check(t, g.Wait(t.Context()))
	harness.Eventually(t, "the results have been freed", func() bool { return heapBytes()-before < 10<<20 })
	if got, err := kept.Get(t.Context()); err != nil || !slices.Equal(got, make([]byte, 20<<20)) {
		t.Fatal(len(got), err)
	}
}
