package shortage

import (
	"errors"
	"math"
	"syscall"
)

// IsNoSpace reports whether err says that a disk, or the user's quota on it, is full.
func IsNoSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// Space returns the bytes that are free on the disk of a path, and the disk's size. Both are very large if
// the file system does not say.
func Space(path string) (free, total int64) {
	var stat syscall.Statfs_t
	if syscall.Statfs(path, &stat) != nil || stat.Blocks == 0 {
		return math.MaxInt64 / 2, math.MaxInt64 / 2
	}
	block := int64(stat.Bsize) //nolint:unconvert // it has 32 bits on macOS
	return int64(stat.Bavail) * block, int64(stat.Blocks) * block
}
