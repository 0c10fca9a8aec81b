package runner

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/actors/internal/template"
)

func newRunner(t testing.TB, cfg Config) *Runner {
	t.Helper()
	r, err := New(cfg)
	must(t, err)
	t.Cleanup(r.Close)
	return r
}

// eachWayOfWaiting runs a test with pidfds, and again as on macOS or an old kernel.
func eachWayOfWaiting(t *testing.T, cfg Config, test func(*testing.T, *Runner)) {
	t.Helper()
	t.Parallel()
	for name, pidfds := range map[string]bool{"pidfd": true, "thread": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRunner(t, cfg)
			r.pidfds = r.pidfds && pidfds
			test(t, r)
		})
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t testing.TB, command string) *template.Command {
	t.Helper()
	cmd, err := template.Parse([]string{command}, template.Syntax{})
	must(t, err)
	return cmd
}

func prepare(t testing.TB, r *Runner, command string, env ...string) *Program {
	t.Helper()
	program, err := r.Prepare(parse(t, command), append(os.Environ(), env...), "")
	must(t, err)
	return program
}

func start(t testing.TB, program *Program, task Task) *Process {
	t.Helper()
	p, err := program.Start(task)
	must(t, err)
	t.Cleanup(p.Stdout().Close)
	t.Cleanup(p.Stderr().Close)
	return p
}

func with(args ...string) Task { return Task{Values: template.Values{Args: args}} }

type result struct {
	Exit
	stdout, stderr string
}

func finish(p *Process) result {
	exit := p.Wait()
	return result{exit, text(p.Stdout()), text(p.Stderr())}
}

func run(t testing.TB, program *Program, task Task) result {
	t.Helper()
	return finish(start(t, program, task))
}

// runInBackground returns once the task has printed a line of process ids.
func runInBackground(t *testing.T, program *Program, task Task) (p *Process, pids []int, wait func() result) {
	t.Helper()
	p = start(t, program, task)
	done := make(chan result, 1)
	go func() { done <- finish(p) }()
	eventually(t, "the task prints a line", func() bool { return strings.Contains(text(p.Stdout()), "\n") })
	return p, numbers(t, text(p.Stdout())), func() result { return <-done }
}

func text(o *Output) string {
	b, _ := io.ReadAll(io.NewSectionReader(o, 0, o.Size()))
	return string(b)
}

func numbers(t testing.TB, line string) []int {
	t.Helper()
	var all []int
	for _, field := range strings.Fields(line) {
		n, err := strconv.Atoi(field)
		must(t, err)
		all = append(all, n)
	}
	if len(all) == 0 {
		t.Fatal("the line has no numbers")
	}
	return all
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// alive counts a zombie as dead, since the system's reaper may be slow or absent.
func alive(pid int) bool {
	stat, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	return !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) && !bytes.Contains(stat, []byte(") Z "))
}

func awaitDeath(t testing.TB, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		eventually(t, "process "+strconv.Itoa(pid)+" has ended", func() bool { return !alive(pid) })
	}
}

// need skips the test unless the command succeeds, but fails it in CI.
func need(t testing.TB, command ...string) {
	t.Helper()
	if err := exec.Command(command[0], command[1:]...).Run(); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatalf("%v: %v", command, err)
		}
		t.Skipf("%v: %v", command, err)
	}
}
