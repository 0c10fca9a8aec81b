package uptodate

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// stat follows links. On a network file system it asks the server, where a plain stat may give what
// this host saw a minute ago.
func stat(path string) (status, error) {
	const wanted = unix.STATX_TYPE | unix.STATX_SIZE | unix.STATX_MTIME | unix.STATX_CTIME
	var s unix.Statx_t
	switch err := unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_FORCE_SYNC, wanted, &s); {
	case err == nil:
	case errors.Is(err, unix.ENOSYS), errors.Is(err, unix.EPERM), errors.Is(err, unix.EINTR): // an old kernel, or a container's filter
		return plainStat(path)
	default:
		return status{}, err
	}
	nanoseconds := func(t unix.StatxTimestamp) int64 { return t.Sec*int64(time.Second) + int64(t.Nsec) }
	return status{kind: uint32(s.Mode) & unix.S_IFMT, size: int64(s.Size), modified: nanoseconds(s.Mtime), changed: nanoseconds(s.Ctime)}, nil
}
