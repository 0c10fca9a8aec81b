package runner

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/muster/muster/actors/executor/internal/proctree"
	"github.com/muster/muster/actors/internal/shortage"
)

// residentMemory returns the bytes of a process that cannot be reclaimed, and those that are pages of files.
func residentMemory(p proctree.Process) (held, mapped uint64) {
	status, _ := os.ReadFile(fmt.Sprint("/proc/", p.PID, "/status")) // one that has ended holds nothing
	return sizeIn(status, "RssAnon") + sizeIn(status, "RssShmem"), sizeIn(status, "RssFile")
}

// proportionalMemory is the process's part of what it holds, with each shared page divided among its users.
func proportionalMemory(p proctree.Process, held uint64) uint64 {
	maps, err := os.ReadFile(fmt.Sprint("/proc/", p.PID, "/smaps_rollup"))
	if shortage.Is(err) {
		return 0 // counting its shared pages in full could kill a task that is within its limit
	} else if err != nil {
		held, _ = residentMemory(p) // it has ended, or keeps its maps secret
		return held
	}
	return min(held, sizeIn(maps, "Pss")-sizeIn(maps, "Pss_File")) // an old kernel has no Pss_File
}

// sizeIn finds a line such as "RssAnon:  120 kB", and returns its size in bytes, or 0.
func sizeIn(text []byte, name string) uint64 {
	_, rest, _ := bytes.Cut(text, []byte("\n"+name+":"))
	number, _, _ := bytes.Cut(rest, []byte("kB"))
	kibibytes, _ := strconv.ParseUint(string(bytes.TrimSpace(number)), 10, 53)
	return kibibytes << 10
}

// ownPeak is the last reading of this process's own peak, which only grows.
var ownPeak atomic.Uint64

// peakMemory is the most memory that a process or one of its children had.
//
// Linux starts a child's figure at the peak of the process that forked it. A figure above this
// process's own peak is therefore the task's; otherwise the pages that it touched give an estimate.
func peakMemory(usage *syscall.Rusage) uint64 {
	const slack = 2 << 20 // the kernel's counters are approximate
	reported := uint64(usage.Maxrss) << 10
	touched := uint64(usage.Minflt+usage.Majflt) * uint64(os.Getpagesize())
	if touched >= reported || reported > ownPeak.Load()+slack && reported > measureOwnPeak()+slack {
		return reported
	}
	return touched
}

func measureOwnPeak() uint64 {
	self, err := procfs.Self()
	if err != nil {
		return 0
	}
	status, _ := self.NewStatus() // zero if unknown
	ownPeak.Store(status.VmHWM)
	return status.VmHWM
}
