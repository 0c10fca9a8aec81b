package machine

import "golang.org/x/sys/unix"

func physicalMemory() uint64 {
	bytes, _ := unix.SysctlUint64("hw.memsize") // zero if unknown
	return bytes
}
