package runner

import (
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/actors/internal/shortage"
	"github.com/muster/muster/actors/internal/template"
	"github.com/muster/muster/actors/internal/umask"
)

// Task is one run of a Program.
type Task struct {
	Values template.Values
	Env    []string // NAME=VALUE, overriding the program's
	Dir    string   // overrides the program's folder
	Umask  umask.Mask
	Stdin  io.Reader // default /dev/null; Wait does not return while a Read is under way

	// Stdout and Stderr, when set, are handed to the process and that stream is not captured.
	Stdout, Stderr *os.File
	// OnOutput, when set, is called during Start and Wait, one call at a time, whenever captured output has
	// grown. While it blocks, no output is read, which in time holds the task back.
	OnOutput func()
	// OnSpoolError, when set, gets the error of a write to a spool, and a function that repeats the write.
	// The task is held back until it returns, and is killed if it returns an error.
	OnSpoolError func(err error, again func() error) error

	Timeout     time.Duration // zero for none
	MemoryLimit uint64        // bytes that cannot be reclaimed, in all its processes together; zero for none
	OutputLimit int64         // bytes captured from both streams together; zero for none
}

// Start checks the task's values and starts it. Wait must follow, even after Stop or Kill: it is
// what reads the output. A program that is missing or cannot run is no error here: as in a shell,
// the task prints why and exits with 127 or 126.
func (p *Program) Start(t Task) (*Process, error) {
	if err := p.cmd.Check(t.Values); err != nil {
		return nil, err
	}
	r := p.runner
	proc := newProcess(r, t)
	if err := r.acquireSlot(proc); err != nil {
		return nil, err
	}
	if err := proc.launch(p); err != nil {
		proc.closeDescriptors()
		r.releaseSlot(proc)
		return nil, shortage.Mark(err)
	}
	if proc.polled = r.pidfds && proc.input == nil && r.startPolling(); !proc.polled {
		proc.stopPolling()
	}
	return proc, nil
}

// setting is what a task's programs start with.
type setting struct {
	program *Program
	env     []string
	dir     string
	files   [3]int
}

func (p *Process) launch(program *Program) error {
	r, t := p.runner, &p.task
	cgroupNumber, err := p.acquireCgroup()
	if err != nil {
		return err
	}
	p.tree.Tag = r.guardian.Expect(p.slot, cgroupNumber)
	s := setting{program: program, env: program.env.forTask(t, p.tree.Tag), dir: program.folder(t), files: [3]int{int(r.null.Fd())}}
	if file, ok := t.Stdin.(*os.File); ok {
		s.files[0] = int(file.Fd())
	} else if t.Stdin != nil {
		var fed *os.File
		if fed, p.input, err = os.Pipe(); err != nil {
			return err
		}
		s.files[0] = int(fed.Fd())
		defer func() {
			if p.sequence != nil {
				p.sequence.fed = fed
			} else {
				_ = fed.Close() // only read
			}
		}()
	}
	for i, file := range [...]*os.File{t.Stdout, t.Stderr} {
		if file != nil {
			s.files[1+i] = int(file.Fd())
			continue
		}
		if err := p.streams[i].open(); err != nil {
			return err
		}
		s.files[1+i] = p.streams[i].write
	}
	p.started = time.Now()
	return p.execute(s)
}

// execute starts the task's programs itself if it can, and otherwise the shell.
func (p *Process) execute(s setting) error {
	program, t := s.program, &p.task
	var pipelines []template.Pipeline
	if !program.needsShell(t.Env) {
		pipelines = program.cmd.Pipelines(t.Values)
	}
	if words := template.PlainWords(pipelines); words != nil && !program.isEcho(words[0]) {
		if path := program.directPath(words[0]); path != "" {
			if _, err := p.spawn(s, path, words); err == nil || shortage.Is(err) {
				return os.NewSyscallError("fork", err)
			}
			// The shell runs a script that has no #! line, and explains the rest in its usual words.
		}
	} else if pipelines != nil && p.startSequence(s, pipelines) {
		return nil
	}
	shell, err := program.shell()
	if err != nil {
		return err
	}
	if _, err := p.spawn(s, shell, program.cmd.ShellWords(shell, t.Values)); err != nil {
		return explainFailure(err, shell, s.dir)
	}
	return nil
}

// explainFailure tells apart the causes that a failed fork and exec reports with one number.
func explainFailure(err error, shell, dir string) error {
	if dir != "" {
		if cause := unix.Access(dir+"/.", unix.X_OK); errors.Is(cause, syscall.EACCES) {
			return fmt.Errorf("cannot run in the folder %q as the user %s: %w; let that user enter it and the folders above it, or choose another with --workdir", dir, ownUser(), cause)
		} else if cause != nil {
			return fmt.Errorf("cannot run in the folder %q: %w; choose another with --workdir", dir, cause)
		}
	}
	switch {
	case errors.Is(err, syscall.E2BIG):
		return errors.New("the command line is too long for the system: give each task fewer or shorter values, or use --pipe")
	case errors.Is(err, syscall.EINVAL):
		return errors.New("the environment contains a NUL byte, which no program can receive")
	}
	return fmt.Errorf("cannot start %s: %w", shell, err)
}
