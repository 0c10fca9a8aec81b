package pipelines

import (
	"strings"
	"testing"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/tests/harness"
)

func awaitSaid(t *testing.T, p *harness.Process, text string) {
	t.Helper()
	harness.Eventually(t, "it says "+text, func() bool { return strings.Contains(p.Stderr(), text) })
}

func TestAJobWaitsForSeveral(t *testing.T) {
	c := newCluster(t)
	s := c.Shell
	expect(s, "muster submit --name good --once true; muster submit --name bad --once test -e ok; muster submit --name good,bad --once true; muster wait 1 2 3", 1)
	repeated := c.Submit("--after", "bad", "--after", "good", "--once", "echo repeated >>ran")
	listed := c.Submit("--after", "1, bad", "--once", "echo listed >>ran")
	behind := c.Submit("--after-any", "good,"+listed, "--once", "echo behind >>ran")
	expect(s, "muster run --after good,bad --once 'echo named >>ran'; muster run --after-any bad,1 --once 'echo any >>ran'", 0)
	expect(s, "muster status "+behind+"; muster status "+listed, 0, "after-any jobs 1, 5", "after jobs 1, 2")
	expect(s, "muster submit --after good,nope --once true", ownError, "nope")
	expect(s, "muster submit --after good, --once true", ownError, "empty place")

	wait := c.Start("wait", repeated, behind)
	awaitSaid(t, wait, "job 4 still waits for job 2 (bad)")
	awaitSaid(t, wait, "job 6 still waits, through job 5, for job 2 (bad)")
	same(t, "before the retry", takeRan(s), "any named")
	restart(c)
	expect(s, "touch ok; muster retry bad", 0)
	if result := wait.Wait(); result.Exit != 0 {
		t.Fatalf("wait gave %+v", result)
	}
	same(t, "after the retry", takeRan(s), "behind listed repeated")
}

func TestEachTaskFollowsItsOwn(t *testing.T) {
	c := newCluster(t)
	s := c.Shell
	s.Write("sheet", "name,n\na,1\nb,2\nc,1\n")
	s.Write("a.ok", "")
	c.Submit("--name", "one", "--csv", "--header", ":", "while [ {name} = c -a ! -e go ]; do sleep 0.02; done; test -e {name}.ok", "::::", "sheet")
	same(t, "what is left of stdin", expect(s, "echo unread | { muster submit --name two --after-each one --cpus {n} 'echo {name}{n} >>ran'; cat; }", 0), "2 unread")
	c.Submit("--name", "end", "--after", "two", "--once", "echo end >>ran")
	awaitFile(s, "ran", "a1")
	wait := c.Start("wait", "end")
	awaitSaid(t, wait, "job 3 still waits, through job 2, for job 1 (one), where 1 task did not succeed")
	expect(s, "muster status two; muster show two 2", 0, "after-each job 1", "--cpus {n}", "2 cores")
	same(t, "a dry run", expect(s, "muster submit --dry-run --after-each one echo {name}", 0), "echo a echo b echo c")

	restart(c)
	expect(s, "touch b.ok c.ok d.ok; echo d,1 | muster submit --append one --csv; muster retry one --tasks 2; touch go", 0)
	if result := wait.Wait(); result.Exit != 0 {
		t.Fatalf("wait gave %+v", result)
	}
	same(t, "the tasks", expect(s, "sort -u ran; rm ran", 0), "a1 b2 c1 d1 end")

	expect(s, "muster retry one --downstream", ownError, "needs --tasks")
	expect(s, "muster retry one --tasks 2 --downstream && muster wait end", 0, "job 1 runs 1 task again job 2 runs 1 task again job 3 runs 1 task again")
	same(t, "the tasks downstream", s.Read("ran"), "b2 end")
	same(t, "an attached run", expect(s, "muster run -k --after-each two echo {name}", 0), "a b c d")
	same(t, "a run after one with no input", expect(s, "muster run --after-each end printf %s, x", 0), "x,")
}

func TestWhatCannotFollowEachTaskIsRefused(t *testing.T) {
	c := newCluster(t)
	expect(c.Shell, "muster submit --header : true ::: name a b; echo x | muster submit --pipe cat", 0)
	for options, said := range map[string]string{
		"1 echo ::: x":            "values after :::",
		"1 --pipe cat":            "--pipe cannot apply",
		"1 --transferfile {} cat": "--transferfile cannot apply",
		"1 --gang echo":           "--gang cannot apply",
		"1 --after-each 2 echo":   "give one job",
		"1 echo {title}":          "title",
		"1 --stdout same echo":    `tasks 1 and 2 both write "same"`,
		"1 --mem {name} echo":     `task 1 (a): --mem is "a"`,
		"2 echo":                  "reads the blocks of --pipe",
		"3 echo":                  "no job",
	} {
		expect(c.Shell, "muster submit --after-each "+options, ownError, said)
	}
	expect(c.Shell, "muster submit --append $(muster submit --after-each 1 echo) ::: c", ownError, "append to that one")
}

func TestPipelinesFromGo(t *testing.T) {
	c := newCluster(t)
	ctx, command := t.Context(), func(text string) client.Command { return client.Command{Words: []string{text}, Workdir: c.Dir} }
	first, err := c.Client().Submit(ctx, command("echo 1{} >>ran"), client.Args("a", "b"), client.JobOptions{Name: "first"})
	if err != nil {
		t.Fatal(err)
	}
	if _, err := c.Client().Submit(ctx, command("echo 2{} >>ran"), nil, client.JobOptions{Name: "second", AfterEach: "first"}); err != nil {
		t.Fatal(err)
	}
	steps := func(yield func(client.Step, error) bool) {
		_ = yield(client.Step{Command: "echo 3 >>ran"}, nil) && yield(client.Step{Command: "echo 4 >>ran", After: []client.TaskRange{{First: 1, Last: 1}}}, nil)
	}
	last, err := c.Client().SubmitSteps(ctx, client.Command{Workdir: c.Dir}, steps, client.JobOptions{After: "first", AlsoAfter: []string{"second"}})
	if err != nil {
		t.Fatal(err)
	}
	if status, err := last.Wait(ctx); err != nil || status.Succeeded != 2 {
		t.Fatal(status, err)
	}
	same(t, "the tasks", takeRan(c.Shell), "1a 1b 2a 2b 3 4")
	if redone, err := first.RetryDownstream(ctx, []client.TaskRange{{First: 2, Last: 2}}, client.RetryOptions{}); err != nil || len(redone) != 3 || redone[2].Tasks != 2 {
		t.Fatal(redone, err)
	}
	c.Must("wait", "3")
	same(t, "the tasks downstream", c.Read("ran"), "1b 2b 3 4")
}

func TestARunNamesTheEarlierJobThatHoldsItUp(t *testing.T) {
	c := newCluster(t)
	c.Submit("--name", "one", "test -e {}", ":::", ".", "ok")
	each, whole := c.Start("run", "--after-each", "one", "true"), c.Start("run", "--after", "one", "--once", "true")
	awaitSaid(t, each, "still waits for job 1 (one)")
	awaitSaid(t, whole, "`muster retry 1")
	expect(c.Shell, "touch ok; muster retry one", 0)
	if a, b := each.Wait(), whole.Wait(); a.Exit != 0 || b.Exit != 0 {
		t.Fatalf("the runs gave %+v and %+v", a, b)
	}
}

func TestStatusHasWordsForJobsWithoutACommand(t *testing.T) {
	s := newCluster(t).Shell
	s.Write("g", `{"command": "true"}`)
	expect(s, "muster submit --graph g --on-done true; muster status", 0, "(a graph)", "(--on-done of job 1)")
}
