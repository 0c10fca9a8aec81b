//go:build !linux

package uptodate

func stat(path string) (status, error) { return plainStat(path) }
