package export

import "testing"

func TestCellsAreInert(t *testing.T) {
	for text, want := range map[string]string{
		"plain, é a=b": "plain, é a=b",
		"=1+1":         "'=1+1",
		"+1":           "'+1",
		"-rf":          "'-rf",
		"@SUM(A1)":     "'@SUM(A1)",
		"  =1":         "  '=1",
		"＝1":           "'＝1",
		"a;=1;\"=2":    "a;'=1;\"'=2",
		"\t=1":         `\t=1`,
		"a\r\n=1":      `a\r\n=1`,
		"\x1b[2J\xff":  `\x1b[2J\xff`,
	} {
		if got := cell(text); got != want {
			t.Errorf("cell(%q) = %q, want %q", text, got, want)
		}
	}
}
