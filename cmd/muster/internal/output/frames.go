package output

import (
	"fmt"
	"io"
	"strings"

	"github.com/mattn/go-runewidth"
	"golang.org/x/term"
)

// Frames shows a text that changes. On a terminal each version replaces the last, and elsewhere it follows it.
type Frames struct {
	To io.Writer
	// drawn counts the lines above the cursor that the next version replaces.
	drawn int
	begun bool
}

// Redraws reports whether versions replace each other.
func (f *Frames) Redraws() bool { return terminalOf(f.To) != nil }

// Show shows the next version, which is whole lines. On a terminal it is cut to fit, since what
// wraps or scrolls away cannot be replaced; the last version is not.
func (f *Frames) Show(text string, last bool) error {
	terminal := terminalOf(f.To)
	if terminal == nil {
		if f.begun {
			text = "\n" + text
		}
		f.begun = true
		_, err := io.WriteString(f.To, text)
		return err
	}
	lines := strings.Split(strings.TrimSuffix(text, "\n"), "\n")
	if !last {
		width, height, err := term.GetSize(int(terminal.Fd()))
		if err != nil || width < 10 || height < 3 {
			width, height = 80, 24
		}
		lines = fit(lines, width-1, height-1)
	}
	var frame strings.Builder
	if f.drawn > 0 {
		fmt.Fprintf(&frame, "\r\x1b[%dA", f.drawn) // cursor up
	}
	for _, line := range lines {
		frame.WriteString(line + "\x1b[K\n") // erases the rest of the old line
	}
	frame.WriteString("\x1b[J") // erases the rest of the old lines
	f.drawn = len(lines)
	_, err := terminal.WriteString(frame.String())
	return err
}

func fit(lines []string, width, height int) []string {
	if len(lines) > height {
		hidden := uint64(len(lines) - height + 1)
		lines = append(lines[:height-1], "... and "+Count(hidden, "more line"))
	}
	for i, line := range lines {
		lines[i] = runewidth.Truncate(line, width, "...")
	}
	return lines
}
