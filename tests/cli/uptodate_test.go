package cli

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

const copyStep = `-k --input {} --output t/{}.out 'echo ran {}; cp {} t/{}.out' ::: a b c`

func writeInputs(s *harness.Shell) {
	for _, name := range []string{"a", "b", "c"} {
		s.Write(name, name+"\n")
	}
}

func TestOnlyWhatChangedRunsAgain(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		writeInputs(s)
		expect(t, s.Script("muster run --dry-run "+copyStep+" | head -1; ls -A"), 0,
			"echo ran a; cp a t/a.out  # its output \"t/a.out\" does not exist\na\nb\nc\n")
		expect(t, s.Script("muster run "+copyStep), 0, "ran a\nran b\nran c\n")
		expect(t, s.Script("muster run -v "+copyStep), 0, "", "skipped 3 of 3 tasks as up to date")
		s.Write("b", "changed\n")
		expect(t, s.Script("muster submit --dry-run "+copyStep), 0, "echo ran b; cp b t/b.out  # its input \"b\" has changed\n", "1 of 3 tasks would run; 2 up to date")
		expect(t, s.Script("muster run --json "+copyStep+` | grep -c '"skipped":true'; cat t/b.out`), 0, "2\nchanged\n")
		expect(t, s.Script("muster run --rerun "+copyStep), 0, "ran a\nran b\nran c\n")
		expect(t, s.Script("muster run --bar --joblog log "+copyStep+"; wc -l < log"), 0, "4\n", "3 up to date")
		expect(t, s.Script("muster run --env N=1 "+copyStep), 0, "ran a\nran b\nran c\n")
	})
}

func TestTheManualsExampleOfSkippingRuns(t *testing.T) {
	t.Parallel()
	manual, err := os.ReadFile(filepath.Join(harness.Root(), "docs", "up-to-date.md"))
	if err != nil {
		t.Fatal(err)
	}
	_, script, _ := strings.Cut(string(manual), "```sh\n")
	script, _, _ = strings.Cut(script, "```")
	expect(t, harness.NewShell(t).Script(script+"gzip -dc packed/*"), 0,
		"gzip < texts/b.txt > packed/b.txt.gz  # its input \"texts/b.txt\" has changed\none\ntwo\nmore\n", "muster: skipped 1 of 2 tasks as up to date")
}

func TestATaskIsHeldToItsFiles(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		expect(t, s.Script("muster run --input {} 'echo ran' ::: absent"), 1, "", `its input "absent" does not exist`)
		expect(t, s.Script("muster run --once --output made --stdout log 'echo ran'; test -e log"), 1, "", `it did not make its output "made"`)
		expect(t, s.Script("umask 077; muster run --output own/{} touch own/{} ::: a; ls -ld own | cut -c1-10"), 0, "drwx------\n")
		s.Write("made", "old")
		expect(t, s.Script("muster run --once --output made true"), 0, "", `it left its output "made" untouched`)
		expect(t, s.Script("muster run --once --output made --rerun false"), 1, "")
		expect(t, s.Script("muster run --once --output made --dry-run true"), 0, "true  # its last run did not succeed\n")
		for range 2 {
			expect(t, s.Script("muster run --once --input made echo ran"), 0, "ran\n")
		}
	})
}

func TestStdoutAndBlocksCount(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		s.Write("ref", "")
		const line = "muster run --pipe -N 20000 --input ref --stdout n/{#} "
		expect(t, s.Script("seq 20001 | "+line+"wc -l; cat n/*"), 0, "20000\n1\n")
		expect(t, s.Script("seq 20002 | "+line+"--dry-run wc -l"), 0, "wc -l  # its command has changed\n")
		expect(t, s.Script("seq 20002 | "+line+"wc -l; cat n/*"), 0, "20000\n2\n", "skipped 1 of 2")
	})
}

func TestAKilledRunLeavesNothingUpToDate(t *testing.T) {
	t.Parallel()
	s := harness.NewShell(t)
	s.Write("in", "text")
	args := []string{"run", "--once", "--input", "in", "--output", "out", "cp -p in out; if [ -e slow ]; then echo > started; sleep 60; fi; echo ran"}
	expect(t, s.Run(args...), 0, "ran\n")
	s.Write("slow", "")
	run := s.Start(append([]string{"run", "--rerun"}, args[1:]...)...)
	harness.Eventually(t, "the task runs", func() bool { return s.Read("started") != "" })
	run.Kill()
	s.Script("rm slow")
	expect(t, s.Run(args...), 0, "ran\n")
}

func TestFilesThatCannotBeJudgedAreRefused(t *testing.T) {
	t.Parallel()
	s := harness.NewShell(t)
	for options, said := range map[string]string{
		"--output same": `both write "same"`, "--output same --dry-run": `both write "same"`, "--output o{%}": "slot", "--output ''": "name of a file",
		"--output {} --return {}": "scratch folder", "--output {} --speculate": "two copies", "--output {} --gang": "--rerun",
		"--output {} --rerun --joblog log --resume": "leave one out",
	} {
		if got := s.Script("muster run " + options + " touch same ::: a b"); got.Exit != 255 || !strings.Contains(got.Stderr, said) {
			t.Errorf("%s: %+v", options, got)
		}
	}
}

func TestADriverCountsAndShowsWhatWasSkipped(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.StartExecutor("h1")
	c.StartExecutor("h2")
	writeInputs(c.Shell)
	on := func(host, options string) string {
		return `muster wait "$(muster submit --require ` + host + " " + options + `)"`
	}
	expect(t, c.Script(on("h1", copyStep)), 0, "")
	c.Write("b", "changed\n")
	expect(t, c.Script(on("h2", copyStep)), 0, "", "skipped 2 of 3")
	for command, want := range map[string]string{
		"status 2": "3 succeeded (2 up to date)", "status 2 --json": `"skipped": 2`, "status 2 --tasks": "up to date", "show 2 1": "outputs    t/a.out",
		"show 2 3": "it was up to date", "results 2": "1,a,succeeded,true,", "results 2 --json": `"skipped":false`, "export 2 --format csv": ",c,true",
	} {
		if got := c.Must(strings.Fields(command)...); !strings.Contains(got, want) {
			t.Errorf("%s lacks %q:\n%s", command, want, got)
		}
	}
	expect(t, c.Script("muster retry 2 --tasks 1 && muster wait 2 && muster logs 2"), 0, "ran a\nran b\n")
	// Each host has the record in memory by now, and must see what the other writes.
	expect(t, c.Script(on("h1", copyStep)), 0, "", "skipped 3 of 3")
	expect(t, c.Script(on("h2", "--output t/{}.out false ::: c")), 1, "")
	expect(t, c.Script(on("h1", copyStep)), 0, "", "skipped 2 of 3")
}
