package runner

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/actors/internal/shortage"
)

// These tests run a Runner in a process of its own, the host, whose circumstances they control.
// The host is this binary, running the same test again.
const hostVariable = "RUNNER_TEST_HOST"

func inHost() bool { return os.Getenv(hostVariable) != "" }

// host returns a command that runs the test again after a line of shell.
func host(t *testing.T, setup string) *exec.Cmd {
	t.Helper()
	self, err := os.Executable()
	must(t, err)
	name, _, _ := strings.Cut(t.Name(), "/")
	cmd := exec.Command("sh", "-c", setup+"\n"+`exec "$@"`, "sh", self, "-test.run=^"+name+"$", "-test.v")
	cmd.Env = append(os.Environ(), hostVariable+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd
}

func passes(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(out), "--- PASS") {
		t.Fatalf("%v\n%s", err, out)
	}
}

// startHost returns the numbers that the host prints after "ids".
func startHost(t *testing.T, cmd *exec.Cmd) []int {
	t.Helper()
	out, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Stderr = cmd.Stdout
	must(t, cmd.Start())
	t.Cleanup(func() { _, _ = cmd.Process.Kill(), cmd.Wait() })
	var seen []string
	for lines := bufio.NewScanner(out); lines.Scan(); seen = append(seen, lines.Text()) {
		if ids, found := strings.CutPrefix(lines.Text(), "ids"); found {
			return numbers(t, ids)
		}
	}
	t.Fatalf("the host ended early: %q", seen)
	return nil
}

func childrenOf(parent int) []procfs.ProcStat {
	var children []procfs.ProcStat
	all, _ := procfs.AllProcs()
	for _, process := range all {
		if stat, err := process.Stat(); err == nil && stat.PPID == parent {
			children = append(children, stat)
		}
	}
	return children
}

// guardianOf waits for a guardian other than the old one.
func guardianOf(t *testing.T, parent, old int) (pid int) {
	t.Helper()
	eventually(t, "there is a guardian", func() bool {
		return slices.ContainsFunc(childrenOf(parent), func(child procfs.ProcStat) bool {
			line, _ := os.ReadFile("/proc/" + strconv.Itoa(child.PID) + "/cmdline")
			pid = child.PID
			return pid != old && strings.HasPrefix(string(line), "task-guardian\x00")
		})
	})
	return pid
}

func TestTasksDieWithTheirHost(t *testing.T) {
	if inHost() {
		r := newRunner(t, Config{Grace: 300 * time.Millisecond})
		_, stubborn, wait := runInBackground(t, prepare(t, r, "trap '' TERM; "+family), Task{})
		_, tidy, _ := runInBackground(t, prepare(t, r, `trap ': >"$TIDIED"' TERM; `+family), Task{})
		fmt.Println("ids", strings.Trim(fmt.Sprint(append(stubborn, tidy...)), "[]"))
		wait()
		return
	}
	t.Parallel()
	for name, end := range map[string]func(t *testing.T, host, guardian int) error{
		"kill -9":              func(_ *testing.T, host, _ int) error { return syscall.Kill(host, syscall.SIGKILL) },
		"kill -9 of its group": func(_ *testing.T, host, _ int) error { return syscall.Kill(-host, syscall.SIGKILL) },
		"Ctrl-C":               func(_ *testing.T, host, _ int) error { return syscall.Kill(-host, syscall.SIGINT) },
		"after the guardian was killed": func(t *testing.T, host, guardian int) error {
			must(t, syscall.Kill(guardian, syscall.SIGKILL))
			guardianOf(t, host, guardian)
			return syscall.Kill(host, syscall.SIGKILL)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tidied := filepath.Join(t.TempDir(), "tidied")
			cmd := host(t, "")
			cmd.Env = append(cmd.Env, "TIDIED="+tidied)
			stopIgnoringSignals()
			pids := startHost(t, cmd)
			guardian := guardianOf(t, cmd.Process.Pid, 0)
			for fd := 1; fd <= 2; fd++ {
				if target, err := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", guardian, fd)); target != os.DevNull {
					t.Errorf("the guardian holds %q (%v)", target, err)
				}
			}
			must(t, end(t, cmd.Process.Pid, guardian))
			awaitDeath(t, append(pids, guardian)...)
			if _, err := os.Stat(tidied); err != nil {
				t.Errorf("TERM did not come before KILL: %v", err)
			}
		})
	}
}

func TestTaskThatWasJustStartingDiesWithItsHost(t *testing.T) {
	if inHost() {
		r := newRunner(t, Config{})
		task := exec.Command("sleep", "1000") // forked, but its id is never recorded
		task.Env, task.SysProcAttr = []string{r.guardian.Expect(0, 0)}, &syscall.SysProcAttr{Setpgid: true}
		must(t, task.Start())
		fmt.Println("ids", task.Process.Pid)
		must(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}
	t.Parallel()
	pids := startHost(t, host(t, ""))
	awaitDeath(t, pids...)
}

func TestGuardianStartsAfterTheBinaryWasReplaced(t *testing.T) {
	if inHost() {
		must(t, os.Remove(os.Args[0]))
		writeScript(t, os.Args[0], "#!/bin/sh\n", 0o755)
		_, pids, wait := runInBackground(t, prepare(t, newRunner(t, Config{}), family), Task{})
		fmt.Println("ids", pids[1])
		wait()
		return
	}
	t.Parallel()
	cmd := host(t, `cp "$1" ./copy; shift; set -- "$PWD/copy" "$@"`)
	cmd.Dir = t.TempDir()
	pids := startHost(t, cmd)
	must(t, cmd.Process.Kill())
	awaitDeath(t, pids...)
}

func TestGuardianExitsOnClose(t *testing.T) {
	if !inHost() {
		t.Parallel()
		passes(t, host(t, ""))
		return
	}
	r := newRunner(t, Config{})
	guardianOf(t, os.Getpid(), 0)
	r.Close()
	eventually(t, "no child is left", func() bool { return len(childrenOf(os.Getpid())) == 0 })
}

func TestTasksStartWithDefaultSignalHandling(t *testing.T) {
	if !inHost() {
		t.Parallel()
		passes(t, host(t, "trap '' HUP INT QUIT PIPE TERM USR1 CHLD"))
		return
	}
	got := run(t, prepare(t, newRunner(t, Config{}), "grep -E '^Sig(Ign|Blk)' /proc/self/status"), Task{})
	const jobControl = 1<<(syscall.SIGTSTP-1) | 1<<(syscall.SIGTTIN-1) | 1<<(syscall.SIGTTOU-1)
	var blocked, ignored uint64
	if _, err := fmt.Sscanf(got.stdout, "SigBlk: %x\nSigIgn: %x", &blocked, &ignored); err != nil || uint32(blocked|ignored)&^(jobControl|1<<31) != 0 {
		t.Errorf("%v: %+v", err, got)
	}
	must(t, syscall.Kill(os.Getpid(), syscall.SIGHUP)) // the host itself must still not mind
}

func TestTaskThatReadsTheTerminalGetsAnError(t *testing.T) {
	if inHost() {
		r := newRunner(t, Config{})
		got := run(t, prepare(t, r, "cat /dev/tty"), Task{Timeout: 20 * time.Second})
		if !r.hasTerminal || got.Cause != Exited || got.Code == 0 || !strings.Contains(got.stderr, "/dev/tty") {
			t.Errorf("terminal: %v, %+v", r.hasTerminal, got)
		}
		return
	}
	t.Parallel()
	passes(t, onTerminal(t, host(t, "")))
}

// onTerminal gives a host a terminal.
func onTerminal(t *testing.T, cmd *exec.Cmd) *exec.Cmd {
	t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { _ = master.Close() })
	must(t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(master.Fd()), unix.TIOCGPTN)
	must(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	must(t, err)
	t.Cleanup(func() { _ = terminal.Close() })
	cmd.Stdin, cmd.SysProcAttr.Setctty = terminal, true
	return cmd
}

func TestFirstProcessReapsOrphansAndStealsNoStatus(t *testing.T) {
	if !inHost() {
		t.Parallel()
		need(t, "unshare", "-Urpf", "--mount-proc", "true")
		passes(t, host(t, `set -- unshare -Urpf --mount-proc "$@"`))
		return
	}
	r := newRunner(t, Config{})
	program := prepare(t, r, "(sleep 0.01 &); (setsid true &); exit {}")
	foreign := exec.Command("sh", "-c", "exit 9")
	must(t, foreign.Start())
	late := start(t, program, with("8"))
	eventually(t, "both have ended", func() bool { return !alive(foreign.Process.Pid) && !alive(late.children[0].pid) })
	time.Sleep(5 * reapInterval) // a chance to steal
	if _ = foreign.Wait(); foreign.ProcessState.ExitCode() != 9 || late.Wait().Code != 8 {
		t.Errorf("got %v and %+v", foreign.ProcessState, late.ended)
	}
	var tasks sync.WaitGroup
	for code := 2; code < 40; code++ {
		tasks.Go(func() {
			if got := run(t, program, with(strconv.Itoa(code))); got.Code != code {
				t.Errorf("want %d, got %+v", code, got)
			}
		})
	}
	tasks.Wait()
	eventually(t, "no zombie is left", func() bool { return os.Getpid() == 1 && len(childrenOf(1)) == 0 })
}

func TestOpenFileLimitIsRaisedButNotForTasks(t *testing.T) {
	if !inHost() {
		t.Parallel()
		passes(t, host(t, "ulimit -Sn 100 && ulimit -Hn 1000"))
		return
	}
	r := newRunner(t, Config{})
	if got := run(t, prepare(t, r, "ulimit -n"), Task{}); got.stdout != "100\n" || r.MaxProcesses() <= 100 {
		t.Errorf("%d tasks are allowed, and one got %+v", r.MaxProcesses(), got)
	}
}

func TestTasksAreNotBlamedForTheOpenFileLimit(t *testing.T) {
	if !inHost() {
		t.Parallel()
		passes(t, host(t, "ulimit -n 200"))
		return
	}
	r := newRunner(t, Config{})
	program := prepare(t, r, "head -c 40000 /dev/zero | tee /dev/stderr; sleep 1000")
	var waiting sync.WaitGroup
	var tasks []*Process
	for range r.MaxProcesses() {
		p := start(t, program, Task{})
		tasks = append(tasks, p)
		waiting.Go(func() { p.Wait() })
		eventually(t, "both streams are spooled", func() bool { return p.Stdout().Size()+p.Stderr().Size() == 80000 })
	}
	if _, err := program.Start(Task{}); !errors.Is(err, shortage.ErrBusy) {
		t.Errorf("one task too many: %v", err)
	}
	for _, p := range tasks {
		p.Kill()
	}
	waiting.Wait()

	var hoard []*os.File
	for file, err := os.Open(os.DevNull); err == nil; file, err = os.Open(os.DevNull) {
		hoard = append(hoard, file)
	}
	program = prepare(t, r, "/usr/bin/true")
	for _, file := range hoard { // each step of starting runs short in its turn
		p, err := program.Start(Task{})
		if err == nil {
			if got := finish(p); got.Code != 0 {
				t.Errorf("got %+v", got)
			}
			return
		} else if !errors.Is(err, shortage.ErrBusy) {
			t.Fatal(err)
		}
		must(t, file.Close())
	}
	t.Error("no task ever started")
}

func TestFullDiskIsNoSuccess(t *testing.T) {
	if !inHost() {
		t.Parallel()
		need(t, "unshare", "-Urm", "true")
		cmd := host(t, `set -- unshare -Urm sh -c 'mount -t tmpfs -o size=64k tmpfs "$TMPDIR" && exec "$@"' sh "$@"`)
		cmd.Env = append(cmd.Env, "TMPDIR="+t.TempDir())
		passes(t, cmd)
		return
	}
	p := start(t, prepare(t, newRunner(t, Config{}), "head -c 70000 /dev/zero"), Task{})
	if exit := p.Wait(); exit.Cause != SpoolFailed || exit.Code == 0 || !errors.Is(exit.Err, syscall.ENOSPC) {
		t.Errorf("got %+v", exit)
	}
}
