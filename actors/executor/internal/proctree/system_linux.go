package proctree

import (
	"os"
	"strconv"
	"syscall"
)

// OwnStart is this process's Process.Started, or 0 if it is not known.
func OwnStart() uint64 {
	self, _ := read(os.Getpid())
	return self.Started
}

func readAll() (processes []Process) {
	// In a new PID namespace, /proc may still be the old one's, whose ids mean other processes here.
	if self, _ := os.Readlink("/proc/self"); self != strconv.Itoa(os.Getpid()) {
		return nil
	}
	folder, err := os.Open("/proc")
	if err != nil {
		return nil
	}
	defer folder.Close()
	names, _ := folder.Readdirnames(0) // what cannot be read cannot be found
	for _, name := range names {
		if pid, err := strconv.Atoi(name); err == nil {
			if p, exists := read(pid); exists {
				processes = append(processes, p)
			}
		}
	}
	return processes
}

// read uses bare system calls, since os.ReadFile makes three times as many.
func read(pid int) (p Process, exists bool) {
	fd, err := syscall.Open("/proc/"+strconv.Itoa(pid)+"/stat", syscall.O_RDONLY|syscall.O_CLOEXEC, 0)
	if err != nil {
		return p, false
	}
	var line [1024]byte
	n, _ := syscall.Read(fd, line[:]) // nothing, if it has just been reaped
	_ = syscall.Close(fd)             // only read
	return parseStat(pid, line[:max(n, 0)])
}

// parseStat reads a line of /proc/PID/stat.
func parseStat(pid int, line []byte) (Process, bool) {
	// The fields are numbered as in proc(5). The second is the name in brackets, and may hold any character.
	const state, parent, group, session, threads, started, resident = 3, 4, 5, 6, 20, 22, 24
	end := len(line) - 1
	for end >= 0 && line[end] != ')' {
		end--
	}
	fields := split(line[min(end+2, len(line)):], ' ')
	if end < 0 || len(fields) <= resident-state {
		return Process{}, false
	}
	number := func(field int) uint64 {
		n, _ := strconv.ParseUint(string(fields[field-state]), 10, 63) // the ids of a dying process are -1
		return n
	}
	return Process{
		PID: pid, Parent: int(number(parent)), Group: int(number(group)), Session: int(number(session)),
		Started: number(started), Resident: number(resident) * uint64(os.Getpagesize()),
		Zombie: string(fields[0]) == "Z" && number(threads) <= 1, // the state is only the first thread's
	}, true
}

func readTag(pid int) string {
	const prefix = Variable + "="
	environment, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/environ") // another user's is closed to us
	for _, entry := range split(environment, 0) {
		if len(entry) > len(prefix) && string(entry[:len(prefix)]) == prefix {
			return string(entry)
		}
	}
	return ""
}
