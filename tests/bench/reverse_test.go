package bench

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/actors/executor"
	"github.com/muster/muster/tests/harness"
)

// BenchmarkOneOpenPort runs no-op tasks, by turns, on two executors that the driver dials and on two
// that it answers through their own connections. It reports the median rates.
func BenchmarkOneOpenPort(b *testing.B) {
	const tasks = 300_000
	noop := client.Define("noop", func(context.Context, int) (int, error) { return 0, nil })
	direct, reverse := pairOfExecutors(b, noop, true), pairOfExecutors(b, noop, false)
	var directTimes, reverseTimes []time.Duration
	for b.Loop() {
		directTimes = append(directTimes, timeMap(b, direct, noop, make([]int, tasks)))
		reverseTimes = append(reverseTimes, timeMap(b, reverse, noop, make([]int, tasks)))
	}
	directRate, reverseRate := tasks/median(directTimes).Seconds(), tasks/median(reverseTimes).Seconds()
	b.ReportMetric(directRate, "direct-tasks/s")
	b.ReportMetric(reverseRate, "reverse-tasks/s")
	b.ReportMetric(100*reverseRate/directRate, "%of-direct")
}

// pairOfExecutors starts a cluster with two one-slot executors.
func pairOfExecutors(b *testing.B, f client.Function, dialled bool) *harness.Cluster {
	c := harness.StartCluster(b)
	for i := range 2 {
		cfg := executor.Config{Driver: c.Address, SecretFile: c.SecretFile(), Machine: executor.Machine{Host: fmt.Sprint("h", i), CPUs: 1}}
		if !dialled {
			cfg.Listen, cfg.Advertise = "127.0.0.1:0", harness.FreeAddress(b)
		}
		e, err := client.StartExecutor(b.Context(), cfg, f)
		if err != nil {
			b.Fatal(err)
		}
		b.Cleanup(e.Close)
	}
	awaitFleet(c, 2)
	for _, e := range c.Executors() {
		if strings.Contains(e.Address, ".reverse.") == dialled {
			b.Fatalf("an executor has joined the wrong way, as %s", e.Address)
		}
	}
	return c
}
