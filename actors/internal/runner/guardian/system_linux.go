package guardian

import (
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// executable names the running binary even after its file has been replaced.
func executable() (string, error) { return "/proc/self/exe", nil }

func newTableFile() (*os.File, error) {
	fd, err := unix.MemfdCreate("task-groups", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	return os.NewFile(uintptr(fd), "task-groups"), nil
}

// groupsTagged returns the groups of the processes whose environment has one of the tags.
func groupsTagged(tags []string) []int {
	var groups []int
	processes, _ := os.ReadDir("/proc") // what cannot be read cannot be found
	for _, process := range processes {
		pid, err := strconv.Atoi(process.Name())
		if err != nil {
			continue
		}
		environment, _ := os.ReadFile("/proc/" + process.Name() + "/environ")
		if !slices.ContainsFunc(tags, func(tag string) bool { return strings.Contains(string(environment), tag+"\x00") }) {
			continue
		}
		if group, err := syscall.Getpgid(pid); err == nil && !slices.Contains(groups, group) {
			groups = append(groups, group)
		}
	}
	return groups
}
