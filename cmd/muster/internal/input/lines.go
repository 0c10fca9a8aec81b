package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const readSize = 64 << 10

// lines reads a source one line, or one delimited value, at a time.
type lines struct {
	name      string
	unit      string // what a message calls a line
	reader    *bufio.Reader
	delimiter []byte
	text      bool // carriage returns belong to the line ends
	stream    bool
	endMark   string
	// bytesRead, if it is set, grows by each line that is read from the file.
	bytesRead *int

	queued []string // come before whatever the reader has
	number int      // of the last line returned
	ended  bool
	line   []byte
}

func linesOfValues(values []string, o Options) *lines {
	return &lines{name: "the ::: list", unit: "value", queued: values, endMark: o.EndMark, ended: true}
}

func linesOfFile(name string, file io.Reader, stream bool, o Options) *lines {
	l := &lines{
		name: name, unit: "value", stream: stream, endMark: o.EndMark,
		reader: bufio.NewReaderSize(file, readSize), delimiter: []byte(o.Delimiter),
	}
	if o.Delimiter == "" {
		l.unit, l.text, l.delimiter = "line", true, []byte("\n")
	}
	return l
}

// decode honours a byte order mark. The decoder waits for three bytes, which a short first line may
// not have, so it is used only when the first byte can begin a mark.
func (l *lines) decode() error {
	first, err := l.reader.Peek(1)
	if err == nil && first[0] >= 0xEF {
		l.reader = bufio.NewReaderSize(transform.NewReader(l.reader, unicode.BOMOverride(transform.Nop)), readSize)
	}
	return err
}

func (l *lines) next() (string, error) {
	if len(l.queued) == 0 {
		line, err := l.read()
		if err != nil {
			return "", err
		}
		return l.accept(line)
	}
	line := l.queued[0]
	l.queued = l.queued[1:]
	return l.accept(line)
}

func (l *lines) accept(line string) (string, error) {
	if l.endMark != "" && line == l.endMark {
		l.ended, l.queued = true, nil
		return "", io.EOF
	}
	l.number++
	if strings.IndexByte(line, 0) >= 0 {
		return "", fmt.Errorf("%s holds a NUL byte, which no argument can; use -0 for a list from find -print0, --pipe for data, or save the file as UTF-8", l.place(l.number))
	}
	return line, nil
}

func (l *lines) read() (string, error) {
	if l.ended {
		return "", io.EOF
	}
	var err error
	first := l.line == nil
	if first && l.text {
		err = l.decode()
	}
	l.line = l.line[:0]
	for err == nil && !bytes.HasSuffix(l.line, l.delimiter) && len(l.line) <= MaxLine+len(l.delimiter) {
		var part []byte
		if part, err = l.reader.ReadSlice(l.delimiter[len(l.delimiter)-1]); errors.Is(err, bufio.ErrBufferFull) {
			err = nil
		}
		l.line = append(l.line, part...)
	}
	if l.bytesRead != nil {
		*l.bytesRead += len(l.line)
	}
	l.ended = err != nil
	if err != nil && !errors.Is(err, io.EOF) {
		return "", fmt.Errorf("cannot read %s: %w", l.name, cause(err))
	}
	if len(l.line) == 0 {
		return "", io.EOF
	}
	line := bytes.TrimSuffix(l.line, l.delimiter)
	if l.text {
		line = bytes.TrimSuffix(line, []byte("\r"))
	}
	if len(line) > MaxLine {
		return "", l.tooLong(l.number + 1)
	}
	if l.text && first && l.ended {
		// With no line feed in the whole file, carriage returns end the lines, as some Mac programs save.
		parts := strings.Split(string(line), "\r")
		l.queued = parts[1:]
		return parts[0], nil
	}
	return string(line), nil
}

// ready reports whether next would return without waiting for a writer.
func (l *lines) ready() bool {
	if !l.stream || l.ended || len(l.queued) > 0 {
		return true
	}
	buffered, _ := l.reader.Peek(l.reader.Buffered()) // cannot fail
	return bytes.Contains(buffered, l.delimiter)
}

// unread puts back the lines that were returned last.
func (l *lines) unread(last []string) {
	l.queued = append(last[:len(last):len(last)], l.queued...)
	l.number -= len(last)
}

func (l *lines) place(number int) string {
	return fmt.Sprintf("%s, %s %d", l.name, l.unit, number)
}

func (l *lines) tooLong(number int) error {
	return fmt.Errorf("%s is longer than the limit of %d bytes; use --pipe to hand data to tasks, or -0 or -d if something else ends each value", l.place(number), MaxLine)
}
