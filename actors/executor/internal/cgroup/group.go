package cgroup

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// smallPeak is the most memory that a group may have held and still be used again. Before Linux 6.12 a
	// group's peak cannot be reset, so a larger one would hide the next task's.
	smallPeak = 4 << 20
	// minLimit leaves room to start a program. Under a lower limit the start itself fails, which looks
	// like a host that is short of memory.
	minLimit = 2 * smallPeak
)

// Group is the cgroup of one task at a time. It is not safe for concurrent use.
type Group struct {
	Number int64
	Folder string

	pool  *Pool
	fd    int
	limit uint64
	// cpuTime is what earlier tasks have used.
	cpuTime time.Duration
	// reusable is set by Finish, if the task has left nothing that would affect the next one.
	reusable, killed bool
}

// Usage is what a task's processes have used together.
type Usage struct {
	CPUTime time.Duration
	// Peak is the most bytes that they held, and Cache the part of it that they left in the page cache.
	// Both are 0 for a task of a few megabytes, and before Linux 5.19.
	Peak, Cache uint64
	// OutOfMemory says that the kernel killed them for passing the group's limit.
	OutOfMemory bool
}

func (g *Group) setLimit(limit uint64) error {
	if limit == g.limit {
		return nil
	}
	memory, swap, killAll := "max", "max", "0"
	if limit > 0 { // with swap, a task over its limit would crawl on instead of failing
		memory, swap, killAll = strconv.FormatUint(max(limit, minLimit), 10), "0", "1"
	}
	if err := write(g.Folder+"/memory.swap.max", swap); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	g.limit = limit
	return errors.Join(write(g.Folder+"/memory.max", memory), write(g.Folder+"/memory.oom.group", killAll))
}

// Kill sends KILL to every process of the group, even one that is being forked.
func (g *Group) Kill() error {
	g.killed = true
	return write(g.Folder+"/cgroup.kill", "1")
}

// Finish measures the task, once it has ended.
func (g *Group) Finish() (u Usage) {
	total := time.Duration(value(g.read("cpu.stat"), "usage_usec")) * time.Microsecond
	u.CPUTime, g.cpuTime = max(total-g.cpuTime, 0), total
	if g.limit > 0 {
		events := g.read("memory.events") // oom_kill alone also counts a kill for the whole host's shortage
		u.OutOfMemory = value(events, "oom") > 0 && value(events, "oom_kill") > 0
	}
	if peak, _ := strconv.ParseUint(strings.TrimSpace(g.read("memory.peak")), 10, 64); peak > smallPeak {
		stat := g.read("memory.stat")
		cache := value(stat, "active_file") + value(stat, "inactive_file") + value(stat, "slab_reclaimable")
		u.Peak, u.Cache = peak, min(cache, peak)
	}
	g.reusable = total > 0 && u.Peak == 0 && !u.OutOfMemory && !g.killed && strings.HasPrefix(g.read("cgroup.events"), "populated 0")
	return u
}

// Release gives the group back. Processes that remain in it, such as a daemon, run on without the limit.
func (g *Group) Release() {
	reusable := g.reusable
	if g.reusable = false; !reusable || !g.pool.keepIdle(g) {
		g.retire()
	}
}

func (g *Group) retire() {
	_ = unix.Close(g.fd) // only read
	if unix.Rmdir(g.Folder) != nil {
		_ = g.setLimit(0) // at worst a daemon keeps its task's limit
		g.pool.removeLater(g.Folder)
	}
}

// read returns the start of one of the group's files, or nothing. It runs for every task, so it uses bare system calls.
func (g *Group) read(name string) string {
	fd, err := unix.Openat(g.fd, name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	var text [4096]byte
	n, _ := unix.Read(fd, text[:])
	_ = unix.Close(fd) // only read
	return string(text[:max(n, 0)])
}

// value finds a key among lines of "KEY NUMBER". It is 0 if there is none.
func value(text, key string) uint64 {
	for line := range strings.Lines(text) {
		if name, number, _ := strings.Cut(line, " "); name == key {
			n, _ := strconv.ParseUint(strings.TrimSpace(number), 10, 63)
			return n
		}
	}
	return 0
}
