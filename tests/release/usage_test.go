package release

import (
	"math"
	"strings"
	"testing"

	"github.com/muster/muster/actors/client"
)

func TestUsageCountsTheJobsOfTheReleaseAndSurvivesIt(t *testing.T) {
	t.Parallel()
	c := startCluster(t, mix{driver: released, client: current, executor: released})
	c.submit("old", "--cpus", "3", "sleep", ":::", "0.1")
	c.must("wait", "old")
	want := 3 * parse[[]client.TaskInfo](t, c.must("status", "old", "--tasks", "--json"))[0].Seconds
	if said := c.expect(255, "usage").Stderr; !strings.Contains(said, "does not support usage") {
		t.Fatalf("the released driver was not refused by name: %s", said)
	}
	expect := func() {
		t.Helper()
		if rows := parse[[]client.UsageRow](t, c.must("usage", "--json")); len(rows) != 1 || math.Abs(rows[0].CoreHours*3600-want) > 1e-6 {
			t.Fatalf("got %+v, want %v core seconds", rows, want)
		}
	}
	c.replaceDriver(current)
	expect()
	c.must("rm", "old")
	c.replaceDriver(released)
	c.replaceDriver(current)
	expect()
}
