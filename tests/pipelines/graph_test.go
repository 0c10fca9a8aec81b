package pipelines

import (
	"fmt"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

// samples has two chains that meet in a report. The first step of x fails until the file ok exists.
const samples = `{"id": "report", "command": "echo report >>ran; cat x2 y2 | tee all", "inputs": ["./x2", "y2"], "outputs": ["all"]}
{"id": "x/1", "stage": "first", "command": "echo x1 >>ran; test -e ok && cp x0 x1", "inputs": ["x0"], "outputs": ["x1"]}
{"id": "y/1", "stage": "first", "command": "echo y1 >>ran; cp y0 y1", "inputs": ["y0"], "outputs": ["y1"], "cpus": 2}
{"id": "x/2", "stage": "second", "command": "echo x2 >>ran; cp x1 x2", "inputs": ["x1"], "outputs": ["x2"], "mem": "1G"}
{"id": "y/2", "stage": "second", "command": "echo y2 >>ran; echo {}; cp y1 y2", "after": ["y/1"], "outputs": ["y2"]}
`

func writeSamples(s *harness.Shell) {
	s.Write("g", samples)
	s.Write("x0", "X\n")
	s.Write("y0", "Y\n")
}

func TestAFailureHoldsBackItsDescendantsAndASecondRunGoesOn(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		writeSamples(s)
		out := expect(s, "muster run -j2 -k --tag --joblog log --graph g", 1, "1 of 5 tasks failed", "task 1 (x/1, stage first)", "2 tasks were held back")
		same(t, "the output", out, "y/2 {}")
		same(t, "the first run", takeRan(s), "x1 y1 y2")
		same(t, "the job log", expect(s, "cut -f 1,7,10 log", 0), `Seq Exitval Args 1 1 "x/1" 2 0 "y/1" 4 0 "y/2"`)

		s.Write("ok", "")
		expect(s, "muster run --json --graph - <g", 0, `"id":"x/2","stage":"second"`, `"stdout":"X\nY\n"`)
		same(t, "the second run", takeRan(s), "report x1 x2")

		s.Write("y0", "changed\n")
		out = expect(s, "muster run --dry-run --graph g", 0, "3 of 5 tasks would run", `(y/1, stage first): its input "y0"`, `it is after "y/1" (line 3)`, `it reads a file of "y/2"`)
		if strings.Contains(out, "echo x") {
			t.Errorf("a dry run lists tasks that are up to date:\n%s", out)
		}
		same(t, "the dry run", takeRan(s), "")
		same(t, "the last output", expect(s, "muster run -k --graph g", 0), "{} X changed")
		same(t, "the last run", takeRan(s), "report y1 y2")
	})
}

func TestADetachedGraphIsKnownByItsIDs(t *testing.T) {
	c := newCluster(t)
	s := c.Shell
	writeSamples(s)
	expect(s, "muster wait $(muster submit --name g --graph g)", 1, "task 1 (x/1, stage first)", "2 tasks were held back", "muster retry 1")
	restart(c)
	expect(s, "muster status g", 0, "2 succeeded", "1 failed, 2 held back", "x/1")
	expect(s, "muster status g --tasks", 0, "STAGE ID", "first x/1 exit 1", "second x/2 held back")
	expect(s, "muster show g x/2", 0, "id x/2 stage second", "after tasks 1 inputs x1 outputs x2", "1GiB of memory")
	expect(s, "muster results g", 0, "task,id,stage,command,state", "2,y/1,first,echo y1 >>ran; cp y0 y1,succeeded")
	expect(s, "muster results g --json", 0, `"id":"y/1","stage":"first"`)
	same(t, "a task's log", expect(s, "muster logs g --tag --task y/2", 0), "y/2 {}")
	expect(s, "muster show g z", ownError, `no task with the id "z"`)
	expect(s, "muster submit --append g ::: a", ownError, "is a graph")
	expect(s, "muster submit --after-each g echo", ownError, "is a graph")

	takeRan(s)
	expect(s, "touch ok; muster retry g && muster wait g", 0)
	same(t, "the retry", takeRan(s), "report x1 x2")
	expect(s, "muster retry g --tasks id:y/1 --downstream && muster wait g", 0, "job 1 runs 3 tasks again")
	same(t, "the retry downstream", takeRan(s), "report y1 y2")
	expect(s, "muster retry g --tasks x/2,2 && muster wait g", 0, "job 1 runs 2 tasks again")
	same(t, "the retry of two tasks", takeRan(s), "x2 y1")
}

func TestAGraphOutlastsItsDriver(t *testing.T) {
	c := newCluster(t)
	c.Write("g", `{"id": "c", "command": "echo c >>ran", "after": "b"}
{"id": "b", "command": "echo b >>ran; until [ -e go ]; do sleep 0.02; done", "after": "a"}
{"id": "a", "command": "echo a >>ran"}`)
	run := c.Start("run", "--graph", "g")
	awaitFile(c.Shell, "ran", "b")
	expect(c.Shell, "muster status 1; muster why 1", 0, "1 waiting (1 for other tasks)", "task 2 (b)")
	c.Submit("--once", "true") // which returns once all before it is on disk
	restart(c)
	c.Write("go", "")
	if result := run.Wait(); result.Exit != 0 {
		t.Fatalf("the run gave %+v", result)
	}
	same(t, "the tasks", c.Read("ran"), "a b c")
}

func TestOneTaskGathersMany(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		// The long names make the list of inputs too large to travel within the task.
		const parts = 200
		var file strings.Builder
		var inputs []string
		for i := range parts {
			name := fmt.Sprintf("part%0240d", i)
			inputs = append(inputs, `"`+name+`"`)
			fmt.Fprintf(&file, `{"command": ": >%s", "outputs": %[1]q}`+"\n", name)
		}
		s.Write("g", `{"command": "ls part* | wc -l", "inputs": [`+strings.Join(inputs, ",")+"]}\n"+file.String())
		same(t, "the count", expect(s, "muster run --graph g", 0), fmt.Sprint(parts))
	})
}

func TestAHaltEndsAGraph(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		s.Write("g", `{"id": "a", "command": "exit 7"}
{"id": "b", "command": "sleep 1000"}
{"command": "echo c >>ran", "after": "b"}`)
		expect(s, "muster run -j2 --halt now,fail=1 --graph g", 7, "task 1 (a)")
		same(t, "the tasks", takeRan(s), "")
	})
}

func TestBadGraphsAndOptionsRunNothing(t *testing.T) {
	t.Parallel()
	s := harness.NewShell(t)
	s.Write("good", `{"command": "echo a >>ran"}`+"\n")
	s.Write("bad", s.Read("good")+`{"command": "true", "retries": "often"}`)
	s.Write("whole", `{"command": "true", "priority": 3}`)
	for options, said := range map[string]string{
		"--graph bad":                       `bad, line 2: "retries" is "often": give a whole number`,
		"--graph - <whole":                  "standard input, line 1: a task of a graph cannot have \"priority\"; --priority is an option of the whole job",
		"--graph missing":                   "no such file",
		"--graph ''":                        "needs the name of a file",
		"--graph good --gang":               "--gang cannot apply to --graph",
		"--graph good --pipe":               "--pipe cannot apply to --graph",
		"--graph good --resume":             "--resume cannot apply to --graph",
		"--graph good --stdout o":           "redirect the output",
		"--graph good --cpus {}":            "no values for a placeholder",
		"--graph good ::: a":                `":::" cannot apply`,
		"--graph good --after-each a":       "--after-each cannot apply to --graph",
		"--graph good --af a":               "--after waits for another job of a driver",
		"--graph good --after-any a":        "--after-any waits for another job of a driver",
		"--after-each a 'echo a >>ran; : '": "--after-each waits for another job of a driver",
	} {
		expect(s, "muster run "+options, ownError, said)
	}
	same(t, "the tasks", takeRan(s), "")
}

func TestASummaryCountsSkippedAndFailedTasksOfOneTotal(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		s.Write("g", `{"command": "touch a", "outputs": "a"}
{"id": "bad", "command": "false"}
{"command": "true", "after": "bad"}`)
		expect(s, "muster run --graph g; muster run --graph g", 1, "skipped 1 of 3 tasks", "1 of 3 tasks failed")
	})
}
