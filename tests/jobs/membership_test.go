package jobs

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

// behindProxies starts the executor alpha, and returns the ways out of it and into it.
func (c *cluster) behindProxies() (out, in *harness.Proxy) {
	listen := harness.FreeAddress(c.T)
	out, in = harness.NewProxy(c.T, c.Address), harness.NewProxy(c.T, listen)
	c.executor = c.StartExecutor("alpha", "--cpus", "1", "--driver", out.Address, "--listen", listen, "--advertise", in.Address)
	return out, in
}

func (c *cluster) awaitMember(host string, present bool) {
	c.T.Helper()
	harness.Eventually(c.T, fmt.Sprint("the membership of ", host, " is ", present), func() bool {
		return slices.ContainsFunc(c.Executors(), func(e client.ExecutorStatus) bool { return e.Host == host && (!present || e.State == "active") }) == present
	})
}

// onHost is gated by host: it notes the host and its own process, and waits for HOST.go.
const onHost = "echo $$ >$MUSTER_HOST.pid; echo $MUSTER_HOST >>ran; until [ -e $MUSTER_HOST.go ]; do sleep 0.02; done; echo {} $MUSTER_HOST"

// The pause outlasts both the executor timeout and the 15 seconds for which a silent connection is kept.
func TestAPausedDriverDeclaresNobodyDeadAndAPausedClientMissesNothing(t *testing.T) {
	const pause = 17 * time.Second
	first := working(t)
	second := (&cluster{Cluster: harness.StartCluster(t)}).staffed()
	runs := map[*cluster]*harness.Process{}
	for _, c := range []*cluster{first, second} {
		runs[c] = c.Start("run", "--keep-order", gated, ":::", "during", "after")
		c.awaitStarts(2)
	}
	first.Driver.Signal(syscall.SIGSTOP)
	runs[second].Signal(syscall.SIGSTOP)
	first.open("during")
	second.open("during")
	time.Sleep(pause)
	awaitOutput(t, first.executor.Stderr, "lost the driver")
	first.Driver.Signal(syscall.SIGCONT)
	runs[second].Signal(syscall.SIGCONT)
	for c, run := range runs {
		awaitOutput(t, run.Stdout, "during")
		c.open("after")
		same(t, "stdout", run.Wait().Stdout, "during\nafter\n")
		sameWords(t, "starts", c.Read("ran"), "during after")
		same(t, "an executor was given up", strings.Contains(c.Driver.Stderr(), "executor left"), false)
	}
}

func TestACutOffExecutorRejoinsAndKillsWhatIsDisowned(t *testing.T) {
	for name, cut := range map[string]struct{ out, in harness.Trouble }{
		"both ways":          {harness.HoldRequests | harness.HoldReplies, harness.HoldRequests | harness.HoldReplies},
		"it cannot be heard": {out: harness.Refuse},
		"it cannot hear":     {out: harness.HoldReplies, in: harness.HoldRequests},
	} {
		t.Run(name, func(t *testing.T) {
			c := idle(t, "--executor-timeout", "2s")
			out, in := c.behindProxies()
			job := c.Submit(onHost, ":::", "a")
			c.awaitStarts(1)
			out.Set(cut.out)
			in.Set(cut.in)
			c.open("beta")
			beta := c.StartExecutor("beta")
			c.expect(0, "", "wait", job)
			same(t, "the cut-off task runs on", c.Script("kill -0 $(cat alpha.pid)").Exit, 0)
			out.Set(0)
			in.Set(0)
			c.awaitDeath("alpha.pid")
			same(t, "logs", c.Must("logs", job), "a beta\n")
			beta.Kill()
			c.open("alpha")
			same(t, "work after the return", c.Must("run", onHost, ":::", "b"), "b alpha\n")
		})
	}
}

func TestAnExecutorThatCannotHearDoesNotHoldUpARestart(t *testing.T) {
	c := idle(t, "--executor-timeout", "2s")
	out, in := c.behindProxies()
	job := c.Submit(onHost, ":::", "a")
	c.awaitStarts(1)
	c.Driver.Kill()
	out.Set(harness.HoldReplies)
	in.Set(harness.Refuse)
	c.StartDriver()
	c.open("beta")
	c.StartExecutor("beta")
	c.expect(0, "", "wait", job)
}

func TestAnExecutorThatCanNoLongerBeDialledKeepsItsTask(t *testing.T) {
	for name, trouble := range map[string]harness.Trouble{"refused": harness.Refuse, "dropped": harness.HoldRequests} {
		t.Run(name, func(t *testing.T) {
			c := idle(t)
			_, in := c.behindProxies()
			job := c.Submit(onHost, ":::", "a")
			c.awaitStarts(1)
			c.Driver.Kill()
			in.Set(trouble)
			c.StartDriver()
			c.awaitMember("alpha", true)
			c.open("alpha")
			c.expect(0, "", "wait", job)
			same(t, "starts", c.Read("ran"), "alpha\n")
		})
	}
}

func TestTheResultOfAnExecutorThatWasGivenUpStillCounts(t *testing.T) {
	c := idle(t, "--executor-timeout", "2s")
	out, _ := c.behindProxies()
	job := c.Submit(onHost, ":::", "a")
	c.awaitStarts(1)
	out.Set(harness.Refuse)
	c.awaitMember("alpha", false)
	c.open("alpha")
	c.awaitDeath("alpha.pid")
	out.Set(0)
	c.expect(0, "", "wait", job)
	same(t, "starts", c.Read("ran"), "alpha\n")
}

func TestTwoAttemptsThatEndTogetherGiveOneResultAndOneFile(t *testing.T) {
	c := idle(t, "--executor-timeout", "2s")
	out, _ := c.behindProxies()
	run := c.Start("run", "--stdout", "out/{}", "seq 50000; "+onHost+"; echo $MUSTER_HOST >&2", ":::", "a")
	c.awaitStarts(1)
	out.Set(harness.Refuse)
	c.StartExecutor("beta")
	c.awaitStarts(2)
	out.Set(0)
	c.awaitMember("alpha", true)
	same(t, "the file exists before any attempt has ended", c.exists("out/a"), false)
	c.open("alpha", "beta")
	result := run.Wait()
	same(t, "exit", result.Exit, 0)
	winner := list[client.TaskInfo](c, "1", "--tasks")[0].Host
	same(t, "printed", result.Stderr, winner+"\n")
	same(t, "file", c.Read("out/a"), numbers(1, 50000)+"a "+winner+"\n")
	c.awaitFiles("out", 1)
}

func (c *cluster) awaitFiles(folder string, count int) {
	c.T.Helper()
	harness.Eventually(c.T, fmt.Sprint(folder, " holds ", count, " files"), func() bool {
		files, _ := os.ReadDir(c.Path(folder))
		return len(files) == count
	})
}

func TestAWinnerThatDiesWhilePublishingCostsNoAttempt(t *testing.T) {
	c := idle(t, "--executor-timeout", "2s")
	out, in := c.behindProxies()
	job := c.Submit("--stdout", "out/{}", onHost, ":::", "a")
	c.awaitStarts(1)
	in.Set(harness.HoldRequests) // the grant never arrives
	out.Set(harness.HoldReplies)
	c.open("alpha", "beta")
	c.awaitDeath("alpha.pid")
	c.executor.Kill()
	same(t, "the file exists without a grant", c.exists("out/a"), false)
	c.StartExecutor("beta")
	c.expect(0, "", "wait", job)
	same(t, "file", c.Read("out/a"), "a beta\n")
	c.awaitFiles("out", 1)
}

// The tasks are so short that others are queued on each executor when it goes.
func TestOnlyTheTaskThatTakesExecutorsDownIsBlamed(t *testing.T) {
	c := idle(t, "--executor-timeout", "2s")
	c.Pipe(numbers(1, 300), "submit", "if [ {} = 200 ]; then until [ -s $MUSTER_HOST.pid ]; do sleep 0.02; done; kill -9 $(cat $MUSTER_HOST.pid); sleep 1000; fi")
	waiting := c.Start("wait", "1")
	for n := 0; !waiting.Ended(); n++ {
		host := fmt.Sprint("host", n)
		executor := c.Start("executor", "--host", host, "--cpus", "1")
		c.Write(host+".pid", fmt.Sprint(executor.Cmd.Process.Pid))
		harness.Eventually(t, "the executor or the job ends", func() bool { return executor.Ended() || waiting.Ended() })
		// The first loss is excused if the task was still taken to be queued.
		same(t, "more than 5 executors were lost", n > 5, false)
	}
	mentions(t, waiting.Wait().Stderr, "4 executors were lost while they ran it")
	same(t, "failed tasks", c.taskNumbers("1", "--state", "failed"), "[200]")
}

func TestStoppedExecutorsCostATaskNothing(t *testing.T) {
	const stops = 5
	c := idle(t)
	job := c.Submit(gated, ":::", "a")
	for stop := range stops {
		c.staffed().awaitStarts(stop + 1)
		c.executor.Signal(syscall.SIGINT)
		same(t, "exit", c.executor.Wait().Exit, 0)
	}
	c.open("a")
	c.staffed().expect(0, "", "wait", job)
}
