package runner

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// signalProcessGroup is PIDFD_SIGNAL_PROCESS_GROUP, from Linux 6.9.
const signalProcessGroup = 1 << 2

// hasPidfds reports whether a process can be polled and waited for by descriptor, as from Linux 5.4.
func hasPidfds() bool {
	fd, err := unix.PidfdOpen(os.Getpid(), 0)
	if err != nil {
		return false
	}
	defer closeDescriptor(&fd)
	return errors.Is(unix.Waitid(unix.P_PIDFD, fd, nil, unix.WEXITED|unix.WNOHANG, nil), unix.ECHILD)
}

// sessionWouldUndoNice reports whether this process has a low priority that a new session would not inherit.
func sessionWouldUndoNice() bool {
	attr, err := unix.SchedGetAttr(0, 0)
	if err != nil || attr.Nice <= 0 && attr.Policy != unix.SCHED_IDLE {
		return false
	}
	enabled, _ := os.ReadFile("/proc/sys/kernel/sched_autogroup_enabled") // missing if the kernel has no autogroups
	return string(enabled) == "1\n"
}

func askForPidfd(sys *syscall.SysProcAttr, fd *int) { sys.PidFD = fd }

func signalGroup(group, pidfd int, sig syscall.Signal) error {
	if pidfd >= 0 {
		if err := unix.PidfdSendSignal(pidfd, sig, nil, signalProcessGroup); err == nil || errors.Is(err, unix.ESRCH) {
			return err
		}
	}
	return syscall.Kill(-group, sig)
}

// awaitExit returns once the child can be reaped without blocking, or at once if there is no pidfd.
func (c *child) awaitExit() {
	if c.pidfd < 0 {
		return
	}
	fds := []unix.PollFd{{Fd: int32(c.pidfd), Events: unix.POLLIN}}
	exited := func(timeout int) bool {
		n, _ := unix.Poll(fds, timeout) // an interruption counts as not yet
		return n > 0
	}
	c.handle = pollable(c.pidfd)
	if whenReadable(c.handle, func() bool { return exited(0) }) != nil {
		for !exited(-1) { //nolint:revive // Go's poller refused the descriptor, so a thread has to wait
		}
	}
}

func newPipe() (read, write int, err error) {
	var fds [2]int
	if err := syscall.Pipe2(fds[:], syscall.O_CLOEXEC); err != nil {
		return -1, -1, err
	}
	return fds[0], fds[1], nil
}

// enlargePipe lets a task that prints much do so with fewer switches between it and its reader.
func enlargePipe(fd int) {
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETPIPE_SZ, readSize) // the user's quota may be spent
}

// newSharedFile makes a file with no name for the guardian's table.
func newSharedFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("task-groups", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), "task-groups"), nil
}
