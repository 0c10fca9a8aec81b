package faults

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/tests/harness"
)

// watchWriters has the kernel report each write to a state folder. stop returns the ids of the processes
// that wrote, in order, with one entry each time that the writer changed.
func watchWriters(t testing.TB, stateDir string) (stop func() []int) {
	fd, err := unix.FanotifyInit(unix.FAN_CLOEXEC|unix.FAN_NONBLOCK|unix.FAN_UNLIMITED_QUEUE, unix.O_RDONLY|unix.O_CLOEXEC)
	if err != nil {
		harness.Unable(t, "fanotify needs root: "+err.Error())
	}
	events := os.NewFile(uintptr(fd), "fanotify")
	t.Cleanup(func() { _ = events.Close() })
	for _, name := range []string{".", "jobs", "partial"} {
		if err := unix.FanotifyMark(fd, unix.FAN_MARK_ADD, unix.FAN_MODIFY|unix.FAN_EVENT_ON_CHILD, unix.AT_FDCWD, filepath.Join(stateDir, name)); err != nil {
			t.Fatal(err)
		}
	}
	result := make(chan []int, 1)
	go func() {
		var writers []int
		for buffer := make([]byte, 64*unix.FAN_EVENT_METADATA_LEN); ; {
			n, err := events.Read(buffer)
			if err != nil {
				result <- writers
				return
			}
			for raw := range slices.Chunk(buffer[:n], unix.FAN_EVENT_METADATA_LEN) {
				var event unix.FanotifyEventMetadata
				_, _ = binary.Decode(raw, binary.NativeEndian, &event) // it has the right length
				_ = unix.Close(int(event.Fd))
				writers = slices.Compact(append(writers, int(event.Pid)))
			}
		}
	}()
	return func() []int {
		_ = events.Close()
		return <-result
	}
}
