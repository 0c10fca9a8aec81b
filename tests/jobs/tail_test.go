package jobs

import (
	"testing"

	"github.com/muster/muster/tests/harness"
)

func TestTailPrintsTheLastLinesOfEachTask(t *testing.T) {
	c := working(t)
	job := c.finish(0, ":::", "seq 300000; seq 5 >&2", `printf 'a\n\nb'`, "echo one", "true")
	same(t, "two lines", c.Run("logs", job, "--tail", "2"), harness.Result{Stdout: "299999\n300000\n\nbone\n", Stderr: "4\n5\n"})
	same(t, "lines of several windows", c.Must("logs", job, "--task", "1", "--tail", "200000"), numbers(100_001, 300_000))
	same(t, "more lines than there are", c.Must("logs", job, "--task", "1", "--tail", "300001"), numbers(1, 300_000))
	same(t, "no lines", c.Run("logs", job, "--tail", "0"), harness.Result{})
	same(t, "with a tag", c.Must("logs", job, "--task", "3", "--tail", "1", "--tag"), "echo one\tone\n")
	mentions(t, c.Must("logs", job, "--task", "1", "--tail", "1", "--json"), `"stdout":"300000\n"`)
	c.refused("cannot be negative", "logs", job, "--tail", "-1")
}

func TestTailShowsARunningAndAStoppedTask(t *testing.T) {
	c := working(t)
	job := c.Submit("seq 300000; printf %s {}; seq 9 >&2; echo >>ran; sleep 600", ":::", "50%")
	c.awaitStarts(1)
	want := harness.Result{Stdout: "300000\n50%", Stderr: "8\n9\n"}
	// The task's output reaches its executor a moment after it is printed.
	harness.Eventually(t, "the running task's tail is shown", func() bool { return c.Run("logs", job, "--task", "1", "--tail", "2") == want })
	c.Must("cancel", job)
	harness.Eventually(t, "the stopped task's tail is shown", func() bool { return c.Run("logs", job, "--task", "1", "--tail", "2") == want })
}

func TestTailWithFollowCutsOnlyWhatCameBefore(t *testing.T) {
	c := working(t)
	job := c.Submit("-j", "1", ":::", "seq 1 5", "seq 100000; echo >>ran; until [ -e a.go ]; do sleep 0.02; done; seq 11 15; seq 4 >&2", "seq 21 25")
	c.awaitStarts(1)
	harness.Eventually(t, "the executor has the output", func() bool { return c.Must("logs", job, "--task", "2", "--tail", "1") == "100000\n" })
	follower := c.Start("logs", job, "--follow", "--tail", "2")
	awaitOutput(t, follower.Stdout, "100000\n")
	awaitOutput(t, follower.Stdout, "4\n5\n")
	before := follower.Stdout()
	sameWords(t, "what came before", before, "4 5 99999 100000")
	c.open("a")
	result := follower.Wait()
	sameWords(t, "what came after", result.Stdout[len(before):], numbers(11, 15)+numbers(21, 25))
	same(t, "stderr", result.Stderr, numbers(1, 4))
}
