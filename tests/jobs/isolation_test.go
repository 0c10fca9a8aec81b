package jobs

import (
	"encoding/csv"
	"fmt"
	"io"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

// hangs prints a line, and then runs until it is killed.
const hangs = "echo started {}; echo {} >>ran; sleep 1000"

func TestAJobThatFindsNoRoomWaitsAloneAndSaysWhyWithoutATerminal(t *testing.T) {
	for name, args := range map[string][]string{
		"an upload":     {"--transferfile", "{}", "wc -c <{}", ":::", "big"},
		"a long output": {"cat {} >/dev/null; head -c 2500000 /dev/zero", ":::", "big"},
		"short outputs": append([]string{"head -c 25000 /dev/zero; : {}", ":::"}, strings.Fields(numbers(1, 100))...),
	} {
		t.Run(name, func(t *testing.T) {
			c := working(t, "--max-state-size", "4M")
			first := c.finish(0, printBytes, ":::", "2500000")
			c.Write("big", strings.Repeat("x", 2_500_000))
			run := c.Start(append([]string{"run"}, args...)...)
			awaitOutput(t, run.Stderr, "--max-state-size")
			same(t, "another job's output", c.Must("run", "echo", ":::", "small"), "small\n")
			same(t, "the job has ended", run.Ended(), false)
			c.Must("rm", first)
			same(t, "exit status", run.Wait().Exit, 0)
		})
	}
}

func TestOutputOverTheJobsCapIsNoSuccessToAHaltRuleOrADependant(t *testing.T) {
	c := working(t, "--max-job-output", "1K")
	job := c.finish(3, "-j", "1", "--halt", "now,success=1", printBytes, ":::", "2000", "2000", "50000")
	c.AwaitWhy(c.Submit("--after", job, "true", ":::", "a"), "its state is failed")
	c.expect(1, "--max-job-output", "run", printBytes, ":::", "2000")
}

func TestPipePassesMoreInputThanTheStateFolderHolds(t *testing.T) {
	for _, block := range []string{"20K", "500K"} { // within a task, and as a blob
		t.Run(block, func(t *testing.T) {
			const lines = 120_000
			c := working(t, "--max-state-size", "4M")
			result := c.Pipe(strings.Repeat(strings.Repeat("x", 99)+"\n", lines), "run", "--pipe", "--block", block, "wc -l")
			counted := 0
			for count := range strings.FieldsSeq(result.Stdout) {
				n, _ := strconv.Atoi(count)
				counted += n
			}
			same(t, "exit status", result.Exit, 0)
			same(t, "lines", counted, lines)
			c.refused("deleted as their tasks succeed", "retry", "1", "--tasks", "1")
		})
	}
}

func TestAFailedTaskOfAPipeKeepsItsBlockThroughARestart(t *testing.T) {
	c := working(t)
	input := strings.Repeat("a", 300_000) + "\n" + strings.Repeat("b", 400_000) + "\n"
	c.Pipe(input, "submit", "--pipe", "-N", "1", "[ {#} = 1 -o -e mended ] && wc -c")
	c.expect(1, "", "wait", "1")
	c.restart()
	c.Write("mended", "")
	c.Must("retry", "1")
	c.expect(0, "", "wait", "1")
	sameWords(t, "sizes", c.Must("logs", "1"), "300001 400001")
}

func TestADriverWithoutDescriptorsDelaysWorkAndFailsNone(t *testing.T) {
	c := working(t)
	first := c.Submit(gated+"; head -c 200000 /dev/zero", ":::", "a")
	second := c.Submit("--after", first, printBytes, ":::", "100000")
	job, err := c.Client().Job(t.Context(), first) // a command could not connect meanwhile
	if err != nil {
		t.Fatal(err)
	}
	c.awaitStarts(1)
	limit := func(descriptors int) {
		line := fmt.Sprintf("%s --pid %d --nofile=%d:", harness.Need(t, "prlimit"), c.Driver.Cmd.Process.Pid, descriptors)
		same(t, line, c.Script(line), harness.Result{})
	}
	limit(3)
	c.open("a")
	time.Sleep(time.Second) // nothing shows that the output was refused, since that is no error
	status, err := job.Status(t.Context())
	if err != nil || status.Running != 1 {
		t.Fatalf("the task should wait to deliver its output: %+v, %v", status, err)
	}
	limit(256)
	c.expect(0, "", "wait", second)
	same(t, "output", len(c.Must("logs", first))+len(c.Must("logs", second)), 300_002)
	same(t, "starts", c.Read("ran"), "a\n")
}

func TestTasksForAnAbsentHostDoNotHoldBackThoseBehindThem(t *testing.T) {
	c := working(t)
	c.Write("hosts", strings.Repeat("gone\n", 200_000)+strings.Repeat("alpha\n", 20))
	job := c.Submit("--require", "{}", "true", "::::", "hosts")
	c.awaitSucceeded(job, 20)
	c.AwaitWhy(job, "host gone")
}

func TestAnAttemptThatIsOnlyThereToBeKilledHoldsItsRoom(t *testing.T) {
	for _, need := range [][]string{{"--cpus", "3"}, {"--mem", "700M"}, {"--gpus", "1"}, {"--resource", "licence=1"}} {
		t.Run(need[0], func(t *testing.T) {
			c := idle(t, "--executor-timeout", "1s")
			executor := c.StartExecutor("alpha", "--cpus", "4", "--mem", "1G", "--gpu-ids", "0", "--resource", "licence=1")
			old := c.Submit(append(need, "trap '' TERM; echo $$ >>ran; exec sleep 1000; : {}", ":::", "a")...)
			c.awaitStarts(1)
			executor.Signal(syscall.SIGSTOP)
			harness.Eventually(t, "the executor is given up", func() bool { return len(c.Executors()) == 0 })
			c.Must("cancel", old)
			// This fails if it starts within the two seconds for which the old one outlives its TERM.
			next := c.Submit(append(need, "! kill -0 $(cat ran) && : {}", ":::", "b")...)
			executor.Signal(syscall.SIGCONT)
			c.expect(0, "", "wait", next)
		})
	}
}

func TestAClientDoesNotTakeUpAnotherJobWithTheSameID(t *testing.T) {
	c := working(t)
	c.Driver.Kill()
	same(t, "backup", c.Script("cp -a "+c.StateDir+" backup"), harness.Result{})
	c.StartDriver()
	run := c.Start("run", hangs, ":::", "old")
	c.awaitStarts(1)
	logs := c.Start("logs", "--follow", "1")
	awaitOutput(t, logs.Stdout, "started old")
	followers := []*harness.Process{run, logs}
	for _, follower := range followers {
		follower.Signal(syscall.SIGSTOP)
	}
	job, err := c.Client().Job(t.Context(), "1")
	if err != nil {
		t.Fatal(err)
	}
	c.Driver.Kill()
	same(t, "restoring", c.Script(fmt.Sprintf("rm -r %s/* && cp -a backup/* %[1]s", c.StateDir)), harness.Result{})
	c.StartDriver()
	same(t, "the new job's id", c.finish(0, "echo", ":::", "new"), "1")

	for _, follower := range followers {
		follower.Signal(syscall.SIGCONT)
		result := follower.Wait()
		mentions(t, result.Stderr, "no longer has this job")
		if result.Exit != ownError || strings.Contains(result.Stdout, "new") {
			t.Errorf("%v gave %+v", follower.Cmd.Args[1:], result)
		}
	}
	_, waitErr := job.Wait(t.Context())
	_, retryErr := job.RetryTasks(t.Context(), []client.TaskRange{{First: 1, Last: 1}}, client.RetryOptions{})
	for _, err := range []error{waitErr, retryErr, job.Export(t.Context(), io.Discard, "csv"), job.Remove(t.Context(), false)} {
		mentions(t, fmt.Sprint(err), "no longer has this job")
	}
}

// exported returns the rows of a job's CSV, each by the names of the columns.
func (c *cluster) exported(job string) (rows []map[string]string) {
	c.T.Helper()
	table, err := csv.NewReader(strings.NewReader(c.Must("export", job, "--format", "csv"))).ReadAll()
	if err != nil {
		c.T.Fatal(err)
	}
	for _, cells := range table[1:] {
		row := map[string]string{}
		for i, name := range table[0] {
			row[name] = cells[i]
		}
		rows = append(rows, row)
	}
	return rows
}

func TestStoppedAttemptsAreRecordedButAreNoResults(t *testing.T) {
	for name, stop := range map[string]func(*cluster){
		"cancel":                 func(c *cluster) { c.Must("cancel", "1") },
		"cancel --kill":          func(c *cluster) { c.Must("cancel", "--kill", "1") },
		"cancel after a restart": func(c *cluster) { c.Driver.Kill(); time.Sleep(2 * time.Second); c.StartDriver(); c.Must("cancel", "1") }, // an outage that would show in a false start
		"halt":                   func(c *cluster) { c.open("b") },
	} {
		t.Run(name, func(t *testing.T) {
			c := working(t)
			const command = "echo started {}; head -c 100000 /dev/zero >&2; echo {} >>ran; until [ -e {}.go ]; do sleep 0.02; done; exit 7"
			submitted := time.Now()
			run := c.Start("run", "--halt", "now,fail=1", "--joblog", "joblog", command, ":::", "a", "b")
			c.awaitStarts(2)
			running := time.Now()
			stop(c)
			result := run.Wait()

			logs := c.Run("logs", "1", "--task", "1")
			same(t, "stdout", logs.Stdout, "started a\n")
			same(t, "bytes of stderr", strings.Count(logs.Stderr, "\x00"), 100_000)
			same(t, "task 1 is among the results", strings.Contains(result.Stdout+c.Run("logs", "1").Stdout, "started a"), false)
			mentions(t, c.Read("joblog"), "Seq Host")
			same(t, "task 1 is in the joblog", strings.Contains(c.Read("joblog"), "\n1\t"), false)
			rows := c.exported("1")
			same(t, "attempts", len(rows), 2)
			for _, row := range rows {
				same(t, "host", row["host"], "alpha")
				if row["task"] == "1" {
					same(t, "outcome", row["outcome"]+", final "+row["final"], "stopped, final false")
				}
				started, _ := time.Parse(time.RFC3339Nano, row["started"])
				took, _ := time.ParseDuration(row["seconds"] + "s")
				// The slack is for the way of a report from the executor to the driver.
				if started.Before(submitted) || started.After(running.Add(time.Second)) || took <= 0 {
					t.Errorf("the attempt started between %v and %v, but its record is %v", submitted, running, row)
				}
			}
		})
	}
}
