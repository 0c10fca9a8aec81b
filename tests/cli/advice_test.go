package cli

import (
	"strings"
	"testing"

	"github.com/muster/muster/tests/harness"
)

func TestResumeCountsWhatItSkipsAndKnowsItsCommand(t *testing.T) {
	t.Parallel()
	s := harness.NewShell(t)
	run := func(command string, values ...string) harness.Result {
		return s.Run(append([]string{"run", "-k", "-j3", "--joblog", "log", "--resume", command, ":::"}, values...)...)
	}
	const command, warning = "echo {}; : {#} {%}", "not the one in the job log"
	expect(t, run(command, "a", "b\tc", "it's"), 0, "a\nb\tc\nit's\n", "skipped 0 tasks")
	got := run(command, "new", "it's", "b\tc")
	if expect(t, got, 0, "new\n", "skipped 2 tasks"); strings.Contains(got.Stderr, warning) || strings.Count(got.Stderr, "skipped") != 1 {
		t.Errorf("stderr: %s", got.Stderr)
	}
	expect(t, run("echo other {}", "a", "z"), 0, "other z\n", "skipped 1 task ", warning)
}

func TestATaskThatMissesTheSubmittersProgramHintsAtEnv(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t)
	c.StartExecutor("h1", "--cpus", "2")
	c.Write("bin/mine", "#!/bin/sh\necho mine\n")
	c.Write("bin/expr", "#!/bin/sh\necho mine\n")
	script := func(line string) harness.Result { return c.Script(`PATH="$PWD/bin:$PATH"; ` + line) }
	hints := func(got harness.Result, want int) harness.Result {
		t.Helper()
		if strings.Count(got.Stdout+got.Stderr, "--env") != want {
			t.Errorf("want %d hints in %+v", want, got)
		}
		return got
	}
	expect(t, hints(script("muster run mine ::: 1 2 3"), 1), 3, "", "exit 127 (try --env PATH", c.Path("bin/mine"))
	expect(t, hints(script("muster run -k 'cd . && expr' ::: 1 2 3"), 1), 0, "1\n2\n3\n", "try --env PATH", c.Path("bin/expr"))
	expect(t, hints(script("muster run expr ::: 0"), 1), 1, "0\n", "exit 1 (try --env PATH")
	expect(t, hints(script("muster run nowhere ::: 1 2"), 1), 2, "", "exit 127 (try --env PATH")
	expect(t, hints(script("muster run --env PATH 'mine; expr' ::: 1"), 0), 0, "mine\nmine\n")
	expect(t, hints(script("muster run cat ::: absent"), 0), 1, "", "exit 1:")
	expect(t, hints(script("muster run --driver off nowhere ::: 1"), 0), 1, "", "exit 127:")

	job := strings.TrimSpace(script("muster submit mine ::: 1 2 3").Stdout)
	for _, command := range []string{"wait", "logs", "status"} {
		hints(c.Run(command, job), 1)
	}
}
