package defaults

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFileBytes is far more than any file of defaults needs.
const maxFileBytes = 64 << 10

// read returns the text of the named file or, with no name, of the user's own. Only that may be missing.
func read(named string) (path string, text []byte, err error) {
	if path = named; named == "" {
		folder, err := os.UserConfigDir()
		if err != nil {
			return "", nil, nil // a user with no home has no file
		}
		path = filepath.Join(folder, "muster", "config.toml")
	}
	file, err := os.Open(path)
	if err != nil && named == "" && absent(path, err) {
		return "", nil, nil
	} else if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	}
	if err != nil {
		return "", nil, fmt.Errorf("cannot read the file of defaults: %w", err)
	} else if len(text) > maxFileBytes {
		return "", nil, fmt.Errorf("%s is larger than %d KiB, so it cannot be a file of defaults", path, maxFileBytes>>10)
	}
	return path, text, nil
}

// absent also holds for a folder that may not be entered, as when a service inherits another user's HOME.
func absent(path string, err error) bool {
	if errors.Is(err, fs.ErrPermission) {
		_, err = os.Lstat(path)
		return err != nil
	}
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// entry is a table's header, or a key with its value.
type entry struct {
	line int
	// key begins with the name of its table.
	key []string
	// kind is unstable.Table, unstable.Array, unstable.Bool, or unstable.String for text and numbers alike.
	kind unstable.Kind
	// values are as they would be typed after a flag.
	values []string
}

// lineError is a fault in one line of the file.
type lineError struct {
	line int
	err  error
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.err) }
func (e *lineError) Unwrap() error { return e.err }

func errorAt(line int, format string, args ...any) error {
	return &lineError{line, fmt.Errorf(format, args...)}
}

// parse uses the library's parser and not its decoder, which keeps no line numbers, and which would refuse a
// file that has both driver = "head:7077" and a table [driver].
func parse(text []byte) ([]entry, error) {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return nil, errorAt(1, "the file is not text: %w", err)
	}
	var p parser
	var table []string
	for p.Reset(text); p.NextExpression(); {
		node := p.Expression()
		key, line := p.keyOf(node)
		switch node.Kind {
		case unstable.Table:
			table = key
			p.entries = append(p.entries, entry{line: line, key: key, kind: unstable.Table})
		case unstable.KeyValue:
			if err := p.add(slices.Concat(table, key), line, node.Value()); err != nil {
				return nil, err
			}
		default:
			return nil, errorAt(line, "write the table with single brackets, as in [run]")
		}
	}
	if fault, ok := errors.AsType[*unstable.ParserError](p.Error()); ok {
		return nil, errorAt(p.Shape(p.Range(fault.Highlight)).Start.Line,
			`this is not TOML (%s); write lines such as jobs = 8 or mem = "4G", with text in quotes`, fault.Message)
	}
	return p.entries, p.Error()
}

type parser struct {
	unstable.Parser
	entries []entry
}

func (p *parser) keyOf(node *unstable.Node) (key []string, line int) {
	for parts := node.Key(); parts.Next(); {
		if key = append(key, string(parts.Node().Data)); line == 0 {
			line = p.Shape(parts.Node().Raw).Start.Line
		}
	}
	return key, line
}

// add records a value. An inline table gives an entry for each of its keys.
func (p *parser) add(key []string, line int, value *unstable.Node) error {
	e := entry{line: line, key: key, kind: unstable.String}
	var err error
	switch value.Kind {
	case unstable.InlineTable:
		for members := value.Children(); err == nil && members.Next(); {
			inner, line := p.keyOf(members.Node())
			err = p.add(slices.Concat(key, inner), line, members.Node().Value())
		}
		return err
	case unstable.Array:
		e.kind = unstable.Array
		for items := value.Children(); err == nil && items.Next(); {
			err = e.append(items.Node())
		}
	case unstable.Bool:
		e.kind, e.values = unstable.Bool, []string{string(value.Data)}
	default:
		err = e.append(value)
	}
	p.entries = append(p.entries, e)
	return err
}

func (e *entry) append(value *unstable.Node) error {
	text := string(value.Data)
	switch value.Kind {
	case unstable.String:
		if strings.ContainsRune(text, 0) {
			return errorAt(e.line, "no option can hold a NUL")
		}
	case unstable.Integer, unstable.Float:
		text = strings.ReplaceAll(text, "_", "")
		// The sign of a decimal stays, since jobs = +2 is not jobs = 2.
		if n, err := strconv.ParseInt(text, 0, 64); err == nil && strings.HasPrefix(text, "0") {
			text = strconv.FormatInt(n, 10)
		}
	default:
		return errorAt(e.line, "%s takes text in quotes or a number here", e.key[len(e.key)-1])
	}
	e.values = append(e.values, text)
	return nil
}
