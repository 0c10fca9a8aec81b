//go:build !linux

package umask

func read() (bits uint32, ok bool) { return 0, false }

func onOwnThread(int, func()) bool { return false }
