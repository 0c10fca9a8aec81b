package runner

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/muster/muster/actors/internal/template"
)

// tools are scripts for sequences to run. hold prints its process id to the task's own output, which it finds as stderr.
var tools = map[string]string{
	"hold":     "echo $$ >&2; exec sleep 1000",
	"stubborn": "trap '' TERM; echo $$ >&2; exec env -i sleep 1000",
	"tidy":     "trap 'exit 0' TERM; sleep 1000 & echo $$ >&2; wait",
	"leave":    "sleep 1000 >/dev/null & echo $! >&2",
	"parent":   "echo $PPID",
	"spin":     "i=0; while [ $i -lt 30000 ]; do i=$((i + 1)); done; times >&2",
	"crash":    "kill -USR2 $$",
}

func prepareWithTools(t *testing.T, r *Runner, command string, env ...string) (program *Program, dir string) {
	t.Helper()
	need(t, "bash", "-c", ":")
	bin, dir := t.TempDir(), t.TempDir()
	for name, script := range tools {
		writeScript(t, bin+"/"+name, "#!/bin/sh\n"+script, 0o755)
	}
	cmd, err := template.Parse([]string{command}, template.Syntax{NoAppend: true})
	must(t, err)
	program, err = r.Prepare(cmd, append([]string{"PATH=" + bin + ":" + systemPath}, env...), dir)
	must(t, err)
	return program, dir
}

// holdSequence starts a task that must need no shell, and returns once so many of its tools have printed their ids.
func holdSequence(t *testing.T, program *Program, count int) (p *Process, pids []int, wait func() result) {
	t.Helper()
	if p = start(t, program, Task{}); p.sequence == nil {
		t.Fatal("it runs in a shell")
	}
	done := make(chan result, 1)
	go func() { done <- finish(p) }()
	eventually(t, "the tools have started", func() bool { return strings.Count(text(p.Stderr()), "\n") == count })
	return p, numbers(t, text(p.Stderr())), func() result { return <-done }
}

func TestWhatGoesToBashBeforeAnythingStarts(t *testing.T) {
	t.Parallel()
	r := newRunner(t, Config{})
	for _, c := range []struct {
		command, env string
		inShell      bool
	}{
		{command: "parent 2>/dev/null | cat && echo > f"},
		{command: "parent < /dev/null 2>>f", env: "BASH_ENV="},
		{command: "parent && echo > /dev/stderr", inShell: true},
		{command: "parent && cat < /proc/self/stat > f", inShell: true},
		{command: "parent && echo > /dev/zero", inShell: true},
		{command: "parent && echo > .", inShell: true},
		{command: "parent && cd /", inShell: true},
		{command: "parent && absent", inShell: true},
		{command: "parent && setsid true", inShell: true},
		{command: "parent && echo -e 'a\\tb' > f", inShell: true},
		{command: "parent && echo > f " + strings.Repeat("x", maxEcho), inShell: true},
		{command: "parent" + strings.Repeat(" | cat", 8), inShell: true},
		{command: "parent | cat", env: "BASH_ENV=/dev/null", inShell: true},
		{command: "parent | cat", env: "SHELLOPTS=noclobber", inShell: true},
		{command: "parent | cat", env: "BASHOPTS=lastpipe", inShell: true},
		{command: "parent && echo", env: "BASH_FUNC_echo%%=() { :\n}", inShell: true},
	} {
		program, _ := prepareWithTools(t, r, c.command, c.env)
		got := run(t, program, Task{})
		if inShell := numbers(t, got.stdout)[0] != os.Getpid(); inShell != c.inShell {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestLaterCommandsSeeWhatEarlierOnesHaveDone(t *testing.T) {
	eachWayOfWaiting(t, Config{}, func(t *testing.T, r *Runner) {
		for command, want := range map[string]string{
			"mkfifo p && echo through > p | cat < p":                                   "through\n",
			"ln -s /dev/stdout l && echo linked > l":                                   "linked\n",
			"ln -s /proc/self/comm l && cat < l":                                       "cat\n",
			"ln -s /proc/self/cwd l && echo here > l/f && cat f":                       "here\n",
			"mv {} {}.moved && echo moved > f && cat f && mv {}.moved {}":              "moved\n",
			"echo a > {}/f && mv {} {}.old && mkdir {} && echo b > {}/f && cat f {}/f": "a\nb\n",
			"sleep 0.03 && seq 2 && echo 3 && seq 4 5 && echo 6":                       "1\n2\n3\n4\n5\n6\n",
			"seq 100000 | tr 0-9 a-j | wc -l && yes | head -n 1 && cat && echo .":      "100000\ny\n.\n",
		} {
			program, dir := prepareWithTools(t, r, command)
			p := start(t, program, with(dir))
			if got := finish(p); got.stdout != want || got.Code != 0 || p.sequence == nil {
				t.Errorf("%s: got %+v, want %q", command, got, want)
			}
		}
	})
}

func TestStopEndsEveryProgramAndStartsNoMore(t *testing.T) {
	eachWayOfWaiting(t, Config{Grace: 200 * time.Millisecond}, func(t *testing.T, r *Runner) {
		for command, count := range map[string]int{"leave && hold | stubborn | tidy && echo > next": 4, "tidy && echo > next": 1} {
			program, dir := prepareWithTools(t, r, command)
			p, pids, wait := holdSequence(t, program, count)
			p.Stop()
			if got := wait(); got.Cause != Stopped || got.Signal != "SIGTERM" {
				t.Errorf("%s: got %+v", command, got)
			}
			awaitDeath(t, pids...)
			if _, err := os.Stat(dir + "/next"); err == nil {
				t.Errorf("%s went on after it was stopped", command)
			}
		}
	})
}

func TestSequenceIsTimedOutLimitedAndMeasuredAsAWhole(t *testing.T) {
	eachWayOfWaiting(t, Config{}, func(t *testing.T, r *Runner) {
		runTools := func(command string, task Task) result {
			program, _ := prepareWithTools(t, r, command)
			return run(t, program, task)
		}
		if got := runTools("sleep 1000 | echo last", Task{Timeout: 50 * time.Millisecond}); got.Cause != TimedOut || got.stdout != "last\n" {
			t.Errorf("timeout: %+v", got)
		}
		const holder = "dd if=/dev/zero bs=30M count=1 | sleep 1000"
		if got := runTools("echo && "+holder+" | "+holder, Task{MemoryLimit: 50 << 20}); got.Cause != OutOfMemory {
			t.Errorf("memory: %+v", got)
		}
		if got := runTools("echo 12345 && hold", Task{OutputLimit: 3}); got.Cause != OutputOverLimit || got.stdout != "123" {
			t.Errorf("output: %+v", got)
		}
		if got := runTools("crash > f", Task{}); got.Code != 128+int(syscall.SIGUSR2) || got.stderr != "crash: User defined signal 2\n" {
			t.Errorf("signal: %+v", got)
		}
		got := runTools("spin | spin && spin && leave 2>&1", Task{})
		var reported time.Duration
		for _, field := range strings.Fields(got.stderr) {
			spent, err := time.ParseDuration(field)
			must(t, err)
			reported += spent
		}
		if reported == 0 || got.CPUTime < reported {
			t.Errorf("its programs report %v: %+v", reported, got)
		}
		awaitDeath(t, numbers(t, got.stdout)...)
	})
}

func TestSequenceDiesWithItsHost(t *testing.T) {
	if inHost() {
		program, _ := prepareWithTools(t, newRunner(t, Config{Grace: 200 * time.Millisecond}), "leave && stubborn | stubborn | hold")
		_, pids, wait := holdSequence(t, program, 4)
		fmt.Println("ids", strings.Trim(fmt.Sprint(pids), "[]"))
		wait()
		return
	}
	t.Parallel()
	cmd := onTerminal(t, host(t, "export TMPDIR="+t.TempDir()))
	pids := startHost(t, cmd)
	must(t, cmd.Process.Kill())
	awaitDeath(t, pids...)
}

func TestSequencesBeyondTheSpareDescriptorsUseTheShell(t *testing.T) {
	t.Parallel()
	r := newRunner(t, Config{})
	const spare = sequenceDescriptors + 2
	r.spare.Store(spare)
	holding, _ := prepareWithTools(t, r, "hold | hold")
	p, _, wait := holdSequence(t, holding, 2)
	program, _ := prepareWithTools(t, r, "parent | cat")
	if got := run(t, program, Task{}); numbers(t, got.stdout)[0] == os.Getpid() {
		t.Errorf("got %+v", got)
	}
	p.Kill()
	if wait(); r.spare.Load() != spare {
		t.Errorf("%d descriptors are spare afterwards", r.spare.Load())
	}
}

func TestSequenceWaitsForDescriptorsAndLeaksNone(t *testing.T) {
	if !inHost() {
		t.Parallel()
		passes(t, host(t, "ulimit -n 200"))
		return
	}
	program, _ := prepareWithTools(t, newRunner(t, Config{}), "echo once >> log && sleep 0.01 && cat < log | cat | cat")
	countOpen := func() int {
		open, err := os.ReadDir("/proc/self/fd")
		must(t, err)
		return len(open)
	}
	run(t, program, Task{})
	before := countOpen()
	p := start(t, program, Task{})
	var hoard []*os.File
	for file, err := os.Open(os.DevNull); err == nil; file, err = os.Open(os.DevNull) {
		hoard = append(hoard, file)
	}
	var freeing sync.WaitGroup
	freeing.Go(func() {
		for _, file := range hoard { // slowly, so that each step of starting runs short in its turn
			time.Sleep(5 * time.Millisecond)
			_ = file.Close()
		}
	})
	got := finish(p)
	if freeing.Wait(); got.Code != 0 || got.stdout != "once\nonce\n" || countOpen() > before {
		t.Errorf("got %+v, with %d files open instead of %d", got, countOpen(), before)
	}
}

// It runs alone, since other tests fork behind the runner's back.
func TestFileWrittenByOneStepCanBeRunByTheNext(t *testing.T) {
	program, dir := prepareWithTools(t, newRunner(t, Config{}), "echo '#!/bin/sh' > {} && ./{}")
	var tasks sync.WaitGroup
	for slot := range 4 {
		name := strconv.Itoa(slot)
		writeScript(t, dir+"/"+name, "", 0o755)
		tasks.Go(func() {
			for range 50 {
				if got := run(t, program, with(name)); got.Code != 0 {
					t.Errorf("got %+v", got)
				}
			}
		})
	}
	tasks.Wait()
}

func TestTaskThatRedirectsToAHungDiskStillTimesOut(t *testing.T) {
	if !inHost() {
		t.Parallel()
		if _, err := os.Stat("/dev/fuse"); err != nil {
			t.Skip(err)
		}
		need(t, "unshare", "-Urm", "sh", "-c", ": <>/dev/fuse")
		passes(t, host(t, `set -- unshare -Urm "$@"`))
		return
	}
	disk := t.TempDir()
	server, err := syscall.Open("/dev/fuse", syscall.O_RDWR|syscall.O_CLOEXEC, 0) // it never answers
	must(t, err)
	must(t, syscall.Mount("hung", disk, "fuse", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", server)))
	defer func() { must(t, syscall.Unmount(disk, syscall.MNT_DETACH)) }()
	r := newRunner(t, Config{})
	defer closeDescriptor(&server)
	for _, command := range []string{"echo > {}/f", "ln -s {} late && cat < late/f"} {
		program, _ := prepareWithTools(t, r, command)
		task := with(disk)
		task.Timeout = 300 * time.Millisecond
		if got := run(t, program, task); got.Cause != TimedOut {
			t.Errorf("%s: got %+v", command, got)
		}
	}
}
