package bench

import (
	"context"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

// work spins for a short span and sleeps through a long one.
func work(_ context.Context, length time.Duration) (struct{}, error) {
	if length >= time.Millisecond {
		time.Sleep(length)
		return struct{}{}, nil
	}
	for start := time.Now(); time.Since(start) < length; {
		continue
	}
	return struct{}{}, nil
}

const shortTask, longTask = 50 * time.Microsecond, 2 * time.Second

// BenchmarkBalance runs 10,000 short tasks and four long ones on two one-slot executors, with and
// without pipelining.
func BenchmarkBalance(b *testing.B) {
	const count = 10_004
	random := rand.New(rand.NewPCG(1, 1)).Perm(count)[:4]
	f := client.Define("work", work)
	for name, positions := range map[string][]int{
		"first": {0, 1, 2, 3}, "middle": {5000, 5001, 5002, 5003}, "last": {10_000, 10_001, 10_002, 10_003}, "random": random,
	} {
		b.Run(name, func(b *testing.B) {
			c := harness.StartCluster(b)
			joinFleet(b, c, 2, 1, f)
			lengths := slices.Repeat([]time.Duration{shortTask}, count)
			for _, position := range positions {
				lengths[position] = longTask
			}
			var pipelined, plain time.Duration
			for b.Loop() {
				pipelined += timeMap(b, c, f, lengths)
				plain += timeMap(b, c, f.With(client.JobOptions{NoPipelining: true}), lengths)
			}
			b.ReportMetric(float64(pipelined)/float64(b.N), "ns/op")
			b.ReportMetric(float64(pipelined)/float64(plain), "of-unpipelined")
		})
	}
}

func timeMap[In, Out any](b *testing.B, c *harness.Cluster, f client.Func[In, Out], inputs []In) time.Duration {
	start := time.Now()
	if _, err := client.Map(b.Context(), c.Client(), f, inputs); err != nil {
		b.Fatal(err)
	}
	return time.Since(start)
}

// BenchmarkNewcomer submits one-task jobs while short tasks keep every queue full. A slot frees
// every few microseconds, so the time from submission to start bounds the wait for one.
func BenchmarkNewcomer(b *testing.B) {
	// The two executors and the client share this process; each would have its own processors.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(0))
	runtime.GOMAXPROCS(3 * runtime.NumCPU())
	var done atomic.Int64
	short := client.Define("short", func(ctx context.Context, length time.Duration) (struct{}, error) {
		done.Add(1)
		return work(ctx, length)
	})
	now := client.Define("now", func(context.Context, int) (time.Time, error) { return time.Now(), nil })
	c := harness.StartCluster(b)
	joinFleet(b, c, 2, 1, short, now)
	if _, err := client.Start(b.Context(), c.Client(), short, slices.Values(slices.Repeat([]time.Duration{shortTask}, 3_000_000))); err != nil {
		b.Fatal(err)
	}
	var waits []time.Duration
	for b.Loop() {
		before := done.Load()
		harness.Eventually(b, "the queues are full again", func() bool { return done.Load() > before+2000 })
		submitted := time.Now()
		started, err := client.Map(b.Context(), c.Client(), now, []int{0})
		if err != nil {
			b.Fatal(err)
		}
		waits = append(waits, started[0].Sub(submitted))
	}
	b.ReportMetric(float64(median(waits)), "ns/op")
	b.ReportMetric(slices.Max(waits).Seconds()*1000, "worst-ms")
}
