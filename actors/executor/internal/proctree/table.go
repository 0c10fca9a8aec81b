// Package proctree finds the processes of a task that have left its process group, as those under
// coreutils' timeout or setsid have.
//
// The guardian uses this package and must start quickly, so on Linux it imports little beyond what os does.
package proctree

import (
	"os"
	"slices"
	"sync"
	"syscall"
)

// Variable is the environment variable that tags a task. Its value is different for each task, and its
// processes inherit it, so they can be recognised after their parents have exited.
const Variable = "MUSTER_GUARD"

// Process is a process as it was when it was read.
type Process struct {
	PID, Parent, Group, Session int
	// Started tells the process from a later one with the same id. Its unit depends on the system.
	Started  uint64
	Resident uint64 // in bytes
	Zombie   bool
}

// Signal sends a signal, and reports whether the process was alive to get it. Signal 0 only checks.
func (p Process) Signal(sig syscall.Signal) bool {
	now, exists := read(p.PID)
	return exists && now.Started == p.Started && !now.Zombie && syscall.Kill(p.PID, sig) == nil
}

// Table is a snapshot of the machine's processes. It is safe for concurrent use.
type Table struct {
	byPID map[int]Process
	// followers maps a process's id to its children, and to the members of the group and the session that it leads.
	followers map[int][]int
	// tagged maps a tag to the orphans that have it. It reads their environments when first called.
	tagged func() map[string][]int
}

// Scan reads every process of the machine. It is slow, so callers share the result.
// Processes that started before since, a Process.Started, are not searched for tags.
func Scan(since uint64) *Table { return newTable(readAll(), os.Getpid(), since, readTag) }

func newTable(processes []Process, self int, since uint64, tagOf func(pid int) string) *Table {
	t := &Table{byPID: make(map[int]Process, len(processes)), followers: map[int][]int{}}
	for _, p := range processes {
		t.byPID[p.PID] = p
		t.followers[p.Parent] = append(t.followers[p.Parent], p.PID)
		if p.Group != p.Parent {
			t.followers[p.Group] = append(t.followers[p.Group], p.PID)
		}
		if p.Session != p.Parent && p.Session != p.Group {
			t.followers[p.Session] = append(t.followers[p.Session], p.PID)
		}
	}
	t.tagged = sync.OnceValue(func() map[string][]int {
		// An orphan goes to process 1 or to a subreaper, which is one of this process's ancestors.
		adopters := map[int]bool{1: true}
		for pid := t.byPID[self].Parent; pid != 0 && !adopters[pid]; pid = t.byPID[pid].Parent {
			adopters[pid] = true
		}
		tagged := map[string][]int{}
		for _, p := range processes {
			if adopters[p.Parent] && p.Started >= since && !p.Zombie {
				tag := tagOf(p.PID)
				tagged[tag] = append(tagged[tag], p.PID)
			}
		}
		return tagged
	})
	return t
}

// OnlyZombiesIn reports whether a process group has members, all of which have exited.
func (t *Table) OnlyZombiesIn(group int) bool {
	found := false
	for _, pid := range t.followers[group] {
		if p := t.byPID[pid]; p.Group == group {
			if !p.Zombie {
				return false
			}
			found = true
		}
	}
	return found
}

// ZombiesOf counts the children of a process that have ended and that it has not reaped.
func (t *Table) ZombiesOf(pid int) (count int) {
	for _, follower := range slices.Compact(slices.Sorted(slices.Values(t.followers[pid]))) {
		if p := t.byPID[follower]; p.Zombie && p.Parent == pid {
			count++
		}
	}
	return count
}
