package jobs

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/muster/muster/actors/client"
)

func TestWaitAddsUpSeveralJobs(t *testing.T) {
	c := working(t)
	c.Submit("--name", "slow", gated, ":::", "a")
	c.Submit("--name", "bad", "exit", ":::", "0", "7", "9")
	c.finish(9, "--halt", "now,fail=1", "exit", ":::", "9")
	c.refused(`there is no job named "typo"`, "wait", "slow", "typo")

	waiting := c.Start("wait", "--json", "slow", "bad", "2", "3")
	awaitOutput(t, waiting.Stderr, "job 2 (bad) failed after")
	c.open("a")
	result := waiting.Wait()
	same(t, "exit", result.Exit, 3)
	mentions(t, result.Stderr, "job 1 (slow) succeeded", "1 of 3 tasks succeeded", "exit 7: task 2 (7)", "muster retry 2")
	var ends []client.JobStatus
	if err := json.Unmarshal([]byte(result.Stdout), &ends); err != nil {
		t.Fatal(err)
	}
	same(t, "the jobs", fmt.Sprint(len(ends), ends[0].ID, ends[1].ID, ends[2].ID), "3 1 2 3")

	c.Pipe(numbers(1, 100), "submit", "false")
	c.expect(101, "", "wait", "2", "4")
	c.Must("rm", "3")
	mentions(t, c.expect(ownError, "there is no job 3: it was removed", "wait", "3", "1").Stderr, "job 1 (slow) succeeded")
}

func TestWaitNamesTheJobThatFailedUpAChain(t *testing.T) {
	c := working(t)
	c.Submit("--name", "A", gated+"; [ -e mended ]", ":::", "a")
	c.Submit("--name", "B", "--after", "A", "true", ":::", "b")
	c.Submit("--name", "C", "--after", "B", "true", ":::", "c")
	early := c.Start("wait", "C", c.Submit("true", ":::", "d"))
	awaitOutput(t, early.Stderr, "job 4 succeeded") // so it has found its jobs
	c.awaitStarts(1)
	c.restart()
	c.open("a")
	const said = "job 3 still waits, through job 2, for job 1 (A), which did not succeed; `muster retry 1` runs it again\n"
	awaitOutput(t, early.Stderr, said)
	late := c.Start("wait", "C")
	awaitOutput(t, late.Stderr, said)
	c.Write("mended", "")
	c.Must("retry", "A")
	same(t, "exit", early.Wait().Exit, 0)
	same(t, "what a later wait says", late.Wait().Stderr, said)
}

func TestWatchPrintsChangesThroughARestartUntilTheJobEnds(t *testing.T) {
	c := working(t)
	job := c.Submit(gated, ":::", "a", "b")
	c.AwaitRunning(job, 2)
	one, tasks, all := c.Start("status", job, "--watch"), c.Start("status", job, "--tasks", "--watch"), c.Start("status", "--watch")
	awaitOutput(t, one.Stdout, "2 running")
	awaitOutput(t, tasks.Stdout, "running")
	awaitOutput(t, all.Stdout, "running")
	c.Driver.Kill()
	awaitOutput(t, one.Stderr, "lost the driver")
	c.StartDriver()
	c.open("a")
	awaitOutput(t, one.Stdout, "1 running, 1 succeeded")
	c.open("b")
	result := one.Wait()
	same(t, "exit", result.Exit, 0)
	mentions(t, result.Stdout, "state succeeded")
	frames := strings.Split(regexp.MustCompile(`(?m)^time .*\n`).ReplaceAllString(result.Stdout, ""), "\n\n")
	for i := 1; i < len(frames); i++ {
		if frames[i] == frames[i-1] {
			t.Fatalf("it printed though nothing had changed:\n%s", result.Stdout)
		}
	}
	mentions(t, tasks.Wait().Stdout, "2 succeeded 1 alpha")
	awaitOutput(t, all.Stdout, "succeeded")
	same(t, "the list has ended", all.Ended(), false)
}

func TestStatusShowsLimitsAndAttemptsThatKeepFailing(t *testing.T) {
	c := working(t)
	// Each task fails twice, and its third attempt stays until it is let go.
	job := c.Submit("--retries", "5", "--timeout", "2h", "--mem", "100M", "--priority", "3", "-j", "2",
		"[ $MUSTER_ATTEMPT = 3 ] || { echo no route to {} >&2; exit 7; }; "+gated, ":::", "a", "b")
	c.awaitStarts(2)
	c.awaitStatus(job, "has four failed attempts", func(s client.JobStatus) bool { return s.Retrying != nil && s.Retrying.Attempts == 4 })
	c.open("b")
	c.awaitSucceeded(job, 1)
	mentions(t, c.Must("status", job), "0 failed", "limits --cpus 1 --mem 100MiB --timeout 2h --retries 5 -j 2 --priority 3",
		"retrying 1 task, after 2 failed attempts", "task 1 (a) on alpha: exit 7 no route to a")
	c.restart()
	c.awaitStatus(job, "still has two", func(s client.JobStatus) bool { return s.Retrying != nil && s.Retrying.Attempts == 2 })
	same(t, "the cancelled and the retrying", c.counts("CANCELLED", "RETRYING"), "0 1")
	c.Must("cancel", job)
	same(t, "the cancelled and the retrying", c.counts("CANCELLED", "RETRYING"), "1 0")
}

// counts reads cells from the first row of `muster status`.
func (c *cluster) counts(columns ...string) string {
	lines := strings.Split(c.Must("status"), "\n")
	var cells []string
	for _, column := range columns {
		cells = append(cells, strings.Fields(lines[1][strings.Index(lines[0], column):])[0])
	}
	return strings.Join(cells, " ")
}

func TestAFailureOfMemoryOrTimeNamesTheRetryThatHelps(t *testing.T) {
	c := working(t)
	const hungry = "x=$(head -c 30000000 /dev/zero | tr '\\0' x); " + gated
	job := c.Submit("--mem", "20M", hungry, ":::", "big.fq")
	said := c.expect(1, "", "wait", job).Stderr
	retry := regexp.MustCompile(`muster (retry 1 --mem \d+M)\n`).FindStringSubmatch(said)
	if retry == nil {
		t.Fatalf("no retry is named in:\n%s", said)
	}
	for _, text := range []string{said, c.Must("status", job)} {
		mentions(t, text, "task 1 (big.fq)", "the limit is 20MiB, and the peak was", retry[1])
	}
	c.Must(strings.Fields(retry[1])...)
	if memory := c.Status(job).Needs.Memory; memory < 40<<20 {
		t.Fatalf("the advised limit is %d", memory)
	}
	c.Must("cancel", job)

	slow := []string{"run", "--timeout", "100ms", gated, ":::", "never"}
	mentions(t, c.expect(1, "", slow...).Stderr, "the limit is 100ms", "muster retry 2 --timeout 1s")
	mentions(t, c.Must("status", "2"), "task 1 (never)", "the limit is 100ms", "muster retry 2 --timeout 1s")
	local := c.Script("MUSTER_DRIVER= muster run --timeout 100ms sleep ::: 600").Stderr
	mentions(t, local, "the limit is 100ms", "muster run --timeout 1s sleep ::: 600")
}
