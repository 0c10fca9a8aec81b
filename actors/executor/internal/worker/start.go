package worker

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/actors/executor/internal/runner"
	"github.com/muster/muster/actors/internal/frame"
	"github.com/muster/muster/actors/internal/shortage"
	"github.com/muster/muster/actors/internal/template"
	"github.com/muster/muster/actors/internal/umask"
	"github.com/muster/muster/messages"
)

// startPatience allows for imports from a slow shared disk.
const startPatience = 5 * time.Minute

//go:embed bootstrap.py
var bootstrap string

// Key is all that a process cannot change once it runs. Calls with equal keys can share a worker.
type Key struct {
	Session string
	CPUs    int32
	Memory  uint64
	// GPUs has commas between its ids.
	GPUs string
}

// Spec says how to start a worker.
type Spec struct {
	Key    Key
	Python *messages.Python
	// Env is the whole environment.
	Env   []string
	Umask umask.Mask
}

// UnfitError says that this host cannot run a job's workers, and what would cure that.
type UnfitError struct{ error }

func unfit(format string, args ...any) error { return UnfitError{fmt.Errorf(format, args...)} }

// Start starts the process. Greet must follow, and then Pool.Release.
func Start(processes *runner.Runner, spec *Spec) (_ *Worker, err error) {
	python := spec.Python
	if err := unix.Access(python.Dir+"/.", unix.X_OK); err != nil && !shortage.Is(err) {
		return nil, unfit("cannot run in the folder %q: %v; make it there, or choose another with workdir=", python.Dir, err)
	}
	// -u keeps C libraries from holding their output back until the worker ends.
	args := append([]string{python.Interpreter, "-u", "-c", bootstrap, python.Version, strconv.Itoa(frame.Protocol)}, python.Path...)
	command, err := template.Parse([]string{"{}"}, template.Syntax{Quote: true})
	if err != nil {
		return nil, err
	}
	program, err := processes.Prepare(command, spec.Env, python.Dir)
	if err != nil {
		return nil, err
	}
	if err := findInterpreter(program, python.Interpreter); err != nil {
		return nil, err
	}
	w := &Worker{key: spec.Key, idleFor: python.IdleTimeout, exited: make(chan struct{}), cleanUp: func() {}, buffer: make([]byte, pipeBytes)}
	theirs, err := w.openDescriptors()
	if err != nil {
		return nil, shortage.Mark(err)
	}
	defer closeAll(theirs)
	task := runner.Task{Values: template.Values{Args: args}, Umask: spec.Umask, MemoryLimit: spec.Key.Memory, Stdout: theirs[0], Stderr: theirs[1], Stdin: theirs[3]}
	// The worker looks into its own output pipes, to see whether a call has printed.
	err = unix.Sendmsg(int(w.socket.Fd()), []byte{0}, unix.UnixRights(w.pipes[0], w.pipes[1], int(theirs[2].Fd())), nil, 0)
	if err == nil {
		w.process, err = program.Start(task)
	}
	if err != nil {
		w.closeDescriptors()
		return nil, shortage.Mark(err)
	}
	w.frames = frame.NewReader(w.socket)
	go w.await()
	return w, nil
}

func findInterpreter(program *runner.Program, name string) error {
	const cure = "install Python at that path, or name the interpreter of that host with python="
	if !strings.Contains(name, "/") {
		if path, known := program.Find(name); known && path == "" {
			return unfit("the executor's PATH has no interpreter named %s; give its whole path with python=", name)
		}
	} else if err := unix.Access(name, unix.X_OK); err != nil && !shortage.Is(err) {
		return unfit("cannot run the interpreter %s: %v; %s", name, err, cure)
	}
	return nil
}

// openDescriptors returns the worker's ends of the pipes, and then that of the socket. This side's ends
// stay out of Go's poller: a thread that waits in poll wakes sooner, and only for what it asks.
func (w *Worker) openDescriptors() (theirs []*os.File, err error) {
	syscall.ForkLock.RLock() // no fork may come between making a descriptor and marking it
	defer syscall.ForkLock.RUnlock()
	var fds []int
	for i := 0; i <= len(w.pipes) && err == nil; i++ {
		var pair [2]int
		if i < len(w.pipes) {
			err = unix.Pipe(pair[:])
		} else {
			pair, err = unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM, 0)
		}
		if err == nil {
			fds = append(fds, pair[:]...)
		}
	}
	for _, fd := range fds {
		if unix.CloseOnExec(fd); err != nil {
			_ = unix.Close(fd)
		}
	}
	if err != nil {
		return nil, err
	}
	for i, pair := range slices.Collect(slices.Chunk(fds, 2)) {
		if theirs = append(theirs, os.NewFile(uintptr(pair[1]), "worker")); i < len(w.pipes) {
			w.pipes[i] = pair[0]
			_ = unix.SetNonblock(pair[0], true) // cannot fail on an open descriptor
		} else {
			w.socket = os.NewFile(uintptr(pair[0]), "worker")
		}
	}
	return theirs, nil
}

func closeAll(files []*os.File) {
	for _, file := range files {
		_ = file.Close() // the worker has its own copy
	}
}

// Greet waits until the worker can take calls. It gives an UnfitError if the worker gives up.
func (w *Worker) Greet(output Output) error {
	var complaint lastLine
	output[1] = io.MultiWriter(output[1], &complaint)
	f, err := w.next(output, time.Now().Add(startPatience))
	switch {
	case errors.Is(err, errTimeout):
		return unfit("Python has not started within %v", startPatience)
	case errors.Is(err, ErrDied):
		if exit := w.Exit(output); exit.Cause == runner.Exited {
			return unfit("%s", complaint.or(fmt.Sprintf("Python has exited with status %d as it started", exit.Code)))
		}
		return ErrDied
	case err == nil && f.Kind != kindReady:
		return unfit("the interpreter does not answer as Python does; name another with python=")
	}
	return err
}

// lastLine keeps the end of what is written to it.
type lastLine []byte

func (l *lastLine) Write(b []byte) (int, error) {
	const kept = 1024
	*l = append(*l, b...)
	*l = (*l)[max(0, len(*l)-kept):]
	return len(b), nil
}

func (l lastLine) or(otherwise string) string {
	text := bytes.TrimSpace(l)
	if len(text) == 0 {
		return otherwise
	}
	return string(text[bytes.LastIndexByte(text, '\n')+1:])
}

// SetUp sends what the worker does before its first call. It unpacks modules into folder, and cleanUp
// is called when it has ended.
func (w *Worker) SetUp(folder string, cleanUp func(), size int64, fill func(io.Writer) error) error {
	w.cleanUp, w.marker = cleanUp, filepath.Join(folder, ".modules")
	if err := os.WriteFile(w.marker, nil, 0o600); err != nil {
		return err
	}
	return w.sendLarge(kindStart, map[string]string{"folder": folder}, size, fill)
}

// LostModules reports whether a cleaner has emptied the folder of SetUp, so that an import could fail.
func (w *Worker) LostModules() bool {
	return w.marker != "" && errors.Is(unix.Access(w.marker, unix.F_OK), unix.ENOENT)
}

func (w *Worker) sendLarge(kind frame.Kind, head any, size int64, fill func(io.Writer) error) error {
	_, err := w.Write(frame.Append(nil, kind, head, size))
	if err == nil {
		err = fill(w)
	}
	return err
}
