package runner

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// escapes are commands whose process %s leaves the task's group.
var escapes = map[string]string{
	"under timeout":                "timeout 1000 %s; :",
	"in a session":                 "setsid %s; :",
	"with no environment":          "env -i setsid %s; :",
	"orphaned":                     "(setsid %s &); sleep 1000; :",
	"orphaned with no environment": `setsid sh -c '(env -i "$@" &); sleep 1000' sh %s; :`,
}

// sleeper prints its id and sleeps, after a line of shell.
func sleeper(setup string) string {
	return "sh -c '" + setup + "; echo $$; while :; do sleep 0.05; done'"
}

func TestStopAndKillReachProcessesThatLeftTheGroup(t *testing.T) {
	need(t, "timeout", "10", "setsid", "true")
	eachWayOfWaiting(t, Config{Grace: 100 * time.Millisecond}, func(t *testing.T, r *Runner) {
		_, bystander, _ := runInBackground(t, prepare(t, r, fmt.Sprintf(escapes["orphaned"], sleeper(":"))), Task{})
		for name, command := range escapes {
			for _, end := range []func(*Process){(*Process).Stop, (*Process).Kill} {
				p, pids, wait := runInBackground(t, prepare(t, r, fmt.Sprintf(command, sleeper(`trap "" TERM`))), Task{})
				end(p)
				if got := wait(); got.Cause != Stopped {
					t.Errorf("%s: got %+v", name, got)
				}
				awaitDeath(t, pids...)
			}
		}
		if !alive(bystander[0]) {
			t.Error("another task's process has ended")
		}
	})
}

func TestProcessThatLeftTheGroupGetsTheGrace(t *testing.T) {
	eachWayOfWaiting(t, Config{Grace: time.Minute}, func(t *testing.T, r *Runner) {
		command := fmt.Sprintf(escapes["in a session"], sleeper(`trap "sleep 0.2; echo tidied; exit" TERM`))
		p, _, wait := runInBackground(t, prepare(t, r, command), Task{})
		p.Stop()
		if got := wait(); !strings.HasSuffix(got.stdout, "tidied\n") {
			t.Errorf("got %+v", got)
		}
	})
}

func TestDaemonSurvivesANormalEndWhichCostsNoScan(t *testing.T) {
	t.Parallel()
	r := newRunner(t, Config{})
	got := run(t, prepare(t, r, `read -r id < <(setsid sh -c 'echo $$; exec sleep 1000' 2>&- &); echo $id; :`), Task{})
	r.Close()
	daemon := numbers(t, got.stdout)[0]
	if !alive(daemon) {
		t.Fatalf("the daemon has ended: %+v", got)
	}
	must(t, syscall.Kill(daemon, syscall.SIGKILL))
	r = newRunner(t, Config{})
	if run(t, prepare(t, r, "sleep 0.05"), Task{Timeout: time.Hour}); r.scanner.table != nil {
		t.Error("a task that ended by itself caused a scan")
	}
}

func TestGuardianReachesProcessesThatLeftTheGroup(t *testing.T) {
	if inHost() {
		r := newRunner(t, Config{Grace: 100 * time.Millisecond})
		ids := []any{"ids"}
		for _, command := range escapes {
			_, pids, _ := runInBackground(t, prepare(t, r, fmt.Sprintf(command, sleeper(`trap "" TERM`))), Task{})
			ids = append(ids, pids[0])
		}
		fmt.Println(ids...)
		must(t, syscall.Kill(os.Getpid(), syscall.SIGKILL))
	}
	t.Parallel()
	awaitDeath(t, startHost(t, host(t, ""))...)
}

func TestMemoryLimitCoversProcessesThatLeftTheGroup(t *testing.T) {
	t.Parallel()
	task := Task{MemoryLimit: 24 << 20, Timeout: time.Minute}
	const command = "timeout 1000 dd if=/dev/zero bs=32M count=1 | sleep 1000"
	if got := run(t, prepare(t, newRunner(t, Config{}), command), task); got.Cause != OutOfMemory {
		t.Errorf("got %+v", got)
	}
}

func TestPagesOfAMappedFileDoNotCount(t *testing.T) {
	const size = 96 << 20
	if inHost() {
		file, err := os.Open(os.Getenv("MAPPED"))
		must(t, err)
		_, err = unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED|unix.MAP_POPULATE)
		must(t, err)
		fmt.Println(os.Getpid())
		time.Sleep(time.Hour)
	}
	t.Parallel()
	var disk unix.Statfs_t
	path := filepath.Join(t.TempDir(), "database")
	if must(t, unix.Statfs(filepath.Dir(path), &disk)); disk.Type == unix.TMPFS_MAGIC {
		t.Skip("the temporary folder is in memory, where files cannot be reclaimed")
	}
	must(t, os.WriteFile(path, nil, 0o600))
	must(t, os.Truncate(path, size))
	r := newRunner(t, Config{})
	program := prepare(t, r, fmt.Sprintf("'%s' -test.run=^%s$", os.Args[0], t.Name()), hostVariable+"=1", "MAPPED="+path)
	p, _, wait := runInBackground(t, program, Task{MemoryLimit: size * 3 / 4})
	for range 2 { // the first sample has been acted on by the time of the second
		since := time.Now()
		eventually(t, "it is sampled", func() bool {
			r.scanner.mu.Lock()
			defer r.scanner.mu.Unlock()
			return r.scanner.began.After(since) || !alive(p.children[0].pid)
		})
	}
	p.Kill()
	if got := wait(); got.Cause != Stopped || got.PeakMemory > size*3/4 {
		t.Errorf("got %+v", got)
	}
}

func TestTasksOfANiceProcessStayInItsSession(t *testing.T) {
	if !inHost() {
		t.Parallel()
		need(t, "grep", "-q", "1", "/proc/sys/kernel/sched_autogroup_enabled")
		passes(t, onTerminal(t, host(t, `set -- nice "$@"`)))
		return
	}
	r := newRunner(t, Config{})
	const session = "cut -d' ' -f6 /proc/self/stat"
	for command, want := range map[string]string{
		session:                              fmt.Sprintln(os.Getpid()),
		"cat":                                "input",
		"cat /dev/tty 2>&1 | cut -c1-13":     "cat: /dev/tty\n",
		"[ -e /dev/fd/3 ] || echo closed; :": "closed\n",
	} {
		task := Task{Stdin: strings.NewReader("input"), Timeout: 20 * time.Second}
		if got := run(t, prepare(t, r, command), task); got.stdout != want {
			t.Errorf("%s: got %+v, want %q", command, got, want)
		}
	}
	if got := run(t, prepare(t, r, "f", "BASH_FUNC_f%%=() { "+session+"; }"), Task{}); got.stdout != fmt.Sprintln(os.Getpid()) {
		t.Errorf("an exported function: %+v", got)
	}
	if got := run(t, prepare(t, r, "./missing"), Task{}); got.Code != 127 {
		t.Errorf("a missing program: %+v", got)
	}
}
