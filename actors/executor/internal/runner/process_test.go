package runner

import (
	"errors"
	"os"
	"runtime"
	"runtime/pprof"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// family prints the ids of a shell and two children, then waits.
const family = "sleep 1000 | sleep 1000 & a=$!; sleep 1000 & echo $$ $a $!; wait; :"

func TestStopEndsTheWholeGroup(t *testing.T) {
	eachWayOfWaiting(t, Config{Grace: time.Hour}, func(t *testing.T, r *Runner) {
		for signal, end := range map[string]func(*Process){"SIGTERM": (*Process).Stop, "SIGKILL": (*Process).Kill} {
			p, pids, wait := runInBackground(t, prepare(t, r, family), Task{})
			end(p)
			if got := wait(); got.Cause != Stopped || got.Signal != signal {
				t.Errorf("got %+v, want %s", got, signal)
			}
			awaitDeath(t, pids...)
		}
	})
}

func TestTaskThatIgnoresTermIsKilledAfterTheGrace(t *testing.T) {
	const grace = 100 * time.Millisecond
	eachWayOfWaiting(t, Config{Grace: grace}, func(t *testing.T, r *Runner) {
		p, pids, wait := runInBackground(t, prepare(t, r, "trap '' TERM; "+family), Task{})
		p.Stop()
		if got := wait(); got.Cause != Stopped || got.Signal != "SIGKILL" || got.Duration < grace {
			t.Errorf("got %+v", got)
		}
		awaitDeath(t, pids...)
	})
}

func TestChildGetsTheGraceAfterItsParentHasDied(t *testing.T) {
	eachWayOfWaiting(t, Config{Grace: time.Minute}, func(t *testing.T, r *Runner) {
		const command = `(trap 'sleep 0.7; echo tidied; exit' TERM; echo $$; while :; do sleep 0.01; done) & wait; :`
		p, _, wait := runInBackground(t, prepare(t, r, command), Task{})
		p.Stop()
		if got := wait(); !strings.HasSuffix(got.stdout, "tidied\n") {
			t.Errorf("got %+v", got)
		}
	})
}

func TestStoppedTaskIsNoSuccessEvenIfItExitsCleanly(t *testing.T) {
	eachWayOfWaiting(t, Config{Grace: time.Minute}, func(t *testing.T, r *Runner) {
		p, _, wait := runInBackground(t, prepare(t, r, "trap 'exit 0' TERM; echo $$; while :; do kill -STOP $$; done; :"), Task{})
		eventually(t, "it has acted on TERM", func() bool {
			p.Stop()
			p.mu.Lock()
			defer p.mu.Unlock()
			return !p.signal(syscall.SIGCONT)
		})
		if got := wait(); got.Cause != Stopped || got.Code == 0 || got.Signal != "" {
			t.Errorf("got %+v", got)
		}
	})
}

func TestTimeout(t *testing.T) {
	eachWayOfWaiting(t, Config{}, func(t *testing.T, r *Runner) {
		for _, timeout := range []time.Duration{time.Millisecond, 100 * time.Millisecond} {
			got := run(t, prepare(t, r, "sleep 1000"), Task{Timeout: timeout})
			if got.Cause != TimedOut || got.Code != 143 || got.Duration < timeout {
				t.Errorf("got %+v", got)
			}
		}
		if got := run(t, prepare(t, r, "true"), Task{Timeout: time.Hour}); got.Cause != Exited {
			t.Errorf("got %+v", got)
		}
	})
}

func TestTaskEndsWithItsMainProcess(t *testing.T) {
	eachWayOfWaiting(t, Config{}, func(t *testing.T, r *Runner) {
		got := run(t, prepare(t, r, "sleep 1000 & echo $!; (sleep 0.01; echo late >&2) & :"), Task{})
		if got.Cause != Exited || got.Code != 0 || got.stderr != "late\n" {
			t.Errorf("got %+v", got)
		}
		awaitDeath(t, numbers(t, got.stdout)...)
	})
}

func TestProcessThatLeftTheGroupDoesNotHoldTheTask(t *testing.T) {
	need(t, "bash", "-c", ":")
	eachWayOfWaiting(t, Config{}, func(t *testing.T, r *Runner) {
		got := run(t, prepare(t, r, "set -m; sleep 1000 & echo $!; sleep 0.05; :"), Task{})
		must(t, syscall.Kill(numbers(t, got.stdout)[0], syscall.SIGKILL))
	})
}

func TestStopAndKillAreSafeAtAnyMoment(t *testing.T) {
	eachWayOfWaiting(t, Config{}, func(t *testing.T, r *Runner) {
		program := prepare(t, r, "/usr/bin/true")
		for i := range 100 {
			p := start(t, program, Task{})
			var ending sync.WaitGroup
			ending.Go(func() { time.Sleep(time.Duration(i) * 20 * time.Microsecond); p.Stop(); p.Kill() })
			if exit := p.Wait(); (exit.Code == 0) != (exit.Cause == Exited) {
				t.Fatalf("got %+v", exit)
			}
			bystander := start(t, program, Task{}) // it reuses the descriptors' numbers
			ending.Wait()
			p.Kill()
			if exit := bystander.Wait(); exit.Code != 0 {
				t.Fatalf("the next task got %+v", exit)
			}
		}
	})
}

func TestCloseKillsTasksAndRefusesNewOnes(t *testing.T) {
	eachWayOfWaiting(t, Config{}, func(t *testing.T, r *Runner) {
		program := prepare(t, r, family)
		_, pids, wait := runInBackground(t, program, Task{})
		r.Close()
		if got := wait(); got.Cause != Stopped {
			t.Errorf("got %+v", got)
		}
		awaitDeath(t, pids...)
		if _, err := program.Start(Task{}); !errors.Is(err, ErrClosed) {
			t.Errorf("got %v", err)
		}
	})
}

func TestTaskOutlivesTheThreadThatStartedIt(t *testing.T) {
	program := prepare(t, newRunner(t, Config{}), "sleep 0.1")
	for range 3 {
		started := make(chan *Process)
		go func() {
			runtime.LockOSThread() // the thread ends with this goroutine
			p, _ := program.Start(Task{})
			started <- p
		}()
		if exit := (<-started).Wait(); exit.Code != 0 {
			t.Fatalf("got %+v", exit)
		}
	}
}

func openDescriptors(t *testing.T) int {
	t.Helper()
	folder, err := os.Open("/dev/fd")
	must(t, err)
	defer folder.Close()
	names, err := folder.Readdirnames(0)
	must(t, err)
	return len(names)
}

func TestManySleepingTasksNeedFewThreadsAndLeakNothing(t *testing.T) {
	r := newRunner(t, Config{})
	if !r.pidfds {
		t.Skip("each task needs a thread on this system")
	}
	program := prepare(t, r, "sleep 1000")
	run(t, program, Task{Timeout: time.Millisecond}) // by now the guardian has its descriptors
	descriptors, threads := openDescriptors(t), pprof.Lookup("threadcreate").Count()
	tasks := make([]*Process, min(600, r.MaxProcesses()))
	var waiting sync.WaitGroup
	for i := range tasks {
		tasks[i] = start(t, program, Task{})
		waiting.Go(func() {
			if exit := tasks[i].Wait(); exit.Cause != Stopped {
				t.Errorf("got %+v", exit)
			}
		})
	}
	if more := pprof.Lookup("threadcreate").Count() - threads; more > len(tasks)/3 {
		t.Errorf("%d tasks took %d threads", len(tasks), more)
	}
	for _, p := range tasks {
		p.Stop()
	}
	waiting.Wait()
	if left := openDescriptors(t); left > descriptors {
		t.Errorf("%d descriptors are open, and %d were before", left, descriptors)
	}
}

// hog holds this many mebibytes in a buffer until it is killed.
const hog = "dd if=/dev/zero bs=$(({} << 20)) count=1 2>/dev/null | sleep 1000"

func TestMemoryLimitCoversTheWholeGroup(t *testing.T) {
	t.Parallel()
	task := with("40")
	task.MemoryLimit = 64 << 20
	r := newRunner(t, Config{})
	if got := run(t, prepare(t, r, hog+" & "+hog), task); got.Cause != OutOfMemory || got.PeakMemory <= task.MemoryLimit {
		t.Errorf("two processes: %+v", got)
	}
	task.Timeout = 4 * sampleInterval
	if got := run(t, prepare(t, r, hog), task); got.Cause != TimedOut {
		t.Errorf("one process: %+v", got)
	}
}

func TestPeakMemoryIsTheTasksOwn(t *testing.T) {
	ballast := []byte(strings.Repeat("x", 48<<20))
	program := prepare(t, newRunner(t, Config{}), "dd if=/dev/zero of=/dev/null count=1 bs={}")
	if got := run(t, program, with("1")).PeakMemory; got > 16<<20 {
		t.Errorf("a small task is said to have used %d bytes", got)
	}
	if got := run(t, program, with("300000000")).PeakMemory; got < 290e6 || got > 330e6 {
		t.Errorf("a task of 300 MB is said to have used %d bytes", got)
	}
	runtime.KeepAlive(ballast)
}
