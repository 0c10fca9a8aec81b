// Package worker runs Python calls in processes that last. _worker.py in the Python package is their program.
//
// A worker has a socket for frames, pipes for its standard output and error, and one more pipe for
// the results of a batch; see batch.go. One goroutine at a time uses a Worker.
package worker

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/actors/executor/internal/runner"
	"github.com/muster/muster/actors/internal/frame"
)

// The frames that a worker gets, and those that it sends.
const (
	kindStart frame.Kind = 'S'
	kindHold  frame.Kind = 'H'
	kindCalls frame.Kind = 'C'

	kindReady   frame.Kind = 'r'
	kindStarted frame.Kind = 's'
	kindDone    frame.Kind = 'd'
	kindStopped frame.Kind = 'x'
)

const (
	pipeBytes = 64 << 10
	// exitPatience is how long a worker whose socket has closed may take to exit, or to run its atexit handlers.
	exitPatience = time.Second
)

// ErrDied says that the worker's process has ended or is about to. Exit says how.
var ErrDied = errors.New("its Python worker has ended")

// Worker is one Python process.
type Worker struct {
	key     Key
	idleFor time.Duration
	process *runner.Process
	socket  *os.File
	frames  *frame.Reader
	// pipes has the read ends: those of stdout and stderr, and then that of the results of batches.
	pipes [3]int
	// exit is set before exited is closed.
	exit   runner.Exit
	exited chan struct{}
	// cleanUp runs once the process has ended.
	cleanUp func()
	// marker is a file beside its shipped modules, or empty if it has none.
	marker string

	// used is set once it has finished a call, and spent once it must get no other.
	used, spent bool
	buffer      []byte
	batch       batch
	held        heldValues
	leftovers   leftovers
	// idleTimer ends it while it is in a Pool, which guards the timer.
	idleTimer *time.Timer
}

// Process is for stopping the call that it runs.
func (w *Worker) Process() *runner.Process { return w.process }

// Used reports whether it has finished a call before.
func (w *Worker) Used() bool { return w.used }

// await sees the process to its end. A child that outlives it may hold the socket open, so that is shut down.
func (w *Worker) await() {
	w.exit = w.process.Wait()
	_ = unix.Shutdown(int(w.socket.Fd()), unix.SHUT_RDWR) // it fails only if the other end is closed already
	close(w.exited)
}

// Exit waits for the end of a worker that has given ErrDied, and passes on what it has printed last.
func (w *Worker) Exit(output Output) runner.Exit {
	w.spent = true
	w.awaitExit()
	_ = w.drain(output) // the call has failed anyway
	return w.exit
}

func (w *Worker) awaitExit() {
	overdue := time.AfterFunc(exitPatience, w.process.Stop)
	defer overdue.Stop()
	<-w.exited
}

// isAlive is for an idle worker, whose socket has nothing to read unless it has closed.
func (w *Worker) isAlive() bool {
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(w.socket.Fd()), Events: unix.POLLIN}}, 0)
	return ready == 0 || err != nil
}

// end lets an idle worker exit by itself, and kills any other. It returns once all its processes are gone.
func (w *Worker) end() {
	if w.spent || w.process.Descendants() > 0 { // only a kill reaches the children that have left its group
		w.process.Kill()
	}
	_ = unix.Shutdown(int(w.socket.Fd()), unix.SHUT_RDWR)
	w.awaitExit()
	w.closeDescriptors()
	w.cleanUp()
}

func (w *Worker) closeDescriptors() {
	_ = w.socket.Close() // nothing is buffered
	for _, fd := range w.pipes {
		_ = unix.Close(fd)
	}
}

// Output takes what a call prints on stdout and on stderr.
type Output [2]io.Writer

// Write gives ErrDied for any failure, since a socket fails only with the process at its other end.
func (w *Worker) Write(b []byte) (int, error) {
	n, err := w.socket.Write(b)
	if err != nil {
		return n, errUnread
	}
	return n, nil
}

// errUnread is an ErrDied of a worker that had not read all that it was sent.
var errUnread = fmt.Errorf("%w before it had read its call", ErrDied)

// NeverBegan reports whether an error shows that the worker has died before it began the call.
func NeverBegan(err error) bool { return errors.Is(err, errUnread) }

var errTimeout = errors.New("the time is up")

// next waits for a frame, and passes on what is printed meanwhile. A zero deadline is none.
func (w *Worker) next(output Output, deadline time.Time) (*frame.Frame, error) {
	fds := [...]unix.PollFd{{Fd: int32(w.pipes[0])}, {Fd: int32(w.pipes[1])}, {Fd: int32(w.pipes[2])}, {Fd: int32(w.socket.Fd())}}
	for i := range fds {
		fds[i].Events = unix.POLLIN
	}
	for arrived := w.frames.HasData(); !arrived; {
		if !deadline.IsZero() && time.Until(deadline) <= 0 {
			return nil, errTimeout
		}
		if _, err := unix.Poll(fds[:], millisUntil(deadline)); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil {
			return nil, os.NewSyscallError("poll", err)
		}
		arrived = fds[len(w.pipes)].Revents != 0
		for i, to := range [...]io.Writer{output[0], output[1], &w.batch.results} {
			if fds[i].Revents == 0 {
				continue
			}
			if open, err := w.readPipe(i, to); err != nil {
				return nil, err
			} else if !open {
				fds[i].Fd = -1
			}
		}
	}
	f, err := w.frames.Next()
	switch {
	case errors.Is(err, unix.ECONNRESET):
		return nil, errUnread
	case err != nil:
		return nil, ErrDied
	}
	return f, nil
}

// millisUntil is a timeout for poll, which takes 32 bits.
func millisUntil(deadline time.Time) int {
	if deadline.IsZero() {
		return -1
	}
	return int(min(max(time.Until(deadline)+time.Millisecond-1, 0), time.Hour).Milliseconds())
}

// maxPipeReads lets a call end although a child or a thread of the worker keeps printing.
const maxPipeReads = 16

// readPipe passes on what a pipe holds.
func (w *Worker) readPipe(pipe int, to io.Writer) (open bool, err error) {
	for range maxPipeReads {
		n, err := unix.Read(w.pipes[pipe], w.buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		} else if n <= 0 {
			return err != nil, nil
		}
		if _, err := to.Write(w.buffer[:n]); err != nil || n < len(w.buffer) {
			return true, err
		}
	}
	return true, nil
}

func (w *Worker) drain(output Output) error {
	for i, to := range output {
		if _, err := w.readPipe(i, to); err != nil {
			return err
		}
	}
	return nil
}
