//go:build !linux

package runner

import (
	"os"
	"syscall"

	"github.com/muster/muster/actors/executor/internal/proctree"
)

// Outside Linux there are no pidfds, so each task's exit is awaited on a thread.

func hasPidfds() bool { return false }

func askForPidfd(*syscall.SysProcAttr, *int) {}

func (c *child) awaitExit() {}

func signalGroup(group, _ int, sig syscall.Signal) error { return syscall.Kill(-group, sig) }

func newPipe() (read, write int, err error) {
	syscall.ForkLock.RLock() // no fork may come before close-on-exec is set
	defer syscall.ForkLock.RUnlock()
	var fds [2]int
	if err := syscall.Pipe(fds[:]); err != nil {
		return -1, -1, err
	}
	syscall.CloseOnExec(fds[0])
	syscall.CloseOnExec(fds[1])
	return fds[0], fds[1], nil
}

func enlargePipe(int) {}

// startReaper does nothing: process 1 is the system's own.
func startReaper() {}

// residentMemory counts all resident pages, since ps does not tell those of files apart.
func residentMemory(p proctree.Process) (held, mapped uint64) { return p.Resident, 0 }

func proportionalMemory(_ proctree.Process, held uint64) uint64 { return held }

func sessionWouldUndoNice() bool { return false }

// peakMemory is in bytes already on macOS.
func peakMemory(usage *syscall.Rusage) uint64 { return uint64(usage.Maxrss) }

// newSharedFile makes a file with no name for the guardian's table.
func newSharedFile() (*os.File, error) {
	file, err := os.CreateTemp("", "muster-groups-")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}
