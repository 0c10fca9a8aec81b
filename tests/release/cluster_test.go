package release

import (
	"encoding/json"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

// A mix says which version plays each part.
type mix struct{ driver, client, executor version }

func (m mix) String() string {
	return fmt.Sprintf("driver=%s,client=%s,executor=%s", m.driver, m.client, m.executor)
}

// Commands for tasks. Each notes its argument in the file ran; gated then waits for a file of
// that name with .go added, and prints the argument.
const (
	noted = "echo {} >>ran; echo {}"
	gated = "echo {} >>ran; until [ -e {}.go ]; do sleep 0.05; done; echo {}"
)

// longLines is how many lines `seq` must print for the output to be stored apart from its result.
const longLines = 170000

// A cluster is a driver and one executor. Unlike harness.Cluster, it chooses a binary for each process.
type cluster struct {
	t                *testing.T
	versions         mix
	shell            *harness.Shell
	address, state   string
	driver, executor *harness.Process
}

func startCluster(t *testing.T, versions mix) *cluster {
	t.Helper()
	released.binary(t) // skip before anything has started
	c := &cluster{t: t, versions: versions, shell: harness.NewShell(t), address: harness.OwnLoopback() + ":0", state: t.TempDir()}
	c.startDriver(versions.driver)
	c.shell.Env = append(c.shell.Env, "MUSTER_DRIVER="+c.address, "MUSTER_SECRET_FILE="+filepath.Join(c.state, "secret"))
	c.executor = c.start(versions.executor, "executor", "--host", "alpha", "--rack", "r1", "--label", "first",
		"--cpus", "8", "--mem", "8G", "--gpu-ids", "4,5", "--resource", "licence=2")
	harness.Eventually(t, "the executor joins", func() bool {
		if c.executor.Ended() {
			t.Fatalf("the executor ended: %s", c.executor.Stderr())
		}
		executors := parse[[]client.ExecutorStatus](t, c.must("executors", "--json"))
		return len(executors) == 1 && executors[0].State == "active"
	})
	return c
}

var listening = regexp.MustCompile(`driver listening on ([^;]+);`)

// startDriver starts a driver on the cluster's address and state folder, and waits until it listens.
func (c *cluster) startDriver(v version) {
	c.t.Helper()
	c.driver = c.start(v, "driver", "--listen", c.address, "--state", c.state, "--http", "127.0.0.1:0", "--executor-timeout", "2m")
	c.address = c.awaitDriverSays(listening)[1]
}

func (c *cluster) awaitDriverSays(pattern *regexp.Regexp) (match []string) {
	c.t.Helper()
	harness.Eventually(c.t, "the driver says "+pattern.String(), func() bool {
		if c.driver.Ended() {
			c.t.Fatalf("the driver ended: %s", c.driver.Stderr())
		}
		match = pattern.FindStringSubmatch(c.driver.Stderr())
		return match != nil
	})
	return match
}

func (c *cluster) start(v version, args ...string) *harness.Process {
	c.t.Helper()
	return c.shell.Spawn(c.shell.Program(v.binary(c.t), args...))
}

// feed starts the client and returns its standard input.
func (c *cluster) feed(args ...string) (*harness.Process, io.WriteCloser) {
	c.t.Helper()
	command := c.shell.Program(c.versions.client.binary(c.t), args...)
	input, err := command.StdinPipe()
	check(c.t, err)
	return c.shell.Spawn(command), input
}

// pipe runs the client with this standard input. It must exit in the given way.
func (c *cluster) pipe(stdin string, exit int, args ...string) harness.Result {
	c.t.Helper()
	command := c.shell.Program(c.versions.client.binary(c.t), args...)
	command.Stdin = strings.NewReader(stdin)
	result := c.shell.Spawn(command).Wait()
	if result.Exit != exit {
		c.t.Fatalf("muster %s exited with %d, want %d; stderr:\n%.2000s", strings.Join(args, " "), result.Exit, exit, result.Stderr)
	}
	return result
}

// expect runs the client, which must exit in the given way.
func (c *cluster) expect(exit int, args ...string) harness.Result {
	c.t.Helper()
	return c.pipe("", exit, args...)
}

// must runs the client, which must succeed, and returns its stdout.
func (c *cluster) must(args ...string) string {
	c.t.Helper()
	return c.expect(0, args...).Stdout
}

// submit submits a job under a name.
func (c *cluster) submit(name string, args ...string) {
	c.t.Helper()
	c.must(append([]string{"submit", "--name", name}, args...)...)
}

func (c *cluster) status(job string) client.JobStatus {
	c.t.Helper()
	return parse[client.JobStatus](c.t, c.must("status", job, "--json"))
}

// awaitCounts waits until a job has so many tasks that have succeeded and that run, and none that is being stopped.
func (c *cluster) awaitCounts(job string, succeeded, running uint64) {
	c.t.Helper()
	harness.Eventually(c.t, fmt.Sprintf("job %s has %d tasks succeeded and %d running", job, succeeded, running), func() bool {
		status := c.status(job)
		return status.Succeeded == succeeded && status.Running == running && status.Stopping == 0
	})
}

// open lets gated tasks end.
func (c *cluster) open(tasks ...string) {
	for _, task := range tasks {
		c.shell.Write(task+".go", "")
	}
}

// awaitStarts waits until each of these tasks has noted its start.
func (c *cluster) awaitStarts(tasks ...string) {
	c.t.Helper()
	for _, task := range tasks {
		harness.Eventually(c.t, "task "+task+" starts", func() bool { return slices.Contains(strings.Fields(c.shell.Read("ran")), task) })
	}
}

// expectStarts checks which tasks have noted a start, and how often, in any order.
func (c *cluster) expectStarts(tasks string) {
	c.t.Helper()
	same(c.t, "the tasks that started", sortedWords(c.shell.Read("ran")), sortedWords(tasks))
}

func sortedWords(text string) string {
	return strings.Join(slices.Sorted(strings.FieldsSeq(text)), " ")
}

// numbers is what `seq last` prints.
func numbers(last int) string {
	var text strings.Builder
	for n := range last {
		fmt.Fprintln(&text, n+1)
	}
	return text.String()
}

func parse[T any](t testing.TB, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %.2000q", err, text)
	}
	return value
}
