package cluster

import (
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

func TestChecksumsMatchXargsLocallyAndOnACluster(t *testing.T) {
	t.Parallel()
	harness.Need(t, "sha256sum")
	shell := harness.NewShell(t)
	find := `find "$(go env GOROOT)/src/" -type f -name '*.go' | `
	want := sortedLines(shell.Script(find + "xargs sha256sum").Stdout)
	if len(want) < 1000 {
		t.Fatalf("xargs gave only %d lines", len(want))
	}
	compare := func(where, flags string) {
		got := shell.Script(find + "muster run " + flags + " sha256sum")
		if got.Exit != 0 || got.Stderr != "" || !slices.Equal(sortedLines(got.Stdout), want) {
			t.Fatalf("%s: exit %d, %d of %d lines, stderr %q", where, got.Exit, strings.Count(got.Stdout, "\n"), len(want), got.Stderr)
		}
	}
	compare("locally", "")

	c := harness.StartCluster(t)
	c.StartExecutor("a", "--cpus", "1")
	c.StartExecutor("b", "--cpus", "1")
	compare("on a cluster", "--driver "+c.Address+" --secret-file "+c.SecretFile())
	for _, e := range c.Executors() {
		if e.Succeeded == 0 {
			t.Errorf("%s ran nothing", e.Host)
		}
	}
}

func TestOneMachineNeedsNoFlagsAndNoStartOrder(t *testing.T) {
	t.Parallel()
	s := harness.NewShell(t)
	executor := s.Start("executor", "--host", "early", "--rack", "r1", "--cpus", "3")
	harness.Eventually(t, "the executor says what it waits for", func() bool { return strings.Contains(executor.Stderr(), "muster driver") })
	driver := s.Start("driver")
	var listed []map[string]any
	harness.Eventually(t, "the executor has joined", func() bool {
		if got := s.Run("executors", "--json"); got.Exit == 0 {
			listed = decode[[]map[string]any](t, got.Stdout)
		}
		return len(listed) == 1
	})
	if e := listed[0]; e["host"] != "early" || e["rack"] != "r1" || e["cpus"] != 3.0 || e["id"] == "" {
		t.Fatalf("listed %v", e)
	}
	job := strings.TrimSpace(s.Must("submit", "echo $MUSTER_JOB $MUSTER_TASK $MUSTER_ATTEMPT $MUSTER_HOST $MUSTER_EXECUTOR", ":::", "x"))
	s.Must("wait", job)
	expectLines(t, s.Must("logs", job), "1 1 1 early "+listed[0]["id"].(string)+" x")
	if !strings.Contains(driver.Stderr(), "muster executor --driver 127.0.0.1:") {
		t.Fatalf("the driver printed no line to join it: %q", driver.Stderr())
	}
}

func TestJobsLimitsSimultaneousTasks(t *testing.T) {
	t.Parallel()
	// Five tasks that each wait for all five can end only if they run at once, whatever the cores.
	s := harness.NewShell(t)
	s.Must(over(5, "run", "-j5", "touch {}; for n in 1 2 3 4 5; do "+await("$n")+"; done")...)

	c := harness.StartCluster(t)
	c.StartExecutor("a", "--cpus", "8")
	job := c.Submit(over(6, "-j2", await("go")+"; : {}")...)
	c.AwaitRunning(job, 2)
	c.AwaitWhy(job, "limit of 2 tasks")
	c.Write("go", "")
	c.Must("wait", job)
}

func TestManySlotsUnderALowLimitOnOpenFiles(t *testing.T) {
	t.Parallel()
	s := harness.NewShell(t)
	got := s.Script(`ulimit -n 512 && seq 400 | muster run -j400 'sleep 0.3; echo {}'`)
	if got.Exit != 0 {
		t.Fatalf("%+v", got)
	}
	expectLines(t, got.Stdout, numbers(400)...)
}

func TestALocalRunWritesNothingAtHome(t *testing.T) {
	t.Parallel()
	s := harness.NewShell(t)
	got := s.Script(`muster run 'head -c 100000 /dev/zero; : {}' ::: a b | wc -c; find "$HOME" "$TMPDIR" . -mindepth 1`)
	if strings.TrimSpace(got.Stdout) != "200000" {
		t.Fatalf("%+v", got)
	}
}

func TestTheDefaultIsTheCoresThatMayBeUsed(t *testing.T) {
	t.Parallel()
	taskset := harness.Need(t, "taskset")
	c := harness.StartCluster(t)
	c.Spawn(c.Program(taskset, "-c", "0", harness.Binary(t), "executor"))
	harness.Eventually(t, "the executor has joined", func() bool { return len(c.Executors()) == 1 })
	if cpus := c.Executors()[0].CPUs; cpus != 1 {
		t.Fatalf("it offers %d cores", cpus)
	}
}

func TestAnExecutorOutlivesItsBinary(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.Script("cp " + harness.Binary(t) + " copy")
	c.Spawn(c.Program(c.Path("copy"), "executor"))
	harness.Eventually(t, "the executor has joined", func() bool { return len(c.Executors()) == 1 })
	c.Script("rm copy; echo junk > copy")
	expectLines(t, c.Must("run", "echo", ":::", "a"), "a")
}

func TestOneSlotRunsTasksInOrderThoughShortOnesAreQueued(t *testing.T) {
	t.Parallel()
	s := harness.NewShell(t)
	s.Must(over(600, "run", "-j1", "echo {} >> order; (({} % 20)) || sleep 0.02")...)
	if got := strings.Fields(s.Read("order")); !slices.Equal(got, numbers(600)) {
		t.Fatal(got)
	}
}

func TestADetachedJobsFilesAreFetched(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.StartExecutor("a")
	c.Write("in/a.txt", strings.Repeat("a", 100_000))
	submitted := c.Run("submit", "--transferfile", "{}", "--return", "{.}.big", "--stdout", "{/.}.count", "tr a A < {} | tee {.}.big | wc -c", ":::", "in/a.txt")
	if submitted.Stdout != "1\n" || !strings.Contains(submitted.Stderr, "muster fetch 1") {
		t.Fatalf("%+v", submitted)
	}
	c.Must("wait", "1")
	fetched := c.Run("fetch", "1", "--to", "out")
	if c.Read("out/in/a.big") != strings.Repeat("A", 100_000) || strings.TrimSpace(c.Read("out/a.count")) != "100000" || fetched.Stderr != "saved 2 files\n" {
		t.Fatalf("%+v", fetched)
	}
}

func TestEachTaskGetsItsOwnFilesWhateverTheirNames(t *testing.T) {
	bothWays(t, "", "", func(t *testing.T, s *harness.Shell, run []string) {
		run = append(run, "-k", "-j1")
		s.Write("base", "b\n")
		s.Write("real/\xff", "odd\n")
		s.Write("x", "1\n")
		s.Write("y", "2\n")
		s.Script("mkdir tree; ln -s ../real tree/link; head -c 2000000 /dev/zero > large")
		expect := func(want string, args ...string) {
			t.Helper()
			if got := s.Must(append(slices.Clone(run), args...)...); got != want {
				t.Fatalf("%v printed %q, want %q", args, got, want)
			}
		}
		expect("b\n1\nb\n2\n", "--basefile", "base", "echo {} >> base; cat base", ":::", "1", "2")
		expect("-r--r--r-- 2000000\n", "--basefile", "large", "echo $(ls -l {} | cut -c1-10) $(wc -c < {})", ":::", "large")
		expect("odd\n", "--transferfile", "{}", "--return", "copy", "cp -r {} copy; cat {}/link/*", ":::", "tree")
		expect("", "-N2", "--transferfile", "{}", "--return", "out/{}", "cp {1} {2} out", ":::", "x", "y")
		if got := s.Read("copy/link/\xff") + s.Read("out/x") + s.Read("out/y"); got != "odd\n1\n2\n" {
			t.Fatalf("returned %q", got)
		}
		got := s.Run(append(run, "--transferfile", "{}", "cat", ":::", "x", "absent", "y")...)
		if got.Exit != 1 || got.Stdout != "1\n2\n" || !strings.Contains(got.Stderr, "absent: no such file") {
			t.Fatalf("%+v", got)
		}
	})
}
