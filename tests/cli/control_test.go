package cli

import (
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/muster/muster/tests/harness"
)

// gate is shell text that waits for a file.
func gate(file string) string { return "until [ -e " + file + " ]; do sleep 0.02; done" }

func awaitFile(t *testing.T, s *harness.Shell, name string) string {
	t.Helper()
	harness.Eventually(t, name+" is written", func() bool { return strings.HasSuffix(s.Read(name), "\n") })
	return s.Read(name)
}

func awaitGone(t *testing.T, s *harness.Shell, pidFile string) {
	t.Helper()
	pid, err := strconv.Atoi(strings.TrimSpace(awaitFile(t, s, pidFile)))
	if err != nil {
		t.Fatal(err)
	}
	harness.Eventually(t, "the task is gone", func() bool {
		return s.Script("ps -o stat= -p "+strconv.Itoa(pid)+" | grep -qv Z").Exit != 0
	})
}

// pasted is the command with which a message ends.
func pasted(t *testing.T, message string) string {
	t.Helper()
	_, command, ok := strings.Cut(message, "run: ")
	if !ok {
		t.Fatalf("no command is offered in: %s", message)
	}
	return command
}

func TestInterruptStopsTasksAndCanBeResumed(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		s.Write("a", "")
		run := s.Start("run", "-j1", "--joblog", "log", "echo $$ > {}.pid; "+gate("{}")+"; echo {}", ":::", "a", "b", "c")
		awaitFile(t, s, "b.pid")
		run.Signal(syscall.SIGINT)
		got := run.Wait()
		expect(t, got, 130, "a\n", "interrupted after 1 task")
		awaitGone(t, s, "b.pid")
		expect(t, s.Script("touch b c; "+pasted(t, got.Stderr)), 0, "b\nc\n")
	})
}

func TestSecondInterruptKills(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		run := s.Start("run", "trap 'echo > termed' TERM; echo $$ > pid; "+gate("{}"), ":::", "never")
		awaitFile(t, s, "pid")
		run.Signal(syscall.SIGINT)
		awaitFile(t, s, "termed")
		harness.Eventually(t, "it offers to kill", func() bool { return strings.Contains(run.Stderr(), "Ctrl-C again") })
		run.Signal(syscall.SIGINT)
		expect(t, run.Wait(), 130, "")
		awaitGone(t, s, "pid")
	})
}

func TestAClosedReaderEndsTheRunQuietly(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		task := `if [ {#} = 1 ]; then echo $$ > pid; ` + gate("never") + `; fi; ` + gate("pid") + `; echo {}`
		got := s.Script(`yes | muster run -j2 '` + task + `' | head -1; echo ${PIPESTATUS[1]}`)
		if expect(t, got, 0, "y\n141\n"); got.Stderr != "" {
			t.Errorf("it said: %s", got.Stderr)
		}
		awaitGone(t, s, "pid")
		expect(t, s.Script(`yes | muster run --dry-run echo | head -1; echo ${PIPESTATUS[1]}`), 0, "echo y\n141\n")
	})
}

func TestResumeMatchesByArguments(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		run := func(resume, values string) harness.Result {
			return s.Run(append([]string{"run", "-k", "--joblog", "log", resume, "echo {#}{}; [ {} != bad -o -e mended ]", ":::"}, strings.Fields(values)...)...)
		}
		expect(t, run("--resume", "a bad a b"), 1, "1a\n2bad\n3a\n4b\n")
		expect(t, run("--resume", "new a a bad a"), 1, "1new\n5a\n", "failed in an earlier run: task 4 (bad)")
		expect(t, run("--resume-failed", "bad a"), 1, "1bad\n")
		s.Write("mended", "")
		expect(t, run("--resume-failed", "a b bad"), 0, "3bad\n")
		expect(t, run("--resume", "bad b a a a new"), 0, "")
		expect(t, s.Run("run", "--dry-run", "--joblog", "log", "--resume", "echo", ":::", "a", "z"), 0, "echo z\n")
	})
}

func TestResumeKnowsBlocksByContent(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		args := []string{"run", "-k", "--pipe", "-N1", "--joblog", "log", "--resume", "cat"}
		expect(t, s.Pipe("a\nb\n", args...), 0, "a\nb\n")
		expect(t, s.Pipe("c\nb\na\n", args...), 0, "c\n")
	})
}

func TestResumeAfterKillLosesNoOutput(t *testing.T) {
	t.Parallel()
	s := harness.NewShell(t)
	var values []string
	for i := range 400 {
		values = append(values, strconv.Itoa(1000+i))
	}
	args := append([]string{"run", "--joblog", "log", "--resume", "echo", ":::"}, values...)
	var printed string
	for _, logged := range []int{20, 100, 200} {
		run := s.Start(args...)
		harness.Eventually(t, "tasks are logged", func() bool { return strings.Count(s.Read("log"), "\n") > logged })
		run.Kill()
		printed += run.Stdout()
	}
	printed += s.Must(args...)
	if got := slices.Compact(slices.Sorted(strings.FieldsSeq(printed))); !slices.Equal(got, values) {
		t.Errorf("printed %d of %d values", len(got), len(values))
	}
	if lines := strings.Count(s.Read("log"), "\n"); lines != len(values)+1 {
		t.Errorf("the log has %d lines", lines)
	}
}

func TestJoblogColumns(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		s.Run("run", "-k", "--timeout", "1.5", "--joblog", "log", ":::", "echo\ta", "exit 3", "kill -9 $$", "sleep 99")
		expect(t, s.Script("cut -f1,6- log"), 0, `Seq	Receive	Exitval	Signal	Command	Args
1	2	0	0	echo\ta	"echo\ta"
2	0	3	0	exit 3	"exit 3"
3	0	137	9	kill -9 $$	"kill -9 $$"
4	0	-1	15	sleep 99	"sleep 99"
`)
	})
}

func TestTheOfferedCommandRerunsWhatFailed(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		got := s.Pipe("Name;n\nit's;1\nfine;2\n$x y;3\n", "run", "-k", "--csv", "--header", ":", "[ {n} = 2 -o -e mended ] && echo {name}")
		expect(t, got, 2, "fine\n", "2 of 3 tasks failed")
		expect(t, s.Script("touch mended; "+pasted(t, got.Stderr)), 0, "it's\n$x y\n")
	})
}

func TestATaskThatOutgrowsItsMemoryIsStopped(t *testing.T) {
	everywhere(t, func(t *testing.T, s *harness.Shell) {
		expect(t, s.Run("run", "--mem", "20M", "v=$(yes | head -c 60000000); "+gate("{}"), ":::", "never"), 1, "", "memory")
	})
}

func TestALocalRunHasWhatItDeclares(t *testing.T) {
	s := harness.NewShell(t)
	alone := "mkdir held && sleep 0.05 && rmdir held; : {}; [ ! -e held ]"
	expect(t, s.Run("run", "-j4", "--have", "licence=3", "--resource", "licence=2", alone, ":::", "a", "b", "c"), 0, "")
	expect(t, s.Run("run", "--gpu-ids", "4,6", "--gpus", "2", "echo $CUDA_VISIBLE_DEVICES", ":::", "a"), 0, "4,6 a\n")
	if got := s.Run("run", "--resource", "licence=1", "echo", ":::", "a"); got.Exit == 0 || !strings.Contains(got.Stderr, "licence") {
		t.Errorf("without --have: %+v", got)
	}
}
