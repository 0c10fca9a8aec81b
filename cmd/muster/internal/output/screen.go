package output

import (
	"io"
	"os"
	"sync"

	"golang.org/x/sys/unix"
	"golang.org/x/term"

	"github.com/muster/muster/cmd/muster/internal/shell"
)

const eraseLine = "\r\x1b[K"

// Screen shares standard output and standard error with a status line, which steps aside for
// whatever is written. It is safe for concurrent use.
type Screen struct {
	stdout, stderr io.Writer
	terminal       *os.File // stderr, if it can show a status line
	shared         bool     // stdout lands where stderr does

	mu       sync.Mutex
	drawn    bool
	lineOpen bool // the cursor stands after output, which a status line would overwrite
}

// NewScreen wraps the two streams.
func NewScreen(stdout, stderr io.Writer) *Screen {
	s := &Screen{stdout: stdout, stderr: stderr, terminal: terminalOf(stderr)}
	s.shared = s.terminal != nil && terminalOf(stdout) != nil
	return s
}

// Stdout is standard output.
func (s *Screen) Stdout() io.Writer {
	if !s.shared {
		return s.stdout
	}
	return screenWriter{s, s.stdout}
}

// Stderr is standard error.
func (s *Screen) Stderr() io.Writer { return screenWriter{s, s.stderr} }

// Interactive reports whether a status line suits: stderr is a terminal, and stdout does not go to
// another program, whose output could land in the middle of it.
func (s *Screen) Interactive() bool {
	file, ok := s.stdout.(*os.File)
	if s.terminal == nil || !ok {
		return false
	}
	info, err := file.Stat()
	return err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket) == 0
}

// Colored reports whether stderr takes colours.
func (s *Screen) Colored() bool { return s.terminal != nil && shell.Colour(s.terminal) }

// EndLine ends a line that output has left open on the terminal.
func (s *Screen) EndLine() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lineOpen && s.terminal != nil {
		_, _ = s.terminal.WriteString("\n")
		s.lineOpen = false
	}
}

type screenWriter struct {
	screen *Screen
	to     io.Writer
}

func (w screenWriter) Write(p []byte) (int, error) {
	s := w.screen
	s.mu.Lock()
	defer s.mu.Unlock()
	s.eraseLocked()
	if len(p) > 0 {
		s.lineOpen = p[len(p)-1] != '\n'
	}
	return w.to.Write(p)
}

// draw replaces the status line with what render makes for the width; without a terminal it adds a line.
func (s *Screen) draw(render func(width int) string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lineOpen {
		return
	}
	if s.terminal == nil {
		_, _ = io.WriteString(s.stderr, render(0)+"\n")
		return
	}
	fd := int(s.terminal.Fd())
	if group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err == nil && group != unix.Getpgrp() {
		return // in the background, where the terminal is someone else's
	}
	width, _, err := term.GetSize(fd)
	if err != nil || width < 10 {
		width = 80
	}
	// A line that wraps cannot be erased, so there is room left for the terminal's echo of ^C.
	_, _ = s.terminal.WriteString("\r" + render(width-len("^C ")) + "\x1b[K")
	s.drawn = true
}

// Erase takes the status line away until it is next drawn, for a writer that bypasses the screen.
func (s *Screen) Erase() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.eraseLocked()
}

// Aside is Erase for a writer that must not be disturbed: the status line stays away until write returns.
func (s *Screen) Aside(write func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.eraseLocked()
	write()
}

func (s *Screen) eraseLocked() {
	if s.drawn {
		_, _ = s.terminal.WriteString(eraseLine)
		s.drawn = false
	}
}

func terminalOf(w io.Writer) *os.File {
	if file, ok := w.(*os.File); ok && os.Getenv("TERM") != "dumb" && term.IsTerminal(int(file.Fd())) {
		return file
	}
	return nil
}

// colour is the SGR code of a text's style.
type colour string

const (
	red    colour = "31"
	green  colour = "32"
	yellow colour = "33"
)

func (c colour) paint(text string, enabled bool) string {
	if !enabled || c == "" {
		return text
	}
	return "\x1b[" + string(c) + "m" + text + "\x1b[0m"
}
