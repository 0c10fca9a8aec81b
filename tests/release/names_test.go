package release

import (
	"strings"
	"testing"
)

func TestSharedNamesAndFiltersNeedBothSidesToBeNew(t *testing.T) {
	t.Parallel()
	for _, versions := range []mix{{driver: current, client: released, executor: current}, {driver: released, client: current, executor: current}} {
		t.Run(versions.String(), func(t *testing.T) {
			t.Parallel()
			c := startCluster(t, versions)
			says := func(exit int, want string, args ...string) {
				t.Helper()
				if said := c.expect(exit, args...).Stderr; !strings.Contains(said, want) {
					t.Errorf("%q said %q, want %q", args, said, want)
				}
			}
			c.submit("twin", "true", ":::", "a")
			c.submit("twin", "--timeout", "0.1", "sleep", ":::", "600")
			says(255, "ambiguous", "status", "twin")
			says(255, "ambiguous", "submit", "--after", "twin", "true", ":::", "a")
			c.must("wait", "1")
			if versions.client == current {
				says(255, "does not support listing jobs by --user or --name", "status", "--name", "other")
				says(1, "muster retry 2 --timeout", "wait", "1", "2")
			}
			c.must("rm", "1")
			says(255, "there is no job 1", "status", "1")
		})
	}
}
