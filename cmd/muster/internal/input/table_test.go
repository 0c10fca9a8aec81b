package input

import (
	"encoding/csv"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func TestTablesAreReadAsSpreadsheetsSaveThem(t *testing.T) {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("seed\tlr\r\n7\t0,1\r\n8\tx\r\n")
	for name, text := range map[string]string{
		"clean":               "seed,lr\n7,\"0,1\"\n8,x\n",
		"semicolons":          "\uFEFFseed;lr\r\n7;0,1\r\n8;x",
		"unicode text":        utf16,
		"old mac":             "seed;lr\r7;0,1\r8;x\r",
		"declared separator":  "sep=;\nseed;lr\n7;0,1\n8;x\n",
		"blank rows":          "\n;\nseed;lr\n\n7;0,1\n;\n  \n8;x\n;\n",
		"title":               "Sweep\nseed;lr\n7;0,1\n8;x\n",
		"padded title":        "Sweep;;\n;;\nseed;lr;\n7;0,1;\n8;x;\n",
		"title with commas":   "Sweep, May 1, 2024\n\nseed,lr\n7,\"0,1\"\n8,x\n",
		"title with quotes":   "\"Final\" sweep, 5\" wide\nseed;lr\n7;0,1\n8;x\n",
		"spaces":              " seed , lr \n7, \"0,1\"\n 8 ,x \n",
		"all quoted":          "\"seed\";\"lr\"\n\"7\";\"0,1\"\n\"8\";\"x\"\n",
		"trailing separators": "seed;lr\n7;0,1;\n8;x;;\n",
	} {
		for _, wanted := range [][]string{nil, {"LR"}, {"print"}} {
			tasks, columns, err := readAll(nil, strings.NewReader(text), Options{CSV: true, Header: true, Wanted: wanted, Trim: Trim{true, true}})
			if got := show(append([][]string{columns}, tasks...)); err != nil || got != "[seed|lr][7|0,1][8|x]" {
				t.Errorf("%s, wanting %q: got %s, %v", name, wanted, got, err)
			}
		}
	}
}

func TestTableLayouts(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		o    Options
		want string
	}{
		"empty":                       {"\n\n", Options{CSV: true, Header: true}, "[]"},
		"header alone":                {"a,b\n", Options{CSV: true, Header: true}, "[a|b]"},
		"no header":                   {"a;b\n\n1;\n", Options{CSV: true}, "[][a|b][1|]"},
		"one column":                  {"name\nx\ny\n", Options{CSV: true, Header: true}, "[name][x][y]"},
		"one column under a title":    {"List\nname\nx\n", Options{CSV: true, Header: true, Wanted: []string{"name"}}, "[name][x]"},
		"cell of several lines":       {"a,b\n\"1\n\n\"\"\",2\n", Options{CSV: true, Header: true}, "[a|b][1\n\n\"|2]"},
		"bare quote":                  {"a,b\n5\" disk,2\n", Options{CSV: true, Header: true}, "[a|b][5\" disk|2]"},
		"unnamed first column":        {",a\n0,x\n", Options{CSV: true, Header: true}, "[|a][0|x]"},
		"names settle an ambiguity":   {"a,b;c\n1,2;3\n", Options{CSV: true, Header: true, Wanted: []string{"c"}}, "[a,b|c][1,2|3]"},
		"header alone means tabs":     {"a,b\tc\n1,2\t\"3\"\n", Options{Header: true}, "[a,b|c][1,2|\"3\"]"},
		"names reveal the separator":  {"a,b\n1,2\n", Options{Header: true, Wanted: []string{"b"}}, "[a|b][1|2]"},
		"names overrule a colsep":     {"a;b\n1,5;2\n", Options{Header: true, Colsep: ",", Wanted: []string{"b"}}, "[a|b][1,5|2]"},
		"colsep keeps quotes":         {"a:b\n\n\"1\":2\n", Options{Header: true, Colsep: ":"}, "[a|b][\"1\"|2]"},
		"facts above the header":      {"by,me\non,Monday\na,b\n1,2\n", Options{CSV: true, Header: true, Wanted: []string{"a"}}, "[a|b][1|2]"},
		"bytes that are not utf-8":    {"a,b\n\"\xe9\",\xff\n", Options{CSV: true, Header: true}, "[a|b][\xe9|\xff]"},
		"decimal commas between tabs": {"a\tb\n1,5\t2\n2,5\t3\n3,5\t4\n", Options{CSV: true, Header: true}, "[a|b][1,5|2][2,5|3][3,5|4]"},
	} {
		tasks, columns, err := readAll(nil, strings.NewReader(c.text), c.o)
		if got := show(append([][]string{columns}, tasks...)); err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestFaultyTablesAreRefusedBeforeAnyTask(t *testing.T) {
	for text, parts := range map[string][]string{
		"a,b\n1,2\n3\n":              {"line 3 has 1 column", `line 1 has 2 columns ("a", "b")`},
		"a,b\n1,2,3\n4,5,6\n7,8,9\n": {"line 2 has 3 columns"},
		"a,b\n1,2,3\n4\n5\n":         {"line 2 has 3 columns"},
		"a,b,c\n1,2\n3,4;5\n6,7;8\n": {"line 2 has 2 columns"},
		"x,y;z\n1,2;3\n":             {"line 1", "ambiguous", "--colsep"},
		"a,b\n1,2\n\"3,4\n5,6\n":     {"line 3", "quote"},
	} {
		for _, wanted := range [][]string{{"a"}, nil} {
			_, err := Open(nil, strings.NewReader(text), Options{CSV: true, Header: true, Wanted: wanted})
			wantError(t, err, parts...)
		}
	}
}

func TestAGuessedTitleIsReported(t *testing.T) {
	var notes []string
	o := Options{CSV: true, Header: true, Notify: func(note string) { notes = append(notes, note) }}
	for _, text := range []string{"a,b\n1,2\n", "Title\na,b\n1,2\n"} {
		if _, _, err := readAll(nil, strings.NewReader(text), o); err != nil {
			t.Fatal(err)
		}
	}
	if len(notes) != 1 || !strings.Contains(notes[0], "line 2") {
		t.Errorf("notes %q", notes)
	}
}

func TestAnyTableSurvivesBeingSaved(t *testing.T) {
	cell := rapid.Map(rapid.SliceOf(rapid.SampledFrom([]string{"a", ",", ";", "\t", "\"", "\n", " ", "\xff", "é", "|"})), func(parts []string) string {
		return strings.Join(parts, "") + "x"
	})
	rapid.Check(t, func(t *rapid.T) {
		want := rapid.SliceOfN(rapid.SliceOfN(cell, 3, 3), 1, 80).Draw(t, "rows")
		var text strings.Builder
		text.WriteString(rapid.SampledFrom([]string{"", "\uFEFF", "A title, saved; today\n\n"}).Draw(t, "top"))
		w := csv.NewWriter(&text)
		w.Comma = rapid.SampledFrom([]rune(",;\t")).Draw(t, "separator")
		w.UseCRLF = rapid.Bool().Draw(t, "crlf")
		if err := w.WriteAll(append([][]string{{"One", "two", "three"}}, want...)); err != nil {
			t.Fatal(err)
		}
		got, _, err := readAll(nil, strings.NewReader(text.String()), Options{CSV: true, Header: true, Wanted: []string{"one"}})
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func FuzzTable(f *testing.F) {
	f.Add("Title\n\na;b\r\n\"1\n\";2\n", "", "a", true, true)
	f.Add("\xff\xfea\x00,\x00b\x00", ",", "", true, false)
	f.Add("a  b\n1 2\n", " +", "b", false, true)
	f.Fuzz(func(t *testing.T, text, colsep, name string, isCSV, header bool) {
		tasks, columns, err := readAll(nil, strings.NewReader(text), Options{Colsep: colsep, CSV: isCSV, Header: header, Wanted: strings.Fields(name)})
		if err != nil && strings.Contains(err.Error(), "\n") {
			t.Errorf("the message has several lines: %q", err)
		}
		for _, args := range tasks {
			if len(args) < max(1, len(columns)) {
				t.Errorf("%q lacks some of the columns %q", args, columns)
			}
		}
	})
}

func TestAQuotedHeaderMakesQuotesCount(t *testing.T) {
	for name, c := range map[string]struct{ text, colsep, want string }{
		"as R saves it":       {"\"id\"\t\"n\"\n\"s 1\"\t100\n", "", "[id|n][s 1|100]"},
		"from Windows":        {"\uFEFF\r\n\"id\"\t\"n\"\r\n\"s 1\"\t100\r\n", "", "[id|n][s 1|100]"},
		"one quoted name":     {"id\t\"n\"\n\"a\tb\"\t\"x\"\"\ny\"\n", "", "[id|n][a\tb|x\"\ny]"},
		"one column":          {"\"id\"\n\"a,b\"\n", "", "[id][a,b]"},
		"under a title":       {"Runs\n\"id\"\t\"n\"\n\"a\"\t1\n", "", "[id|n][a|1]"},
		"with a colsep":       {"\"id\" \"n\"\n\"s 1\" 100\n", " ", "[id|n][s 1|100]"},
		"only a quoted title": {"\"Runs\"\nid\tn\n\"a\"\t1\n", "", "[id|n][\"a\"|1]"},
		"only quoted values":  {"id\tn\n\"a\"\t\"1\n", "", "[id|n][\"a\"|\"1]"},
		"a quote in a name":   {"id\t\"n\" at most\n\"a\"\t1\n", "", "[id|\"n\" at most][\"a\"|1]"},
		"many blank rows":     {strings.Repeat("\n", 2500) + "\"id\"\t\"n\"\n\"a\"\t1\n", "", "[id|n][a|1]"},
	} {
		for _, wanted := range [][]string{nil, {"ID"}} {
			tasks, columns, err := readAll(nil, strings.NewReader(c.text), Options{Header: true, Colsep: c.colsep, Wanted: wanted})
			if got := show(append([][]string{columns}, tasks...)); err != nil || got != c.want {
				t.Errorf("%s, wanting %q: got %q, %v; want %q", name, wanted, got, err, c.want)
			}
		}
	}
}
