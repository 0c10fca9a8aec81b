// Package runner starts commands as child processes, captures their output and ends them.
//
// A task is one program, or a sequence of pipelines that the runner starts as a shell would. Each program that the
// runner starts leads a process group with no terminal. The task ends with the last of these programs: whatever is
// left of their groups then has half a second to finish, and is killed. A process that has left its group survives
// that, but not a timeout, a limit or Stop.
package runner

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/rs/zerolog"
	"golang.org/x/sys/unix"

	"github.com/muster/muster/actors/executor/internal/cgroup"
	"github.com/muster/muster/actors/executor/internal/runner/guardian"
	"github.com/muster/muster/actors/internal/shortage"
)

// ErrClosed is returned by Start after Close.
var ErrClosed = errors.New("the runner is closed")

const (
	defaultGrace = 2 * time.Second

	// A task holds two pipes, two spool files and a handle on its process, and one more on its cgroup if it has one.
	descriptorsPerTask = 5
	// reservedDescriptors are left for sockets, files and the tasks that are just starting.
	reservedDescriptors = 64
	// One descriptor in spareShare is set aside for what sequences need beyond that.
	spareShare = 16
	maxTasks   = 1 << 15
	// maxTasksOnThreads applies when each wait blocks a thread. Go allows 10,000.
	maxTasksOnThreads = 4000
)

// Config sets up a Runner. The zero value is usable.
type Config struct {
	SpoolDir string        // where long output is kept; default os.TempDir()
	Grace    time.Duration // from TERM to KILL; default 2 seconds
	Log      zerolog.Logger
}

// Runner starts processes and makes sure that none outlives it.
type Runner struct {
	cfg         Config
	guardian    *guardian.Guardian
	null        *os.File
	pidfds      bool // the kernel has descriptors for processes
	hasTerminal bool
	keepSession bool // see terminal.go
	capacity    int
	spare       atomic.Int64 // descriptors that sequences may yet take
	polling     atomic.Int32 // tasks that are waited for on a thread
	starts      atomic.Uint64
	scanner     scanner

	cgroups       *cgroup.Pool // nil if none is delegated
	cgroupWarning sync.Once

	mu     sync.Mutex
	slots  []*Process // indexed like the guardian's table
	free   []int
	closed bool
}

// New returns a Runner. As process 1, it also starts to reap orphans. If a cgroup is delegated to this
// process, the process moves into a new one inside it.
// Once it has started a few tasks, it raises GOMAXPROCS by two.
func New(cfg Config) (*Runner, error) {
	cfg.Grace = cmp.Or(cfg.Grace, defaultGrace)
	null, err := os.OpenFile(os.DevNull, os.O_RDONLY, 0)
	if err != nil {
		return nil, fmt.Errorf("cannot start tasks: %w", err)
	}
	r := &Runner{cfg: cfg, null: null, pidfds: hasPidfds(), hasTerminal: hasTerminal()}
	r.keepSession = r.hasTerminal && sessionWouldUndoNice()
	cgroupPrefix := r.claimCgroup()
	r.setLimits()
	r.guardian = guardian.Start(r.capacity, cfg.Grace, cgroupPrefix, newSharedFile, func(err error) {
		cfg.Log.Warn().Err(err).Msg("no guardian: tasks will outlive this process if it is killed")
	})
	if os.Getpid() == 1 {
		startReaper()
	}
	return r, nil
}

// setLimits reads the limits. Go has already raised the soft limit on open files as far as it
// goes, and restores it in each child.
func (r *Runner) setLimits() {
	tasks := uint64(maxTasks)
	if !r.pidfds {
		tasks = maxTasksOnThreads
	}
	descriptors, spare := uint64(descriptorsPerTask), tasks
	if r.cgroups != nil {
		descriptors++
	}
	var limit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &limit) == nil {
		spare = min(spare, limit.Cur/spareShare)
		tasks = min(tasks, (limit.Cur-min(reservedDescriptors, limit.Cur/2)-spare)/descriptors)
	}
	r.capacity = int(max(min(tasks, fitProcessLimits()), 1))
	r.spare.Store(int64(spare))
}

// MaxProcesses is how many tasks the limits on open files and processes let run at once.
// Beyond it, Start fails with shortage.ErrBusy.
func (r *Runner) MaxProcesses() int { return r.capacity }

// Close kills the tasks that still run. It does not wait.
func (r *Runner) Close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return
	}
	r.closed = true
	for _, p := range r.slots {
		if p != nil {
			p.Kill()
		}
	}
	r.guardian.Close()
	r.closeIfIdle()
}

// closeIfIdle gives up /dev/null and the spare cgroups once no Start can be using them. The caller holds mu.
func (r *Runner) closeIfIdle() {
	if r.closed && len(r.free) == len(r.slots) {
		_ = r.null.Close() // only read
		if r.cgroups != nil {
			r.cgroups.Tidy()
		}
	}
}

// acquireSlot gives the process a slot.
func (r *Runner) acquireSlot(p *Process) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.closed:
		return ErrClosed
	case len(r.free) > 0:
		p.slot, r.free = r.free[len(r.free)-1], r.free[:len(r.free)-1]
		r.slots[p.slot] = p
	case len(r.slots) < r.capacity:
		p.slot, r.slots = len(r.slots), append(r.slots, p)
	default:
		return fmt.Errorf("%w: its limits allow %d tasks at once (see ulimit -n and -u)", shortage.ErrBusy, r.capacity)
	}
	return nil
}

func (r *Runner) releaseSlot(p *Process) {
	r.guardian.Forget(p.slot)
	if p.cgroup != nil {
		p.cgroup.Release()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.slots[p.slot] = nil
	r.free = append(r.free, p.slot)
	r.closeIfIdle()
}

// discarded receives signals that nobody reads.
var discarded = make(chan os.Signal, 1)

// stopIgnoringSignals catches and drops the signals that this process ignores, as it does under
// nohup or behind &. To this process that is the same, but a child inherits only an ignored signal.
// The signals of job control are left alone: caught, they would make a terminal's reader spin.
func stopIgnoringSignals() {
	for sig := syscall.Signal(1); sig < 32; sig++ {
		if sig != syscall.SIGTTIN && sig != syscall.SIGTTOU && signal.Ignored(sig) {
			signal.Notify(discarded, sig)
		}
	}
}

// closeDescriptor closes *fd unless it is -1, and makes it -1.
func closeDescriptor(fd *int) {
	if *fd >= 0 {
		_ = syscall.Close(*fd) // pipes and process handles have nothing to flush
		*fd = -1
	}
}
