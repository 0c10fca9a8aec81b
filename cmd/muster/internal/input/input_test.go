package input

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func readAll(sources []Source, stdin io.Reader, o Options) (tasks [][]string, columns []string, err error) {
	r, err := Open(sources, stdin, o)
	if err != nil {
		return nil, nil, err
	}
	defer r.Close()
	for {
		args, err := r.Next()
		if errors.Is(err, io.EOF) {
			if size, known := r.Size(); known && size != len(tasks) {
				return nil, nil, fmt.Errorf("promised %d tasks and gave %d", size, len(tasks))
			}
			return tasks, r.Columns(), nil
		}
		if err != nil {
			return tasks, r.Columns(), err
		}
		tasks = append(tasks, args)
	}
}

func show(tasks [][]string) string {
	var text strings.Builder
	for _, args := range tasks {
		fmt.Fprintf(&text, "[%s]", strings.Join(args, "|"))
	}
	return text.String()
}

func values(text string) Source { return Source{Values: strings.Fields(text)} }
func linked(text string) Source { return Source{Values: strings.Fields(text), Linked: true} }

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("error %v, want one with %q", err, part)
		}
	}
}

func TestSourcesAreCombined(t *testing.T) {
	stdin := Source{File: "-"}
	for name, c := range map[string]struct {
		sources []Source
		o       Options
		want    string
	}{
		"product":           {[]Source{values("a b"), values("1 2"), values("x")}, Options{}, "[a|1|x][a|2|x][b|1|x][b|2|x]"},
		"pair in a product": {[]Source{values("a b"), values("1 2"), linked("x y z")}, Options{}, "[a|1|x][a|2|y][b|1|x][b|2|y]"},
		"link repeats":      {[]Source{values("a b"), values("1 2 3"), stdin}, Options{Link: true}, "[a|1|p][b|2|q][a|3|p]"},
		"stdin first":       {[]Source{stdin, values("1 2")}, Options{}, "[p|1][p|2][q|1][q|2]"},
		"stdin last":        {[]Source{values("1 2"), stdin}, Options{}, "[1|p][1|q][2|p][2|q]"},
		"one source empty":  {[]Source{values(""), values("a b")}, Options{}, "[|a][|b]"},
		"all sources empty": {[]Source{values(""), values("")}, Options{}, ""},
		"batches":           {[]Source{values("a b c"), values("1")}, Options{PerTask: 2}, "[a|1|b|1][c|1]"},
		"named values":      {[]Source{values("x a b"), values("y 1")}, Options{Header: true}, "[a|1][b|1]"},
		"columns of values": {[]Source{values("a,b"), values("c,d")}, Options{Colsep: ","}, "[a|b|c|d]"},
	} {
		tasks, _, err := readAll(c.sources, strings.NewReader("p\nq\n"), c.o)
		if got := show(tasks); err != nil || got != c.want {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, c.want)
		}
	}
}

func TestListsAreReadAsPeopleSaveThem(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		o    Options
		want string
	}{
		"no last newline":     {"a\n\nb", Options{}, "[a][][b]"},
		"windows":             {"\uFEFFa\r\nb\r\n", Options{}, "[a][b]"},
		"old mac":             {"a\rb\r", Options{}, "[a][b]"},
		"utf-16 little":       {"\xff\xfea\x00\r\x00\n\x00\xe9\x00", Options{}, "[a][é]"},
		"utf-16 big":          {"\xfe\xff\x00a\x00\n\x00b", Options{}, "[a][b]"},
		"not utf-8":           {"\xffa\xe9\n\xfe\n", Options{}, "[\xffa\xe9][\xfe]"},
		"mark, not utf-8":     {"\uFEFFa\xe9\n", Options{}, "[a\xe9]"},
		"nul keeps all bytes": {"\uFEFFa\r\n\x00b\r\x00", Options{Delimiter: "\x00"}, "[\uFEFFa\r\n][b\r]"},
		"long delimiter":      {"a\n\nb\nc\n", Options{Delimiter: "\n\n"}, "[a][b\nc\n]"},
		"end mark":            {"a\nEND\nb\n", Options{EndMark: "END"}, "[a]"},
		"skipping":            {"h\na\n \t\n\nb\n", Options{SkipFirst: true, SkipBlank: true}, "[a][b]"},
		"literal separator":   {"a.b|c\nd\n", Options{Colsep: "."}, "[a|b|c][d]"},
		"escaped separator":   {"a\t b \n", Options{Colsep: `\t`, Trim: Trim{Left: true}}, "[a|b ]"},
		"pattern":             {"a  b\n c\n\n", Options{Colsep: " +"}, "[a|b][|c][]"},
		"class":               {"a1b22c\n", Options{Colsep: `\d+`}, "[a|b|c]"},
		"word boundary":       {"axb x c\n", Options{Colsep: `\bx\b`}, "[axb | c]"},
	} {
		for _, source := range []io.Reader{strings.NewReader(c.text), iotest.OneByteReader(strings.NewReader(c.text))} {
			tasks, _, err := readAll(nil, source, c.o)
			if got := show(tasks); err != nil || got != c.want {
				t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
			}
		}
	}
}

// stalled stands for a writer that has more to say, but not yet.
type stalled struct{ t *testing.T }

func (s stalled) Read([]byte) (int, error) {
	s.t.Error("waited for input that the task does not need")
	return 0, io.EOF
}

func TestATaskNeedsOnlyItsOwnInput(t *testing.T) {
	for text, o := range map[string]Options{
		"a\n":                       {},
		"\n":                        {},
		"\uFEFFa\n":                 {},
		"a\x00":                     {Delimiter: "\x00"},
		"a,b\n":                     {CSV: true},
		"5\" disk,b\n":              {CSV: true},
		"x;y\n1;2\n":                {CSV: true, Header: true},
		"Title\n\nx,y\n\"1\n\",2\n": {CSV: true, Header: true, Wanted: []string{"y"}},
		"a\nb\n":                    {PerTask: 2},
	} {
		r, err := Open(nil, io.MultiReader(strings.NewReader(text), stalled{t}), o)
		if err == nil {
			_, err = r.Next()
		}
		if err != nil || t.Failed() {
			t.Fatalf("%q: %v", text, err)
		}
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestLimitsAreRefused(t *testing.T) {
	_, _, err := readAll(nil, io.MultiReader(strings.NewReader("a\n"), endless('x')), Options{})
	wantError(t, err, "line 2", "limit")

	tasks, _, err := readAll(nil, strings.NewReader(strings.Repeat("x", MaxLine)+"\r\n"), Options{})
	if err != nil || len(tasks[0][0]) != MaxLine {
		t.Errorf("a line at the limit: %v", err)
	}

	_, _, err = readAll(nil, io.MultiReader(strings.NewReader("a,\"b"), endless('\n')), Options{CSV: true})
	wantError(t, err, "line 1", "quoted")

	_, _, err = readAll(nil, endless('\n'), Options{PerTask: 1 << 30})
	wantError(t, err, "lower -n")

	thousand := Source{Values: make([]string, 1000)}
	file := Source{File: filepath.Join(t.TempDir(), "list")}
	if err := os.WriteFile(file.File, []byte(strings.Repeat("a\n", 1000)), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, sources := range [][]Source{{file, thousand, thousand}, slices.Repeat([]Source{thousand}, 20)} {
		_, err = Open(sources, nil, Options{})
		wantError(t, err, "combinations")
	}
	_, err = Open([]Source{thousand, thousand, {Values: make([]string, 11)}}, nil, Options{Shuffle: true})
	wantError(t, err, "shuffle")
}

func TestBadSourcesAreNamed(t *testing.T) {
	_, _, err := readAll([]Source{{File: "absent\x1b.txt"}}, nil, Options{})
	wantError(t, err, `"absent\x1b.txt"`, "no such file")
	_, _, err = readAll([]Source{{File: t.TempDir()}}, nil, Options{})
	wantError(t, err, "is a directory")
	_, _, err = readAll([]Source{{File: "-"}, {File: "-"}}, strings.NewReader(""), Options{})
	wantError(t, err, "twice")
	_, _, err = readAll(nil, strings.NewReader("a\x00b\x00"), Options{})
	wantError(t, err, "line 1", "-0")
	_, _, err = readAll(nil, strings.NewReader("a"), Options{Colsep: "(a"})
	wantError(t, err, "pattern")
}

func TestShuffleKeepsEveryTask(t *testing.T) {
	sources := []Source{values("a b c d e f"), values("1 2 3 4 5 6")}
	ordered, _, _ := readAll(sources, nil, Options{})
	shuffled, _, err := readAll(sources, nil, Options{Shuffle: true})
	if err != nil || reflect.DeepEqual(shuffled, ordered) {
		t.Fatalf("not shuffled: %v", err)
	}
	if slices.SortFunc(shuffled, slices.Compare); !reflect.DeepEqual(shuffled, ordered) {
		t.Errorf("got %v", shuffled)
	}
}

func TestAnyBytesPassThroughANulList(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var text []byte
		var want [][]string
		for _, value := range rapid.SliceOf(rapid.SliceOf(rapid.ByteMin(1))).Draw(t, "values") {
			text, want = append(append(text, value...), 0), append(want, []string{string(value)})
		}
		got, _, err := readAll(nil, strings.NewReader(string(text)), Options{Delimiter: "\x00"})
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestUnescape(t *testing.T) {
	for text, want := range map[string]string{`\t`: "\t", `a\n\n`: "a\n\n", `\0`: "\x00", `\012`: "\n", `\xff`: "\xff", `\\t`: `\t`, `\|`: `\|`, "é\xff\\": "é\xff\\"} {
		if got := Unescape(text); got != want {
			t.Errorf("%q gave %q, want %q", text, got, want)
		}
	}
}
