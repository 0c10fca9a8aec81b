package input

import (
	"errors"
	"io"
	"strings"
	"testing"
)

// The budget starts nearly spent, so that the tests need no gigabyte.
func TestHeldRowsAreBoundedInBytes(t *testing.T) {
	const room = 100_000
	long := strings.Repeat(strings.Repeat("x", 999)+"\n", 101)
	stdin, values := Source{File: "-"}, Source{Values: []string{"a", "b"}}
	for name, c := range map[string]struct {
		text    string
		sources []Source
		o       Options
		refused bool
	}{
		"shuffled":         {long, nil, Options{Shuffle: true}, true},
		"combined":         {long, []Source{values, stdin}, Options{}, true},
		"linked":           {long, []Source{stdin, values}, Options{Link: true}, true},
		"trimmed away":     {strings.ReplaceAll(long, "x", " "), nil, Options{Shuffle: true, Trim: Trim{true, true}}, true},
		"empty cells":      {strings.Repeat(",", 7000) + "\n", nil, Options{Shuffle: true, Colsep: ","}, true},
		"streamed":         {long, []Source{stdin, values}, Options{}, false},
		"paired":           {long, []Source{stdin, {Values: make([]string, 200), Linked: true}}, Options{}, false},
		"text held anyway": {long[:80_000], []Source{values, stdin}, Options{Shuffle: true}, false},
	} {
		r := &Reader{budget: budget{held: MaxHeldBytes - room}}
		err := r.open(c.sources, strings.NewReader(c.text), c.o)
		for err == nil {
			_, err = r.Next()
		}
		if refused := strings.Contains(err.Error(), "standard input is too large"); refused != c.refused || !refused && !errors.Is(err, io.EOF) {
			t.Errorf("%s: %v", name, err)
		}
	}
}
