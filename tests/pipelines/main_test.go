// Package pipelines runs pipelines of jobs and graph files as a user does, through the built binary.
package pipelines

import (
	"flag"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // these tests mostly wait; the command line is read later and wins
	harness.Main(m)
}

const ownError = 255

// newCluster starts a driver and an executor of four cores, and marks the test as parallel.
func newCluster(t *testing.T) *harness.Cluster {
	t.Parallel()
	c := harness.StartCluster(t)
	c.StartExecutor("alpha", "--cpus", "4")
	return c
}

// everywhere runs a test with no driver, and then on a cluster.
func everywhere(t *testing.T, test func(*testing.T, *harness.Shell)) {
	t.Parallel()
	t.Run("local", func(t *testing.T) {
		t.Parallel()
		test(t, harness.NewShell(t))
	})
	t.Run("cluster", func(t *testing.T) { test(t, newCluster(t).Shell) })
}

// expect runs a line of bash, which must exit in a given way and print some phrases, on either stream and
// whatever the spacing. It returns the stdout.
func expect(s *harness.Shell, line string, exit int, phrases ...string) string {
	s.T.Helper()
	result := s.Script(line)
	if result.Exit != exit {
		s.T.Fatalf("%s gave %+v, want exit %d", line, result, exit)
	}
	for _, phrase := range phrases {
		if !strings.Contains(words(result.Stdout+result.Stderr), phrase) {
			s.T.Fatalf("%s gave %+v, which lacks %q", line, result, phrase)
		}
	}
	return result.Stdout
}

func words(text string) string { return strings.Join(strings.Fields(text), " ") }

func same(t testing.TB, what, got, want string) {
	t.Helper()
	if words(got) != want {
		t.Fatalf("%s: got %q, want %q", what, got, want)
	}
}

// takeRan returns and empties the file ran, in which tasks note their names. The names are sorted.
func takeRan(s *harness.Shell) string { return expect(s, "touch ran; sort ran; rm ran", 0) }

func awaitFile(s *harness.Shell, name, text string) {
	s.T.Helper()
	harness.Eventually(s.T, name+" has "+text, func() bool { return strings.Contains(s.Read(name), text) })
}

func restart(c *harness.Cluster) {
	c.Driver.Kill()
	c.StartDriver()
}
