// Package harness builds the muster binary once and runs it for tests, alone or as a cluster.
package harness

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Patience bounds every wait. It is long so that a busy machine does not fail a test.
const Patience = 90 * time.Second

var build struct {
	once sync.Once
	dir  string
	err  error
}

// Main runs a package's tests and removes the binary that they built. Call it from TestMain.
func Main(m *testing.M) {
	m.Run()
	if build.dir != "" {
		_ = os.RemoveAll(build.dir)
	}
}

// Root is the top folder of the source tree.
func Root() string {
	_, file, _, _ := runtime.Caller(0)
	return filepath.Dir(filepath.Dir(filepath.Dir(file)))
}

// Binary is the path of muster, built from this tree unless MUSTER_TEST_BINARY names one.
func Binary(t testing.TB) string {
	t.Helper()
	if path := os.Getenv("MUSTER_TEST_BINARY"); path != "" {
		return path
	}
	build.once.Do(func() {
		if build.dir, build.err = os.MkdirTemp("", "muster-binary-"); build.err != nil {
			return
		}
		// Unlike `go build`, `go run` caches the linked program, so the packages of tests link it once between them.
		command := exec.Command("go", "run", "-exec", "cp", "./cmd/muster", filepath.Join(build.dir, "muster"))
		command.Dir = Root()
		if output, err := command.CombinedOutput(); err != nil {
			build.err = fmt.Errorf("%w\n%s", err, output)
		}
	})
	if build.err != nil {
		t.Fatalf("building muster: %v", build.err)
	}
	return filepath.Join(build.dir, "muster")
}

// Need returns the path of an outside program. Without it the test is skipped, or fails in CI.
func Need(t testing.TB, program string) string {
	t.Helper()
	path, err := exec.LookPath(program)
	if err != nil {
		Unable(t, program+" is not installed")
	}
	return path
}

// Unable skips a test that this machine cannot run, or fails it in CI.
func Unable(t testing.TB, reason string) {
	t.Helper()
	if os.Getenv("CI") != "" {
		t.Fatal(reason)
	}
	t.Skip(reason)
}

// Eventually waits until a condition holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline, pause := time.Now().Add(Patience), time.Millisecond; !holds(); pause = min(2*pause, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(pause)
	}
}

// Shell is a user's surroundings: a working folder, and an environment with a home of its own.
type Shell struct {
	T   testing.TB
	Dir string
	Env []string
}

// NewShell returns a shell that knows no driver.
func NewShell(t testing.TB) *Shell {
	t.Helper()
	path := filepath.Dir(Binary(t)) + string(os.PathListSeparator) + os.Getenv("PATH")
	return &Shell{T: t, Dir: t.TempDir(), Env: []string{"PATH=" + path, "HOME=" + t.TempDir(), "TMPDIR=" + t.TempDir(), "LANG=C.UTF-8", "GORACE=" + os.Getenv("GORACE")}}
}

// Path is a file's path in the working folder.
func (s *Shell) Path(name string) string { return filepath.Join(s.Dir, name) }

// Write creates a file in the working folder.
func (s *Shell) Write(name, content string) {
	s.T.Helper()
	if err := errors.Join(os.MkdirAll(filepath.Dir(s.Path(name)), 0o777), os.WriteFile(s.Path(name), []byte(content), 0o777)); err != nil {
		s.T.Fatal(err)
	}
}

// Read returns a file of the working folder, or nothing if it is missing.
func (s *Shell) Read(name string) string {
	content, _ := os.ReadFile(s.Path(name))
	return string(content)
}

// Command returns muster with these arguments, ready to start.
func (s *Shell) Command(args ...string) *exec.Cmd { return s.Program(Binary(s.T), args...) }

// Program returns any program, ready to start.
func (s *Shell) Program(path string, args ...string) *exec.Cmd {
	command := exec.Command(path, args...)
	command.Dir, command.Env = s.Dir, s.Env
	return command
}

// Result is what a process printed, and its exit code; that is 128+n after signal n.
type Result struct {
	Stdout, Stderr string
	Exit           int
}

// Run runs muster to its end.
func (s *Shell) Run(args ...string) Result {
	s.T.Helper()
	return s.Start(args...).Wait()
}

// Pipe runs muster to its end, with this standard input.
func (s *Shell) Pipe(stdin string, args ...string) Result {
	s.T.Helper()
	command := s.Command(args...)
	command.Stdin = strings.NewReader(stdin)
	return s.Spawn(command).Wait()
}

// Script runs a line of bash, which finds muster on its PATH.
func (s *Shell) Script(line string) Result {
	s.T.Helper()
	return s.Spawn(s.Program(Need(s.T, "bash"), "-c", line)).Wait()
}

// Must runs muster and returns its stdout, or fails the test.
func (s *Shell) Must(args ...string) string {
	s.T.Helper()
	result := s.Run(args...)
	if result.Exit != 0 {
		s.T.Fatalf("muster %s: %+v", strings.Join(args, " "), result)
	}
	return result.Stdout
}

// Start starts muster and leaves it running.
func (s *Shell) Start(args ...string) *Process {
	s.T.Helper()
	return s.Spawn(s.Command(args...))
}

// Process is a running program. It is killed when the test ends.
type Process struct {
	Cmd            *exec.Cmd
	t              testing.TB
	stdout, stderr buffer
	ended          chan struct{}
}

// Spawn starts a command, capturing the streams that it does not set.
func (s *Shell) Spawn(command *exec.Cmd) *Process {
	s.T.Helper()
	p := &Process{Cmd: command, t: s.T, ended: make(chan struct{})}
	if command.Stdout == nil {
		command.Stdout = &p.stdout
	}
	if command.Stderr == nil {
		command.Stderr = &p.stderr
	}
	command.WaitDelay = time.Second
	if err := command.Start(); err != nil {
		s.T.Fatal(err)
	}
	go func() {
		_ = command.Wait() // Wait reads the exit code from the command
		close(p.ended)
	}()
	s.T.Cleanup(func() {
		p.Kill()
		if stderr := p.Stderr(); s.T.Failed() && stderr != "" {
			s.T.Logf("stderr of %.200s:\n%s", strings.Join(command.Args[1:], " "), stderr[max(0, len(stderr)-4000):])
		}
	})
	return p
}

// Stdout is what the process has printed so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr is what the process has printed to stderr so far.
func (p *Process) Stderr() string { return p.stderr.String() }

// Signal sends a signal, unless the process has ended.
func (p *Process) Signal(s syscall.Signal) { _ = p.Cmd.Process.Signal(s) }

// Kill sends KILL and waits for the process to end.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.ended
}

// Ended reports whether the process has ended.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	p.t.Helper()
	patience := Patience
	if _, benchmark := p.t.(*testing.B); benchmark {
		patience = time.Hour
	}
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	select {
	case <-p.ended:
	case <-ctx.Done():
		p.Signal(syscall.SIGQUIT)
		time.AfterFunc(time.Second, func() { p.Signal(syscall.SIGKILL) })
		<-p.ended
		p.t.Fatalf("%s did not end; stdout:\n%.2000s\nstderr:\n%.20000s", strings.Join(p.Cmd.Args, " "), p.Stdout(), p.Stderr())
	}
	result := Result{Stdout: p.Stdout(), Stderr: p.Stderr(), Exit: p.Cmd.ProcessState.ExitCode()}
	if status, ok := p.Cmd.ProcessState.Sys().(syscall.WaitStatus); ok && status.Signaled() {
		result.Exit = 128 + int(status.Signal())
	}
	return result
}

type buffer struct {
	mu    sync.Mutex
	bytes bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.bytes.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.bytes.String()
}
