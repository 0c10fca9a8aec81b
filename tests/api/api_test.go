// Package api uses the public Go API as a program would, in its own process and on a cluster.
package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"math"
	"os"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/actors/executor"
	"github.com/muster/muster/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// serve joins an executor in this process, so that a function and its test can share variables.
func serve(t *testing.T, c *harness.Cluster, machine executor.Machine, functions ...client.Function) {
	t.Helper()
	e, err := client.StartExecutor(t.Context(), executor.Config{Driver: c.Address, SecretFile: c.SecretFile(), Machine: machine}, functions...)
	check(t, err)
	t.Cleanup(e.Close)
	harness.Eventually(t, "the executor has joined", func() bool {
		return slices.ContainsFunc(c.Executors(), func(s client.ExecutorStatus) bool { return s.ID == e.ID() && s.State == "active" })
	})
}

// bothWays runs a test in this process and then against a driver process, with two cores each time.
func bothWays(t *testing.T, f client.Function, test func(*testing.T, *client.Client)) {
	t.Parallel()
	machine := executor.Machine{Host: "here", CPUs: 2, GPUs: []string{"7"}}
	t.Run("local", func(t *testing.T) {
		c, err := client.Local(client.Config{Machine: machine})
		check(t, err)
		defer c.Close()
		test(t, c)
	})
	t.Run("cluster", func(t *testing.T) {
		c := harness.StartCluster(t)
		serve(t, c, machine, f)
		test(t, c.Client())
	})
}

func counting(limit int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := 0; i < limit && yield(i); i++ {
			continue
		}
	}
}

var double = client.Define("double", func(_ context.Context, n int) (int, error) { return 2 * n, nil })

func TestMapKeepsTheOrderOfManyInputs(t *testing.T) {
	bothWays(t, double, func(t *testing.T, c *client.Client) {
		for _, count := range []int{0, 1, 150_000} {
			got, err := client.Map(t.Context(), c, double, slices.Collect(counting(count)))
			if check(t, err); len(got) != count {
				t.Fatalf("%d results for %d inputs", len(got), count)
			}
			for i, n := range got {
				if n != 2*i {
					t.Fatalf("result %d is %d", i, n)
				}
			}
		}
	})
}

func TestLeavingAnEndlessStreamCancelsItsJob(t *testing.T) {
	bothWays(t, double, func(t *testing.T, c *client.Client) {
		var read atomic.Int64
		endless := func(yield func(int) bool) {
			for yield(int(read.Add(1) - 1)) {
				continue
			}
		}
		next := 0
		for n, err := range client.Stream(t.Context(), c, double, endless) {
			if check(t, err); n != 2*next {
				t.Fatalf("result %d is %d", next, n)
			}
			if ahead := read.Load() - int64(next); ahead > 270_000 {
				t.Fatalf("%d inputs were read ahead", ahead)
			}
			if next++; next == 300_000 {
				break
			}
		}
		if left, err := c.Unfinished(t.Context()); err != nil || len(left) > 0 {
			t.Fatalf("unfinished: %v, %v", left, err)
		}
	})
}

func TestResultsComeAsTasksFinish(t *testing.T) {
	release := make(chan struct{})
	f := client.Define("first-waits", func(_ context.Context, n int) (int, error) {
		if n == 0 {
			<-release
		}
		return n, nil
	})
	bothWays(t, f, func(t *testing.T, c *client.Client) {
		var order []int
		for value, err := range client.AsCompleted(t.Context(), c, f, counting(4)) {
			check(t, errors.Join(err, value.Err))
			if order = append(order, value.Out); len(order) == 3 {
				release <- struct{}{}
			}
		}
		if len(order) != 4 || order[3] != 0 {
			t.Fatal(order)
		}
	})
}

type record struct {
	Text   string
	Bytes  []byte
	Float  float64
	When   time.Time
	Nested map[int][]*record
	Whole  uint64
}

func TestValuesArriveUnchangedWhateverTheirSize(t *testing.T) {
	same := client.Define("same", func(_ context.Context, r record) (record, error) { return r, nil })
	bothWays(t, same, func(t *testing.T, c *client.Client) {
		inputs := []record{
			{},
			{Text: "\xff\x00é", Float: math.Inf(-1), When: time.Unix(1e9, 123456789).UTC(), Whole: math.MaxUint64, Nested: map[int][]*record{-1: {nil, {Text: "in"}}}},
			{Bytes: bytes.Repeat([]byte("0123456"), 3<<20)},
			{Nested: map[int][]*record{0: make([]*record, 200_000)}},
		}
		got, err := client.Map(t.Context(), c, same, inputs)
		if check(t, err); !reflect.DeepEqual(got, inputs) {
			t.Fatalf("got back %.500v", fmt.Sprint(got[:2]))
		}
	})
}

func TestAnInputThatCannotBeEncodedIsAnError(t *testing.T) {
	f := client.Define("channels", func(context.Context, chan int) (int, error) { return 0, nil })
	bothWays(t, f, func(t *testing.T, c *client.Client) {
		if _, err := client.Map(t.Context(), c, f, []chan int{make(chan int)}); err == nil || !strings.Contains(err.Error(), "input 1 cannot be encoded") {
			t.Fatal(err)
		}
	})
}

type quotaError struct {
	Used int
	Err  error
}

func (e *quotaError) Error() string { return fmt.Sprint("over quota: ", e.Err) }
func (e *quotaError) Unwrap() error { return e.Err }

func explode() { panic("boom") }

func TestErrorsAndPanicsFailOnlyTheirTask(t *testing.T) {
	f := client.Define("fail", func(_ context.Context, how string) (string, error) {
		switch how {
		case "wrapped":
			return "", fmt.Errorf("saving: %w", errors.Join(&quotaError{42, io.ErrShortWrite}, os.ErrClosed))
		case "missing":
			_, err := os.Open("/no/such/file")
			return "", err
		case "panic":
			explode()
		case "exit":
			runtime.Goexit()
		}
		return how, nil
	})
	bothWays(t, f, func(t *testing.T, c *client.Client) {
		var errs []error
		for _, err := range client.Stream(t.Context(), c, f, slices.Values([]string{"wrapped", "missing", "panic", "exit", "fine"})) {
			errs = append(errs, err)
		}
		var quota *quotaError
		if err := errs[0]; !errors.As(err, &quota) || quota.Used != 42 || !errors.Is(quota, io.ErrShortWrite) || !errors.Is(err, os.ErrClosed) || errors.Is(err, io.EOF) {
			t.Errorf("wrapped: %v, as %v", err, quota)
		}
		var path *fs.PathError
		var errno syscall.Errno
		if err := errs[1]; !errors.Is(err, fs.ErrNotExist) || !errors.As(err, &path) || path.Path != "/no/such/file" || !errors.As(err, &errno) || errno != syscall.ENOENT || errors.As(err, &quota) {
			t.Errorf("missing: %v, as %v", err, path)
		}
		var task *client.TaskError
		if !errors.As(errs[2], &task) || task.Kind != client.Panicked || task.Task != 3 || task.Reason != "panic: boom" || !strings.Contains(task.Stack, "api.explode") {
			t.Errorf("panic: %v", errs[2])
		}
		if len(errs) != 5 || errs[3] == nil || errs[4] != nil {
			t.Errorf("errors: %v", errs)
		}
		if _, err := client.Map(t.Context(), c, f, []string{"fine", "missing"}); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("Map: %v", err)
		}
	})
}

func TestContextsCancelAndTimeOut(t *testing.T) {
	started, stopped := make(chan struct{}, 1), make(chan error, 1)
	f := client.Define("block", func(ctx context.Context, _ int) (int, error) {
		started <- struct{}{}
		<-ctx.Done()
		stopped <- ctx.Err()
		return 0, ctx.Err()
	})
	bothWays(t, f, func(t *testing.T, c *client.Client) {
		ctx, cancel := context.WithCancel(t.Context())
		go func() { <-started; cancel() }()
		if _, err := client.Map(ctx, c, f, []int{1}); !errors.Is(err, context.Canceled) || !errors.Is(<-stopped, context.Canceled) {
			t.Fatal(err)
		}
		_, err := client.Map(t.Context(), c, f.With(client.JobOptions{Timeout: 10 * time.Millisecond}), []int{1})
		if <-started; !errors.Is(err, context.DeadlineExceeded) || !errors.Is(<-stopped, context.DeadlineExceeded) {
			t.Fatal(err)
		}
	})
}

func TestAFunctionSeesItsAttempt(t *testing.T) {
	f := client.Define("attempt", func(ctx context.Context, _ int) (client.Attempt, error) {
		attempt, _ := client.AttemptOf(ctx)
		if attempt.Attempt < 3 {
			return attempt, errors.New("again")
		}
		return attempt, nil
	})
	bothWays(t, f, func(t *testing.T, c *client.Client) {
		got, err := client.Map(t.Context(), c, f.With(client.JobOptions{Attempts: 3, GPUs: 0.5}), []int{0, 0})
		if check(t, err); got[1].Task != 2 || got[1].Attempt != 3 || got[1].Host != "here" || !slices.Equal(got[1].GPUs, []string{"7"}) {
			t.Fatalf("%+v", got)
		}
	})
}

func TestABroadcastValueIsDecodedOncePerExecutor(t *testing.T) {
	const table client.Broadcast[[]int] = "a table/with any name"
	var copies sync.Map
	f := client.Define("look-up", func(ctx context.Context, i int) (int, error) {
		values, err := table.Get(ctx)
		if err != nil {
			return 0, err
		}
		copies.Store(&values[0], true)
		return values[i], nil
	})
	bothWays(t, f, func(t *testing.T, c *client.Client) {
		copies.Clear()
		inputs := slices.Collect(counting(500))
		got, err := client.Map(t.Context(), c, f.Given(table.Of(slices.Collect(counting(300_000)))), inputs)
		count := 0
		for range copies.Range {
			count++
		}
		if check(t, err); !slices.Equal(got, inputs) || count != 1 {
			t.Fatalf("%d copies gave %v", count, got)
		}
		if _, err := client.Map(t.Context(), c, f, inputs); err == nil || !strings.Contains(err.Error(), "Func.Given") {
			t.Fatal(err)
		}
	})
}

func TestTasksGoOnlyWhereTheirFunctionIs(t *testing.T) {
	t.Parallel()
	where := client.Define("where", func(ctx context.Context, _ string) (string, error) {
		attempt, _ := client.AttemptOf(ctx)
		return attempt.Host, nil
	})
	c := harness.StartCluster(t)
	c.StartExecutor("plain")
	serve(t, c, executor.Machine{Host: "old"}, where.Version("1"))
	job, err := client.Start(t.Context(), c.Client(), where.Version("2"), slices.Values(make([]string, 50)))
	check(t, err)
	c.AwaitWhy("1", "function where version 2, which no executor has")

	serve(t, c, executor.Machine{Host: "a"}, where.Version("2"))
	for value, err := range client.Values(t.Context(), job, where, client.ResultOptions{}) {
		if check(t, err); value.Out != "a" {
			t.Fatalf("%+v", value)
		}
	}
	serve(t, c, executor.Machine{Host: "b"}, where.Version("2"))
	placed := where.Version("2").Prefer(func(host string) []string { return []string{host} }).With(client.JobOptions{RequireHosts: true})
	hosts := slices.Repeat([]string{"b", "a", "b"}, 20)
	if got, err := client.Map(t.Context(), c.Client(), placed, hosts); err != nil || !slices.Equal(got, hosts) {
		t.Fatal(got, err)
	}
}

func TestADetachedJobIsSubmittedOnceAndFoundAgain(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	f := client.Define("count", func(_ context.Context, n int) (int, error) {
		calls.Add(1)
		return -n, nil
	}).With(client.JobOptions{Key: "report-2026"})
	c := harness.StartCluster(t)
	for range 2 {
		submitter, err := client.Open(t.Context(), client.Config{Driver: c.Address, SecretFile: c.SecretFile()})
		check(t, err)
		job, err := client.Start(t.Context(), submitter, f, counting(100))
		check(t, err)
		if check(t, errors.Join(job.Accepted(t.Context()), submitter.Close())); job.ID() != 1 {
			t.Fatalf("job %d", job.ID())
		}
	}
	c.Driver.Kill()
	c.StartDriver()
	serve(t, c, executor.Machine{}, f)
	job, err := c.Client().Job(t.Context(), "1")
	check(t, err)
	count := 0
	for value, err := range client.Values(t.Context(), job, f, client.ResultOptions{Ordered: true}) {
		if check(t, err); value.Index != count || value.Out != -count {
			t.Fatalf("value %d is %+v", count, value)
		}
		count++
	}
	if count != 100 || calls.Load() != 100 {
		t.Fatalf("%d values from %d calls", count, calls.Load())
	}
	if _, err := c.Client().Job(t.Context(), "2"); !errors.Is(err, client.ErrNotFound) {
		t.Fatal(err)
	}
}

func TestAJobThatEndsEarlyIsNoSuccess(t *testing.T) {
	bothWays(t, double, func(t *testing.T, c *client.Client) {
		halting := double.With(client.JobOptions{MaxRunning: 1, Halt: &client.Halt{OnSuccess: true, Count: 2}})
		if _, err := client.Map(t.Context(), c, halting, make([]int, 10)); !errors.Is(err, client.ErrIncomplete) {
			t.Fatal(err)
		}
	})
}

func TestLocalClosuresMayShareAName(t *testing.T) {
	t.Parallel()
	c, err := client.Local(client.Config{})
	check(t, err)
	defer c.Close()
	var all sync.WaitGroup
	for offset := range 20 {
		all.Go(func() {
			add := client.Define("add", func(_ context.Context, n int) (int, error) { return n + offset, nil })
			if got, err := client.Map(t.Context(), c, add, []int{0, 100}); err != nil || !slices.Equal(got, []int{offset, 100 + offset}) {
				t.Error(offset, got, err)
			}
		})
	}
	all.Wait()
}
