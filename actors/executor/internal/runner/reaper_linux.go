package runner

import (
	"os"
	"os/signal"
	"strconv"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	reapInterval = 10 * time.Millisecond
	// ownerPatience is how long a zombie is left to a possible owner when pidfds cannot tell.
	ownerPatience = 100 * time.Millisecond
)

// startReaper makes process 1 collect the orphans that the kernel hands it.
//
// Waiting for any child would steal the statuses of tasks, and of whatever else the program starts.
// But this package and os/exec both hold a pidfd for each child, so a zombie with none is an orphan.
var startReaper = sync.OnceFunc(func() {
	exits := make(chan os.Signal, 1)
	signal.Notify(exits, syscall.SIGCHLD)
	pidfds := hasPidfds()
	go func() {
		for ; ; <-exits {
			for pid := zombie(unix.P_ALL, 0); pid != 0; pid = zombie(unix.P_ALL, 0) {
				if !pidfds {
					time.Sleep(ownerPatience)
				} else if isOwned(pid) {
					time.Sleep(reapInterval)
					continue
				}
				_, _ = syscall.Wait4(pid, nil, syscall.WNOHANG, nil) // fails if an owner came first
			}
			time.Sleep(reapInterval)
		}
	}()
})

// childInfo is the start of siginfo_t as waitid fills it.
type childInfo struct {
	_   [3]int32
	_   [0]uintptr // what follows is aligned as a pointer is
	pid int32
}

// zombie returns a child that has ended, without reaping it, or 0.
func zombie(idType, id int) int {
	var info unix.Siginfo
	if unix.Waitid(idType, id, &info, unix.WEXITED|unix.WNOHANG|unix.WNOWAIT, nil) != nil {
		return 0
	}
	return int((*childInfo)(unsafe.Pointer(&info)).pid)
}

// isOwned reports whether this process has a pidfd for the zombie. In doubt, it says yes.
func isOwned(pid int) bool {
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return true
	}
	for _, entry := range descriptors {
		if fd, err := strconv.Atoi(entry.Name()); err == nil && zombie(unix.P_PIDFD, fd) == pid {
			return true
		}
	}
	return false
}
