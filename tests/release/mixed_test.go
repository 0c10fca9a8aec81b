package release

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

// mixes has the release in each of the three parts in turn.
var mixes = []mix{
	{driver: current, client: released, executor: current},
	{driver: current, client: current, executor: released},
	{driver: released, client: current, executor: current},
}

func TestVersionsWorkTogether(t *testing.T) {
	t.Parallel()
	for name, story := range map[string]func(*testing.T, *cluster){
		"run":              runAttached,
		"files":            sendAndFetchFiles,
		"follow and retry": followAndRetry,
		"cancel":           cancelRunning,
		"restart":          restartDriver,
	} {
		for _, versions := range mixes {
			t.Run(name+"/"+versions.String(), func(t *testing.T) {
				t.Parallel()
				story(t, startCluster(t, versions))
			})
		}
	}
}

func runAttached(t *testing.T, c *cluster) {
	same(t, "many tasks", c.pipe(numbers(200), 0, "run", "-k", "echo").Stdout, numbers(200))
	same(t, "failures", c.expect(2, "run", "-k", "--tag", "--retries", "2", "echo $MUSTER_ATTEMPT; exit {}", ":::", "3", "0", "4").Stdout, "3\t2\n0\t1\n4\t2\n")
	same(t, "a halt", c.expect(7, "run", "-j1", "--halt", "now,fail=1", "echo {}; exit {}", ":::", "0", "7", "0").Stdout, "0\n7\n")
	c.expect(1, "run", "--timeout", "0.1", "sleep", ":::", "600")
	long := c.expect(0, "run", "seq {}; seq {} >&2", ":::", strconv.Itoa(longLines))
	same(t, "long output", long, harness.Result{Stdout: numbers(longLines), Stderr: numbers(longLines)})
	for _, block := range []string{"20k", "500k"} {
		same(t, "blocks of "+block, c.pipe(numbers(longLines), 0, "run", "-k", "--pipe", "--block", block, "cat").Stdout, numbers(longLines))
	}
	same(t, "the GPUs of a gang", sortedWords(c.must("run", "--gang", "--gpus", "1", "echo $CUDA_VISIBLE_DEVICES # {}", ":::", "a", "b")), "4 5")
	same(t, "a variable", c.must("run", "--env", "WORD=sent", "--resource", "licence=1", "--mem", "1G", "echo $WORD", ":::", "along"), "sent along\n")
}

func sendAndFetchFiles(t *testing.T, c *cluster) {
	c.shell.Write("base", numbers(longLines))
	c.shell.Write("a", "first\n")
	c.shell.Write("b", "second\n")
	files := []string{"--basefile", "base", "--transferfile", "{}", "--return", "{}.out", "cat base {} >{}.out", ":::"}
	c.must(append(append([]string{"run"}, files...), "a")...)
	same(t, "the file that run returned", c.shell.Read("a.out"), numbers(longLines)+"first\n")
	c.submit("files", append(files, "b")...)
	c.must("wait", "files")
	c.must("fetch", "files", "--to", "fetched")
	same(t, "the fetched file", c.shell.Read("fetched/b.out"), numbers(longLines)+"second\n")
}

func followAndRetry(t *testing.T, c *cluster) {
	c.submit("first", "echo begun; "+gated+"; [ -e mended ]", ":::", "a")
	c.submit("second", "--after", "first", noted, ":::", "b")
	follower := c.start(c.versions.client, "logs", "-f", "first")
	harness.Eventually(t, "the running task's line is printed", func() bool { return follower.Stdout() == "begun\n" })
	same(t, "the second job is blocked", c.status("second").Blocked, true)
	if why := c.must("why", "second"); !strings.Contains(why, "job 1") {
		t.Errorf("why does not name the first job: %s", why)
	}
	c.open("a")
	same(t, "the followed logs", follower.Wait().Stdout, "begun\na\n")
	c.expect(1, "wait", "first")
	same(t, "the logs of failed tasks", c.must("logs", "first", "--failed"), "begun\na\n")

	c.shell.Write("mended", "")
	c.must("retry", "first", "--timeout", "1h")
	c.must("wait", "first")
	c.awaitCounts("second", 1, 0)
	c.expectStarts("a a b")
	rows := parseTable(t, c.must("export", "second", "--format", "csv"))
	same(t, "the exported attempts", fmt.Sprint(len(rows), " on ", rows[0]["host"]), "1 on alpha")

	c.must("wait", "second")
	c.must("rm", "second", "first")
	same(t, "the jobs that are left", len(parse[[]client.JobStatus](t, c.must("status", "--json"))), 0)
	c.expect(255, "status", "first")
}

func cancelRunning(t *testing.T, c *cluster) {
	c.open("ends")
	c.submit("hung", "-j1", "echo $$ >{}.pid; "+gated, ":::", "ends", "hangs", "waits")
	c.awaitStarts("hangs")
	c.awaitCounts("hung", 1, 1)
	pid, err := strconv.Atoi(strings.TrimSpace(c.shell.Read("hangs.pid")))
	check(t, err)
	c.must("cancel", "hung")
	c.expect(2, "wait", "hung")
	harness.Eventually(t, "the task's process is gone", func() bool { return syscall.Kill(pid, 0) != nil })
	c.awaitCounts("hung", 1, 0)
	same(t, "the state", c.status("hung").State, "cancelled")
	same(t, "the logs", c.must("logs", "hung"), "ends\n")

	// This needs every core, so the cancelled task must have given its own back.
	c.must("run", "--cpus", "8", noted, ":::", "whole")
	c.open("hangs", "waits")
	c.must("retry", "hung")
	c.must("wait", "hung")
	c.expectStarts("ends hangs whole hangs waits")

	c.must("drain", "alpha")
	same(t, "the exit of the drained executor", c.executor.Wait().Exit, 0)
}

func restartDriver(t *testing.T, c *cluster) {
	c.open("before")
	attached := c.start(c.versions.client, "run", "-k", gated+fmt.Sprintf("; seq %d; echo >{}.ended", longLines), ":::", "before", "during", "across")
	c.submit("gpus", "--gpus", "1", gated+" $CUDA_VISIBLE_DEVICES", ":::", "g1", "g2", "g3")
	c.awaitStarts("before", "during", "across", "g1", "g2")
	harness.Eventually(t, "the first result is printed", func() bool { return attached.Stdout() == "before\n"+numbers(longLines) })

	c.driver.Kill()
	c.open("during")
	harness.Eventually(t, "a task ends with no driver", func() bool { return c.shell.Read("during.ended") != "" })
	c.startDriver(c.versions.driver)

	c.awaitCounts("gpus", 0, 2)
	c.open("across", "g2", "g3")
	c.awaitCounts("gpus", 2, 1)
	device := func(task string) string { return strings.Fields(c.must("logs", "gpus", "--task", task))[1] }
	same(t, "the device that an adopted task freed", device("3"), device("2"))
	c.open("g1")
	c.must("wait", "gpus")
	result := attached.Wait()
	same(t, "the exit of run", result.Exit, 0)
	same(t, "the output of run", result.Stdout, strings.Join([]string{"before\n", "during\n", "across\n", ""}, numbers(longLines)))
	c.expectStarts("before during across g1 g2 g3")
}
