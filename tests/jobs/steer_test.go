package jobs

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

// numbered is gated, with the attempt's number after the argument wherever it is written.
const numbered = "echo {}$MUSTER_ATTEMPT >>ran; until [ -e {}.go ]; do sleep 0.02; done; echo {}$MUSTER_ATTEMPT"

// states lists the state of each of a job's tasks.
func (c *cluster) states(job string) string {
	var states []string
	for _, task := range list[client.TaskInfo](c, job, "--tasks") {
		states = append(states, task.State)
	}
	return strings.Join(states, " ")
}

func (c *cluster) detail(job, task string) (detail client.TaskDetail) {
	c.T.Helper()
	if err := json.Unmarshal([]byte(c.Must("show", job, task, "--json")), &detail); err != nil {
		c.T.Fatal(err)
	}
	return detail
}

// settle runs a job that needs a free core, so that any task that could start before it has done so.
func (c *cluster) settle() {
	c.T.Helper()
	c.Must("run", "--priority", "-1", "--once", "true")
}

var suggestion = regexp.MustCompile("`muster ([^`]+)`")

// followAdvice runs the command that `why` suggests along with a phrase.
func (c *cluster) followAdvice(job, phrase string) {
	c.T.Helper()
	for line := range strings.Lines(c.AwaitWhy(job, phrase)) {
		if found := suggestion.FindStringSubmatch(line); found != nil && strings.Contains(line, phrase) {
			c.Must(strings.Fields(found[1])...)
			return
		}
	}
	c.T.Fatalf("why suggests no command for %q", phrase)
}

func TestAPausedJobLetsItsTasksFinishAndStartsNoMore(t *testing.T) {
	c := working(t)
	job := c.Submit(gated, ":::", "a", "b", "c", "d")
	c.AwaitRunning(job, 2)
	c.expect(ownError, "no job was changed", "pause", job, "typo")
	same(t, "paused after a mistake", c.Status(job).Paused, false)
	for range 2 {
		c.expect(0, "job 1 is paused, with 2 tasks still running and 2 waiting", "pause", job)
	}
	c.restart()
	c.open("a", "b", "c", "d")
	c.awaitSucceeded(job, 2)
	c.settle()
	same(t, "states", c.states(job), "succeeded succeeded waiting waiting")
	same(t, "paused jobs", c.jobIDs("--state", "paused"), "[1]")
	c.followAdvice(job, "the job is paused")
	c.Must("wait", job)
	sameWords(t, "starts", c.Read("ran"), "a b c d")
	same(t, "a pause that comes too late", c.expect(ownError, "", "pause", job).Stderr, "muster: job 1 has ended (succeeded)\n")
}

func TestUpdateSetsAndUnsetsEveryOption(t *testing.T) {
	c := idle(t)
	job := c.Submit("echo", ":::", "a")
	limits := func() string {
		_, line, _ := strings.Cut(c.Must("status", job), "limits")
		return strings.TrimSpace(line)
	}
	const all = "--cpus 2 --mem 100MiB --gpus 0.5 --resource licence=1 --resource tape=2 --timeout 1h --retries 3 --retry-delay 1s " +
		"-j 4 --delay 10ms --estimate 1m --priority 3 --preemptible --grace 5s"
	for range 2 {
		c.expect(0, "job 1 is updated", append([]string{"update", job, "--pool", "night"}, strings.Fields(all)...)...)
	}
	c.refused(`there is no option "memory" to unset`, "update", job, "--cpus", "1", "--unset", "memory")
	c.refused("cannot have 1.5 gpus", "update", job, "--gpus", "1.5")
	c.refused(`--jobs needs a whole number, not "50%"`, "update", job, "-j", "50%")
	c.refused("needs an option to change", "update", job, "--force")
	c.restart()
	same(t, "limits", limits(), all)
	same(t, "pool", c.Status(job).Pool, "night")

	c.Must("update", job, "--resource", "tape=0", "--mem", "0", "--preemptible=false", "--unset", "gpus,timeout,retries,retry-delay,jobs,delay")
	same(t, "limits after some are taken back", limits(), "--cpus 2 --resource licence=1 --estimate 1m --priority 3 --grace 5s")
	c.Must("update", job, "--unset", "cpus,resource:licence,estimate,priority,grace,pool")
	same(t, "limits after all are", limits(), "--cpus 1")
	same(t, "pool", c.Status(job).Pool, "default")
}

func TestAnUpdateAppliesToTasksThatStartAfterIt(t *testing.T) {
	c := working(t)
	c.open("b")
	job := c.Submit("-j", "1", "--env", "X=old", "--env", "Y=kept", "--env", "Z=dropped", gated+" $X $Y $Z", ":::", "a", "b", "c")
	c.awaitStarts(1)
	c.Must("update", job, "--env", "X=new", "--unset", "env:Z", "--timeout", "1h")
	options := func(task string) string {
		d := c.detail(job, task)
		return fmt.Sprint(d.Env["X"], " ", d.Limits.TimeoutSeconds)
	}
	same(t, "options of the running task", options("1"), "old 0")
	same(t, "options of a waiting task", options("2"), "new 3600")
	c.followAdvice(job, "its limit of 1 task")
	c.awaitStarts(3)
	c.restart()
	c.open("a", "c")
	c.Must("wait", job)
	same(t, "logs", c.Must("logs", job), "a old kept dropped\nb new kept\nc new kept\n")
	sameWords(t, "starts", c.Read("ran"), "a b c")

	c.Must("retry", job, "--tasks", "3", "--env", "X=newest")
	c.Must("wait", job)
	same(t, "options of ended tasks", options("1")+", "+options("2")+", "+options("3"), "old 0, new 3600, newest 3600")
	same(t, "the script of the first", c.Script("muster show 1 1 --script | bash").Stdout, "a old kept dropped\n")
}

func TestCancelChoosesTasksAndTheOthersGoOn(t *testing.T) {
	c := working(t)
	job := c.Submit("echo $$ >{}.pid; echo begun; "+gated, ":::", "a", "b", "c", "d", "e", "f")
	c.awaitStarts(2)
	c.refused("job 1 has no task 7: it has 6", "cancel", job, "--tasks", "1,7")
	c.refused("give only one", "cancel", job, "--tasks", "1", "--waiting")
	c.expect(0, "cancelled 2 tasks", "cancel", job, "--tasks", "2-3")
	c.expect(0, "cancelled 0 tasks", "cancel", job, "--tasks", "2-3")
	c.awaitDeath("b.pid")
	c.awaitStarts(3)
	c.restart()
	c.expect(0, "cancelled 2 tasks", "cancel", job, "--waiting")
	c.open("a", "b", "c", "d", "e", "f")
	c.expect(4, "job 1 had 4 tasks cancelled", "wait", job)
	same(t, "states", c.states(job), "succeeded cancelled cancelled succeeded cancelled cancelled")
	same(t, "what the stopped task printed", c.Must("logs", job, "--task", "2"), "begun\n")
	c.expect(0, "had already ended (cancelled)", "cancel", job, "--waiting")
	c.expect(0, "runs 4 tasks again", "retry", job)
	c.Must("wait", job)
	sameWords(t, "starts", c.Read("ran"), "a b d b c e f")
}

func TestRequeueCostsNoAttemptWhateverTheExit(t *testing.T) {
	c := working(t)
	job := c.Submit("--stdout", "{}.out", "trap 'exit {#}' TERM; [ {} = a ] && trap 'exit 0' TERM; "+numbered, ":::", "a", "b", "c")
	c.awaitStarts(2)
	c.AwaitRunning(job, 2)
	c.expect(0, "none was requeued", "requeue", job, "--tasks", "3")
	c.refused("say which tasks", "requeue", job)
	c.expect(0, "requeued 1 task", "requeue", job, "--tasks", "1")
	c.awaitStarts(3)
	c.AwaitRunning(job, 2)
	c.Must("pause", job)
	c.expect(0, "requeued 1 task", "requeue", job, "--running", "1")
	c.AwaitRunning(job, 1)
	same(t, "the youngest is stopped", c.states(job), "waiting running waiting")
	c.expect(0, "requeued 1 task", "requeue", job, "--running", "9")
	c.AwaitRunning(job, 0)
	same(t, "a file is published", c.exists("a.out") || c.exists("b.out"), false)
	c.open("a", "b", "c")
	c.Must("resume", job)
	c.restart()
	c.Must("wait", job)
	same(t, "files", c.Read("a.out")+c.Read("b.out")+c.Read("c.out"), "a3\nb2\nc1\n")
	mentions(t, c.Must("show", job, "2"), "stopped: requeued by")
	c.expect(0, "had already ended (succeeded)", "requeue", job, "--running", "1")
}

func TestARequeuedAttemptThatEndsWhileTheDriverIsAwayIsRecorded(t *testing.T) {
	c := working(t)
	job := c.Submit("--grace", "1h", "echo $$ >pid; trap 'echo >warned' TERM; "+numbered, ":::", "a")
	c.awaitStarts(1)
	c.AwaitRunning(job, 1)
	c.Must("requeue", job, "--tasks", "1")
	harness.Eventually(t, "the task has had TERM", func() bool { return c.exists("warned") })
	c.Driver.Kill()
	c.open("a")
	c.awaitDeath("pid")
	c.StartDriver()
	c.Must("wait", job)
	same(t, "logs", c.Must("logs", job), "a2\n")
	same(t, "the first attempt", c.detail(job, "1").Attempts[0].Outcome, "stopped")
}

func TestAGangIsRequeuedAndRetriedOnlyWhole(t *testing.T) {
	c := working(t)
	job := c.Submit("--gang", numbered, ":::", "a", "b")
	c.awaitStarts(2)
	c.AwaitRunning(job, 2)
	c.refused("is a gang", "cancel", job, "--tasks", "1")
	c.expect(0, "requeued 2 tasks", "requeue", job, "--tasks", "1")
	c.awaitStarts(4)
	c.open("a", "b")
	c.Must("wait", job)
	c.refused("is a gang", "retry", job, "--tasks", "1")
	c.refused("is a gang", "submit", "--append", job, ":::", "c")
	c.Must("retry", job, "--tasks", "1-2")
	c.Must("wait", job)
	same(t, "logs", c.Must("logs", job), "a3\nb3\n")
}

func TestRetryWhileOthersRunGivesReadersEachTaskOnce(t *testing.T) {
	c := working(t)
	c.open("good", "bad")
	run := c.Start("run", numbered+"; [ {} != bad -o -e mended ]", ":::", "good", "bad", "slow")
	c.awaitStarts(3)
	c.awaitStatus("1", "has two results", func(s client.JobStatus) bool { return s.Succeeded == 1 && s.Failed == 1 })
	follower := c.Start("logs", "--follow", "1")
	for _, reader := range []*harness.Process{run, follower} {
		awaitOutput(t, reader.Stdout, "good1")
		awaitOutput(t, reader.Stdout, "bad1")
	}
	c.Write("mended", "")
	c.expect(0, "runs 1 task again", "retry", "1")
	c.refused("no failed or cancelled task", "retry", "1")
	c.expect(0, "runs 1 task again", "retry", "1", "--tasks", "1,3")
	c.awaitSucceeded("1", 2)
	c.restart()
	c.open("slow")
	sameWords(t, "printed by run", run.Wait().Stdout, "good1 bad1 slow1")
	sameWords(t, "printed by logs --follow", follower.Wait().Stdout, "good1 bad1 slow1")
	c.Must("wait", "1")
	same(t, "logs", c.Must("logs", "1"), "good2\nbad2\nslow1\n")
}

func TestTheOldOutputStaysUntilARedoSucceeds(t *testing.T) {
	c := working(t)
	job := c.finish(0, "--once", "echo attempt $MUSTER_ATTEMPT; [ ! -e broken ]")
	c.refused("--tasks runs tasks again", "retry", job)
	c.Write("broken", "")
	c.Must("retry", job, "--tasks", "1")
	c.expect(1, "", "wait", job)
	c.restart()
	same(t, "logs after a failed redo", c.Must("logs", job), "attempt 1\n")
	same(t, "logs of the failure", c.Must("logs", job, "--failed"), "attempt 2\n")
	mentions(t, c.Must("results", job, "--format", "csv"), "1,failed,1,", ",exit 1,attempt 1")
	c.Script("rm broken")
	c.Must("retry", job)
	c.Must("wait", job)
	same(t, "logs", c.Must("logs", job), "attempt 3\n")
}

func TestOnlyTheFailedBlocksOfAPipeRunAgain(t *testing.T) {
	c := working(t)
	c.Pipe(numbers(1, 4), "submit", "--pipe", "-N", "2", "cat; [ {#} = 1 -o -e mended ]")
	c.expect(1, "", "wait", "1")
	c.refused("the blocks of --pipe are deleted as their tasks succeed", "retry", "1", "--tasks", "1-2")
	c.Write("mended", "")
	c.Must("retry", "1", "--tasks", "2")
	same(t, "an append", c.Pipe(numbers(5, 8), "submit", "--append", "1", "--pipe", "-N", "3").Stderr, "added 2 tasks to job 1, from number 3 on\n")
	c.Must("wait", "1")
	same(t, "logs", c.Must("logs", "1"), numbers(1, 8))
}

func TestSteeringAnothersJobTakesForce(t *testing.T) {
	c := idle(t)
	owner := c.submitAs(60001, "echo", ":::", "a", "b")
	for _, line := range []string{"pause 1", "resume 1", "update 1 -j 1", "requeue 1 --running 1", "cancel 1 --tasks 1", "retry 1", "submit --append 1"} {
		words, input := strings.Fields(line), []string{}
		if words[0] == "submit" {
			input = []string{":::", "c"}
		}
		c.refused("job 1 was submitted by "+owner+"; use --force", append(words, input...)...)
		c.Must(append(append(words, "--force"), input...)...)
	}
	same(t, "states", c.states("1"), "waiting waiting waiting")
}

func TestWhatWhySuggestsLetsTheJobRun(t *testing.T) {
	c := idle(t)
	c.StartExecutor("alpha", "--cpus", "2", "--mem", "1G", "--gpu-ids", "0")
	for options, phrase := range map[string]string{
		"--cpus 9": "9 cpus", "--gpus 2": "2 gpus", "--mem 9G": "9 GiB", "--resource licence=1": "1 licence", "--delay 1h": "as --delay asks",
	} {
		job := c.Submit(append(strings.Fields(options), "echo", ":::", "a", "b")...)
		c.followAdvice(job, phrase)
		c.Must("wait", job)
	}

	c.submitAs(60001, "--name", "theirs", "--once", "[ -e mended ]")
	c.expect(1, "", "wait", "theirs")
	job := c.Submit("--after", "theirs", "--once", "true")
	c.Write("mended", "")
	c.followAdvice(job, "must succeed first")
	c.Must("wait", job)
}
