package jobs

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/actors/client"
)

// mixed fails for the arguments 2, 4 and 5, in two ways, and writes to both streams.
const mixed = `echo out{}; echo err{} >&2; case {} in 2|4) exit 3;; 5) kill -KILL $$;; esac`

func (c *cluster) taskNumbers(args ...string) string {
	var listed []uint64
	for _, task := range list[client.TaskInfo](c, args...) {
		listed = append(listed, task.Task)
	}
	return fmt.Sprint(listed)
}

func TestStatusGroupsFailuresByCause(t *testing.T) {
	c := working(t)
	job := c.finish(3, "--name", "mix", "-j", "1", mixed, ":::", "1", "2", "3", "4", "5")
	for range 2 {
		mentions(t, c.Must("status", "mix"), "state failed", "2 succeeded, 3 failed", "exit 3: 2 tasks (2, 4) err2", "killed by SIGKILL: 1 task (5)")
		mentions(t, c.Must("status"), "ID NAME USER STATE", job+" mix", "failed 5 0 0 2 3")
		mentions(t, c.Must("status", job, "--state", "failed"), "2 failed 1 alpha", "exit 3")
		c.restart()
	}
	var fields map[string]json.RawMessage
	if err := json.Unmarshal([]byte(c.Must("status", job, "--json")), &fields); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"id": "1", "name": `"mix"`, "state": `"failed"`, "tasks": "5", "waiting": "0", "running": "0", "succeeded": "2", "failed": "3"} {
		same(t, name, string(fields[name]), want)
	}
}

func TestStatusFiltersTasksByState(t *testing.T) {
	c := working(t)
	c.open("1", "2")
	job := c.Submit(gated+"; [ {} != 2 ]", ":::", "1", "2", "3", "4", "5", "6")
	c.awaitStarts(4)
	c.awaitStatus(job, "has two results", func(s client.JobStatus) bool { return s.Succeeded == 1 && s.Failed == 1 && s.Running == 2 })
	for state, want := range map[string]string{"succeeded": "[1]", "FAILED": "[2]", "running": "[3 4]", "waiting": "[5 6]", "cancelled": "[]"} {
		same(t, state, c.taskNumbers(job, "--state", state), want)
	}
	same(t, "running after 3", c.taskNumbers(job, "--state", "running", "--after", "3"), "[4]")
	c.Must("cancel", job)
	for state, want := range map[string]string{"running": "[]", "waiting": "[]", "cancelled": "[3 4 5 6]"} {
		same(t, state, c.taskNumbers(job, "--state", state), want)
	}
	c.refused(`there is no state "done"`, "status", job, "--state", "done")
	c.refused("--tasks needs a job", "status", "--tasks")
}

func TestStatusPagesTasksAndJobs(t *testing.T) {
	c := idle(t)
	c.Pipe(numbers(1, 2500), "submit", "echo")
	c.expect(0, "there are more; add --after 100", "status", "1", "--tasks")
	same(t, "a limit alone asks for tasks", c.taskNumbers("1", "--limit", "2"), "[1 2]")
	same(t, "a page", c.taskNumbers("1", "--after", "1023", "--limit", "3"), "[1024 1025 1026]")
	same(t, "past the end", c.taskNumbers("1", "--after", "2500"), "[]")
	same(t, "all", len(list[client.TaskInfo](c, "1", "--tasks", "--limit", "0")), 2500)
	same(t, "rows", strings.Count(c.Must("status", "1", "--tasks", "--limit", "0"), "\n"), 2501)
	same(t, "at the last page", c.Run("status", "1", "--after", "2400").Stderr, "")

	c.Submit("echo", ":::", "a")
	c.Submit("echo", ":::", "b")
	c.Must("cancel", "2")
	c.expect(0, "there are more; add --after 2", "status", "--limit", "2")
	same(t, "the next page", list[client.JobStatus](c, "--after", "2")[0].ID, 1)
	cancelled := list[client.JobStatus](c, "--state", "cancelled")
	same(t, "cancelled jobs", fmt.Sprint(len(cancelled), cancelled[0].ID), "1 2")
}

func TestListingsEscapeWhatCouldSteerATerminal(t *testing.T) {
	c := idle(t)
	job := c.Submit("--name", "a\x1b[2Jb", "echo", ":::", "x\ty\nz\xff")
	mentions(t, c.Must("status"), `a\x1b[2Jb`)
	mentions(t, c.Must("status", job, "--tasks"), `x\ty\nz\xff`)
}

func TestLogsSelectsTasksAndKeepsTheStreamsApart(t *testing.T) {
	c := working(t)
	job := c.finish(1, mixed, ":::", "1", "2", "3")
	for _, test := range []struct{ flags, stdout, stderr string }{
		{"", "out1\nout2\nout3\n", "err1\nerr2\nerr3\n"},
		{"--follow", "out1\nout2\nout3\n", "err1\nerr2\nerr3\n"},
		{"--task 3", "out3\n", "err3\n"},
		{"--task 3 --follow", "out3\n", "err3\n"},
		{"--failed", "out2\n", "err2\n"},
		{"--failed --task 1", "", ""},
		{"--tag --failed", "2\tout2\n", "2\terr2\n"},
	} {
		result := c.expect(0, "", append([]string{"logs", job}, strings.Fields(test.flags)...)...)
		same(t, "stdout with "+test.flags, result.Stdout, test.stdout)
		same(t, "stderr with "+test.flags, result.Stderr, test.stderr)
	}
	mentions(t, c.Must("logs", job, "--failed", "--json"), `"out2\n"`, `"err2\n"`)
	c.refused("has no task 4: it has 3 tasks", "logs", job, "--task", "4")
	c.refused("numbered from 1", "logs", job, "--task", "0")
}

func TestLogsOfAnUnfinishedJobAreInTaskOrder(t *testing.T) {
	c := working(t)
	job := c.Submit(gated, ":::", "a", "b", "c", "d")
	c.expect(0, "no task has ended yet", "logs", job)
	c.open("b", "c")
	c.awaitSucceeded(job, 2)
	same(t, "past a gap", c.Must("logs", job), "b\nc\n")
	c.expect(0, "task 1 has no result", "logs", job, "--task", "1")
	c.open("a")
	c.awaitSucceeded(job, 3)
	same(t, "logs", c.Must("logs", job), "a\nb\nc\n")
}

func TestLogsFollowShowsRunningTasksOnceThroughARestart(t *testing.T) {
	c := working(t)
	job := c.Submit("echo early-{}; echo noise-{} >&2; "+gated, ":::", "a", "b")
	c.awaitStarts(2)
	all := c.Start("logs", job, "--follow")
	awaitOutput(t, all.Stdout, "early-b\n")
	one := c.Start("logs", job, "--follow", "--task", "1")
	awaitOutput(t, one.Stdout, "early-a\n")
	awaitOutput(t, one.Stderr, "noise-a\n")
	c.restart()
	c.open("a")
	same(t, "one task", one.Wait().Stdout, "early-a\na\n")
	c.open("b")
	sameWords(t, "all tasks", all.Wait().Stdout, "early-a early-b a b")
}

func TestLogsIntoHeadIsQuietAndLeavesTheJobAlone(t *testing.T) {
	c := working(t)
	c.open("a")
	job := c.Submit("seq 300000; "+gated, ":::", "a", "b")
	c.awaitSucceeded(job, 1)
	for _, flags := range []string{"", "--follow"} {
		result := c.Script("muster logs 1 " + flags + " | head -1; echo ${PIPESTATUS[0]}")
		same(t, "with "+flags, result.Stdout+result.Stderr, "1\n141\n")
	}
	c.open("b")
	c.expect(0, "", "wait", job)
	same(t, "long output", c.Must("logs", job, "--task", "2"), numbers(1, 300000)+"b\n")
}

func TestWaitExitsWithTheNumberOfFailures(t *testing.T) {
	c := working(t)
	c.Pipe(numbers(1, 103), "submit", "false")
	c.expect(101, "muster retry 1", "wait", "1")
	mentions(t, c.expect(101, "", "wait", "1", "--json").Stdout, `"failed": 103`)
	c.finish(2, "exit", ":::", "0", "7", "9")
}

func TestWaitSaysWhenOnlyARetryCanEndIt(t *testing.T) {
	c := working(t)
	first := c.finish(1, "[ -e {} ]", ":::", "mended")
	waiting := c.Start("wait", c.Submit("--after", first, "true", ":::", "a"))
	awaitOutput(t, waiting.Stderr, "`muster retry 1` runs it again")
	c.Write("mended", "")
	c.Must("retry", first)
	same(t, "exit", waiting.Wait().Exit, 0)
}
