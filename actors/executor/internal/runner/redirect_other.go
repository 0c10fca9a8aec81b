//go:build !linux

package runner

import (
	"cmp"
	"errors"

	"golang.org/x/sys/unix"
)

func openFolder(dir string) (int, error) {
	return unix.Open(cmp.Or(dir, ".")+"/.", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
}

// currentName cannot follow a folder that has been renamed.
func currentName(_ int, dir string) string { return dir }

const onlyLook = 0

// openOnSameMount has no equivalent here, so bash opens the files.
func openOnSameMount(int, string, int) (int, error) { return -1, errors.ErrUnsupported }
