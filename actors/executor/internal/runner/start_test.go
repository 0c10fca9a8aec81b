package runner

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/muster/muster/actors/internal/shortage"
	"github.com/muster/muster/actors/internal/template"
)

func TestExitIsReported(t *testing.T) {
	eachWayOfWaiting(t, Config{}, func(t *testing.T, r *Runner) {
		for command, want := range map[string]result{
			"echo {}; echo e >&2; exit 3": {Exit{Code: 3}, "a b\n", "e\n"},
			"sleep 0.05; echo":            {Exit{}, "a b\n", ""},
			"basename":                    {Exit{}, "a b\n", ""},
			"cat; :":                      {},
			"kill -SEGV $$; :":            {Exit{Cause: Signalled, Code: 139, Signal: "SIGSEGV", SignalNumber: 11}, "", ""},
		} {
			program, err := r.Prepare(parse(t, command), os.Environ(), t.TempDir())
			must(t, err)
			got := run(t, program, with("a b"))
			if got.Duration <= 0 || got.PeakMemory == 0 {
				t.Errorf("%s was not measured: %+v", command, got)
			}
			if got.Duration, got.CPUTime, got.PeakMemory = 0, 0, 0; got != want {
				t.Errorf("%s: got %+v, want %+v", command, got, want)
			}
		}
	})
}

func writeScript(t *testing.T, path, content string, perm os.FileMode) {
	t.Helper()
	must(t, WriteExecutable(path, strings.NewReader(content), perm))
}

func TestProgramIsFoundAsAShellFindsIt(t *testing.T) {
	need(t, "bash", "-c", ":")
	dir, other := t.TempDir(), t.TempDir()
	writeScript(t, dir+"/tool", "#!/bin/sh\necho tool $1", 0o755)
	writeScript(t, other+"/tool", "#!/bin/sh\necho other", 0o755)
	writeScript(t, dir+"/bare", "echo bare $1", 0o755)
	writeScript(t, dir+"/locked", "echo no", 0o644)
	writeScript(t, dir+"/echo", "#!/bin/sh\necho not the builtin", 0o755)
	writeScript(t, dir+"/functions", "tool() { echo sourced; }", 0o644)
	r := newRunner(t, Config{})
	for _, c := range []struct {
		command, env, taskEnv string
		code                  int
		output                string
	}{
		{command: "tool", output: "tool a"},
		{command: "./tool", output: "tool a"},
		{command: "bare", output: "bare a"},
		{command: "echo is", output: "is a"},
		{command: "tool", env: "PATH=.:" + other, output: "tool a"},
		{command: "tool", taskEnv: "PATH=" + other, output: "other"},
		{command: "tool", env: "BASH_FUNC_tool%%=() { echo function $1\n}", output: "function a"},
		{command: "tool", env: "BASH_ENV=" + dir + "/functions", output: "sourced"},
		{command: "absent", code: 127, output: "absent: command not found"},
		{command: "./absent", code: 127, output: "./absent: No such file"},
		{command: "./locked", code: 126, output: "Permission denied"},
	} {
		program, err := r.Prepare(parse(t, c.command), []string{"PATH=" + dir, c.env}, dir)
		must(t, err)
		task := with("a")
		task.Env = strings.Fields(c.taskEnv)
		if got := run(t, program, task); got.Code != c.code || !strings.Contains(got.stdout+got.stderr, c.output) {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestPlainWordsStartNoShell(t *testing.T) {
	dir := t.TempDir()
	writeScript(t, dir+"/bash", "#!/bin/sh\necho shell", 0o755)
	r := newRunner(t, Config{})
	for command, want := range map[string]string{"basename": "a\n", "basename {} | cat": "a\n", "basename {} || cat": "shell\n"} {
		if got := run(t, prepare(t, r, command, "PATH="+dir+":"+systemPath), with("a")); got.stdout != want {
			t.Errorf("%s: got %+v", command, got)
		}
	}
}

func TestChosenShell(t *testing.T) {
	r := newRunner(t, Config{})
	for shell, want := range map[string]string{"sh": "sh a b", "/bin/sh": "sh a b", "nosuchsh": "nosuchsh is in PATH", "./no": "./no is not"} {
		cmd, err := template.Parse([]string{"echo $0"}, template.Syntax{Shell: shell})
		must(t, err)
		program, err := r.Prepare(cmd, os.Environ(), "")
		got := fmt.Sprint(err)
		if err == nil {
			got = run(t, program, with("a b")).stdout
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", shell, got, want)
		}
	}
}

func TestTaskOverridesEnvironmentAndFolder(t *testing.T) {
	dir := t.TempDir()
	program, err := newRunner(t, Config{}).Prepare(parse(t, "/usr/bin/env"), []string{"A=0", "B=1", "A=1", "MUSTER_GUARD=outer"}, "/")
	must(t, err)
	got := run(t, program, Task{Env: []string{"B=2", "C=1", "C=2"}, Dir: dir}).stdout
	if want := "A=1\nB=2\nPWD=" + dir + "\nC=2\nMUSTER_GUARD="; !strings.HasPrefix(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := run(t, program, Task{}).stdout; !strings.HasPrefix(got, "A=1\nB=1\nPWD=/\nMUSTER_GUARD=") {
		t.Errorf("the next task got %q", got)
	}
}

func TestFailureToStartIsExplained(t *testing.T) {
	r := newRunner(t, Config{})
	r.capacity = 1 // a failure must give its slot back
	missing := filepath.Join(t.TempDir(), "missing")
	for _, command := range []string{"basename", "echo"} {
		for want, task := range map[string]Task{
			missing + `": no such file`:   {Dir: missing},
			`/dev/null": not a directory`: {Dir: os.DevNull},
			"too long":                    with(strings.Repeat("x", 4<<20)),
			"value":                       with("\x00"),
			"environment contains a NUL":  {Env: []string{"A=\x00"}},
		} {
			_, err := prepare(t, r, command).Start(task)
			if err == nil || !strings.Contains(err.Error(), want) || errors.Is(err, shortage.ErrBusy) {
				t.Errorf("%s: got %v, want %q", command, err, want)
			}
		}
	}
}

func TestWrittenExecutableIsNeverBusy(t *testing.T) {
	program, dir := prepare(t, newRunner(t, Config{}), "/usr/bin/true"), t.TempDir()
	var done atomic.Bool
	var forking sync.WaitGroup
	defer forking.Wait()
	defer done.Store(true)
	for range 3 {
		forking.Go(func() {
			for !done.Load() {
				if p, err := program.Start(Task{}); err == nil {
					p.Wait()
				}
			}
		})
	}
	for i := range 100 {
		path := filepath.Join(dir, fmt.Sprint(i))
		writeScript(t, path, "#!/bin/sh\n", 0o755)
		child, err := os.StartProcess(path, []string{path}, &os.ProcAttr{})
		must(t, err)
		_, err = child.Wait()
		must(t, err)
	}
}
