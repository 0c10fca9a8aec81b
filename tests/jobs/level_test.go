package jobs

import (
	"bufio"
	"cmp"
	"flag"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/actors/driver"
	"github.com/muster/muster/tests/harness"
)

var (
	joins      = flag.Int("joins", 120, "how many executors join and leave while the driver's memory is watched")
	printedMiB = flag.Int("printed", 128, "how many MiB jobs print while the driver's memory is watched")
)

// footprint is what this process, which holds the driver, keeps alive.
type footprint struct {
	heapKiB    int
	goroutines int
}

func measure() footprint {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC() // the second empties the pools
	runtime.ReadMemStats(&stats)
	return footprint{int(stats.HeapAlloc >> 10), runtime.NumGoroutine()}
}

// The test is not parallel, since it measures the whole process.
func TestTheDriverStaysLevelThroughChurnAndOutput(t *testing.T) {
	const slackKiB, slackGoroutines = 512, 10
	c := &cluster{Cluster: &harness.Cluster{Shell: harness.NewShell(t), StateDir: t.TempDir()}}
	d, err := driver.Start(driver.Config{Listen: harness.OwnLoopback() + ":0", StateDir: c.StateDir, ExecutorTimeout: 2 * time.Second})
	if err != nil {
		t.Fatal(err)
	}
	defer d.Close()
	c.Address = d.Address()
	c.Env = append(c.Env, "MUSTER_DRIVER="+c.Address, "MUSTER_SECRET_FILE="+c.SecretFile())
	c.staffed()
	wear := func(joins, mebibytes int) time.Duration {
		c.churn(joins)
		c.Pipe(numbers(1, mebibytes/8), "submit", "--name", "loud", "head -c 8M /dev/zero #")
		c.expect(0, "", "wait", "loud")
		same(t, "bytes of output", strings.TrimSpace(c.Script("muster logs loud | wc -c").Stdout), fmt.Sprint(mebibytes/8<<23))
		c.Must("rm", "loud")
		harness.Eventually(t, "one executor is left", func() bool { return len(c.Executors()) == 1 })
		began := time.Now()
		c.Must("run", "true", ":::", "a")
		return time.Since(began)
	}
	first := wear(12, 8)
	before := measure()
	last := wear(*joins, *printedMiB)
	var after footprint
	defer func() {
		t.Logf("before: %+v, a new job in %v; after: %+v, a new job in %v", before, first, after, last)
	}()
	harness.Eventually(t, "the driver is as small as it was", func() bool {
		after = measure()
		return after.heapKiB <= before.heapKiB+slackKiB && after.goroutines <= before.goroutines+slackGoroutines
	})
}

// churn has executors join, each on a new host. Some are drained, and the others killed.
func (c *cluster) churn(count int) {
	const lanes = 4
	var running sync.WaitGroup
	for lane := range lanes {
		running.Go(func() {
			for n := lane; n < count; n += lanes {
				if err := c.joinAndLeave(fmt.Sprint("passing", count, "-", n), []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL}[n%2]); err != nil {
					c.T.Error(err)
					return
				}
			}
		})
	}
	running.Wait()
}

// joinAndLeave does without the harness, which would keep each process in memory.
func (c *cluster) joinAndLeave(host string, signal syscall.Signal) error {
	executor := c.Command("executor", "--host", host, "--cpus", "1", "--log-level", "info")
	log, err := executor.StderrPipe()
	if err = cmp.Or(err, executor.Start()); err != nil {
		return err
	}
	defer executor.Wait() //nolint:errcheck // a signal ends it
	defer time.AfterFunc(harness.Patience, func() { _ = executor.Process.Kill() }).Stop()
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if strings.Contains(lines.Text(), "registered with the driver") {
			return executor.Process.Signal(signal)
		}
	}
	return fmt.Errorf("the executor on %s never joined", host)
}
