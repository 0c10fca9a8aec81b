package jobs

import (
	"encoding/csv"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

func (c *cluster) usage(args ...string) (rows []client.UsageRow) {
	c.T.Helper()
	if err := json.Unmarshal([]byte(c.Must(append([]string{"usage", "--json"}, args...)...)), &rows); err != nil {
		c.T.Fatal(err)
	}
	return rows
}

func (c *cluster) coreSeconds(args ...string) (total float64) {
	c.T.Helper()
	for _, row := range c.usage(args...) {
		total += row.CoreHours * 3600
	}
	return total
}

func near(t testing.TB, what string, got, want float64) {
	t.Helper()
	if math.Abs(got-want) > 1e-4*want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func TestUsageFollowsRetryAndOutlivesRemoval(t *testing.T) {
	c := idle(t)
	c.StartExecutor("alpha", "--cpus", "4", "--mem", "8G", "--gpu-ids", "0")
	same(t, "no usage", c.Must("usage", "--json"), "[]\n")
	job := c.finish(1, "--name", "fit", "--gpus", "0.5", "--mem", "2G", "sleep 0.1; test -e {}", ":::", "mended")
	failed := list[client.TaskInfo](c, job, "--tasks")[0].Seconds
	c.Write("mended", "")
	c.Must("retry", job, "--cpus", "4", "--pool", "wide")
	c.Must("wait", job)
	succeeded := list[client.TaskInfo](c, job, "--tasks")[0].Seconds

	expect := func() {
		t.Helper()
		pools := map[string]client.UsageRow{}
		for _, row := range c.usage("--by", "pool", "--since", "10m") {
			pools[row.Pool] = row
		}
		near(t, "the first run's cores", pools["default"].CoreHours*3600, failed)
		near(t, "the retry's cores", pools["wide"].CoreHours*3600, 4*succeeded)
		row := c.usage("--by", "job")[0]
		same(t, "the job's name", row.Name, "fit")
		near(t, "GPUs", row.GPUHours*3600, (failed+succeeded)/2)
		near(t, "memory", row.MemoryGiBHours*3600, (failed+succeeded)*2)
	}
	expect()
	c.Must("rm", job)
	c.restart()
	expect()
	same(t, "rows since now", len(c.usage("--since", time.Now().Format(time.RFC3339Nano))), 0)
	mentions(t, c.expect(0, "self-declared", "usage").Stdout, "USER CORE-HOURS GPU-HOURS MEMORY-GIB-HOURS", "TOTAL 0.0")
	c.refused("use user, pool or job", "usage", "--by", "host")
	c.refused("use a span such as 7d", "usage", "--since", "7")

	c.Driver.Kill()
	if err := os.WriteFile(filepath.Join(c.StateDir, "usage"), []byte("rubbish"), 0o600); err != nil {
		t.Fatal(err)
	}
	c.StartDriver()
	mentions(t, c.Driver.Stderr(), "usage was damaged")
	c.expect(0, "usage was damaged", "usage")
}

func TestUsageCountsARunningAttemptThroughRestartCancelAndExpiry(t *testing.T) {
	c := working(t, "--retention", "1ms")
	began := time.Now()
	job := c.Submit("--cpus", "2", gated, ":::", "a")
	c.awaitStarts(1)
	started := time.Now()
	harness.Eventually(t, "the running attempt counts", func() bool { return c.coreSeconds() > 0.2 })
	c.restart()
	c.AwaitRunning(job, 1)
	least := 2 * time.Since(started).Seconds()
	c.Run("cancel", job) // the job may expire before its status is read
	harness.Eventually(t, "the job expires", func() bool { return c.Run("status", job).Exit != 0 })
	if got, most := c.coreSeconds(), 2*time.Since(began).Seconds(); got < least*0.9 || got > most {
		t.Fatalf("got %v core seconds, want between %v and %v", got, least, most)
	}
}

// The scheduler fails the task itself at the fourth loss, which must not erase that attempt's length.
func TestUsageCountsEveryLostAttempt(t *testing.T) {
	c := idle(t, "--executor-timeout", "1s")
	job := c.Submit(gated, ":::", "a")
	for lost, host := range []string{"alpha", "beta", "gamma", "delta"} {
		executor := c.StartExecutor(host, "--cpus", "1")
		c.awaitStarts(lost + 1)
		c.AwaitRunning(job, 1)
		executor.Kill()
	}
	c.expect(1, "executors were lost", "wait", job)
	attempts, err := csv.NewReader(strings.NewReader(c.Must("export", job, "--format", "csv"))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	var total float64
	for _, attempt := range attempts[1:] {
		seconds, _ := strconv.ParseFloat(attempt[slices.Index(attempts[0], "seconds")], 64)
		if seconds <= 0 {
			t.Fatalf("an attempt has no length: %q", attempt)
		}
		total += seconds
	}
	near(t, "the core seconds", c.coreSeconds(), total)
}
