package jobs

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

func TestAMistakeAmongSeveralJobsChangesNone(t *testing.T) {
	c := idle(t)
	job := c.Submit("echo", ":::", "a")
	c.Submit("--name", "twin", "echo", ":::", "a")
	c.Submit("--name", "twin", "echo", ":::", "b")
	for mistake, said := range map[string]string{
		"5000-10000": `there is no job named "5000-10000"`, "twin": "ambiguous", "4": "there is no job 4;", "0": "there is no job 0;",
	} {
		c.refused(said, "cancel", job, mistake)
		c.refused("no job was changed", "cancel", mistake, job)
	}
	same(t, "state", c.Status(job).State, client.Waiting)
}

func TestARemovedJobDoesNotStopTheOthers(t *testing.T) {
	c := idle(t)
	kept, gone := c.Submit("--name", "kept", "echo", ":::", "a"), c.Submit("echo", ":::", "b")
	c.Must("cancel", gone)
	c.Must("rm", gone)
	c.restart()
	c.expect(ownError, "there is no job 2: it was removed or has expired", "cancel", gone, kept)
	same(t, "state", c.Status(kept).State, client.Cancelled)
	if _, err := c.Client().Job(t.Context(), gone); !errors.Is(err, client.ErrRemoved) || !errors.Is(err, client.ErrNotFound) {
		t.Fatalf("looking up a removed job gave %v", err)
	}
	c.Must("rm", kept, "kept", kept) // a second removal would fail
}

// submitAs submits a job in a user namespace, where the same person has another name, and returns that name.
func (c *cluster) submitAs(uid int, args ...string) (user string) {
	c.T.Helper()
	words := append([]string{"-U", fmt.Sprint("--map-user=", uid), harness.Binary(c.T), "submit"}, args...)
	result := c.Spawn(c.Program(harness.Need(c.T, "unshare"), words...)).Wait()
	if result.Exit != 0 {
		harness.Unable(c.T, "cannot submit in a user namespace: "+result.Stderr)
	}
	return c.Status(strings.TrimSpace(result.Stdout)).User
}

func (c *cluster) jobIDs(args ...string) string {
	var ids []uint64
	for _, job := range list[client.JobStatus](c, args...) {
		ids = append(ids, job.ID)
	}
	return fmt.Sprint(ids)
}

func TestAScriptWithNamesCanRunTwice(t *testing.T) {
	c := working(t)
	for i, word := range []string{"once", "twice"} {
		c.Submit("--name", "make", "--return", "{}", "echo {} >{}; echo {}", ":::", word)
		c.Submit("--name", "use", "--after", "make", "echo", ":::", word)
		c.Must("wait", "use")
		same(t, "the job before", c.Status("use").After, uint64(2*i+1))
		same(t, "logs", c.Must("logs", "make"), word+"\n")
		mentions(t, c.Must("why", "use"), fmt.Sprint("job ", 2*i+2, " has ended"))
		mentions(t, c.Must("export", "use", "--format", "csv"), word)
		c.Must("fetch", "make")
		same(t, "the fetched file", c.Read(word), word+"\n")
	}
	if _, err := c.Client().Job(t.Context(), "make"); err == nil || !strings.Contains(err.Error(), "ambiguous") {
		t.Fatalf("Client.Job gave %v", err)
	}
}

func TestASharedNameAndTheFiltersGoByUser(t *testing.T) {
	c := idle(t)
	named := []string{"--name", "shared", "echo", ":::", "a"}
	first := c.submitAs(60001, named...)
	c.submitAs(60001, named...)
	same(t, "one other user's", c.Status("shared").ID, 2)
	c.submitAs(60002, named...)
	c.refused("ambiguous: 3 jobs have it", "status", "shared")
	c.Submit(named...)
	c.submitAs(60001, named...)
	c.submitAs(60001, "echo", ":::", "a")
	c.Must("cancel", "--force", "1", "4")
	for range 2 {
		same(t, "the caller's own", c.Status("shared").ID, 4)
		same(t, "by user", c.jobIDs("--user", first), "[6 5 2 1]")
		same(t, "by name", c.jobIDs("--name", "shared"), "[5 4 3 2 1]")
		same(t, "by both, and state", c.jobIDs("--name", "shared", "--user", first, "--state", "waiting"), "[5 2]")
		same(t, "by a part of a name", c.jobIDs("--name", "share"), "[]")
		c.expect(0, "there are more; add --after 5", "status", "--user", first, "--limit", "2")
		same(t, "the next page", c.jobIDs("--user", first, "--limit", "2", "--after", "5"), "[2 1]")
		c.restart()
	}
	c.refused("cannot be empty", "status", "--user", "")
	c.refused("leave out either them or the job", "status", "1", "--name", "shared")
}

func TestCompletionAsksTheDriver(t *testing.T) {
	c := working(t)
	c.Submit("--name", "frames", "--pool", "night", gated, ":::", "a")
	c.Submit("--name", "$(touch odd) one", gated, ":::", "a")
	user, executor := c.Status("1").User, c.Executors()[0].ID
	for line, want := range map[string]string{
		"wait ": "frames 1 2", "logs fr": "frames", "cancel 2 ": "frames 1", "why 1 ": "", "submit --after ": "frames 1 2",
		"run --pool n": "night", "submit --pool n": "night", "retry --pool n": "night", "drain ": "alpha " + executor,
		"run --prefer ": "alpha", "submit --require beta,a": "beta,alpha", "status --user ": user, "status --name ": "frames",
		"status --driver 127.0.0.1:notaport ": "",
	} {
		var offered []string
		for choice := range strings.Lines(c.Must(append([]string{"__complete"}, strings.Split(line, " ")...)...)) {
			if word, _, described := strings.Cut(choice, "\t"); described {
				offered = append(offered, word)
			}
		}
		sameWords(t, line, strings.Join(offered, " "), want)
	}
}
