package cell

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"slices"
	"strings"
	"testing"
)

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
		if got := OneLine(text); got != want {
			t.Errorf("OneLine(%q) = %q, want %q", text, got, want)
		}
	}
}

// write passes a text through a Writer in pieces of a given size, and reads it back as CSV.
func write(t *testing.T, text string, size int) string {
	var file bytes.Buffer
	buffer := bufio.NewWriter(&file)
	w := NewWriter(buffer)
	_ = w.Cell("first", ',')
	for piece := range slices.Chunk([]byte(text), size) {
		_, _ = w.Write(piece)
	}
	_ = w.End('\n')
	_ = buffer.Flush()
	rows, err := csv.NewReader(&file).ReadAll()
	if err != nil || len(rows) != 1 || len(rows[0]) != 2 {
		t.Fatalf("%.100q became %.100q, %v", text, rows, err)
	}
	return rows[0][1]
}

func TestAWriterKeepsLinesAndNumbers(t *testing.T) {
	for text, want := range map[string]string{
		"":               "",
		"-1.5":           "-1.5",
		" -2e-3":         " -2e-3",
		"-1+1":           "'-1+1",
		"-Inf":           "'-Inf",
		"-":              "'-",
		"+1":             "'+1",
		"a;-1":           "a;'-1",
		"1\n-2\n=3\n\n4": "1\n-2\n'=3\n\n4",
		"a\t-1, \"b\"":   "a\t-1, \"b\"",
		"\t=1":           "'\t'=1",
		"\r=1\x1b\xff":   `\r=1\x1b\xff`,
	} {
		if got := write(t, text, 1); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func FuzzPiecesMakeNoDifference(f *testing.F) {
	f.Add("é𝄞;=1", uint16(7))
	f.Add("-1.5\n=\"", uint16(1000))
	f.Add("\x80\xf0\x9d \t", uint16(1))
	f.Fuzz(func(t *testing.T, text string, size uint16) {
		text = strings.Repeat(text, 5*heldBytes/(len(text)+1))
		if write(t, text, int(size)+1) != write(t, text, len(text)+1) {
			t.Fatalf("pieces of %d bytes change %.100q", size+1, text)
		}
	})
}
