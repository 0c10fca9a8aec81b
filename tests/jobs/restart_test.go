package jobs

import (
	"syscall"
	"testing"

	"github.com/muster/muster/actors/client"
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
	for name, test := range map[string]struct {
		fate    syscall.Signal
		timeout string
	}{
		"after the timeout, if it is silent": {syscall.SIGSTOP, "2s"},
		"at once, if its port is closed":     {syscall.SIGKILL, "1h"},
	} {
		t.Run(name, func(t *testing.T) {
			c := idle(t, "--executor-timeout", test.timeout)
			executor := c.StartExecutor("beta", "--listen", harness.FreeAddress(t))
			c.open("a")
			job := c.Submit(gated, ":::", "a", "b")
			c.awaitStarts(2)
			c.awaitSucceeded(job, 1)
			c.Driver.Kill()
			if executor.Signal(test.fate); test.fate == syscall.SIGKILL {
				executor.Wait()
			}
			c.StartDriver()
			c.staffed().awaitStarts(3)
			c.open("b")
			c.expect(0, "", "wait", job)
			sameWords(t, "starts", c.Read("ran"), "a b b")
		})
	}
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

func TestAdoptedTasksKeepTheirDevicesAndLimits(t *testing.T) {
	c := idle(t, "--executor-timeout", "1m")
	c.StartExecutor("alpha", "--cpus", "4", "--gpu-ids", "4,5")
	onGPU := c.Submit("--gpus", "1", gated+" $CUDA_VISIBLE_DEVICES", ":::", "a", "b", "c")
	single := c.Submit("-j", "1", gated, ":::", "x", "y")
	c.awaitStarts(3)
	c.restart()
	c.AwaitRunning(onGPU, 2)
	c.open("b", "c")
	c.awaitSucceeded(onGPU, 2)
	same(t, "the freed device", c.Must("logs", onGPU, "--task", "3")[1:], c.Must("logs", onGPU, "--task", "2")[1:])
	sameWords(t, "starts", c.Read("ran"), "a b c x")
	c.open("x", "y")
	c.expect(0, "", "wait", single)
}

func TestAGangGoesOnThroughARestart(t *testing.T) {
	c := working(t, "--executor-timeout", "1m")
	c.StartExecutor("beta", "--cpus", "1")
	job := c.Submit("--gang", gated, ":::", "a", "b", "c")
	c.awaitStarts(3)
	c.restart()
	c.open("a")
	c.awaitSucceeded(job, 1)
	c.restart()
	c.open("b", "c")
	c.expect(0, "", "wait", job)
	sameWords(t, "starts", c.Read("ran"), "a b c")
}

func TestInputThatWasSentOutlivesItsSubmitterAndTheDriver(t *testing.T) {
	c := working(t, "--executor-timeout", "1m")
	c.Write("table", numbers(1, 30000))
	slowReader := "head -c 10 >/dev/null; echo >>ran; until [ -e " + c.Path("go") + " ]; do sleep 0.02; done; wc -c"
	c.Script("head -c 30M /dev/zero | tr '\\0' '\\n' | muster submit -j 1 --pipe --block 15M '" + slowReader + "'")
	files := c.Submit("--after", "1", "--basefile", "table", "grep -c {} table", ":::", "29999")
	c.awaitStarts(1)
	c.Write("table", "")
	c.restart()
	c.Write("go", "")
	c.expect(0, "", "wait", files)
	sameWords(t, "bytes read", c.Must("logs", "1"), "15728630 15728630")
	same(t, "from the file", c.Must("logs", files), "1\n")
}

func TestAHaltLetsRunningTasksFinishThroughARestart(t *testing.T) {
	c := working(t, "--executor-timeout", "1m")
	job := c.Submit("--halt", "soon,fail=1", gated+"; [ {} != bad ]", ":::", "bad", "running", "never")
	c.awaitStarts(2)
	c.open("bad", "never")
	c.awaitStatus(job, "has a failure", func(s client.JobStatus) bool { return s.Failed == 1 })
	c.restart()
	harness.Eventually(t, "the executor is back", func() bool { members := c.Executors(); return len(members) == 1 && members[0].State == "active" })
	c.open("running")
	c.expect(1, "halted", "wait", job)
	same(t, "logs", c.Must("logs", job), "bad\nrunning\n")
}
