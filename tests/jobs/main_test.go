// Package jobs uses detached jobs and the driver's state as a user does, through the built binary.
package jobs

import (
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

func TestMain(m *testing.M) {
	_ = flag.Set("test.parallel", "6") // these tests mostly wait; the command line is read later and wins
	harness.Main(m)
}

const ownError = 255

type cluster struct {
	*harness.Cluster
	executor *harness.Process
}

// Commands for tasks. Each notes its argument in the file ran; gated then waits for a file of
// that name with .go added, and prints the argument.
const (
	noted = "echo {} >>ran; echo {}"
	gated = "echo {} >>ran; until [ -e {}.go ]; do sleep 0.02; done; echo {}"
)

// idle starts a driver alone, and marks the test as parallel.
func idle(t *testing.T, driverArgs ...string) *cluster {
	t.Parallel()
	return &cluster{Cluster: harness.StartCluster(t, driverArgs...)}
}

// working is idle with one executor of two cores.
func working(t *testing.T, driverArgs ...string) *cluster {
	return idle(t, driverArgs...).staffed()
}

func (c *cluster) staffed() *cluster {
	c.executor = c.StartExecutor("alpha", "--cpus", "2")
	return c
}

// finish submits a job and waits for it to end with an exit status.
func (c *cluster) finish(exit int, args ...string) string {
	c.T.Helper()
	job := c.Submit(args...)
	c.expect(exit, "", "wait", job)
	return job
}

// expect runs muster, which must exit in a given way and say something on stderr.
func (c *cluster) expect(exit int, said string, args ...string) harness.Result {
	c.T.Helper()
	result := c.Run(args...)
	if result.Exit != exit || !strings.Contains(result.Stderr, said) {
		c.T.Fatalf("muster %s gave %+v, want exit %d and %q", strings.Join(args, " "), result, exit, said)
	}
	return result
}

// refused is expect for muster's own error, which is one line.
func (c *cluster) refused(said string, args ...string) {
	c.T.Helper()
	if result := c.expect(ownError, said, args...); strings.Count(result.Stderr, "\n") != 1 || result.Stdout != "" {
		c.T.Fatalf("muster %s should say one line, on stderr: %+v", strings.Join(args, " "), result)
	}
}

func (c *cluster) open(gates ...string) {
	for _, gate := range gates {
		c.Write(gate+".go", "")
	}
}

// awaitStarts waits until tasks have started so many times in all.
func (c *cluster) awaitStarts(count int) {
	c.T.Helper()
	harness.Eventually(c.T, fmt.Sprint(count, " tasks have started"), func() bool { return strings.Count(c.Read("ran"), "\n") >= count })
}

func (c *cluster) awaitStatus(job, what string, holds func(client.JobStatus) bool) {
	c.T.Helper()
	harness.Eventually(c.T, "job "+job+" "+what, func() bool { return holds(c.Status(job)) })
}

func (c *cluster) awaitSucceeded(job string, count uint64) {
	c.T.Helper()
	c.awaitStatus(job, fmt.Sprint("has ", count, " successes"), func(s client.JobStatus) bool { return s.Succeeded == count })
}

func (c *cluster) restart() {
	c.Driver.Kill()
	c.StartDriver()
}

// feed starts muster and returns its standard input.
func (c *cluster) feed(args ...string) (*harness.Process, io.WriteCloser) {
	command := c.Command(args...)
	input, err := command.StdinPipe()
	if err != nil {
		c.T.Fatal(err)
	}
	return c.Spawn(command), input
}

// list runs `muster status --json` for a list of jobs or tasks.
func list[T any](c *cluster, args ...string) (items []T) {
	c.T.Helper()
	if err := json.Unmarshal([]byte(c.Must(append([]string{"status", "--json"}, args...)...)), &items); err != nil {
		c.T.Fatal(err)
	}
	return items
}

func same[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %.2000s, want %.2000s", what, fmt.Sprintf("%#v", got), fmt.Sprintf("%#v", want))
	}
}

// sameWords compares words in any order.
func sameWords(t testing.TB, what, got, want string) {
	t.Helper()
	sorted := func(text string) string { return strings.Join(slices.Sorted(strings.FieldsSeq(text)), " ") }
	same(t, what, sorted(got), sorted(want))
}

// mentions checks for phrases, whatever the spacing.
func mentions(t testing.TB, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), phrase) {
			t.Fatalf("%q is missing from:\n%s", phrase, text)
		}
	}
}

func awaitOutput(t testing.TB, stream func() string, text string) {
	t.Helper()
	harness.Eventually(t, fmt.Sprintf("%q is printed", text), func() bool { return strings.Contains(stream(), text) })
}

// numbers is what `seq first last` prints.
func numbers(first, last int) string {
	var text strings.Builder
	for n := first; n <= last; n++ {
		fmt.Fprintln(&text, n)
	}
	return text.String()
}

func (c *cluster) exists(name string) bool {
	_, err := os.Stat(c.Path(name))
	return err == nil
}
