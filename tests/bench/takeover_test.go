package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

// BenchmarkTakeover kills the leader of 100 busy executors, and measures the time until the standby's
// first launch starts. The executors know only the first leader's address. Its other host is a name alone.
func BenchmarkTakeover(b *testing.B) {
	for _, hosts := range []string{"one-host", "two-hosts"} {
		b.Run(hosts, func(b *testing.B) { benchmarkTakeover(b, hosts == "two-hosts") })
	}
}

func benchmarkTakeover(b *testing.B, twoHosts bool) {
	const executors, slots = 100, 2
	var starts, running atomic.Int64
	var gate atomic.Pointer[chan struct{}]
	// A task lasts until the gate at which it started opens.
	hold := client.Define("hold", func(context.Context, int) (int, error) {
		opened := *gate.Load()
		starts.Add(1)
		running.Add(1)
		defer running.Add(-1)
		<-opened
		return 0, nil
	})
	nextGate := func() {
		next := make(chan struct{})
		if last := gate.Swap(&next); last != nil {
			close(*last)
		}
	}
	nextGate()
	c := harness.StartCluster(b)
	joinFleet(b, c, executors, slots, hold)
	b.Cleanup(nextGate)
	job, err := client.Start(b.Context(), c.Client(), hold, slices.Values(make([]int, 100_000)))
	if err != nil || job.Accepted(b.Context()) != nil {
		b.Fatal("cannot submit: ", err)
	}
	var times []time.Duration
	for b.Loop() {
		words := []string{harness.Binary(b), "driver", "--standby", "--state", c.StateDir, "--listen", harness.OwnLoopback() + ":0"}
		if twoHosts {
			name := fmt.Sprintf(`echo head%d >/proc/sys/kernel/hostname && exec "$@"`, len(times))
			words = append([]string{harness.Need(b, "unshare"), "--uts", "sh", "-c", name, "sh"}, words...)
		}
		standby := c.Spawn(c.Program(words[0], words[1:]...))
		harness.Eventually(b, "it stands by and every slot is busy", func() bool {
			if standby.Ended() {
				b.Fatal(standby.Stderr())
			}
			return strings.Contains(standby.Stderr(), "standing by") && running.Load() == executors*slots
		})
		time.Sleep(time.Second) // tasks this long are not queued ahead, so the next start is the standby's launch
		before, killed := starts.Load(), time.Now()
		c.Driver.Kill()
		nextGate()
		for starts.Load() == before {
			time.Sleep(time.Millisecond)
		}
		times, c.Driver = append(times, time.Since(killed)), standby
		drivers, err := c.Client().Drivers(b.Context())
		if err != nil || drivers[0].Since.After(killed.Add(times[len(times)-1])) || strings.Contains(standby.Stderr(), "did not return") {
			b.Fatalf("the start was not the standby's launch, or an executor was given up: %+v, %v\n%s", drivers, err, standby.Stderr())
		}
	}
	b.ReportMetric(median(times).Seconds(), "median-s")
	b.ReportMetric(slices.Max(times).Seconds(), "worst-s")
	b.ReportMetric(slices.Min(times).Seconds(), "best-s")
}
