package cli

import (
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

func TestWatchRedrawsWithinTheTerminal(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.Pipe(strings.Repeat(strings.Repeat("wide", 30)+"\n", 40), "submit", "echo")
	term := startInTerminal(t, c.Shell, "muster status 1 --tasks --watch")
	const upAScreen = "\r\x1b[23A"
	harness.Eventually(t, "the list is drawn again", func() bool { return strings.Contains(term.raw(), upAScreen) })
	c.Must("cancel", "1")
	term.finish()
	frames := strings.Split(term.raw(), upAScreen)
	for line := range strings.SplitSeq(frames[0], "\x1b[K\r\n") {
		if len(line) >= 80 {
			t.Errorf("%q would wrap", line)
		}
	}
	if last := frames[len(frames)-1]; !strings.Contains(frames[0], "... and 19 more lines") || strings.Count(last, "cancelled") != 40 {
		t.Errorf("the first frame is:\n%s\nand the last:\n%s", frames[0], last)
	}
}

func TestWaitShowsOneBarForSeveralJobs(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.Submit("echo", ":::", "a", "b")
	c.Submit("echo", ":::", "c")
	term := startInTerminal(t, c.Shell, "muster wait 1 2")
	harness.Eventually(t, "the bar has the tasks of both", func() bool { return strings.Contains(term.shown(), "0/3 done") })
	c.Must("cancel", "1", "2")
	if shown := term.finish(); strings.Count(shown, "was cancelled after") != 2 || strings.Contains(shown, " done") {
		t.Errorf("the screen shows:\n%s", shown)
	}
}
