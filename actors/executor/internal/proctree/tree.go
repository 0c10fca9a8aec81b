package proctree

import (
	"os"
	"slices"
	"strconv"
)

// Tree identifies the processes of one task. It is not safe for concurrent use.
type Tree struct {
	// Groups are the task's process groups. Set one to 0 once it is empty, since its id may then be reused.
	Groups []int
	// Tag is the task's Variable, as NAME=VALUE.
	Tag string
	// Cgroup is the folder of the task's cgroup, if it has one.
	Cgroup string

	// known is the last answer of Members. It keeps hold of a process that has no tag after its parent has exited.
	known []Process
}

// Members returns the task's living processes. The caller must not change the slice.
//
// A cgroup lists them, and then scan is not called. Otherwise they are the members of the task's groups, the
// orphans that have its tag, those found earlier, and all that descend from or are led by any of these.
func (t *Tree) Members(scan func() *Table) []Process {
	if t.Cgroup != "" {
		return inCgroup(t.Cgroup)
	}
	table := scan()
	var queue []int
	for _, group := range t.Groups {
		if group > 1 {
			queue = append(append(queue, group), table.followers[group]...)
		}
	}
	if t.Tag != "" {
		queue = append(queue, table.tagged()[t.Tag]...)
	}
	for _, p := range t.known {
		if table.byPID[p.PID].Started == p.Started {
			queue = append(queue, p.PID)
		}
	}
	t.known = nil
	for seen := map[int]bool{}; len(queue) > 0; queue = queue[1:] {
		if p, exists := table.byPID[queue[0]]; exists && !seen[p.PID] {
			seen[p.PID], queue = true, append(queue, table.followers[p.PID]...)
			if !p.Zombie {
				t.known = append(t.known, p)
			}
		}
	}
	return t.known
}

// Strays returns the Members that signals to the task's process groups do not reach.
func (t *Tree) Strays(scan func() *Table) []Process {
	return slices.DeleteFunc(slices.Clone(t.Members(scan)), func(p Process) bool { return slices.Contains(t.Groups, p.Group) })
}

// inCgroup includes the cgroups that the task has made inside its own.
func inCgroup(folder string) (members []Process) {
	list, _ := os.ReadFile(folder + "/cgroup.procs") // a cgroup that is gone has no members
	for _, line := range split(list, '\n') {
		pid, _ := strconv.Atoi(string(line)) // there is no process 0 to read
		if p, exists := read(pid); exists && !p.Zombie {
			members = append(members, p)
		}
	}
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if entry.IsDir() {
			members = append(members, inCgroup(folder+"/"+entry.Name())...)
		}
	}
	return members
}

// split returns the pieces that end in the separator. It spares importing package bytes.
func split(text []byte, separator byte) (pieces [][]byte) {
	for end := slices.Index(text, separator); end >= 0; end = slices.Index(text, separator) {
		pieces, text = append(pieces, text[:end]), text[end+1:]
	}
	return pieces
}
