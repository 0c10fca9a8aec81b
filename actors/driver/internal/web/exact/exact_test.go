package exact

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func TestALabelShowsExactlyWhatTheArgumentsWere(t *testing.T) {
	for want, args := range map[string][]string{
		`a.fq b.fq`: {"a.fq", "b.fq"}, `'a  b' ''`: {"a  b", ""}, `$'a\tb\n'`: {"a\tb\n"}, `$'\xff' é`: {"\xff", "é"}, `"a\x00"`: {"a\x00"},
	} {
		if got := Label("", args, false); got != want {
			t.Errorf("%q is shown as %s, want %s", args, got, want)
		}
	}
	if got := Label("", []string{strings.Repeat("/data", 100) + "/S17.fq"}, false); !strings.HasPrefix(got, "/data") || !strings.HasSuffix(got, "/S17.fq") {
		t.Errorf("a long path is shown as %s", got)
	}
}

func FuzzLabel(f *testing.F) {
	f.Add(strings.Repeat("漢", 200), "\xff\xfe")
	f.Fuzz(func(t *testing.T, first, second string) {
		for _, graph := range []bool{false, true} {
			if got := Label("", []string{first, second}, graph); !utf8.ValidString(got) || len(got) > 4*labelBytes {
				t.Errorf("%q", got)
			}
		}
		if utf8.ValidString(first) && !utf8.ValidString(Shorten(first)) {
			t.Errorf("a character is split in %q", Shorten(first))
		}
	})
}
