package runner

import (
	"errors"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"
	"mvdan.cc/sh/v3/syntax"
)

// A task must have no terminal, so that one that opens /dev/tty gets an error where it would otherwise be stopped.
// If this process has none, a new process group will do. Otherwise the task starts a session, which costs more.
//
// But Linux shares the CPU equally among sessions, and a nice value counts only within one (see autogroups in
// sched(7)). So the tasks of a process that was started with nice stay in its session, and only let go of the terminal.

func hasTerminal() bool {
	fd, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return !errors.Is(err, unix.ENXIO)
	}
	closeDescriptor(&fd)
	return true
}

// forkExec starts a process without a terminal.
func (p *Program) forkExec(path string, words []string, attr *syscall.ProcAttr) (int, error) {
	if p.runner.keepSession {
		if pid, err := p.forkExecInSession(path, words, *attr); err == nil {
			return pid, nil
		}
		// The terminal may have hung up. Any other error comes again below.
	}
	attr.Sys.Setsid, attr.Sys.Setpgid = p.runner.hasTerminal, !p.runner.hasTerminal
	return syscall.ForkExec(path, words, attr)
}

// forkExecInSession goes through a shell. Go can only let go of a terminal that is the child's standard input,
// so something must put the real input in place afterwards.
func (p *Program) forkExecInSession(path string, words []string, attr syscall.ProcAttr) (int, error) {
	shell := "/bin/sh"
	if slices.ContainsFunc(attr.Env, hasUnusualName) { // sh may drop such variables, among them exported functions
		shell = "/bin/bash"
	}
	terminal, err := os.Open("/dev/tty")
	if err != nil {
		return 0, err
	}
	defer terminal.Close()
	if found, _ := p.Find(words[0]); found == path { // the program names itself in its messages as it was called
		path = words[0]
	}
	sys := *attr.Sys
	sys.Setsid, sys.Setpgid, sys.Noctty = false, true, true
	attr.Sys, attr.Files = &sys, []uintptr{terminal.Fd(), attr.Files[1], attr.Files[2], attr.Files[0]}
	return syscall.ForkExec(shell, append([]string{"sh", "-c", `exec "$@" <&3 3<&-`, "sh", path}, words[1:]...), &attr)
}

func hasUnusualName(entry string) bool { return !syntax.ValidName(nameOf(entry)) }
