package jobs

import (
	"syscall"
	"testing"

	"github.com/muster/muster/tests/harness"
)

func TestTasksGoOnWhileTheDriverIsAway(t *testing.T) {
	for signal, exit := range map[syscall.Signal]int{syscall.SIGTERM: 0, syscall.SIGKILL: 137} {
		t.Run(signal.String(), func(t *testing.T) {
			c := working(t, "--executor-timeout", "1m")
			c.open("before", "later")
			job := c.Submit(gated+"; touch {}.done; seq 50000 >&2", ":::", "before", "during", "across", "later")
			c.awaitStarts(3)
			c.Driver.Signal(signal)
			same(t, "exit of the driver", c.Driver.Wait().Exit, exit)
			c.refused("cannot reach the driver", "status")
			c.open("during")
			harness.Eventually(t, "a task ends with no driver", func() bool { return c.exists("during.done") })
			c.StartDriver()
			c.awaitSucceeded(job, 3)
			same(t, "adopted tasks", c.taskNumbers(job, "--state", "running"), "[3]")
			c.open("across")
			c.expect(0, "", "wait", job)
			same(t, "logs", c.Must("logs", job), "before\nduring\nacross\nlater\n")
			same(t, "long output", c.Run("logs", job, "--task", "2").Stderr, numbers(1, 50000))
			sameWords(t, "starts", c.Read("ran"), "before during across later")
		})
	}
}

func TestAnAttachedRunPrintsEachResultOnceThroughRestarts(t *testing.T) {
	for _, order := range []string{"--keep-order", "--group", "--line-buffer"} {
		t.Run(order, func(t *testing.T) {
			c := working(t, "--executor-timeout", "1m")
			run := c.Start("run", order, gated, ":::", "a", "b", "c", "d")
			for _, task := range []string{"a", "b", "c", "d"} {
				c.open(task)
				awaitOutput(t, run.Stdout, task+"\n")
				c.restart()
			}
			result := run.Wait()
			same(t, "exit", result.Exit, 0)
			same(t, "stdout", result.Stdout, "a\nb\nc\nd\n")
			sameWords(t, "starts", c.Read("ran"), "a b c d")
		})
	}
}

func TestAttemptsAreCountedAcrossARestart(t *testing.T) {
	c := working(t, "--executor-timeout", "1m")
	job := c.Submit("--retries", "3", "echo $MUSTER_ATTEMPT >>ran; until [ -e $MUSTER_ATTEMPT.go ]; do sleep 0.02; done; false", ":::", "a")
	c.open("1", "3", "4")
	c.awaitStarts(2)
	c.restart()
	c.open("2")
	c.expect(1, "", "wait", job)
	same(t, "attempts", c.Read("ran"), "1\n2\n3\n")
}

func TestWorkOfAnExecutorThatNeverReturnsRunsAgain(t *testing.T) {
	c := working(t, "--executor-timeout", "2s")
	c.open("a")
	job := c.Submit(gated, ":::", "a", "b")
	c.awaitStarts(2)
	c.awaitSucceeded(job, 1)
	c.Driver.Kill()
	c.executor.Kill()
	c.StartDriver()
	c.staffed().awaitStarts(3)
	c.open("b")
	c.expect(0, "", "wait", job)
	sameWords(t, "starts", c.Read("ran"), "a b b")
}

func TestWhyNamesTheWaitForExecutorsAfterARestart(t *testing.T) {
	c := working(t, "--executor-timeout", "1h")
	job := c.Submit(gated, ":::", "a")
	c.awaitStarts(1)
	c.executor.Signal(syscall.SIGSTOP)
	c.restart()
	c.StartExecutor("beta")
	c.AwaitWhy(job, "the driver has restarted")
	c.finish(0, "true", ":::", "a new job need not wait")
	c.executor.Signal(syscall.SIGCONT)
	c.open("a")
	c.expect(0, "", "wait", job)
	same(t, "starts", c.Read("ran"), "a\n")
}

func TestAnExecutorThatReturnsAfterACleanUpRepeatsNothing(t *testing.T) {
	c := working(t, "--executor-timeout", "1m")
	done := c.finish(0, noted, ":::", "finished")
	dropped := c.Submit("echo $$ >pid; "+gated, ":::", "removed")
	c.awaitStarts(2)
	c.executor.Signal(syscall.SIGSTOP)
	c.Must("cancel", dropped)
	c.Must("rm", dropped, done)
	c.restart()
	c.executor.Signal(syscall.SIGCONT)
	c.awaitDeath("pid")
	c.finish(0, noted, ":::", "new")
	same(t, "starts", c.Read("ran"), "finished\nremoved\nnew\n")
}
