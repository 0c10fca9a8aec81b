package runner

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// WriteExecutable creates a file that can be run as soon as this returns, whatever other goroutines fork.
// The file must not exist; it may be renamed afterwards. On error nothing is left.
//
// A child that is forked while the file is open holds it open until its own exec, and running the
// file meanwhile fails with "text file busy". A lock on the open file is shared by all such copies,
// so taking it again after closing waits for exactly those children, and holds up no fork.
func WriteExecutable(path string, content io.Reader, perm os.FileMode) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, perm)
	if err != nil {
		return err
	}
	locked := lock(file, unix.LOCK_EX) == nil // some network file systems have no locks
	_, err = io.Copy(file, content)
	if err = errors.Join(err, file.Close()); err == nil && locked {
		err = awaitWriters(path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}

func awaitWriters(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return os.NewSyscallError("flock", lock(file, unix.LOCK_SH))
}

func lock(file *os.File, how int) error {
	for {
		if err := unix.Flock(int(file.Fd()), how); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}
