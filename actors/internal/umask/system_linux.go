package umask

import (
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
)

func read() (bits uint32, ok bool) {
	status, _ := os.ReadFile("/proc/thread-self/status") // nothing is found without /proc
	_, rest, _ := strings.Cut(string(status), "\nUmask:\t")
	octal, _, _ := strings.Cut(rest, "\n")
	n, err := strconv.ParseUint(octal, 8, 32)
	return uint32(n), err == nil
}

// onOwnThread reports false, without calling create, if the system forbids a thread its own umask.
func onOwnThread(bits int, create func()) bool {
	done := make(chan bool)
	go func() {
		runtime.LockOSThread() // unless it is unlocked, the thread ends with this goroutine
		if syscall.Unshare(syscall.CLONE_FS) != nil {
			runtime.UnlockOSThread()
			done <- false
			return
		}
		syscall.Umask(bits)
		create()
		done <- true
	}()
	return <-done
}
