//go:build !linux

package proctree

import (
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

// OwnStart is 0, since there are no tags to search for.
func OwnStart() uint64 { return 0 }

func readAll() []Process { return list("-ax") }

func read(pid int) (p Process, exists bool) {
	if found := list("-p" + strconv.Itoa(pid)); len(found) == 1 {
		return found[0], true
	}
	return p, false
}

func list(selection string) (processes []Process) {
	ps := exec.Command("/bin/ps", selection, "-o", "pid=,ppid=,pgid=,rss=,state=,lstart=")
	ps.Env = []string{"LC_ALL=C", "TZ=UTC"}
	table, _ := ps.Output() // the next scan may do better
	for line := range strings.Lines(string(table)) {
		var p Process
		var state string
		if _, err := fmt.Sscan(line, &p.PID, &p.Parent, &p.Group, &p.Resident, &state); err != nil {
			continue
		}
		started, _ := time.Parse(time.ANSIC, strings.Join(strings.Fields(line)[5:], " ")) // if unknown, the id must do
		p.Started, p.Resident, p.Zombie = uint64(started.Unix()), p.Resident<<10, state[0] == 'Z'
		processes = append(processes, p)
	}
	return processes
}

// readTag finds nothing without /proc, so an orphan in a group of its own escapes unless it was seen earlier.
func readTag(int) string { return "" }
