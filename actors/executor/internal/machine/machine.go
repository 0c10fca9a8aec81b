// Package machine says how much of this computer the process may use. Each answer takes only a few
// reads of small files, so it can be asked at every start.
package machine

import (
	"io/fs"
	"os"
	"runtime"
	"strconv"
	"strings"
)

// host is where the facts come from.
type host struct {
	root   fs.FS
	lookup func(name string) (string, bool)
	cores  int // that the process may be scheduled on
	memory uint64
}

func here() host {
	return host{root: os.DirFS("/"), lookup: os.LookupEnv, cores: runtime.NumCPU(), memory: physicalMemory()}
}

// Cores is the least of the CPU affinity, the cgroup's quota (rounded up) and the Slurm allocation.
func Cores() int { return here().allowedCores() }

// Memory is the least, in bytes, of the host's memory, the cgroup's limit and the Slurm allocation.
func Memory() uint64 { return here().allowedMemory() }

// Processes is the cgroup's limit on processes and threads together, or 0 if it has none.
func Processes() uint64 { return here().allowedProcesses() }

func (h host) allowedCores() int {
	cores := uint64(h.cores)
	for _, folder := range h.cgroups("cpu") {
		quota, period, _ := strings.Cut(h.read(folder+"/cpu.max"), " ")
		if quota == "" {
			quota, period = h.read(folder+"/cpu.cfs_quota_us"), h.read(folder+"/cpu.cfs_period_us")
		}
		if q, p := number(quota), number(period); p > 0 {
			cores = lower(cores, (q+p-1)/p)
		}
	}
	return int(lower(cores, h.slurmCores()))
}

// slurmCores is this process's part of its allocation, or 0. Slurm does not always set an affinity.
func (h host) slurmCores() uint64 {
	node := h.variable("SLURM_CPUS_ON_NODE")
	if _, inStep := h.lookup("SLURM_STEP_ID"); inStep { // srun may start several of us on one node
		return lower(node, h.variable("SLURM_CPUS_PER_TASK"))
	}
	return node
}

func (h host) allowedMemory() uint64 {
	memory := h.memory
	for _, folder := range h.cgroups("memory") {
		memory = lower(memory, number(h.read(folder+"/memory.max")))
		memory = lower(memory, number(h.read(folder+"/memory.limit_in_bytes")))
	}
	mebibytes := h.variable("SLURM_MEM_PER_NODE")
	if mebibytes == 0 {
		mebibytes = h.variable("SLURM_MEM_PER_CPU") * h.slurmCores()
	}
	return lower(memory, mebibytes<<20)
}

func (h host) allowedProcesses() (limit uint64) {
	for _, folder := range h.cgroups("pids") {
		limit = lower(limit, number(h.read(folder+"/pids.max")))
	}
	return limit
}

// read returns a file's text, or nothing if it cannot be read.
func (h host) read(path string) string {
	text, _ := fs.ReadFile(h.root, path)
	return strings.TrimSpace(string(text))
}

func (h host) variable(name string) uint64 {
	value, _ := h.lookup(name)
	return number(value)
}

// number is 0 for "max", -1 and whatever else sets no limit.
func number(text string) uint64 {
	n, err := strconv.ParseUint(text, 10, 63)
	if err != nil {
		return 0
	}
	return n
}

// lower returns the tighter of two limits, where 0 is no limit.
func lower(a, b uint64) uint64 {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}
