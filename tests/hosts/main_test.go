// Package hosts runs the built binary on hosts that lack a folder, a shell or room on their disks.
package hosts

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// startCluster has quick heartbeats, since probes follow them.
func startCluster(t *testing.T) *harness.Cluster {
	t.Parallel()
	return harness.StartCluster(t, "--executor-timeout", "4s")
}

func mkdir(t *testing.T, path string) {
	t.Helper()
	if err := os.MkdirAll(path, 0o777); err != nil {
		t.Fatal(err)
	}
}

// startWithout starts an executor of one core that sees an empty disk of 1 MiB in place of dir. It returns the
// path at which the test can fill that folder.
func startWithout(c *harness.Cluster, host, dir string) string {
	c.T.Helper()
	script := `mount -t tmpfs -o size=1m tmpfs "$1" && exec muster executor --cpus 1 --host "$2"`
	executor := c.Spawn(c.Program(harness.Need(c.T, "unshare"), "-Urm", "sh", "-c", script, "sh", dir, host))
	harness.Eventually(c.T, "an executor joins on "+host, func() bool { return executor.Ended() || status(c, host).State == "active" })
	if executor.Ended() {
		harness.Unable(c.T, "cannot mount a tmpfs in a user namespace: "+executor.Stderr())
	}
	return fmt.Sprintf("/proc/%d/root%s", executor.Cmd.Process.Pid, dir)
}

// startWithTemp starts an executor that has its own temporary folder.
func startWithTemp(c *harness.Cluster, host, dir string, cpus int) *harness.Process {
	c.T.Helper()
	usual := c.Env
	defer func() { c.Env = usual }()
	c.Env = append(slices.Clip(usual), "TMPDIR="+dir)
	return c.StartExecutor(host, "--cpus", strconv.Itoa(cpus))
}

func status(c *harness.Cluster, host string) client.ExecutorStatus {
	for _, e := range c.Executors() {
		if e.Host == host {
			return e
		}
	}
	return client.ExecutorStatus{}
}

// occupy keeps a core of a host busy until the function that it returns is called.
func occupy(c *harness.Cluster, host string) (release func()) {
	c.T.Helper()
	job := c.Submit("--workdir", "/", "--require", host, "sleep {}", ":::", "600")
	c.AwaitRunning(job, 1)
	return func() { c.Must("cancel", "--kill", job) }
}

func numbered(count int, args ...string) []string {
	args = append(args, ":::")
	for i := range count {
		args = append(args, strconv.Itoa(i+1))
	}
	return args
}

func expectWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from:\n%s", word, text)
		}
	}
}
