// Package runner starts commands as child processes, captures their output and ends them.
package runner

import (
	"errors"
	"io"
	"os"
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/internal/runner/template"
)

// ErrBusy is wrapped by an error from Start when the machine has no descriptor, process or memory
// to spare. The task has not run and is not at fault: start it again once another has ended.
var ErrBusy = errors.New("the machine cannot start another process")

// Config sets up a Runner. The zero value is usable.
type Config struct {
	SpoolDir string        // where long output is kept; default os.TempDir()
	Grace    time.Duration // from TERM to KILL; default 2 seconds
	Log      zerolog.Logger
}

// Runner starts processes and makes sure that none outlives it.
type Runner struct{}

// New returns a Runner.
func New(cfg Config) (*Runner, error) { return nil, errors.ErrUnsupported }

// Close kills the tasks that still run. It does not wait.
func (r *Runner) Close() {}

// MaxProcesses is how many tasks the open-file limit lets run at once.
func (r *Runner) MaxProcesses() int { return 0 }

// Prepare readies a job's command. env is the whole environment; an empty dir is the current folder.
func (r *Runner) Prepare(cmd *template.Command, env []string, dir string) (*Program, error) {
	return nil, errors.ErrUnsupported
}

// Program is a command ready to be started many times, from any goroutine.
type Program struct{}

// Task is one run of a Program.
type Task struct {
	Values template.Values
	Env    []string  // NAME=VALUE, overriding the program's
	Dir    string    // overrides the program's folder
	Stdin  io.Reader // default /dev/null; Wait does not return while a Read is under way

	// Stdout and Stderr, when set, are handed to the process and that stream is not captured.
	Stdout, Stderr *os.File
	// OnOutput, when set, is called inside Wait each time captured output has grown.
	// While it blocks, no output is read, which in time holds the task back.
	OnOutput func()

	Timeout     time.Duration // zero for none
	MemoryLimit uint64        // bytes resident in the whole group, sampled; zero for none
	OutputLimit int64         // bytes captured from both streams together; zero for none
}

// Start starts the task. Wait must follow, even after Stop or Kill: it is what reads the output.
func (p *Program) Start(t Task) (*Process, error) { return nil, errors.ErrUnsupported }

// Process is a started task.
type Process struct{ stdout, stderr Output }

// Stdout is the captured standard output; it is empty if the stream was not captured.
func (p *Process) Stdout() *Output { return &p.stdout }

// Stderr is the captured standard error.
func (p *Process) Stderr() *Output { return &p.stderr }

// Wait captures output and enforces limits until the task ends. Call it once.
func (p *Process) Wait() Exit { return Exit{} }

// Stop sends TERM to the task's group, and KILL after the grace period. It does not wait.
func (p *Process) Stop() {}

// Kill sends KILL to the task's group. It does not wait.
func (p *Process) Kill() {}

// Cause says why a task ended.
type Cause uint8

// The causes. All but the first two are the runner's doing.
const (
	Exited Cause = iota
	Signalled
	TimedOut
	OutOfMemory
	OutputOverLimit
	SpoolFailed
	InputFailed
	Stopped
)

// Exit is how a task ended.
type Exit struct {
	Cause        Cause
	Code         int    // as a shell reports it (128+n after signal n); never 0 unless Cause is Exited
	Signal       string // such as "SIGKILL"; empty if the process exited
	SignalNumber int
	Err          error // behind SpoolFailed and InputFailed
	Duration     time.Duration
	PeakMemory   uint64 // bytes
}

// Output is one captured stream. Its methods may be called from any goroutine, while the task runs too.
type Output struct{}

// Size is the number of bytes captured so far.
func (o *Output) Size() int64 { return 0 }

// Bytes returns the output and true if it is small enough to be in memory. The slice outlives Close.
func (o *Output) Bytes() ([]byte, bool) { return nil, true }

// ReadAt implements io.ReaderAt over what has been captured so far.
func (o *Output) ReadAt(b []byte, off int64) (int, error) { return 0, io.EOF }

// TakeFile, after Wait, hands over the spool file, positioned at its start; nil if the output is in memory.
func (o *Output) TakeFile() *os.File { return nil }

// Close frees the spool file, unless it was taken.
func (o *Output) Close() {}

// WriteExecutable creates a file that can be run as soon as this returns, whatever other goroutines fork.
func WriteExecutable(path string, content io.Reader, perm os.FileMode) error {
	return errors.ErrUnsupported
}
