package bench

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/tests/harness"
)

const hugeJob = 10_000_000

// BenchmarkTenMillionTasks submits a huge job, restarts its driver, and asks for its status all
// along. The targets are 5 for accept/sort, 2 for restart/sort, and 500 for driver-MB.
func BenchmarkTenMillionTasks(b *testing.B) {
	var sorting, accepting, restarting time.Duration
	var statuses []time.Duration
	var peakBytes int
	for b.Loop() {
		c := harness.StartCluster(b)
		sorting += timeScript(c, fmt.Sprint("seq ", hugeJob, " | LC_ALL=C sort >/dev/null"))
		executor := c.StartExecutor("alpha", "--cpus", "2")

		// The first two tasks sleep until the restart, which leaves the cores to what is measured.
		c.Write("task", "echo $$ >>started; [ $1 -gt 2 ] || exec sleep 1000")
		stop := pollStatus(c, &statuses)
		accepting += timeScript(c, fmt.Sprint("seq ", hugeJob, " | muster submit sh task"))
		stop()
		if tasks := c.Status("1").Tasks; tasks != hugeJob {
			b.Fatalf("the job has %d tasks", tasks)
		}
		harness.Eventually(b, "two tasks run", func() bool { return strings.Count(c.Read("started"), "\n") == 2 })
		peakBytes = max(peakBytes, peakMemory(b, c.Driver))

		c.Driver.Kill()
		timeScript(c, "kill $(cat started)")
		started, began := c.Read("started"), time.Now()
		c.StartDriver()
		stop = pollStatus(c, &statuses)
		harness.Eventually(b, "a task starts", func() bool { return c.Read("started") != started })
		restarting += time.Since(began)
		stop()
		for _, page := range []string{"--after 9999990", "--state failed", "--state running", "--state waiting"} {
			statuses = append(statuses, timeScript(c, "muster status 1 "+page))
		}
		peakBytes = max(peakBytes, peakMemory(b, c.Driver))
		executor.Kill()
		c.Driver.Kill()
	}
	slices.Sort(statuses)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(sorting.Seconds()/float64(b.N), "sort-s")
	b.ReportMetric(accepting.Seconds()/sorting.Seconds(), "accept/sort")
	b.ReportMetric(restarting.Seconds()/sorting.Seconds(), "restart/sort")
	b.ReportMetric(float64(peakBytes)/1e6, "driver-MB")
	b.ReportMetric(statuses[len(statuses)/2].Seconds()*1e3, "status-median-ms")
	b.ReportMetric(statuses[len(statuses)-1].Seconds()*1e3, "status-worst-ms")
}

func timeScript(c *harness.Cluster, line string) time.Duration {
	began := time.Now()
	if result := c.Script("set -o pipefail; " + line); result.Exit != 0 {
		c.T.Fatalf("%s: %+v", line, result)
	}
	return time.Since(began)
}

// pollStatus times `muster status` at a user's pace, at least once, until it is stopped.
func pollStatus(c *harness.Cluster, took *[]time.Duration) (stop func()) {
	stopping, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for {
			began := time.Now()
			if output, err := c.Command("status").CombinedOutput(); err != nil {
				c.T.Errorf("muster status: %v: %s", err, strings.TrimSpace(string(output)))
			}
			*took = append(*took, time.Since(began))
			select {
			case <-stopping:
				return
			case <-time.After(200 * time.Millisecond):
			}
		}
	}()
	return func() { close(stopping); <-stopped }
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMemory is the most that a running process has had resident, in bytes.
func peakMemory(b *testing.B, p *harness.Process) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.Cmd.Process.Pid))
	if err != nil {
		harness.Unable(b, "memory is read from /proc: "+err.Error())
	}
	kibibytes, _ := strconv.Atoi(string(highWaterMark.FindSubmatch(status)[1]))
	return kibibytes << 10
}
