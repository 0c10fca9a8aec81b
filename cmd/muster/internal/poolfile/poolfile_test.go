package poolfile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/muster/muster/scheduler"
)

const clean = `<?xml version="1.0"?>
<!-- Shares of the cluster. -->
<allocations>
  <pool name="nightly">
    <schedulingMode>FAIR</schedulingMode>
    <weight>3</weight>
    <minShare>2</minShare><maxShare>8</maxShare><preemptible>true</preemptible>
  </pool>
  <pool name="café"/>
</allocations>
`

func read(t *testing.T, content string) ([]scheduler.PoolConfig, error) {
	path := filepath.Join(t.TempDir(), "pools.xml")
	if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
		t.Fatal(err)
	}
	return Read(path)
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	declared := func(encoding string) string { return strings.Replace(clean, "?>", ` encoding="`+encoding+`"?>`, 1) }
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(declared("UTF-16"))
	if err != nil {
		t.Fatal(err)
	}
	want := []scheduler.PoolConfig{
		{Name: "nightly", Mode: scheduler.FAIR, Weight: 3, MinShare: 2, MaxShare: 8, Preemptible: true},
		{Name: "café", Mode: scheduler.FIFO, Weight: 1},
	}
	for name, content := range map[string]string{
		"clean":          clean,
		"BOM and CRLF":   "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":         utf16,
		"Latin-1":        strings.ReplaceAll(declared("ISO-8859-1"), "é", "\xe9"),
		"lower case":     strings.ToLower(clean),
		"spaced values":  strings.NewReplacer(">3<", ">\n 3 \n<", ">FAIR<", "> Fair <", "true", " True ").Replace(clean),
		"an empty value": strings.Replace(clean, `"café"/>`, `"café"><weight/></pool>`, 1),
	} {
		if got, err := read(t, content); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: %v, %v", name, got, err)
		}
	}
}

func TestABadFileNamesItsLine(t *testing.T) {
	for _, test := range []struct{ old, new, want string }{
		{">3<", ">0<", `line 6: pool "nightly": <weight> is "0"`},
		{">3<", ">1.5<", "line 6"},
		{">2<", ">-1<", `line 7: pool "nightly": <minShare>`},
		{">8<", ">-1<", `line 7: pool "nightly": <maxShare> is "-1"`},
		{">8<", ">0<", "leave it out for no limit"},
		{">8<", ">1<", `pool "nightly": <maxShare> is 1, and must be at least <minShare>, which is 2`},
		{"true", "maybe", `<preemptible> is "maybe", and must be true or false`},
		{"FAIR", "RANDOM", "line 5: pool \"nightly\": <schedulingMode> is \"RANDOM\", and must be FAIR or FIFO"},
		{"weight", "wieght", "line 6: pool \"nightly\": <wieght> is not a setting"},
		{"</weight>", "</wieght>", "line 6"},
		{"café", "nightly", "line 9: the pool \"nightly\" is named twice"},
		{` name="café"`, "", "line 9: a pool needs a name"},
		{"</allocations>", "", "unexpected EOF"},
		{clean, "", "line 1: expected <allocations>"},
	} {
		if _, err := read(t, strings.ReplaceAll(clean, test.old, test.new)); err == nil || !strings.Contains(err.Error(), test.want) {
			t.Errorf("with %q for %q: %v, want %q", test.new, test.old, err, test.want)
		}
	}
}
