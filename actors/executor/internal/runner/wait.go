package runner

import (
	"errors"
	"io"
	"runtime"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/actors/executor/internal/proctree"
	"github.com/muster/muster/actors/internal/tuning"
)

const (
	// pollingTime is how long a task may hold a thread before it is left to Go's poller.
	pollingTime = 20 * time.Millisecond
	// maxPolling bounds those threads, and the descriptors that their tasks hold besides the usual.
	maxPolling = 16
	// busyAfter is the number of tasks from which a run is long enough to be worth tuning for.
	busyAfter = 16
	// linger is how long the rest of its groups may outlive a task's programs, as in `tee >(gzip >f)`.
	linger        = 500 * time.Millisecond
	probeInterval = 2 * time.Millisecond
)

// Wait captures output and enforces limits until the task ends. Call it once.
//
// A short task is seen through on the calling thread, which wakes no other. Any other task moves to
// goroutines, so that thousands can wait at once without a thread each.
func (p *Process) Wait() Exit {
	if p.task.Timeout > 0 {
		timeout := time.AfterFunc(p.task.Timeout-time.Since(p.started), func() { p.terminate(TimedOut, p.runner.cfg.Grace) })
		defer timeout.Stop()
	}
	if p.polled {
		p.poll()
	}
	if !p.releaseIfGone() {
		p.waitOnGoroutines()
	}
	p.drain()
	p.stopPolling()
	p.closeDescriptors()

	p.mu.Lock()
	exit := p.exit
	p.mu.Unlock()
	p.measure(&exit)
	p.runner.releaseSlot(p)
	exit.describe(&p.ended)
	exit.Duration = p.ended.at.Sub(p.started)
	return exit
}

func (r *Runner) startPolling() bool {
	if r.starts.Add(1) == busyAfter {
		tuning.SpareProcessors()
	}
	if int(r.polling.Add(1)) > min(maxPolling, 2*runtime.NumCPU(), r.capacity/4+1) {
		r.polling.Add(-1)
		return false
	}
	return true
}

// stopPolling closes this side's copies of the pipes' write ends, unless a sequence needs them. They are
// kept while polling so that a task's exit is one wake-up, not three.
func (p *Process) stopPolling() {
	if p.sequence == nil {
		for i := range p.streams {
			closeDescriptor(&p.streams[i].write)
		}
	}
	if p.polled {
		p.polled = false
		p.runner.polling.Add(-1)
	}
}

// poll sees the task as far as it gets within the polling time.
func (p *Process) poll() {
	for p.advance() == nil && !p.over {
		running := p.running()
		last := running[len(running)-1] // the others of a pipeline have mostly ended by then, and cost no wake-up
		if !p.pollUntilExit(last) {
			return
		}
		p.reap(last)
	}
}

// pollUntilExit captures output, and reports whether the child ended within the polling time.
func (p *Process) pollUntilExit(c *child) bool {
	fds := [...]unix.PollFd{
		{Fd: int32(p.streams[0].read), Events: unix.POLLIN},
		{Fd: int32(p.streams[1].read), Events: unix.POLLIN},
		{Fd: int32(c.pidfd), Events: unix.POLLIN},
	}
	for {
		left := pollingTime - time.Since(p.started)
		if left <= 0 {
			return false
		}
		if _, err := unix.Poll(fds[:], int(left.Milliseconds())+1); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return false
		}
		if fds[2].Revents != 0 {
			return true
		}
		for i := range p.streams {
			if fds[i].Revents != 0 {
				_, _ = p.readOnce(&p.streams[i], p.streams[i].read) // the pipe cannot end while this side holds it open
			}
		}
	}
}

// waitOnGoroutines sees a task through to its end.
func (p *Process) waitOnGoroutines() {
	p.stopPolling()
	var copying sync.WaitGroup
	var interrupts []func()
	for i := range p.streams {
		if s := &p.streams[i]; s.read >= 0 {
			interrupts = append(interrupts, p.follow(s, &copying))
		}
	}
	if p.input != nil {
		copying.Go(p.feed)
		interrupts = append(interrupts, func() { _ = p.input.SetWriteDeadline(time.Now()) }) // fails once all is fed
	}
	stopSampling := p.sampleMemory()
	for p.advancePatiently(); !p.over; p.advancePatiently() {
		p.reapRunning()
	}
	p.endGroups()
	p.endStrays()
	stopSampling()
	for _, interrupt := range interrupts {
		interrupt()
	}
	copying.Wait()
}

// endGroups waits for what is left of the groups after the task's programs, and kills what stays too long.
func (p *Process) endGroups() {
	onlyZombies := false
	for pause := probeInterval; p.keepLingering(onlyZombies); pause = min(2*pause, 10*probeInterval) {
		time.Sleep(pause)
		if pause > probeInterval { // the dead stay in the group where process 1 is slow to reap, or never does
			table := p.runner.scanner.sample(p.ended.at, pause)
			onlyZombies = table != nil && p.hasOnlyZombies(table)
		}
	}
}

func (p *Process) hasOnlyZombies(table *proctree.Table) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !slices.ContainsFunc(p.tree.Groups, func(group int) bool { return group != 0 && !table.OnlyZombiesIn(group) })
}

func (p *Process) keepLingering(onlyZombies bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.signal(0) {
		return false
	}
	// After TERM, the grace period sets the end.
	if !p.killed && !onlyZombies && (p.grace != nil || time.Since(p.ended.at) < linger) {
		return true
	}
	if !p.killed && !onlyZombies {
		p.runner.cfg.Log.Debug().Ints("groups", p.tree.Groups).Msg("killing the processes that a task left behind")
	}
	p.signal(syscall.SIGKILL)
	for _, c := range p.children {
		p.dropGroup(c)
	}
	return false
}

// feed copies the task's input to it. A task may well exit without reading all of it.
func (p *Process) feed() {
	defer p.input.Close()
	sink := &inputSink{pipe: p.input}
	if _, err := io.Copy(sink, p.task.Stdin); err != nil && !sink.broken {
		p.kill(InputFailed, err) // before the pipe closes, or the task would take a part for the whole
	}
}

// inputSink tells the pipe's errors from the reader's.
type inputSink struct {
	pipe   io.Writer
	broken bool
}

func (s *inputSink) Write(b []byte) (int, error) {
	n, err := s.pipe.Write(b)
	s.broken = err != nil
	return n, err
}
