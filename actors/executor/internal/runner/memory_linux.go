package runner

import (
	"os"
	"sync/atomic"
	"syscall"

	"github.com/prometheus/procfs"

	"github.com/muster/muster/actors/internal/shortage"
)

func scanGroups() map[int]groupSample {
	groups := map[int]groupSample{}
	processes, _ := procfs.AllProcs() // with no /proc there is nothing to measure
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil {
			zombie := stat.State == "Z" && stat.NumThreads <= 1 // the state is the first thread's
			groups[stat.PGRP] = groups[stat.PGRP].with(process.PID, uint64(stat.ResidentMemory()), zombie)
		}
	}
	return groups
}

// withoutDoubleCounting divides each shared page among its users, as forked workers share most of
// theirs. It is too slow for every sample.
func (g groupSample) withoutDoubleCounting() uint64 {
	var total uint64
	for _, pid := range g.members {
		process, err := procfs.NewProc(pid)
		if err != nil {
			continue
		}
		if maps, err := process.ProcSMapsRollup(); err == nil {
			total += maps.Pss
		} else if shortage.Is(err) {
			continue // counting its shared pages in full could kill a task that is within its limit
		} else if stat, err := process.Stat(); err == nil {
			total += uint64(stat.ResidentMemory())
		}
	}
	return total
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
