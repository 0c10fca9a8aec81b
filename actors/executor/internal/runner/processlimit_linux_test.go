package runner

import (
	"errors"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// underProcessLimit runs a test in a host whose user can start only so many more processes.
func underProcessLimit(t *testing.T, free int, test func(*Runner)) {
	t.Helper()
	// The limit counts all of a user's processes, so the host needs a user of its own.
	if !inHost() {
		t.Parallel()
		if os.Geteuid() != 0 {
			t.Skip("only root can become another user")
		}
		passes(t, host(t, "export GOMAXPROCS=2; cd /"))
		return
	}
	const limit = 64
	user := 20000 + os.Getpid()%40000
	must(t, unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: limit, Max: limit}))
	must(t, syscall.Setresuid(user, user, 0))
	defer func() { must(t, syscall.Setresuid(0, 0, 0)) }()
	r := newRunner(t, Config{})
	var hoard []*exec.Cmd
	release := func(count int) {
		for _, ended := range hoard[:count] {
			must(t, ended.Wait())
		}
		hoard = hoard[count:]
	}
	defer func() { release(len(hoard)) }()
	for {
		filler := exec.Command("true") // it keeps its place until it is waited for
		err := filler.Start()
		if errors.Is(err, syscall.EAGAIN) {
			break
		}
		must(t, err)
		if hoard = append(hoard, filler); len(hoard) > limit {
			t.Fatal("the limit has no effect")
		}
	}
	if room := len(hoard); r.MaxProcesses()*(processesPerTask-1) > room { // the number of threads varies a little
		t.Errorf("%d tasks are allowed, with room for %d processes", r.MaxProcesses(), room)
	}
	release(free)
	test(r)
}

func TestEndedProgramsMakeRoomForTheRestOfTheirPipeline(t *testing.T) {
	underProcessLimit(t, 4, func(r *Runner) {
		p := start(t, prepare(t, r, "seq {}"+strings.Repeat(" | cat", 7)), with("2"))
		if got := finish(p); got.stdout != "1\n2\n" || got.Code != 0 || p.sequence == nil {
			t.Errorf("got %+v", got)
		}
	})
}

func TestHostOutlivesTasksThatUseUpTheProcessLimit(t *testing.T) {
	underProcessLimit(t, 0, func(*Runner) {
		const threads = 12
		// Each waits on a thread until all have one. Go would end the host for one that it cannot start.
		var pipe [2]int
		must(t, syscall.Pipe2(pipe[:], syscall.O_CLOEXEC))
		var begun, ended sync.WaitGroup
		begun.Add(threads)
		for range threads {
			ended.Go(func() {
				begun.Done()
				_, _ = syscall.Read(pipe[0], make([]byte, 1))
			})
		}
		begun.Wait()
		closeDescriptor(&pipe[1])
		ended.Wait()
	})
}
