// Package guardian ends a process's task groups when that process dies, even of kill -9.
//
// The guardian is a second copy of the running binary, taken over by this package's init. It sleeps
// on a pipe. The parent lists its live groups in a table of shared memory, which costs no system
// call, and the guardian reads that table once, when the pipe closes.
//
// The package imports little beyond what os does, not even strings or x/sys, so that Go initialises
// it early and the guardian never pays for the rest of the binary.
package guardian

import (
	"errors"
	"os"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
	"unsafe"
)

const (
	// processName lacks the word muster, so that `pkill -f muster` leaves the guardian to clean up.
	processName = "task-guardian"
	entrySize   = 8
	// restartDelay keeps a guardian that cannot live from being restarted in a tight loop.
	restartDelay = 200 * time.Millisecond
)

// Variable is the environment variable by which the guardian knows a task that is still starting.
const Variable = "MUSTER_GUARD"

// serial numbers the tasks of all Guardians in this process.
var serial atomic.Int64

// Guardian is the parent's side. Each slot of its table must be used by one goroutine at a time.
type Guardian struct {
	// An entry is a group's id, minus the serial number of a task that is starting, or zero.
	table []atomic.Int64
	pid   string
	ready chan struct{}

	mu       sync.Mutex
	lifeline *os.File // the pipe's write end
	closed   bool
}

// Start returns at once, and starts a guardian for this many groups in the background.
// The table lives in a file from newFile. It calls failed whenever the tasks are left unguarded.
func Start(slots int, grace time.Duration, newFile func() (*os.File, error), failed func(error)) *Guardian {
	g := &Guardian{pid: strconv.Itoa(os.Getpid()), ready: make(chan struct{})}
	go func() {
		ready := sync.OnceFunc(func() {
			if g.table == nil {
				g.table = make([]atomic.Int64, slots)
			}
			close(g.ready)
		})
		defer ready()
		if os.Getpid() == 1 {
			return // the kernel ends every process of a namespace with its first
		}
		if err := g.supervise(slots, grace, newFile, ready); err != nil {
			failed(err)
		}
	}()
	return g
}

// supervise keeps a guardian process alive until Close.
func (g *Guardian) supervise(slots int, grace time.Duration, newFile func() (*os.File, error), ready func()) error {
	file, err := newFile()
	if err != nil {
		return err
	}
	defer file.Close()
	if err := g.mapTable(file, slots); err != nil {
		return err
	}
	for {
		pid, err := g.spawn(file, grace)
		if pid == 0 {
			return err
		}
		ready()
		for _, err = syscall.Wait4(pid, nil, 0, nil); errors.Is(err, syscall.EINTR); {
			_, err = syscall.Wait4(pid, nil, 0, nil)
		}
		if g.hangUp(false) {
			return nil
		}
		time.Sleep(restartDelay)
	}
}

// mapTable maps the file for good: tasks may clear their entries after Close.
func (g *Guardian) mapTable(file *os.File, slots int) error {
	if err := file.Truncate(int64(slots * entrySize)); err != nil {
		return err
	}
	memory, err := syscall.Mmap(int(file.Fd()), 0, slots*entrySize, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		return os.NewSyscallError("mmap", err)
	}
	g.table = entries(memory)
	return nil
}

func entries(memory []byte) []atomic.Int64 {
	return unsafe.Slice((*atomic.Int64)(unsafe.Pointer(unsafe.SliceData(memory))), len(memory)/entrySize)
}

// spawn returns the guardian's id, or 0 after Close.
func (g *Guardian) spawn(table *os.File, grace time.Duration) (int, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closed {
		return 0, nil
	}
	self, err := executable()
	if err != nil {
		return 0, err
	}
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return 0, err
	}
	defer null.Close()
	read, write, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer read.Close()
	g.lifeline = write
	// Unlike os.StartProcess, this does not first fork a child just to probe the kernel.
	pid, err := syscall.ForkExec(self, []string{processName, g.pid, strconv.FormatInt(int64(grace), 10)}, &syscall.ProcAttr{
		Dir:   "/",
		Env:   append([]string{"GOMAXPROCS=1"}, os.Environ()...),
		Files: []uintptr{read.Fd(), null.Fd(), null.Fd(), table.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true}, // out of reach of Ctrl-C and of a kill of the parent's group
	})
	if err != nil {
		return 0, &os.PathError{Op: "start", Path: self, Err: err}
	}
	return pid, nil
}

// hangUp closes the pipe, and reports whether the Guardian is closed.
func (g *Guardian) hangUp(forGood bool) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.lifeline != nil {
		_ = g.lifeline.Close() // nothing was written
		g.lifeline = nil
	}
	g.closed = g.closed || forGood
	return g.closed
}

// Expect notes that a task is about to start, and returns a NAME=VALUE for its environment.
// A task runs for a moment before its parent learns its id; until then, this is how it is found.
func (g *Guardian) Expect(slot int) string {
	<-g.ready
	n := serial.Add(1)
	g.table[slot].Store(-n)
	return tag(g.pid, n)
}

func tag(parent string, n int64) string {
	return Variable + "=" + parent + "." + strconv.FormatInt(n, 10)
}

// Watch records the group of the task that was expected.
func (g *Guardian) Watch(slot, group int) { g.table[slot].Store(int64(group)) }

// Forget empties the slot.
func (g *Guardian) Forget(slot int) { g.table[slot].Store(0) }

// Close lets the guardian end the groups that are still listed, and exit. It does not wait.
func (g *Guardian) Close() { g.hangUp(true) }
