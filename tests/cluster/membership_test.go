package cluster

import (
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/tests/harness"
)

// topology lists the ClusterTopology events in a driver's log as "+host" and "-host".
func topology(t *testing.T, driver *harness.Process) (changes []string) {
	log := driver.Stderr()
	for line := range strings.Lines(log[:strings.LastIndex(log, "\n")+1]) {
		if decode[struct{ Message string }](t, line).Message != "ClusterTopology" {
			continue
		}
		event := decode[struct{ Joined, Left []string }](t, line)
		for i, id := range slices.Concat(event.Left, event.Joined) {
			if host, _, executor := strings.Cut(id, "-"); executor && len(host) == 1 {
				changes = append(changes, map[bool]string{true: "-", false: "+"}[i < len(event.Left)]+host)
			}
		}
	}
	return changes
}

func TestExecutorsJoinAreEvictedAndRejoin(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "--log-format", "json", "--log-level", "debug", "--executor-timeout", "3s")
	expect := func(members int, changes ...string) {
		t.Helper()
		harness.Eventually(t, "the topology has seen "+strings.Join(changes, " "), func() bool {
			return slices.Equal(topology(t, c.Driver), changes) && len(c.Executors()) == members
		})
	}
	killed, frozen := c.StartExecutor("a"), c.StartExecutor("b")
	expect(2, "+a", "+b")
	killed.Kill()
	expect(1, "+a", "+b", "-a")
	frozen.Signal(syscall.SIGSTOP)
	expect(0, "+a", "+b", "-a", "-b")

	job := c.Submit("echo $MUSTER_HOST", ":::", "x")
	c.AwaitWhy(job, "no executor")
	frozen.Signal(syscall.SIGCONT)
	expect(1, "+a", "+b", "-a", "-b", "+b")
	c.Must("wait", job)
	expectLines(t, c.Must("logs", job), "b x")
}

func TestTasksOfALostExecutorDieAndRunElsewhereWithOneResultEach(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "--executor-timeout", "3s")
	lost := c.StartExecutor("a", "--cpus", "2")
	run := c.Start(over(4, "run", "if [ $MUSTER_HOST = a ]; then sleep 600 | sleep 600 & echo $$ $! >> pids; wait; fi; echo {} $MUSTER_HOST")...)
	pids := awaitLines(c.Shell, "pids", 4)
	c.StartExecutor("b", "--cpus", "1")
	lost.Kill()
	awaitDeath(t, pids)
	got := run.Wait()
	if expectLines(t, got.Stdout, "1 b", "2 b", "3 b", "4 b"); got.Exit != 0 {
		t.Fatalf("%+v", got)
	}
}

func TestAnExecutorThatJoinsLateGetsWorkAtOnce(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.StartExecutor("a", "--cpus", "1")
	job := c.Submit(over(100, "echo $MUSTER_HOST >> hosts; sleep 600; : {}")...)
	c.AwaitRunning(job, 1)
	c.StartExecutor("b", "--cpus", "2")
	expectLines(t, strings.Join(awaitLines(c.Shell, "hosts", 3), "\n"), "a", "b", "b")
}

func TestATaskThatKeepsKillingExecutorsIsStopped(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, "--executor-timeout", "2s")
	for _, host := range numbers(6) {
		c.StartExecutor("h"+host, "--cpus", "1")
	}
	got := c.Run("run", "kill -9 $PPID; sleep 600; : {}", ":::", "x")
	if got.Exit != 1 || !strings.Contains(got.Stderr, "executors were lost while they ran it") {
		t.Fatalf("%+v", got)
	}
}

func TestLogsAreQuietByDefault(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	executor := c.StartExecutor("a")
	if got := c.Run("run", "true", ":::", "x"); got != (harness.Result{}) {
		t.Fatalf("%+v", got)
	}
	executor.Signal(syscall.SIGTERM)
	if got := executor.Wait(); got != (harness.Result{}) {
		t.Fatalf("the executor: %+v", got)
	}
	c.Driver.Signal(syscall.SIGTERM)
	if got := c.Driver.Wait(); got.Exit != 0 || strings.Contains(got.Stderr, "INF") || strings.Contains(got.Stderr, "WRN") {
		t.Fatalf("the driver: %+v", got)
	}
}
