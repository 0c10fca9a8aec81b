//go:build !linux

package guardian

import "os"

func executable() (string, error) { return os.Executable() }

func newTableFile() (*os.File, error) {
	file, err := os.CreateTemp("", "muster-groups-")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

// groupsTagged finds nothing without /proc, so a task that starts just as its parent dies escapes.
func groupsTagged([]string) []int { return nil }
