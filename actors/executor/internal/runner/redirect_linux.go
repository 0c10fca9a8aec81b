package runner

import (
	"cmp"
	"strconv"

	"golang.org/x/sys/unix"
)

// openFolder fails unless a process may enter the folder. It need not be readable.
func openFolder(dir string) (int, error) {
	return unix.Open(cmp.Or(dir, ".")+"/.", unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
}

// currentName returns a name for an open folder, even if that has been renamed or removed since it was dir.
func currentName(folder int, dir string) string {
	var open, named unix.Stat_t
	if dir == "" || unix.Fstat(folder, &open) != nil || unix.Stat(dir, &named) == nil && open.Dev == named.Dev && open.Ino == named.Ino {
		return dir
	}
	return "/proc/self/fd/" + strconv.Itoa(folder) // a child has the descriptor until its exec
}

// onlyLook opens a file without acting on it.
const onlyLook = unix.O_PATH

// openOnSameMount fails if the path leads off the mount on which it starts. It needs Linux 5.6.
func openOnSameMount(folder int, path string, flags int) (int, error) {
	how := unix.OpenHow{Flags: uint64(flags), Resolve: unix.RESOLVE_NO_XDEV | unix.RESOLVE_NO_MAGICLINKS}
	if flags&unix.O_CREAT != 0 {
		how.Mode = 0o666
	}
	return unix.Openat2(folder, path, &how)
}
