package runner

import (
	"errors"
	"slices"
	"sync"
	"syscall"
	"time"
)

// forkPatience bounds the wait for another task's fork, which may hang on a disk.
const forkPatience = time.Second

// forks lists the forks that are under way. Until its exec, each holds a copy of every file that this process had
// open, and a file that is open for writing cannot be run. So in `cat a > b && chmod +x b && ./b`, the
// later steps wait for the forks that may hold b.
type forks struct {
	mu      sync.Mutex
	running []fork
}

// forking has the forks of all Runners, since they share this process's files.
var forking forks

// fork is closed when the fork has ended.
type fork chan struct{}

func (f *forks) begin() fork {
	done := make(fork)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.running = append(f.running, done)
	return done
}

func (f *forks) end(done fork) {
	close(done)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.running = slices.DeleteFunc(f.running, func(other fork) bool { return other == done })
}

func (f *forks) underWay() []fork {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.running)
}

func awaitForks(all []fork) {
	if len(all) == 0 {
		return
	}
	patience := time.NewTimer(forkPatience)
	defer patience.Stop()
	for _, done := range all {
		select {
		case <-done:
		case <-patience.C:
			return
		}
	}
}

// spawnOnceFree tries again while the program is busy, since the kernel lets go of a fork's files a moment after
// it has reported the exec.
func (p *Process) spawnOnceFree(s setting, path string, words []string) (*child, error) {
	c, err := p.spawn(s, path, words)
	for began := time.Now(); errors.Is(err, syscall.ETXTBSY) && time.Since(began) < forkPatience && p.interruption() == 0; {
		time.Sleep(probeInterval)
		c, err = p.spawn(s, path, words)
	}
	return c, err
}
