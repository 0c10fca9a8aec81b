package runner

import (
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// Cause says why a task ended.
type Cause uint8

// The causes. All but the first two are the runner's doing.
const (
	Exited Cause = iota
	Signalled
	TimedOut
	OutOfMemory
	OutputOverLimit
	SpoolFailed
	InputFailed
	StartFailed
	Stopped
)

func (c Cause) String() string {
	return [...]string{
		Exited: "exited", Signalled: "killed by a signal", TimedOut: "timed out", OutOfMemory: "out of memory",
		OutputOverLimit: "output over its limit", SpoolFailed: "output could not be stored",
		InputFailed: "input could not be read", StartFailed: "a later command could not start", Stopped: "stopped",
	}[c]
}

// Exit is how a task ended.
type Exit struct {
	Cause        Cause
	Code         int    // as a shell reports it (128+n after signal n); never 0 unless Cause is Exited
	Signal       string // such as "SIGKILL"; empty if the process exited
	SignalNumber int
	Err          error // behind SpoolFailed, InputFailed and StartFailed
	Duration     time.Duration
	// CPUTime is user and system time. Without a cgroup, it leaves out processes that no parent waited for.
	CPUTime time.Duration
	// PeakMemory is the most bytes held by one process or, with a cgroup or a MemoryLimit, by all together.
	// For a task smaller than this process it is an estimate.
	PeakMemory uint64
}

// ending is how and when a task's programs ended.
type ending struct {
	status syscall.WaitStatus
	at     time.Time
}

// exitedWith and killedBy make the statuses that wait(2) would give.
func exitedWith(code int) syscall.WaitStatus { return syscall.WaitStatus(code << 8) }

func killedBy(sig syscall.Signal) syscall.WaitStatus { return syscall.WaitStatus(sig) }

// describe fills in the code and signal. Cause is already set if the runner ended the task.
func (e *Exit) describe(end *ending) {
	e.Code = end.status.ExitStatus()
	if end.status.Signaled() {
		sig := end.status.Signal()
		e.Code, e.SignalNumber = 128+int(sig), int(sig)
		if e.Signal = unix.SignalName(sig); e.Signal == "" {
			e.Signal = "SIG" + strconv.Itoa(int(sig))
		}
		if e.Cause == Exited {
			e.Cause = Signalled
		}
	}
	if e.Code == 0 && e.Cause != Exited {
		e.Code = 1
	}
}
