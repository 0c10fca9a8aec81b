// Package guardian ends a process's tasks when that process dies, even of kill -9.
//
// The guardian is a second copy of the running binary, taken over by this package's init. It sleeps
// on a pipe. The parent lists its live tasks in a table of shared memory, which costs no system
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

	"github.com/muster/muster/actors/executor/internal/proctree"
)

const (
	// MaxGroups is how many process groups a task may have.
	MaxGroups = 8
	// Starting stands for a group whose first process is being forked.
	Starting = -1
)

const (
	// processName lacks the word muster, so that `pkill -f muster` leaves the guardian to clean up.
	processName = "task-guardian"
	entrySize   = int(unsafe.Sizeof(entry{}))
	// restartDelay keeps a guardian that cannot live from being restarted in a tight loop.
	restartDelay = 200 * time.Millisecond
)

// entry is a slot of the table.
type entry struct {
	serial atomic.Int64 // of the task, or 0 if the slot is free
	cgroup atomic.Int64 // the number that ends the name of its cgroup, or 0
	groups [MaxGroups]atomic.Int32
}

// serial numbers the tasks of all Guardians in this process.
var serial atomic.Int64

// Guardian is the parent's side. Each slot of its table must be used by one goroutine at a time.
type Guardian struct {
	table []entry
	// id is part of each tag. A process id alone could be that of an earlier process, whose daemons still run.
	id           string
	cgroupPrefix string
	ready        chan struct{}

	mu       sync.Mutex
	lifeline *os.File // the pipe's write end
	closed   bool
}

// Start returns at once, and starts a guardian for this many tasks in the background.
// The table lives in a file from newFile. It calls failed whenever the tasks are left unguarded.
// The folder of a task's cgroup is cgroupPrefix and a number.
func Start(slots int, grace time.Duration, cgroupPrefix string, newFile func() (*os.File, error), failed func(error)) *Guardian {
	id := strconv.Itoa(os.Getpid()) + "." + strconv.FormatInt(time.Now().UnixMicro(), 36)
	g := &Guardian{id: id, cgroupPrefix: cgroupPrefix, ready: make(chan struct{})}
	go func() {
		ready := sync.OnceFunc(func() {
			if g.table == nil {
				g.table = make([]entry, slots)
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

func entries(memory []byte) []entry {
	return unsafe.Slice((*entry)(unsafe.Pointer(unsafe.SliceData(memory))), len(memory)/entrySize)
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
	pid, err := syscall.ForkExec(self, []string{processName, g.id, strconv.FormatInt(int64(grace), 10), g.cgroupPrefix}, &syscall.ProcAttr{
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

// Expect notes that a task is about to start, in the cgroup with this number or in none, and returns a tag for
// its environment. A task runs for a moment before its parent learns its id; until then, this is how it is found.
func (g *Guardian) Expect(slot int, cgroup int64) string {
	<-g.ready
	n, e := serial.Add(1), &g.table[slot]
	for i := range e.groups {
		e.groups[i].Store(0)
	}
	e.groups[0].Store(Starting)
	e.cgroup.Store(cgroup)
	e.serial.Store(n)
	return tag(g.id, n)
}

func tag(parent string, n int64) string {
	return proctree.Variable + "=" + parent + "." + strconv.FormatInt(n, 10)
}

// Watch records the nth group of the task that was expected: first Starting, then its id, and 0 once it is empty.
func (g *Guardian) Watch(slot, n, group int) { g.table[slot].groups[n].Store(int32(group)) }

// Forget empties the slot.
func (g *Guardian) Forget(slot int) {
	<-g.ready
	g.table[slot].serial.Store(0)
}

// Close lets the guardian end the tasks that are still listed, and exit. It does not wait.
func (g *Guardian) Close() { g.hangUp(true) }
