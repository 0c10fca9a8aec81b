package jobs

import (
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

func TestAppendAddsToRunningAndEndedJobs(t *testing.T) {
	c := working(t)
	job := c.Submit(gated+" {#}", ":::", "a")
	released := c.Submit("--after", job, noted, ":::", "released")
	same(t, "stdout", c.expect(0, "added 1 task to job 1, from number 2 on", "submit", "--append", job, ":::", "b").Stdout, "1\n")
	c.open("a", "b")
	c.Must("wait", released)
	c.expect(0, "no more tasks than before", "submit", "--append", job)
	c.refused("give only the inputs", "submit", "--append", job, "cat", ":::", "c")
	c.refused("`muster update` changes a job's options", "submit", "--append", job, "--mem", "1G", ":::", "c")
	c.Must("submit", "--append", job, ":::", "c")
	held := c.Submit("--after", job, noted, ":::", "held")
	c.awaitStarts(4)
	c.restart()
	same(t, "the job that was released", c.Status(released).State, client.Succeeded)
	same(t, "a later job is held", c.Status(held).Blocked, true)
	c.open("c")
	c.Must("wait", held)
	same(t, "logs", c.Must("logs", job), "a 1\nb 2\nc 3\n")
	sameWords(t, "starts", c.Read("ran"), "a b released c held")
}

func TestAppendIsRefusedWhereItMakesNoSense(t *testing.T) {
	c := working(t)
	cancelled := c.Submit(gated, ":::", "a")
	c.Must("cancel", cancelled)
	for job, reason := range map[string]string{
		cancelled: "was cancelled",
		c.finish(1, "--halt", "now,fail=1", "false", ":::", "a"): "was halted",
		c.finish(0, "--once", "true"):                            "takes no input",
		c.finish(0, "--stdout", "{}.out", "echo", ":::", "b"):    `tasks 1 and 2 both write "b.out"`,
	} {
		c.refused(reason, "submit", "--append", job, ":::", "b")
		same(t, "tasks of the job that "+reason, c.Status(job).Tasks, 1)
	}
}

func TestAppendMatchesColumnsByNameAndSendsFiles(t *testing.T) {
	c := working(t)
	c.Write("first.csv", "file,n\na,1\n")
	c.Write("reordered.csv", "\ufeffn,file\r\n2,b\r\n")
	c.Write("lacking.csv", "n,path\n3,c\n")
	c.Write("a", "A\n")
	c.Write("b", "B\n")
	job := c.Submit("--csv", "--header", ":", "--transferfile", "{file}", "--return", "{n}.out", "cp {file} {n}.out", "::::", "first.csv")
	c.refused(`lacks the job's column "file"`, "submit", "--append", job, "--csv", "--header", ":", "::::", "lacking.csv")
	c.refused("add `--header :`", "submit", "--append", job, "--csv", "::::", "reordered.csv")
	c.Must("submit", "--append", job, "--csv", "--header", ":", "::::", "reordered.csv")
	c.Must("wait", job)
	c.Must("fetch", job)
	same(t, "files", c.Read("1.out")+c.Read("2.out"), "A\nB\n")
	mentions(t, c.Must("results", job, "--format", "csv"), "task,file,n,", "2,b,2,succeeded")
}

func TestAppendsTakeTurnsAndOutlastTheDriver(t *testing.T) {
	c := working(t)
	job := c.Submit(noted, ":::", "1")
	first, input := c.feed("submit", "--append", job)
	fmt.Fprintln(input, 2)
	c.awaitStarts(2)
	second := c.Start("submit", "--append", job, ":::", "4", "5")
	awaitOutput(t, second.Stderr, "still getting its input from another submission")
	c.restart()
	fmt.Fprintln(input, 3)
	_ = input.Close()
	mentions(t, first.Wait().Stderr, "added 2 tasks to job 1, from number 2 on")
	mentions(t, second.Wait().Stderr, "added 2 tasks to job 1, from number 4 on")
	c.Must("wait", job)
	same(t, "logs", c.Must("logs", job), numbers(1, 5))
}

func TestAnInterruptedAppendNeverPassesForWhole(t *testing.T) {
	c := working(t)
	job := c.Submit(gated, ":::", "a")
	later := c.Submit("--after", job, "--once", "true")
	appending, input := c.feed("submit", "--append", job)
	fmt.Fprintln(input, "b")
	c.awaitStarts(2)
	appending.Signal(syscall.SIGINT)
	same(t, "exit", appending.Wait().Exit, 130)
	c.open("a", "b")
	c.expect(ownError, "an append was interrupted", "wait", job)
	same(t, "logs", c.Must("logs", job), "a\nb\n")
	c.followAdvice(later, "must succeed first")
	c.Must("wait", job, later)
}

func TestAnAppendWhoseAcknowledgementIsLostAddsOnce(t *testing.T) {
	c := working(t)
	job := c.finish(0, noted, ":::", "1")
	proxy := harness.NewProxy(t, c.Address)
	appending, input := c.feed("submit", "--driver", proxy.Address, "--append", job)
	fmt.Fprintln(input, 2)
	c.awaitStarts(2)
	proxy.Set(harness.HoldReplies)
	fmt.Fprintln(input, 3)
	_ = input.Close()
	c.Must("wait", job)
	proxy.Set(harness.Refuse)
	proxy.Set(0)
	mentions(t, appending.Wait().Stderr, "added 2 tasks to job 1, from number 2 on")
	same(t, "starts", c.Read("ran"), numbers(1, 3))
	same(t, "tasks", c.Status(job).Tasks, 3)
}

const tellEnd = "echo $MUSTER_DONE_NAME $MUSTER_DONE_STATE $MUSTER_DONE_TASKS=$MUSTER_DONE_SUCCEEDED+$MUSTER_DONE_FAILED+$MUSTER_DONE_CANCELLED"

func TestOnDoneEndsARunHoweverItEnds(t *testing.T) {
	c := working(t)
	for _, driver := range []string{"off", c.Address} {
		run := []string{"run", "--driver", driver, "--name", "n", "-j", "1", "--on-done", tellEnd}
		for _, story := range []struct {
			words, printed string
			exit           int
		}{
			{"--once echo hello", "hello\nn succeeded 1=1+0+0\n", 0},
			{"exit ::: 0 1", "n failed 2=1+1+0\n", 1},
			{"--halt now,fail=1 exit ::: 0 7 0", "n failed 3=1+1+1\n", 7},
		} {
			same(t, story.words, c.expect(story.exit, "", append(run, strings.Fields(story.words)...)...).Stdout, story.printed)
		}
		c.Write("ran", "")
		interrupted := c.Start(append(run, gated, ":::", "a", "b")...)
		c.awaitStarts(1)
		interrupted.Signal(syscall.SIGINT)
		same(t, "after an interrupt", interrupted.Wait().Stdout, "n cancelled 2=0+0+2\n")
		c.expect(0, "--on-done failed: exit 3", "run", "--driver", driver, "--on-done", "exit 3", "--once", "true")
	}
}

func TestOnDoneRunsOnceForEachEnd(t *testing.T) {
	c := working(t)
	c.open("bad")
	job := c.Submit("--name", "n", "--on-done", tellEnd+" >>ends", gated+"; [ {} != bad -o -e mended ]", ":::", "bad", "slow")
	ends := ""
	awaitEnd := func(end string) {
		t.Helper()
		c.Must("wait", "on-done-"+job)
		ends += "n " + end + "\n"
		same(t, "ends", c.Read("ends"), ends)
	}
	c.awaitStatus(job, "has a failure", func(s client.JobStatus) bool { return s.Failed == 1 })
	c.Write("mended", "")
	c.Must("retry", job, "--mem", "500M")
	c.awaitSucceeded(job, 1)
	c.restart()
	c.Must("cancel", job)
	awaitEnd("cancelled 2=1+0+1")
	c.open("slow")
	c.Must("retry", job)
	c.restart()
	awaitEnd("succeeded 2=2+0+0")
	c.Must("submit", "--append", job, ":::", "slow")
	awaitEnd("succeeded 3=3+0+0")
	same(t, "jobs", c.jobIDs(), "[4 3 2 1]")
}
