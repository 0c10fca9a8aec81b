package graphfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The limits of a file, which docs/pipelines.md states.
const (
	maxTasks = 20_000_000
	// maxParents bounds the entries of one task's after and inputs together, and likewise its outputs.
	maxParents = 2_000_000
	// maxLinks bounds those entries in the whole file.
	maxLinks     = 1_000_000_000
	maxLineBytes = 256 << 20
	// maxCommandBytes and maxNameBytes bound a command, and any other text.
	maxCommandBytes = 1 << 20
	maxNameBytes    = 4096
)

var errTooManyTasks = fmt.Errorf("there are more than the %d tasks that a graph can have; split it into jobs, and join them with --after", maxTasks)

// Read reads a whole file. An error in it begins with the number of its line.
func Read(r io.Reader, o Options) (*Graph, error) {
	expected := countTasks(r)
	if expected > maxTasks {
		return nil, errTooManyTasks
	}
	g := &Graph{tasks: make([]task, 0, expected), ids: newNames(expected), files: newNames(expected), profiles: newProfiles(&o)}
	p := newParser(g, &o)
	lines := newLineScanner(r)
	var line uint32
	for lines.Scan() {
		if line++; line == math.MaxUint32 {
			return nil, errors.New("it has too many lines")
		}
		text := trimLine(lines.Bytes())
		if len(text) == 0 {
			continue
		}
		if len(g.tasks) == maxTasks {
			return nil, errorAt(line, "%w", errTooManyTasks)
		}
		if err := p.addTask(text, line); err != nil {
			return nil, errorAt(line, "%w", err)
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return nil, errorAt(line+1, "a line can have at most %d MiB", maxLineBytes>>20)
	} else if err != nil {
		return nil, err
	}
	if err := g.checkLinks(p.folder); err != nil {
		return nil, err
	}
	g.profiles.moveDefaults()
	return g, g.sort()
}

// newLineScanner reads UTF-8, and after a byte order mark also the UTF-16 that PowerShell writes.
func newLineScanner(r io.Reader) *bufio.Scanner {
	const bufferBytes = 256 << 10
	buffered := bufio.NewReaderSize(r, bufferBytes)
	r = buffered
	if start, _ := buffered.Peek(2); string(start) == "\xff\xfe" || string(start) == "\xfe\xff" {
		r = transform.NewReader(buffered, unicode.BOMOverride(transform.Nop))
	}
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, bufferBytes), maxLineBytes)
	// A pipe delivers a long line in small pieces, and each is searched only once. CR alone ends a line too.
	searched := 0
	lines.Split(func(data []byte, atEnd bool) (int, []byte, error) {
		end := indexLineEnd(data, searched)
		switch {
		case end >= 0 && data[end] == '\r' && end+1 == len(data) && !atEnd: // LF may follow
			searched = end
			return 0, nil, nil
		case end >= 0 && bytes.HasPrefix(data[end:], []byte("\r\n")):
			searched = 0
			return end + 2, data[:end], nil
		case end >= 0:
			searched = 0
			return end + 1, data[:end], nil
		case atEnd && len(data) > 0:
			searched = 0
			return len(data), data, nil
		}
		searched = len(data)
		return 0, nil, nil
	})
	return lines
}

// indexLineEnd finds the first CR or LF from a position on, or returns -1. It searches a little at a
// time, since a file may lack one of the two altogether.
func indexLineEnd(data []byte, from int) int {
	const stride = 256
	for ; from < len(data); from += stride {
		part := data[from:min(from+stride, len(data))]
		end := bytes.IndexByte(part, '\n')
		if end >= 0 {
			part = part[:end]
		}
		if cr := bytes.IndexByte(part, '\r'); cr >= 0 {
			return from + cr
		} else if end >= 0 {
			return from + end
		}
	}
	return -1
}

// trimLine drops a byte order mark on any line, since files are often joined with cat, and the mark
// with which DOS ends a file.
func trimLine(line []byte) []byte {
	return bytes.TrimSpace(bytes.TrimSuffix(bytes.TrimPrefix(line, []byte("\ufeff")), []byte("\x1a")))
}

// countTasks counts the lines of a large file, up to just past the limit, which takes a small part of
// the time that reading them does. A file with too many is then refused quickly, and the lists for one
// that has fewer need not grow. It returns 0 for a small file or a stream.
func countTasks(r io.Reader) (tasks int) {
	const large = 16 << 20
	file, isFile := r.(*os.File)
	if !isFile {
		return 0
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() < large {
		return 0
	}
	for lines := newLineScanner(io.NewSectionReader(file, 0, info.Size())); tasks <= maxTasks && lines.Scan(); {
		if bytes.HasPrefix(trimLine(lines.Bytes()), []byte("{")) {
			tasks++
		}
	}
	return tasks
}
