package api

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/actors/executor"
	"github.com/muster/muster/tests/harness"
)

type (
	intFunc   = client.Func[int, int]
	intFuture = client.Future[int]
)

var plus = client.Define("plus", func(_ context.Context, p client.Pair[int, int]) (int, error) { return p.First + p.Second, nil })

// newFibonacci calls atLeaf in each call that adds no others.
func newFibonacci(atLeaf func(context.Context)) intFunc {
	return client.DefineGraph("fibonacci", func(ctx context.Context, g *client.Graph, self intFunc, n int) (intFuture, error) {
		if n < 2 {
			atLeaf(ctx)
			return client.Ready(n), nil
		}
		return plus.CallOn(g, client.Both(self.Call(g, n-1), self.Call(g, n-2))), nil
	}, plus)
}

var fibonacci = newFibonacci(func(context.Context) {})

func TestRecursionNeedsOnlyOneCore(t *testing.T) {
	graphBothWays(t, 1, []client.Function{fibonacci, double}, func(t *testing.T, _ *client.Client, g *client.Graph) {
		want(t, fibonacci.Call(g, 15), 610)
		// fibonacci(16) is 987: so many leaves, one fewer splits, and a sum for each split.
		if status, err := g.Job().Status(t.Context()); err != nil || status.Tasks != 987+2*986 {
			t.Fatalf("%d tasks, %v", status.Tasks, err)
		}
		want(t, double.CallOn(g, fibonacci.CallOn(g, fibonacci.Call(g, 6))), 42)
	})
}

func TestFunctionsMayCallEachOther(t *testing.T) {
	var even, odd client.Func[int, bool]
	step := func(atZero bool, next *client.Func[int, bool]) func(context.Context, *client.Graph, client.Func[int, bool], int) (client.Future[bool], error) {
		return func(_ context.Context, g *client.Graph, _ client.Func[int, bool], n int) (client.Future[bool], error) {
			if n == 0 {
				return client.Ready(atZero), nil
			}
			return next.Call(g, n-1), nil
		}
	}
	even = client.DefineGraph("even", step(true, &odd), &odd)
	odd = client.DefineGraph("odd", step(false, &even), even)
	graphBothWays(t, 1, []client.Function{even}, func(t *testing.T, _ *client.Client, g *client.Graph) {
		want(t, client.All(even.Call(g, 50), odd.Call(g, 50)), []bool{true, false})
	})
}

func TestAFunctionRunsOnlyTheCallsThatItsResultNeeds(t *testing.T) {
	f := client.DefineGraph("some", func(_ context.Context, g *client.Graph, _ client.Func[bool, []int], combine bool) (client.Future[[]int], error) {
		failing.Call(g, "error")
		two := double.Call(g, 1)
		failing.Call(g, "error")
		result := client.All(double.CallOn(g, two), client.Ready(7), two)
		weighed.CallOn(g, result)
		if !combine {
			return client.Ready([]int{1}), nil
		}
		return result, nil
	}, failing, double, weighed)
	graphBothWays(t, 1, []client.Function{f}, func(t *testing.T, _ *client.Client, g *client.Graph) {
		want(t, f.Call(g, true), []int{4, 7, 2})
		want(t, f.Call(g, false), []int{1})
		if status, err := g.Job().Status(t.Context()); err != nil || status.Tasks != 5 || status.Failed != 0 {
			t.Fatalf("%+v, %v", status, err)
		}
	})
}

func TestAFailureComesUpFromDeepInARecursion(t *testing.T) {
	var outside intFuture
	f := client.DefineGraph("descend", func(ctx context.Context, g *client.Graph, self client.Func[string, int], path string) (intFuture, error) {
		switch rest, deeper := strings.CutPrefix(path, "/"); {
		case deeper && len(path)%2 == 0:
			return self.Call(g, rest), nil
		case deeper:
			return double.CallOn(g, self.Call(g, rest)), nil
		case path == "own":
			return double.Call(g, 1), io.ErrShortWrite
		case path == "wait":
			_, err := double.Call(g, 1).Get(ctx)
			return intFuture{}, err
		case path == "outside":
			return outside, nil
		case path == "nothing":
			return intFuture{}, nil
		}
		return failing.Call(g, path), nil
	}, double, failing)
	graphBothWays(t, 1, []client.Function{f}, func(t *testing.T, _ *client.Client, g *client.Graph) {
		outside = double.Call(g, 1)
		for path, text := range map[string]string{
			"error": "over quota", "panic": "api.explode", "own": "short write",
			"wait": "cannot wait", "outside": "cannot be used in another", "nothing": "a Future must come from",
		} {
			for _, depth := range []string{"", "/", "/////"} {
				err := errorOf(t, f.Call(g, depth+path), text)
				if _, found := errors.AsType[*client.TaskError](err); !found || errors.Is(err, io.ErrShortWrite) != (path == "error" || path == "own") {
					t.Fatalf("%s: %v", depth+path, err)
				}
			}
		}
	})
}

func TestAddedCallsMayHaveLargeArgumentsAndBroadcasts(t *testing.T) {
	const factor client.Broadcast[int] = "factor"
	length := client.Define("length", func(ctx context.Context, b []byte) (int, error) {
		n, err := factor.Get(ctx)
		return n * len(b), err
	})
	type split struct{ Depth, Parts, Size int }
	f := client.DefineGraph("split", func(ctx context.Context, g *client.Graph, self client.Func[split, int], s split) (intFuture, error) {
		if s.Depth--; s.Depth >= 0 {
			return self.Call(g, s), nil
		}
		n, err := factor.Get(ctx)
		scaled, part := length.Given(factor.Of(n+1)), make([]byte, s.Size)
		parts := make([]intFuture, s.Parts)
		for i := range parts {
			parts[i] = scaled.Call(g, part)
		}
		return weighed.CallOn(g, client.All(parts...)), err
	}, length, weighed).Version("2")
	graphBothWays(t, 2, []client.Function{f}, func(t *testing.T, _ *client.Client, g *client.Graph) {
		given := f.Given(factor.Of(2))
		for _, s := range []split{{2, 3, 5 << 20}, {0, 290, 30_000}, {0, 3000, 1}} { // the second is over 8 MiB in all
			want(t, given.Call(g, s), 3*s.Size*s.Parts*(s.Parts+1)/2)
		}
		wantFailure(t, given.Call(g, split{0, 100_000, 1}), "let it add fewer")
	})
}

// pausingFibonacci stops at one leaf, well into its work, until the test lets it go on, or its attempt is stopped.
func pausingFibonacci() (f intFunc, paused chan struct{}, goOn func()) {
	var leaves atomic.Int64
	paused, free := make(chan struct{}, 1), make(chan struct{})
	return newFibonacci(func(ctx context.Context) {
		if leaves.Add(1) == 300 {
			paused <- struct{}{}
			select {
			case <-free:
			case <-ctx.Done():
			}
		}
	}), paused, sync.OnceFunc(func() { close(free) })
}

func TestADriverKilledInTheMiddleOfARecursionIsInvisible(t *testing.T) {
	t.Parallel()
	f, paused, goOn := pausingFibonacci()
	cluster := harness.StartCluster(t)
	serve(t, cluster, executor.Machine{CPUs: 2}, f, double)
	g := newGraph(t, cluster.Client())
	early := double.Call(g, 4)
	want(t, early, 8)
	first := f.Call(g, 16)
	<-paused
	sum := plus.CallOn(g, client.Both(first, early))
	cluster.Driver.Kill()
	meanwhile := f.CallOn(g, early)
	goOn()
	cluster.StartDriver()
	want(t, client.All(first, sum, meanwhile, plus.CallOn(g, client.Both(sum, meanwhile))), []int{987, 995, 21, 1016})
	check(t, g.Wait(t.Context()))
}

func TestARecursionOutlastsAnExecutor(t *testing.T) {
	t.Parallel()
	f, paused, _ := pausingFibonacci()
	fill := client.Define("fill", func(_ context.Context, size int) ([]byte, error) { return make([]byte, size), nil })
	length := client.Define("length", func(_ context.Context, b []byte) (int, error) { return len(b), nil })
	cluster := harness.StartCluster(t, "--executor-timeout", "2s")
	lost, err := client.StartExecutor(t.Context(), executor.Config{Driver: cluster.Address, SecretFile: cluster.SecretFile()}, f, fill)
	check(t, err)
	g := newGraph(t, cluster.Client())
	large := fill.Call(g, 1<<20)
	check(t, g.Wait(t.Context()))
	future := f.Call(g, 16)
	<-paused
	lost.Close()
	serve(t, cluster, executor.Machine{CPUs: 1}, f, length)
	want(t, client.All(future, length.CallOn(g, large)), []int{987, 1 << 20})
}

func TestAnExecutorDoesNotDownloadALargeResultThatItMade(t *testing.T) {
	t.Parallel()
	twice := client.Define("twice", func(_ context.Context, s string) (string, error) { return s + s, nil })
	length := client.Define("length", func(_ context.Context, s string) (int, error) { return len(s), nil })
	cluster := harness.StartCluster(t)
	serve(t, cluster, executor.Machine{CPUs: 1}, twice, length)
	g := newGraph(t, cluster.Client())
	large := twice.Call(g, strings.Repeat("x", 20_000))
	check(t, g.Wait(t.Context()))
	blobs, _ := filepath.Glob(filepath.Join(cluster.StateDir, "jobs", "*.blobs", "*.out"))
	if len(blobs) != 1 {
		t.Fatal(blobs)
	}
	check(t, os.Remove(blobs[0]))
	want(t, length.CallOn(g, large), 40_000)
}

type syncedBuffer struct {
	sync.Mutex
	bytes.Buffer
}

func (b *syncedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.Buffer.Write(p)
}

func TestACallWaitsForAnExecutorThatHasItsFunction(t *testing.T) {
	t.Parallel()
	undeclared := client.DefineGraph("undeclared", func(_ context.Context, g *client.Graph, _ intFunc, n int) (intFuture, error) {
		return double.Call(g, n), nil
	})
	cluster := harness.StartCluster(t)
	serve(t, cluster, executor.Machine{CPUs: 1}, undeclared, plus)
	var log syncedBuffer
	c, err := client.Connect(t.Context(), client.Config{Driver: cluster.Address, SecretFile: cluster.SecretFile(), Log: zerolog.New(&log)})
	check(t, err)
	defer c.Close()
	g := newGraph(t, c)
	waiting := undeclared.Call(g, 4)
	want(t, plus.Call(g, client.Pair[int, int]{First: 1, Second: 2}), 3)
	harness.Eventually(t, "the caller is warned", func() bool {
		log.Lock()
		defer log.Unlock()
		return strings.Contains(log.String(), "function double in a graph, which no executor has")
	})
	serve(t, cluster, executor.Machine{CPUs: 1}, double)
	want(t, waiting, 8)
}
