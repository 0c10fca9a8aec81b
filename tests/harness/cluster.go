package harness

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/actors/client"
)

// Cluster is a driver process, and a shell whose environment names it.
type Cluster struct {
	*Shell
	Driver *Process
	// Address stays the same when the driver is started again.
	Address, StateDir string
	driverArgs        []string
	client            *client.Client
}

var listening = regexp.MustCompile(`driver listening on ([^;]+);`)

// StartCluster starts a driver, with these further arguments, on a free port of loopback.
func StartCluster(t testing.TB, driverArgs ...string) *Cluster {
	t.Helper()
	return NewShell(t).StartCluster(t.TempDir(), driverArgs...)
}

// StartCluster starts a driver on a given state folder.
func (s *Shell) StartCluster(stateDir string, driverArgs ...string) *Cluster {
	s.T.Helper()
	c := &Cluster{Shell: s, Address: OwnLoopback() + ":0", StateDir: stateDir, driverArgs: driverArgs}
	c.StartDriver()
	c.Env = append(c.Env, "MUSTER_DRIVER="+c.Address, "MUSTER_SECRET_FILE="+c.SecretFile())
	return c
}

// SecretFile is the file with the cluster's secret.
func (c *Cluster) SecretFile() string { return filepath.Join(c.StateDir, "secret") }

// DriverArgs is the command line of the driver.
func (c *Cluster) DriverArgs() []string {
	return slices.Concat([]string{"driver", "--listen", c.Address, "--state", c.StateDir}, c.driverArgs)
}

// StartDriver starts the driver, again after it has ended, and waits until it listens.
func (c *Cluster) StartDriver() {
	c.T.Helper()
	c.Driver = c.Start(c.DriverArgs()...)
	Eventually(c.T, "the driver listens", func() bool {
		if c.Driver.Ended() {
			c.T.Fatalf("the driver ended: %s", c.Driver.Stderr())
		}
		return listening.MatchString(c.Driver.Stderr())
	})
	c.Address = listening.FindStringSubmatch(c.Driver.Stderr())[1]
}

// StartExecutor starts an executor that calls its host by this name, and waits until it is offered work.
func (c *Cluster) StartExecutor(host string, args ...string) *Process {
	c.T.Helper()
	known := c.Executors()
	executor := c.Start(append([]string{"executor", "--host", host}, args...)...)
	Eventually(c.T, "an executor joins on "+host, func() bool {
		if executor.Ended() {
			c.T.Fatalf("the executor ended: %s", executor.Stderr())
		}
		return slices.ContainsFunc(c.Executors(), func(e client.ExecutorStatus) bool {
			return e.Host == host && e.State != "joining" && !slices.ContainsFunc(known, func(old client.ExecutorStatus) bool { return old.ID == e.ID })
		})
	})
	return executor
}

// Client is a client of the driver, which is closed when the test ends.
func (c *Cluster) Client() *client.Client {
	c.T.Helper()
	if c.client == nil {
		connected, err := client.Connect(c.T.Context(), client.Config{Driver: c.Address, SecretFile: c.SecretFile()})
		if err != nil {
			c.T.Fatal(err)
		}
		c.client = connected
		c.T.Cleanup(func() { _ = connected.Close() })
	}
	return c.client
}

// Executors lists the cluster's members.
func (c *Cluster) Executors() (executors []client.ExecutorStatus) {
	c.T.Helper()
	Eventually(c.T, "the driver lists its executors", func() bool {
		var err error
		executors, err = c.Client().Executors(c.T.Context())
		return err == nil
	})
	return executors
}

// Submit runs `muster submit` and returns the job's id.
func (c *Cluster) Submit(args ...string) string {
	c.T.Helper()
	return strings.TrimSpace(c.Must(append([]string{"submit"}, args...)...))
}

// Status runs `muster status JOB --json`.
func (c *Cluster) Status(job string) (status client.JobStatus) {
	c.T.Helper()
	if err := json.Unmarshal([]byte(c.Must("status", job, "--json")), &status); err != nil {
		c.T.Fatal(err)
	}
	return status
}

// AwaitRunning waits until so many of a job's tasks run.
func (c *Cluster) AwaitRunning(job string, count uint64) {
	c.T.Helper()
	Eventually(c.T, "job "+job+" has its tasks running", func() bool { return c.Status(job).Running == count })
}

// AwaitWhy waits until `muster why` says something, and returns all that it says.
func (c *Cluster) AwaitWhy(job, text string) (said string) {
	c.T.Helper()
	defer func() { c.T.Logf("why %s: %s", job, said) }()
	Eventually(c.T, "why says "+text, func() bool {
		said = c.Must("why", job)
		return strings.Contains(said, text)
	})
	return said
}

// OwnLoopback is a loopback address that other tests are unlikely to use, so that none of them
// takes the port of a driver while it restarts. Only Linux has more than one.
func OwnLoopback() string {
	if runtime.GOOS != "linux" {
		return "127.0.0.1"
	}
	return fmt.Sprintf("127.%d.%d.%d", 1+rand.IntN(254), rand.IntN(256), 1+rand.IntN(254))
}
