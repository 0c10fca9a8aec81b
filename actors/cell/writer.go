package cell

import (
	"bufio"
	"bytes"
	"strconv"
	"unicode/utf8"
)

// heldBytes is how much of a cell a Writer holds at a time. No number is that long.
const heldBytes = 4096

// Writer writes CSV cells of any length, with quotes where they need them. Unlike OneLine it keeps
// tabs and line ends, and leaves a plain negative number alone.
//
// A spreadsheet that expects semicolons does not see the quotes, so for it each line begins a cell.
type Writer struct {
	to         *bufio.Writer
	held, safe []byte
	// begun is set once a part of the cell is written, inLine once a part of its current line is.
	begun, inLine bool
	atStart       bool
	quoted        bool
}

// NewWriter writes cells to a buffer, which keeps any error.
func NewWriter(to *bufio.Writer) *Writer { return &Writer{to: to} }

// Write adds to the current cell.
func (w *Writer) Write(text []byte) (int, error) {
	if w.held = append(w.held, text...); len(w.held) < 2*heldBytes {
		return len(text), nil
	}
	// Keep back the last line, which may be a number, or else the last character, which may be cut short.
	end := bytes.LastIndexByte(w.held, '\n') + 1
	if len(w.held)-end > heldBytes {
		end = len(w.held) - 1
		for i := 1; i < utf8.UTFMax && !utf8.RuneStart(w.held[end]); i++ {
			end--
		}
		if !utf8.RuneStart(w.held[end]) { // so many stray bytes belong to no character
			end = len(w.held)
		}
	}
	err := w.emit(w.held[:end], true)
	w.held = w.held[:copy(w.held, w.held[end:])]
	return len(text), err
}

// End ends the current cell with a comma or a line end.
func (w *Writer) End(separator byte) error {
	_ = w.emit(w.held, bytes.ContainsAny(w.held, "\",\n\t")) // the buffer repeats its error
	if w.quoted {
		_ = w.to.WriteByte('"')
	}
	*w = Writer{to: w.to, held: w.held[:0], safe: w.safe}
	return w.to.WriteByte(separator)
}

// Cell writes a whole cell.
func (w *Writer) Cell(text string, separator byte) error {
	w.held = append(w.held, text...)
	return w.End(separator)
}

func (w *Writer) emit(text []byte, quote bool) error {
	w.safe = w.safe[:0]
	if !w.begun && bytes.HasPrefix(text, []byte("\t")) { // some spreadsheets skip it, and find a formula behind it
		w.safe = append(w.safe, '\'')
	}
	for line := range bytes.Lines(text) {
		w.addLine(line)
	}
	if !w.begun && quote {
		w.quoted = true
		_ = w.to.WriteByte('"')
	}
	w.begun = true
	safe := w.safe
	if w.quoted {
		safe = bytes.ReplaceAll(safe, []byte(`"`), []byte(`""`))
	}
	_, err := w.to.Write(safe)
	return err
}

func (w *Writer) addLine(line []byte) {
	line, ended := bytes.CutSuffix(line, []byte("\n"))
	if !w.inLine {
		w.atStart = !isNumber(line)
	}
	for field := range bytes.SplitAfterSeq(line, []byte("\t")) {
		field, tab := bytes.CutSuffix(field, []byte("\t"))
		if w.safe, w.atStart = appendInert(w.safe, field, w.atStart); tab {
			w.safe = append(w.safe, '\t')
		}
	}
	if w.inLine = !ended; ended {
		w.safe = append(w.safe, '\n')
	}
}

// isNumber accepts such as -1.5 and -2e-3, but not a leading plus, which a spreadsheet would drop.
func isNumber(text []byte) bool {
	text = bytes.Trim(text, " ")
	if len(text) == 0 || len(text) >= heldBytes/2 || text[0] != '-' || len(bytes.Trim(text, "0123456789.eE+-")) > 0 {
		return false
	}
	_, err := strconv.ParseFloat(string(text), 64)
	return err == nil
}
