package work

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

// createUnnamed makes a file in a folder that vanishes with its process unless it is given a name.
// Some file systems, such as NFS, cannot.
func createUnnamed(dir string) (*os.File, error) {
	return os.OpenFile(dir, os.O_RDWR|unix.O_TMPFILE, 0o666)
}

func giveName(unnamed *os.File, path string) error {
	return os.NewSyscallError("linkat", unix.Linkat(unix.AT_FDCWD, fmt.Sprint("/proc/self/fd/", unnamed.Fd()), unix.AT_FDCWD, path, unix.AT_SYMLINK_FOLLOW))
}
