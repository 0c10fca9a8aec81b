package cli

import (
	"io"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

func TestExportedFunctionsAndVariables(t *testing.T) {
	t.Parallel()
	const define = `work() { echo "worked on $1"; }; export -f work; export SHADE=red; `
	expect(t, harness.NewShell(t).Script(define+`muster run 'work $SHADE-{}' ::: a`), 0, "worked on red-a\n")

	c := harness.StartCluster(t)
	c.StartExecutor("h1")
	expect(t, c.Script(define+`muster run 'work $SHADE-{}' ::: a`), 1, "", "add --env SHADE,work")
	for _, env := range []string{"--env work --env SHADE", "--env all"} {
		got := c.Script(define + `muster run ` + env + ` 'work $SHADE-{}' ::: a`)
		if expect(t, got, 0, "worked on red-a\n"); got.Stderr != "" {
			t.Errorf("%s: %s", env, got.Stderr)
		}
	}
}

func TestPlacementFlagsReachTheCluster(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.StartExecutor("h1", "--cpus", "2")
	c.StartExecutor("h2", "--cpus", "2")
	expect(t, c.Run("run", "-k", "--require", "{}", "echo $MUSTER_HOST", ":::", "h2", "h1", "h2"), 0, "h2 h2\nh1 h1\nh2 h2\n")
	expect(t, c.Run("run", "-j25%", "mkdir held && sleep 0.05 && rmdir held && : {}", ":::", "a", "b", "c"), 0, "")
	slowOnOne := "[ $MUSTER_HOST = h1 ] && sleep 99; echo $MUSTER_HOST $MUSTER_ATTEMPT"
	expect(t, c.Run("run", "--prefer", "h1", "--timeout", "1", "--retries", "2", slowOnOne, ":::", "a"), 0, "h2 2 a\n")
	expect(t, c.Run("run", "--have", "licence=1", "true", ":::", "a"), 255, "", "muster executor")
}

func TestASecondRunGoesWhereItsInputIs(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.StartExecutor("h1", "--cpus", "2")
	c.StartExecutor("h2", "--cpus", "2")
	c.Write("h1", "one\n")
	c.Write("h2", "two\n")
	const task = "echo $MUSTER_HOST $(cat {})"
	expect(t, c.Run("run", "-k", "--require", "{}", "--transferfile", "{}", task, ":::", "h1", "h2"), 0, "h1 one\nh2 two\n")
	expect(t, c.Run("run", "-k", "--transferfile", "{}", task, ":::", "h2", "h2", "h1"), 0, "h2 two\nh2 two\nh1 one\n")
}

func TestSubmitPrintsOnlyTheID(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	expect(t, c.Run("submit", "--name", "first", "--pool", "etl", "echo {} > made", ":::", "a"), 0, "1\n")
	expect(t, c.Pipe("made\n", "submit", "--after", "first", "--tag", "cat"), 0, "2\n", "--tag has no effect")
	expect(t, c.Run("submit", "--joblog", "log", "true", ":::", "a"), 255, "", "muster status")
	c.StartExecutor("h1")
	c.Must("wait", "2")
	if status := c.Status("first"); status.Pool != "etl" || c.Must("logs", "2") != "a\n" {
		t.Errorf("the first job is %+v, and the second printed %q", status, c.Must("logs", "2"))
	}
}

func TestASubmissionThatBreaksOffIsCancelled(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	expect(t, c.Pipe("a\nb\x00\n", "submit", "echo"), 255, "", "line 2")

	command := c.Command("submit", "--name", "slow", "echo")
	stdin, _ := command.StdinPipe()
	submit := c.Spawn(command)
	_, _ = io.WriteString(stdin, "a\n")
	harness.Eventually(t, "the job exists", func() bool { return strings.Contains(c.Must("status"), "slow") })
	submit.Signal(syscall.SIGINT)
	expect(t, submit.Wait(), 130, "")
	for _, job := range []string{"1", "slow"} {
		harness.Eventually(t, "job "+job+" has ended badly", func() bool {
			state := c.Status(job).State
			return state == client.Cancelled || state == client.Failed
		})
	}
}

func TestARunWhoseJobIsCancelledSaysSo(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	run := c.Start("run", "--name", "doomed", "--bar", "echo", ":::", "a", "b")
	harness.Eventually(t, "the bar says why nothing moves", func() bool { return strings.Contains(run.Stderr(), "0 failed - ") })
	c.Must("cancel", "doomed")
	expect(t, run.Wait(), 2, "", "2 tasks did not finish")
}

func TestFlagsAreCompleted(t *testing.T) {
	s := harness.NewShell(t)
	for want, words := range map[string][]string{"--keep-order": {"--kee"}, "now,fail=1": {"--halt", ""}} {
		if got := s.Must(append([]string{"__complete", "run"}, words...)...); !strings.Contains(got, want) {
			t.Errorf("%q completes to %q", words, got)
		}
	}
}
