//go:build !linux

package guardian

import "os"

func executable() (string, error) { return os.Executable() }

// groupsTagged finds nothing without /proc, so a task that starts just as its parent dies escapes.
func groupsTagged([]string) []int { return nil }
