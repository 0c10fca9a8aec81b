package guardian

import (
	"io"
	"os"
	"slices"
	"strconv"
	"syscall"
	"time"
)

const (
	tableDescriptor = 3
	probeInterval   = 10 * time.Millisecond
	// execDelay lets a task that was forked as the parent died finish its exec, which shows its environment.
	execDelay = 50 * time.Millisecond
)

func init() {
	if len(os.Args) != 3 || os.Args[0] != processName {
		return
	}
	grace, err := strconv.ParseInt(os.Args[2], 10, 64)
	if err != nil {
		return
	}
	guard(os.Args[1], time.Duration(grace))
	syscall.Exit(0) // skip the exit hooks of a program that never began
}

// guard is the whole life of the guardian process.
func guard(parent string, grace time.Duration) {
	_, _ = os.Stdin.Read(make([]byte, 1)) // however the pipe ends, the parent is done
	memory, err := io.ReadAll(io.NewSectionReader(os.NewFile(tableDescriptor, "table"), 0, 1<<30))
	if err != nil {
		return
	}
	var groups []int
	var starting []string
	for table, i := entries(memory), 0; i < len(table); i++ {
		if entry := table[i].Load(); entry > 0 {
			groups = append(groups, int(entry))
		} else if entry < 0 {
			starting = append(starting, tag(parent, -entry))
		}
	}
	groups = signal(groups, syscall.SIGTERM)
	if len(starting) > 0 {
		time.Sleep(execDelay)
		groups = append(groups, signal(groupsTagged(starting), syscall.SIGTERM)...)
	}
	groups = signal(groups, syscall.SIGCONT) // a stopped process cannot act on TERM
	for end := time.Now().Add(grace); len(groups) > 0 && time.Now().Before(end); {
		time.Sleep(probeInterval)
		groups = signal(groups, 0)
	}
	signal(groups, syscall.SIGKILL)
}

// signal returns the groups that still exist. The others are dropped before their ids can be reused.
func signal(groups []int, sig syscall.Signal) []int {
	return slices.DeleteFunc(groups, func(group int) bool { return group <= 1 || syscall.Kill(-group, sig) != nil })
}
