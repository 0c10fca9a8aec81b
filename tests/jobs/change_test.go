package jobs

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

// awaitDeath waits until the process whose id is in a file has gone.
func (c *cluster) awaitDeath(file string) {
	c.T.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(c.Read(file)))
	if err != nil {
		c.T.Fatal(err)
	}
	harness.Eventually(c.T, "the process in "+file+" has gone", func() bool { return syscall.Kill(pid, 0) != nil })
}

func TestCancelStopsTasksAndKeepsResults(t *testing.T) {
	c := working(t)
	c.open("a")
	job := c.Submit("echo $$ >{}.pid; "+gated, ":::", "a", "b", "c", "d")
	c.awaitStarts(3)
	c.awaitSucceeded(job, 1)
	waiting := c.Start("wait", job)
	c.Must("cancel", job)
	c.awaitDeath("b.pid")
	c.awaitDeath("c.pid")
	result := waiting.Wait()
	same(t, "exit of wait", result.Exit, 3)
	mentions(t, result.Stderr, "job 1 was cancelled by", "3 tasks did not finish")
	c.restart()
	same(t, "state", c.Status(job).State, client.Cancelled)
	same(t, "logs", c.Must("logs", job), "a\n")
	c.expect(0, "had already ended (succeeded)", "cancel", c.finish(0, noted, ":::", "e"))
	sameWords(t, "starts", c.Read("ran"), "a b c e")
}

func TestCancelCanSkipTheGracePeriod(t *testing.T) {
	c := working(t)
	job := c.Submit("trap 'echo >warned' TERM; echo $$ >pid; "+gated, ":::", "a")
	c.awaitStarts(1)
	c.Must("cancel", "--kill", job)
	c.awaitDeath("pid")
	same(t, "TERM", c.Read("warned"), "")
}

func TestRetryRunsOnlyFailedAndCancelledTasks(t *testing.T) {
	c := working(t)
	c.open("good", "bad")
	job := c.Submit("-j", "1", gated+"; [ {} != bad -o -e mended ]", ":::", "good", "bad", "cut", "unstarted")
	c.awaitStarts(3)
	c.refused("have not ended", "retry", job, "--tasks", "3")
	c.Must("cancel", job)
	c.Write("ran", "")
	c.Write("mended", "")
	c.expect(0, "job 1 runs 3 tasks again", "retry", job)
	c.awaitStarts(2)
	c.restart()
	c.open("cut", "unstarted")
	c.expect(0, "", "wait", job)
	same(t, "starts", c.Read("ran"), "bad\ncut\nunstarted\n")
	same(t, "logs", c.Must("logs", job), "good\nbad\ncut\nunstarted\n")
	same(t, "failure groups", len(c.Status(job).Failures), 0)
	c.refused("nothing to retry", "retry", job)
}

func TestRetryWithOtherLimitsReleasesDependants(t *testing.T) {
	c := working(t)
	c.Submit("--name", "hungry", "--mem", "20M", "x=$(head -c 60000000 /dev/zero | tr '\\0' x); "+gated, ":::", "a")
	dependant := c.Submit("--after", "hungry", "echo", ":::", "b")
	c.expect(1, "outgrew its memory limit", "wait", "hungry")
	c.AwaitWhy(dependant, "job 1 must succeed first, but its state is failed")
	c.refused("job 2 waits for job 1 to succeed", "rm", "hungry")
	c.open("a")
	c.expect(0, "job 1 waits: ", "retry", "hungry", "--mem", "900T")
	c.Must("cancel", "hungry")
	c.Must("retry", "hungry", "--mem", "600M")
	c.expect(0, "", "wait", dependant)
	same(t, "memory", c.Status("hungry").Needs.Memory, 600<<20)

	slow := c.finish(1, "--timeout", "50ms", gated, ":::", "c")
	c.refused("cannot be negative", "retry", slow, "--cpus", "-1")
	c.Must("retry", slow, "--timeout", "1h", "--cpus", "2")
	c.AwaitRunning(slow, 1)
	same(t, "cores in use", c.Executors()[0].CPUsUsed, 2)
}

func TestRemoveDeletesAllOfAnEndedJob(t *testing.T) {
	c := working(t)
	ended := c.finish(0, "seq", ":::", "100000")
	running := c.Submit(gated, ":::", "a")
	mentions(t, c.expect(ownError, "job 2 has not ended; cancel it first", "rm", running, ended).Stderr, "job 1 is removed")
	c.restart()
	c.refused("there is no job 1", "logs", ended)
	left, _ := filepath.Glob(filepath.Join(c.StateDir, "jobs", ended+".*"))
	same(t, "files left", fmt.Sprint(left), "[]")
	c.Must("cancel", running)
	c.Must("rm", running)
	c.restart()
	same(t, "the next id", c.Submit("echo", ":::", "b"), "3")
}

func TestChangingAnothersJobTakesForce(t *testing.T) {
	c := working(t)
	// In a user namespace the same person has another name.
	other := "--map-user=65534"
	if os.Getuid() != 0 {
		other = "--map-root-user"
	}
	if result := c.Spawn(c.Program(harness.Need(t, "unshare"), "-U", other, harness.Binary(t), "submit", gated, ":::", "a")).Wait(); result.Exit != 0 {
		harness.Unable(t, "cannot submit in a user namespace: "+result.Stderr)
	}
	owner := c.Status("1").User
	for _, step := range []struct{ command, verb string }{{"cancel", "cancel"}, {"retry", "retry"}, {"cancel", "cancel"}, {"rm", "remove"}} {
		c.refused("job 1 was submitted by "+owner+"; use --force to "+step.verb, step.command, "1")
		c.Must(step.command, "--force", "1")
	}
	c.refused("there is no job 1", "status", "1")
}

func TestADrainedExecutorFinishesItsTasksAndLeaves(t *testing.T) {
	for way, drain := range map[string]func(*cluster){
		"by host": func(c *cluster) { c.expect(0, "which runs 2 tasks", "drain", "alpha") },
		"by id":   func(c *cluster) { c.Must("drain", c.Executors()[0].ID) },
		"SIGTERM": func(c *cluster) { c.executor.Signal(syscall.SIGTERM) },
		"one of two is unknown": func(c *cluster) {
			c.expect(ownError, `no executor has the id or host "omega"`, "drain", "omega", "alpha")
		},
	} {
		t.Run(way, func(t *testing.T) {
			c := working(t)
			job := c.Submit(gated, ":::", "a", "b", "c")
			c.awaitStarts(2)
			drain(c)
			draining := func() bool { members := c.Executors(); return len(members) == 1 && members[0].State == "draining" }
			harness.Eventually(t, "the executor drains", draining)
			c.restart()
			harness.Eventually(t, "the executor still drains", draining)
			c.open("a", "b", "c")
			same(t, "exit", c.executor.Wait().Exit, 0)
			same(t, "logs", c.Must("logs", job), "a\nb\n")
			c.staffed().expect(0, "", "wait", job)
			sameWords(t, "starts", c.Read("ran"), "a b c")
		})
	}
}
