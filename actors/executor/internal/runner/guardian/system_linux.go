package guardian

import (
	"os"
	"slices"
	"strconv"
	"syscall"
)

// executable names the running binary even after its file has been replaced.
func executable() (string, error) { return "/proc/self/exe", nil }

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
		if !hasAny(environment, tags) {
			continue
		}
		if group, err := syscall.Getpgid(pid); err == nil && !slices.Contains(groups, group) {
			groups = append(groups, group)
		}
	}
	return groups
}

func hasAny(environment []byte, tags []string) bool {
	for end := slices.Index(environment, 0); end >= 0; end = slices.Index(environment, 0) {
		if slices.Contains(tags, string(environment[:end])) {
			return true
		}
		environment = environment[end+1:]
	}
	return false
}
