package guardian

import (
	"os"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/muster/muster/actors/executor/internal/proctree"
)

const (
	tableDescriptor = 3
	entriesPerRead  = 1024
	probeInterval   = 10 * time.Millisecond
	// execDelay lets a task that was forked as the parent died finish its exec, which shows its environment.
	execDelay = 50 * time.Millisecond
	// killRounds bounds the search for processes that were forked while their parents were being killed.
	killRounds = 10
)

func init() {
	if len(os.Args) != 4 || os.Args[0] != processName {
		return
	}
	grace, err := strconv.ParseInt(os.Args[2], 10, 64)
	if err != nil {
		return
	}
	_, _ = os.Stdin.Read(make([]byte, 1)) // however the pipe ends, the parent is done
	end(readTasks(os.Args[1], os.Args[3]), time.Duration(grace))
	syscall.Exit(0) // skip the exit hooks of a program that never began
}

// task is what the guardian knows of a task that its parent left running.
type task struct {
	proctree.Tree
	strays []proctree.Process
}

func readTasks(parent, cgroupPrefix string) (tasks []*task) {
	file, memory := os.NewFile(tableDescriptor, "table"), make([]byte, entriesPerRead*entrySize)
	for offset := int64(0); ; offset += int64(len(memory)) {
		n, err := file.ReadAt(memory, offset)
		for table, i := entries(memory[:n]), 0; i < len(table); i++ {
			if table[i].serial.Load() != 0 {
				tasks = append(tasks, table[i].task(parent, cgroupPrefix))
			}
		}
		if err != nil {
			return tasks
		}
	}
}

func (e *entry) task(parent, cgroupPrefix string) *task {
	t := &task{Tree: proctree.Tree{Tag: tag(parent, e.serial.Load())}}
	for i := range e.groups {
		t.Groups = append(t.Groups, int(e.groups[i].Load()))
	}
	if number := e.cgroup.Load(); number != 0 {
		t.Cgroup = cgroupPrefix + strconv.FormatInt(number, 10)
	}
	return t
}

// end sends TERM to the tasks, and KILL to what is left after the grace period.
func end(tasks []*task, grace time.Duration) {
	if slices.ContainsFunc(tasks, func(t *task) bool { return slices.Contains(t.Groups, Starting) }) {
		time.Sleep(execDelay)
	}
	findStrays(tasks)
	signal(tasks, syscall.SIGTERM)
	signal(tasks, syscall.SIGCONT) // a stopped process cannot act on TERM
	// Once the known processes have ended, a new search finds any that they started meanwhile.
	remain := func() bool { return signal(tasks, 0) || findStrays(tasks) }
	for deadline := time.Now().Add(grace); remain() && time.Now().Before(deadline); {
		time.Sleep(probeInterval)
	}
	for range killRounds {
		found := findStrays(tasks)
		signal(tasks, syscall.SIGKILL)
		if !found {
			return
		}
		time.Sleep(probeInterval)
	}
}

// findStrays looks for the processes outside the tasks' groups, and reports whether there are any.
func findStrays(tasks []*task) (found bool) {
	scan := sync.OnceValue(func() *proctree.Table { return proctree.Scan(0) })
	for _, t := range tasks {
		t.strays = t.Strays(scan)
		found = found || len(t.strays) > 0
	}
	return found
}

// signal reports whether any process got the signal. An empty group is dropped before its id can be reused.
func signal(tasks []*task, sig syscall.Signal) (reached bool) {
	for _, t := range tasks {
		for i, group := range slices.Backward(t.Groups) { // a pipeline's readers first, as in the runner
			if group > 1 && syscall.Kill(-group, sig) == nil {
				reached = true
			} else {
				t.Groups[i] = 0
			}
		}
		t.strays = slices.DeleteFunc(t.strays, func(p proctree.Process) bool { return !p.Signal(sig) })
		reached = reached || len(t.strays) > 0
	}
	return reached
}
