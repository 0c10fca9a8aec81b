package jobs

import (
	"fmt"
	"os/user"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

func TestSubmitPrintsTheIDAloneAndNeedsNoExecutor(t *testing.T) {
	c := idle(t)
	same(t, "stdout", c.Must("submit", "--name", "greet", "echo", ":::", "a", "b"), "1\n")
	me, _ := user.Current()
	status := c.Status("greet")
	same(t, "status", fmt.Sprint(status.ID, status.Tasks, status.Waiting, " ", status.State, " ", status.User), "1 2 2 waiting "+me.Username)
	c.AwaitWhy("greet", "no executor")
	c.staffed().expect(0, "", "wait", "greet")
	same(t, "logs", c.Must("logs", "1"), "a\nb\n")
}

func TestAJobWithoutTasksSucceeds(t *testing.T) {
	c := idle(t)
	job := strings.TrimSpace(c.Pipe("", "submit", "echo").Stdout)
	c.expect(0, "", "wait", job)
	same(t, "logs", c.Must("logs", job), "")
}

func TestNamesMustPickOneJob(t *testing.T) {
	c := idle(t)
	c.Submit("--name", "twin", "echo", ":::", "a")
	c.Submit("--name", "twin", "echo", ":::", "b")
	for _, command := range []string{"status", "why", "logs", "wait", "cancel", "retry", "rm"} {
		c.refused(`there is no job named "other"`, command, "other")
		c.refused("there is no job 3", command, "3")
	}
	for _, command := range []string{"cancel", "retry", "rm"} {
		c.refused("ambiguous: 2 jobs have it; use an id, such as 1, 2", command, "twin")
	}
	c.refused("there is no job 9", "submit", "--after", "9", "echo", ":::", "c")
	c.refused("could be taken for a job's id", "submit", "--name", "12", "echo", ":::", "c")
	c.Must("cancel", "1")
	c.Must("rm", "1")
	same(t, "the job that is left", c.Status("twin").ID, 2)
}

func TestAfterWaitsForSuccessThroughARestart(t *testing.T) {
	c := working(t)
	c.Submit("--name", "first", gated, ":::", "a")
	second := c.Submit("--after", "first", noted, ":::", "b")
	c.awaitStarts(1)
	c.restart()
	c.AwaitRunning("first", 1)
	c.AwaitWhy(second, "waiting for job 1 to succeed")
	c.finish(0, noted, ":::", "overtakes")
	c.open("a")
	c.expect(0, "", "wait", second)
	same(t, "order", c.Read("ran"), "a\novertakes\nb\n")
}

func TestADependantOutlivesTheSuccessThatReleasedIt(t *testing.T) {
	c := working(t)
	first := c.finish(0, "true", ":::", "a")
	second := c.Submit("--after", first, "-j", "1", gated, ":::", "b", "c")
	c.awaitStarts(1)
	c.Must("rm", first)
	c.restart()
	c.open("b", "c")
	c.expect(0, "", "wait", second)
}

func TestAStreamedSubmissionOutlastsTheDriver(t *testing.T) {
	c := working(t)
	submit, input := c.feed("submit", "--name", "stream", noted)
	fmt.Fprint(input, numbers(1, 20))
	c.awaitStarts(20)
	c.AwaitWhy("stream", "input has not arrived yet")
	// What a paused driver is sent is never written, so the client has to send it again.
	c.Driver.Signal(syscall.SIGSTOP)
	fmt.Fprint(input, numbers(21, 40))
	_ = input.Close()
	c.Driver.Kill()
	awaitOutput(t, submit.Stderr, "lost the driver")
	same(t, "printed before the job was on disk", submit.Stdout(), "")
	c.StartDriver()
	same(t, "stdout", submit.Wait().Stdout, "1\n")
	c.expect(0, "", "wait", "stream")
	same(t, "logs", c.Must("logs", "stream"), numbers(1, 40))
	sameWords(t, "starts", c.Read("ran"), numbers(1, 40))
}

func TestASubmissionWhoseAcknowledgementIsLostMakesOneJob(t *testing.T) {
	c := working(t)
	proxy := harness.NewProxy(t, c.Address)
	submit, input := c.feed("submit", "--driver", proxy.Address, noted)
	fmt.Fprintln(input, "a")
	c.awaitStarts(1)
	proxy.Set(harness.HoldReplies)
	fmt.Fprintln(input, "b")
	_ = input.Close()
	c.expect(0, "", "wait", "1")
	proxy.Set(harness.Refuse)
	proxy.Set(0)
	same(t, "stdout", submit.Wait().Stdout, "1\n")
	same(t, "jobs", len(list[client.JobStatus](c)), 1)
	same(t, "starts", c.Read("ran"), "a\nb\n")
}

func TestASubmissionThatBreaksOffNeverPassesForWhole(t *testing.T) {
	for _, restart := range []bool{false, true} {
		t.Run(fmt.Sprint("restart=", restart), func(t *testing.T) {
			c := working(t, "--abandon-after", "500ms")
			submit, input := c.feed("submit", noted)
			fmt.Fprint(input, numbers(1, 3))
			c.awaitStarts(3)
			c.Submit("--after", "1", noted, ":::", "dependant")
			if submit.Kill(); restart {
				c.restart()
			}
			c.expect(ownError, "its input broke off after 3 tasks", "wait", "1")
			same(t, "state", c.Status("1").State, client.Failed)
			c.refused("never got all of its input", "retry", "1")
			c.AwaitWhy("2", "job 1 must succeed first")
		})
	}
}

func TestAnInterruptedSubmissionIsCancelled(t *testing.T) {
	c := working(t)
	submit, input := c.feed("submit", gated)
	fmt.Fprintln(input, "a")
	c.awaitStarts(1)
	submit.Signal(syscall.SIGINT)
	same(t, "exit", submit.Wait().Exit, 130)
	same(t, "state", c.Status("1").State, client.Cancelled)
}

func TestInputFarBeyondAnyMessageIsAcceptedAndKept(t *testing.T) {
	const tasks = 3_000_000
	c := idle(t)
	same(t, "submit", c.Script(fmt.Sprint("seq ", tasks, " | muster submit echo")).Stdout, "1\n")
	c.restart()
	same(t, "tasks", c.Status("1").Tasks, tasks)
	last := list[client.TaskInfo](c, "1", "--after", fmt.Sprint(tasks-1))
	same(t, "the last task", fmt.Sprint(len(last), last[0].Args), fmt.Sprintf("1 [%d]", tasks))
}
