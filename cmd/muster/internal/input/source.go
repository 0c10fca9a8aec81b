package input

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"unicode"
)

// OpenFile opens a source's file, which for "-" is stdin.
func OpenFile(path string, stdin io.Reader) (io.ReadCloser, error) {
	if path == "-" {
		return io.NopCloser(stdin), nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w; -a and :::: take files of values, ::: takes the values themselves", displayName(path), cause(err))
	}
	return file, nil
}

func (r *Reader) openSource(s Source, stdin io.Reader, o Options) (list, error) {
	l := linesOfValues(s.Values, o)
	if s.File != "" {
		file, err := OpenFile(s.File, stdin)
		if err != nil {
			return list{}, err
		}
		r.files = append(r.files, file)
		if s.File == "-" {
			l = linesOfFile(displayName(s.File), stdin, isStream(stdin), o)
		} else {
			l = linesOfFile(displayName(s.File), file, isStream(file), o)
		}
		l.bytesRead = &r.budget.read
	}
	if o.SkipFirst {
		if _, err := l.next(); err != nil && !errors.Is(err, io.EOF) {
			return list{}, err
		}
	}

	var next rows
	var err error
	switch {
	case o.CSV || o.Header && (s.File != "" || o.Colsep != ""):
		next, err = r.openTable(l, o)
	case o.Header && len(s.Values) > 0:
		r.headers = append(r.headers, Header{Place: l.place(1), Names: s.Values[:1]})
		l.queued = s.Values[1:]
		next, err = plainRows(l, o)
	default:
		next, err = plainRows(l, o)
	}
	if err != nil {
		return list{}, err
	}
	opened := list{name: l.name, next: next, size: unknownSize, stream: l.stream}
	if s.File == "" {
		held, err := r.budget.hold(opened)
		return listOf(l.name, held), err
	}
	return opened, nil
}

// plainRows makes a row of each line, whatever its width.
func plainRows(l *lines, o Options) (rows, error) {
	split := func(line string) []string { return []string{line} }
	if o.Colsep != "" {
		sep, err := parseSeparator(o.Colsep, false)
		if err != nil {
			return nil, err
		}
		split = sep.split
	}
	return func() ([]string, error) {
		var start []byte // lines that are continued
		for {
			line, err := l.next()
			switch {
			case errors.Is(err, io.EOF) && start != nil:
				return o.Trim.apply(split(string(start))), nil
			case err != nil:
				return nil, err
			case o.SkipBlank && isBlank(line):
			case o.Continued && strings.TrimRight(line, whiteSpace) != line:
				if start = append(start, line...); len(start) > MaxLine {
					return nil, fmt.Errorf("%s has lines that end with white space, which -L joins into more than 1 MiB; use -n instead", l.name)
				}
			default:
				return o.Trim.apply(split(string(start) + line)), nil
			}
		}
	}, nil
}

const whiteSpace = " \t\r\n\v\f"

func (t Trim) apply(cells []string) []string {
	for i := range cells {
		if t.Left {
			cells[i] = strings.TrimLeft(cells[i], whiteSpace)
		}
		if t.Right {
			cells[i] = strings.TrimRight(cells[i], whiteSpace)
		}
	}
	return cells
}

func isBlank(s string) bool { return strings.TrimSpace(s) == "" }

func isStream(r io.Reader) bool {
	file, ok := r.(fs.File)
	if !ok {
		return true
	}
	info, err := file.Stat()
	return err != nil || !info.Mode().IsRegular()
}

func displayName(path string) string {
	switch {
	case path == "-":
		return "standard input"
	case strings.ContainsFunc(path, unicode.IsControl):
		return strconv.Quote(path)
	default:
		return path
	}
}

// cause drops the operation and the path, which messages give in their own words.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// Unescape reads the escapes that people type for separators: \t, \n, \r, \0, \012, \x1f and \\.
func Unescape(s string) string {
	var out []byte
	for s != "" {
		value, multibyte, rest, err := strconv.UnquoteChar(s, 0)
		switch {
		case s[0] == '\\' && err == nil && multibyte:
			out, s = append(out, string(value)...), rest
		case s[0] == '\\' && err == nil:
			out, s = append(out, byte(value)), rest
		case strings.HasPrefix(s, `\0`):
			out, s = append(out, 0), s[2:]
		default:
			out, s = append(out, s[0]), s[1:]
		}
	}
	return string(out)
}
