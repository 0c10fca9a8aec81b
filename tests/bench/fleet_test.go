package bench

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/actors/executor"
	"github.com/muster/muster/tests/harness"
)

// joinFleet starts executors in this process, each a cluster member with its own port and
// connections, and waits until all are offered work.
func joinFleet(b *testing.B, c *harness.Cluster, count, slots int, functions ...client.Function) {
	var starting sync.WaitGroup
	for i := range count {
		starting.Go(func() {
			machine := executor.Machine{Host: fmt.Sprint("h", i), CPUs: slots, Memory: 1 << 30, GPUs: []string{}}
			e, err := client.StartExecutor(b.Context(), executor.Config{Driver: c.Address, SecretFile: c.SecretFile(), Machine: machine}, functions...)
			if err != nil {
				b.Error(err)
				return
			}
			b.Cleanup(e.Close)
		})
	}
	if starting.Wait(); b.Failed() {
		b.FailNow()
	}
	awaitFleet(c, count)
}

func awaitFleet(c *harness.Cluster, count int) {
	harness.Eventually(c.T, "all executors are active", func() bool {
		return len(slices.DeleteFunc(c.Executors(), func(e client.ExecutorStatus) bool { return e.State != "active" })) == count
	})
}

// BenchmarkThousandExecutors keeps 4,000 slots busy with one-second tasks, and then restarts the driver.
func BenchmarkThousandExecutors(b *testing.B) {
	const executors, slots, rounds = 1000, 4, 30
	var calls atomic.Int64
	sleep := client.Define("sleep", func(context.Context, int) (int, error) {
		calls.Add(1)
		time.Sleep(time.Second)
		return 0, nil
	})
	c, start := harness.StartCluster(b), time.Now()
	joinFleet(b, c, executors, slots, sleep)
	joining := time.Since(start)
	for b.Loop() {
		// Each task counts as exactly a second, from submission to the last result.
		took := timeMap(b, c, sleep, make([]int, executors*slots*rounds))
		b.ReportMetric(100*rounds/took.Seconds(), "%busy")
		b.ReportMetric(float64(peakMemory(b, c.Driver))/1e6, "driver-MB")

		calls.Store(0)
		const tasks = executors * slots * 3
		job, err := client.Start(b.Context(), c.Client(), sleep, slices.Values(make([]int, tasks)))
		if err != nil || job.Accepted(b.Context()) != nil {
			b.Fatal("cannot submit: ", err)
		}
		harness.Eventually(b, "every slot is busy", func() bool { return calls.Load() >= executors*slots })
		first := c.Driver
		first.Kill()
		restart := time.Now()
		c.StartDriver()
		awaitFleet(c, executors)
		b.ReportMetric(time.Since(restart).Seconds(), "rejoin-s")
		if status, err := job.Wait(b.Context()); err != nil || status.Succeeded != tasks {
			b.Fatal(status, err)
		}
		log := first.Stderr() + c.Driver.Stderr()
		b.ReportMetric(float64(strings.Count(log, "executor left")+strings.Count(log, "did not return")), "given-up")
		b.ReportMetric(float64(calls.Load()-tasks), "ran-twice")
	}
	b.ReportMetric(joining.Seconds(), "join-s")
}

// BenchmarkDriverCPU reports the driver's CPU time for each no-op task, as the cluster and the job grow.
func BenchmarkDriverCPU(b *testing.B) {
	noop := client.Define("noop", func(context.Context, int) (int, error) { return 0, nil })
	for _, size := range []struct{ executors, tasks int }{{10, 100_000}, {10, 1_000_000}, {10, 10_000_000}, {100, 1_000_000}, {1000, 1_000_000}} {
		b.Run(fmt.Sprintf("executors=%d/tasks=%d", size.executors, size.tasks), func(b *testing.B) {
			c := harness.StartCluster(b)
			joinFleet(b, c, size.executors, 4, noop)
			before := cpuSeconds(b, c.Driver)
			for b.Loop() {
				timeMap(b, c, noop, make([]int, size.tasks))
			}
			tasks := float64(size.tasks * b.N)
			b.ReportMetric(1e6*(cpuSeconds(b, c.Driver)-before)/tasks, "driver-µs/task")
			b.ReportMetric(tasks/b.Elapsed().Seconds(), "tasks/s")
			b.ReportMetric(float64(peakMemory(b, c.Driver))/1e6, "driver-MB")
		})
	}
}

func cpuSeconds(b *testing.B, p *harness.Process) float64 {
	process, err := procfs.NewProc(p.Cmd.Process.Pid)
	if err != nil {
		b.Skip("this benchmark reads /proc: ", err)
	}
	stat, err := process.Stat()
	if err != nil {
		b.Fatal(err)
	}
	return stat.CPUTime()
}
