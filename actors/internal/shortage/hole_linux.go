package shortage

import (
	"os"

	"golang.org/x/sys/unix"
)

// PunchHole frees a part of a file, if its file system can.
func PunchHole(file *os.File, offset, length int64) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			_ = unix.Fallocate(int(fd), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, offset, length)
		})
	}
}
