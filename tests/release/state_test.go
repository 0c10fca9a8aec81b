package release

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/tests/harness"
)

// The jobs in the state folder when its first driver is killed.
var (
	endedJobs      = []string{"long", "failed", "cancelled", "halted", "retried", "piped", "returned"}
	unfinishedJobs = []string{"running", "blocked", "gang", "piping", "unsealed"}
)

// readsBlock is gated for --pipe. The first line of a task's block takes the place of its argument.
var readsBlock = "read -r name; " + strings.ReplaceAll(gated, "{}", "$name") + "; wc -l"

// blocks is input for --pipe -N blockLines. Its blocks are too long to be stored within their tasks.
func blocks(names ...string) (input string) {
	for _, name := range names {
		input += name + "\n" + numbers(blockLines-1)
	}
	return input
}

const blockLines = 50001

// Each driver is killed in turn, and the other version takes its state folder over. Going back to
// the release must work too, for as long as nobody has used a feature that the release lacks.
func TestAStateFolderPassesBetweenVersions(t *testing.T) {
	t.Parallel()
	for first, second := range map[version]version{released: current, current: released} {
		t.Run(string(first)+" to "+string(second), func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, mix{first, first, first})
			c.makeEndedJobs()
			submitter, input := c.makeUnfinishedJobs()
			ended, unfinished := c.snapshot(endedJobs), c.snapshot(unfinishedJobs)

			// The executor is paused, so that all the second driver knows at first comes from the folder.
			c.executor.Signal(syscall.SIGSTOP)
			c.replaceDriver(second)
			c.expectSnapshot(endedJobs, ended, first)
			c.executor.Signal(syscall.SIGCONT)
			c.awaitUnfinishedJobs()
			c.expectSnapshot(unfinishedJobs, unfinished, first)

			c.finishJobs(submitter, input)
			c.expectStarts("c1 c2 c2 c3 h1 h2 t1 t2 t2 p1 p2 p2 r1 r2 r3 b1 g1 g2 q1 q2 q3 u1 u2 u3")

			jobs := slices.Concat(endedJobs, unfinishedJobs)
			finished := c.snapshot(jobs)
			c.replaceDriver(first)
			c.expectSnapshot(jobs, finished, second)
		})
	}
}

func (c *cluster) makeEndedJobs() {
	c.submit("long", "seq {}; seq {} >&2", ":::", "3", strconv.Itoa(longLines))
	c.submit("failed", "--retries", "2", "echo {}; echo why >&2; exit {}", ":::", "0", "3")
	c.submit("returned", "--return", "{}.out", "seq {} >{}.out", ":::", strconv.Itoa(longLines))
	c.must("wait", "long")
	c.expect(1, "wait", "failed")
	c.must("wait", "returned")

	c.open("c1")
	c.submit("cancelled", "-j1", "echo begun; "+gated, ":::", "c1", "c2", "c3")
	c.awaitStarts("c2")
	c.awaitCounts("cancelled", 1, 1)
	c.must("cancel", "cancelled")
	c.awaitCounts("cancelled", 1, 0)

	c.submit("halted", "--halt", "now,fail=1", "echo begun; "+gated+"; exit 5", ":::", "h1", "h2")
	c.awaitStarts("h1", "h2")
	c.open("h1")
	c.expect(5, "wait", "halted")
	c.awaitCounts("halted", 0, 0)

	c.submit("retried", noted+"; [ {} = t1 -o -e mended ]", ":::", "t1", "t2")
	c.expect(1, "wait", "retried")
	c.shell.Write("mended", "")
	c.must("retry", "retried")
	c.must("wait", "retried")

	c.open("p1", "p2")
	c.pipe(blocks("p1", "p2"), 0, "submit", "--name", "piped", "--pipe", "-N", strconv.Itoa(blockLines), readsBlock+"; [ $name = p1 -o -e unblocked ]")
	c.expect(1, "wait", "piped")

	c.submit("removed", "true", ":::", "x")
	c.must("wait", "removed")
	c.must("rm", "removed")
}

// makeUnfinishedJobs returns the client that is still submitting the job "unsealed", and its input.
func (c *cluster) makeUnfinishedJobs() (*harness.Process, io.WriteCloser) {
	c.open("r1", "q1", "u1")
	c.submit("running", "-j1", gated, ":::", "r1", "r2", "r3")
	c.submit("blocked", "--after", "running", noted, ":::", "b1")
	c.submit("gang", "--gang", gated, ":::", "g1", "g2")
	c.pipe(blocks("q1", "q2", "q3"), 0, "submit", "--name", "piping", "-j1", "--pipe", "-N", strconv.Itoa(blockLines), readsBlock)
	// The second task keeps running. If all its tasks so far had results, the released driver could
	// leave the executor joining after a restart, until more input came.
	submitter, input := c.feed("submit", "--name", "unsealed", gated)
	_, err := io.WriteString(input, "u1\nu2\n")
	check(c.t, err)
	c.awaitStarts("r2", "g1", "g2", "q2", "u2")
	c.awaitUnfinishedJobs()
	return submitter, input
}

func (c *cluster) awaitUnfinishedJobs() {
	c.t.Helper()
	c.awaitCounts("running", 1, 1)
	c.awaitCounts("gang", 0, 2)
	c.awaitCounts("piping", 1, 1)
	c.awaitCounts("unsealed", 1, 1)
}

// finishJobs lets the unfinished jobs end, and retries two that had ended under the other driver.
func (c *cluster) finishJobs(submitter *harness.Process, input io.WriteCloser) {
	_, err := io.WriteString(input, "u3\n")
	check(c.t, err)
	check(c.t, input.Close())
	same(c.t, "the exit of the submitter", submitter.Wait().Exit, 0)
	c.open("r2", "r3", "g1", "g2", "q2", "q3", "u2", "u3", "c2", "c3")
	c.shell.Write("unblocked", "")
	c.must("retry", "cancelled", "piped")
	rest := strconv.Itoa(blockLines - 1)
	for job, logs := range map[string][]string{
		"running": {"r1", "r2", "r3"}, "blocked": {"b1"}, "gang": {"g1", "g2"}, "unsealed": {"u1", "u2", "u3"},
		"piping": {"q1", rest, "q2", rest, "q3", rest}, "piped": {"p1", rest, "p2", rest},
		"cancelled": {"begun", "c1", "begun", "c2", "begun", "c3"},
	} {
		c.must("wait", job)
		same(c.t, "the logs of "+job, c.must("logs", job), strings.Join(logs, "\n")+"\n")
	}
	c.must("fetch", "returned", "--to", "fetched")
	same(c.t, "the fetched file", c.shell.Read("fetched/"+strconv.Itoa(longLines)+".out"), numbers(longLines))
	c.expect(255, "status", "removed")
}

// replaceDriver kills the driver, which must have left a folder in the released format, and starts another.
func (c *cluster) replaceDriver(v version) {
	c.t.Helper()
	c.driver.Kill()
	catalog, err := os.ReadFile(filepath.Join(c.state, "catalog"))
	check(c.t, err)
	title, _, _ := strings.Cut(string(catalog), "\n")
	same(c.t, "the title of the catalog", title, "muster state format 1")
	c.startDriver(v)
}

// snapshot is all that the released client says of some jobs.
func (c *cluster) snapshot(jobs []string) facts {
	c.t.Helper()
	reader := *c
	reader.versions.client = released
	found := facts{}
	for _, job := range jobs {
		found.add(job+": status", parse[any](c.t, reader.must("status", job, "--json")))
		tasks := parse[[]map[string]any](c.t, reader.must("status", job, "--tasks", "--json"))
		for _, task := range tasks {
			if task["state"] == "running" {
				delete(task, "seconds") // it grows
			}
		}
		found.add(job+": tasks", tasks)
		found.add(job+": logs", parseValues(c.t, reader.must("logs", job, "--json")))
		// The release keeps no record of an attempt that was stopped, so later exports have more rows.
		if job != "cancelled" && job != "halted" {
			found.add(job+": export", parseTable(c.t, reader.must("export", job, "--format", "csv")))
		}
	}
	return found
}

// expectSnapshot compares the jobs with a snapshot that was taken under the other version's driver.
// Whichever came first, the current driver must say all that the released one does.
func (c *cluster) expectSnapshot(jobs []string, earlier facts, takenUnder version) {
	c.t.Helper()
	ofRelease, ofCurrent := earlier, c.snapshot(jobs)
	if takenUnder == current {
		ofRelease, ofCurrent = ofCurrent, ofRelease
	}
	for _, missing := range ofRelease.missingFrom(ofCurrent) {
		c.t.Error(missing)
	}
}
