package pipelines

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/muster/muster/tests/harness"
)

// example is the first script under a heading of the manual.
func example(t *testing.T, heading string) string {
	manual, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "pipelines.md"))
	match := regexp.MustCompile("(?s)# " + heading + "\n.*?```sh\n(.*?)```").FindSubmatch(manual)
	if match == nil {
		t.Fatalf("the manual has no example under %q (%v)", heading, err)
	}
	return "set -e\n" + string(match[1])
}

func TestTheManualsPipeline(t *testing.T) {
	c := newCluster(t)
	script := example(t, "Pipelines and graphs")
	same(t, "the output", expect(c.Shell, script, 0), "1 2 3 1 fig 2 pear 1 fig 1 lime")

	c.Write("a.txt", "plum\n")
	same(t, "the second output", expect(c.Shell, regexp.MustCompile(`printf .*`).ReplaceAllString(script, ""), 0), "4 5 6 1 plum 1 fig 1 lime")
	if sorted, counted := c.Status("sort").Skipped, c.Status("count").Skipped; sorted != 1 || counted != 1 {
		t.Errorf("%d sorts and %d counts were skipped, want one of each", sorted, counted)
	}
}

func TestTheManualsGraph(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		same(t, "the output", expect(s, example(t, "Graphs"), 0), "1 fig 2 pear")
	})
}
