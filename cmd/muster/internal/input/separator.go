package input

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// separator says how a line falls into cells.
type separator struct {
	literal string
	pattern *regexp.Regexp // used instead of literal, if set
	quoted  bool           // cells may be quoted, as in CSV
}

func parseSeparator(colsep string, quoted bool) (separator, error) {
	literal := Unescape(colsep)
	if utf8.RuneCountInString(literal) != 1 {
		pattern, err := regexp.Compile(colsep)
		if err != nil {
			return separator{}, fmt.Errorf("--colsep %q is longer than one character, so it is a pattern, but: %w", colsep, err)
		}
		var complete bool
		if literal, complete = pattern.LiteralPrefix(); !complete || pattern.NumSubexp() > 0 {
			literal = ""
		}
		if literal == "" && !quoted {
			return separator{pattern: pattern}, nil
		}
	}
	if quoted && !(separator{literal: literal}).allowsQuotes() {
		return separator{}, fmt.Errorf("--colsep %q cannot separate the columns of --csv; give one character, such as ';'", colsep)
	}
	return separator{literal: literal, quoted: quoted}, nil
}

// allowsQuotes reports whether the CSV parser takes the separator.
func (s separator) allowsQuotes() bool {
	return utf8.RuneCountInString(s.literal) == 1 && utf8.ValidString(s.literal) && !strings.ContainsAny(s.literal, "\"\r\n\x00\uFFFD")
}

// opensQuote reports whether a cell of the line begins with a quote.
func (s separator) opensQuote(line string) bool {
	return slices.ContainsFunc(s.split(line), func(cell string) bool { return strings.HasPrefix(strings.TrimLeft(cell, " "), `"`) })
}

func (s separator) split(line string) []string {
	switch {
	case line == "":
		return []string{""}
	case s.pattern != nil:
		return s.pattern.Split(line, -1)
	default:
		return strings.Split(line, s.literal)
	}
}

// cellReader reads the rows of a table. A row with quoted cells may span lines.
type cellReader struct {
	lines  *lines
	sep    separator
	buffer *bufio.Reader

	start   int    // the line on which the last row began
	pending string // what the CSV parser has yet to get of the current line
	length  int    // of the current row so far
}

func (c *cellReader) next() ([]string, error) {
	line, err := c.lines.next()
	if err != nil {
		return nil, err
	}
	c.start = c.lines.number
	if !c.sep.quoted || !strings.Contains(line, `"`) {
		return c.sep.split(line), nil
	}
	cells, err := c.parse(line, false)
	if errors.Is(err, csv.ErrBareQuote) && c.start == c.lines.number {
		// A quote inside a cell, as in 5" disk, is text.
		cells, err = c.parse(line, true)
	}
	if _, ok := errors.AsType[*csv.ParseError](err); ok {
		return nil, fmt.Errorf(`%s: a quoted cell does not end with a quote before the next %q; close it, and write a quote inside a cell as ""`, c.lines.place(c.start), c.sep.literal)
	}
	return cells, err
}

func (c *cellReader) parse(line string, lazy bool) ([]string, error) {
	if c.buffer == nil {
		c.buffer = bufio.NewReader(nil)
	}
	c.pending, c.length = line+"\n", len(line)
	if c.buffer.Reset(c); lazy {
		c.buffer.Reset(strings.NewReader(line))
	}
	parser := csv.NewReader(c.buffer)
	parser.Comma, _ = utf8.DecodeRuneInString(c.sep.literal)
	parser.TrimLeadingSpace = !isBlank(c.sep.literal)
	parser.LazyQuotes = lazy
	return parser.Read()
}

// Read feeds the CSV parser no more than a line at a time, so that it takes only the row's own lines.
func (c *cellReader) Read(p []byte) (int, error) {
	if c.pending == "" {
		line, err := c.lines.next()
		if err != nil {
			return 0, err
		}
		if c.length += len(line) + 1; c.length > MaxLine {
			return 0, fmt.Errorf("%s: a quoted cell is still open after %d bytes; close it with a quote", c.lines.place(c.start), MaxLine)
		}
		c.pending = line + "\n"
	}
	n := copy(p, c.pending)
	c.pending = c.pending[n:]
	return n, nil
}
