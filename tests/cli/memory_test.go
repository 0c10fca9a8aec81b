package cli

import (
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

func TestABareMemoryThatFitsNothingDrawsAWarning(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	job := c.Submit("true", ":::", "x")
	for line, warns := range map[string]bool{
		"run --dry-run --mem 4000 true ::: x":         true,
		"submit --mem=4000 true ::: x":                true,
		"update " + job + " --mem 4000":               true,
		"retry " + job + " --mem 4000":                true,
		"executor --mem 4000 --driver off":            true,
		"run --dry-run --mem 4000M true ::: x":        false,
		"run --dry-run --mem 4000000000 true ::: x":   false,
		"run --dry-run --mem 4000 --mem 0 true ::: x": false,
	} {
		if said := c.Run(strings.Fields(line)...).Stderr; strings.Contains(said, "write --mem 4000M") != warns {
			t.Errorf("%s: %q", line, said)
		}
	}
}
