package input

import (
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func cut(source io.Reader, o BlockOptions) (blocks []string, err error) {
	var kept [][]byte
	for b := NewBlocks(source, o); err == nil; {
		var block []byte
		if block, err = b.Next(); err == nil {
			kept = append(kept, block)
		}
	}
	for _, block := range kept {
		blocks = append(blocks, string(block))
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return blocks, err
}

func TestBlocks(t *testing.T) {
	const five = "1\n2\n3\n4\n5\n"
	for name, c := range map[string]struct {
		text string
		o    BlockOptions
		want string
	}{
		"nothing":         {"", BlockOptions{Size: 9, RecordEnd: "\n"}, ""},
		"by size":         {five, BlockOptions{Size: 5, RecordEnd: "\n"}, "1\n2\n|3\n4\n|5\n"},
		"long record":     {"123456\n7\n8", BlockOptions{Size: 4, RecordEnd: "\n"}, "123456\n|7\n8"},
		"by count":        {five, BlockOptions{Size: 1, RecordEnd: "\n", Records: 3}, "1\n2\n3\n|4\n5\n"},
		"lines":           {five, BlockOptions{Size: 7, Lines: 2}, "1\n2\n|3\n4\n|5\n"},
		"lines left over": {five, BlockOptions{Size: 99, Lines: 2}, "1\n2\n3\n4\n|5\n"},
		"lines by count":  {five, BlockOptions{Size: 1, Lines: 2, Records: 2}, "1\n2\n3\n4\n|5\n"},
		"start":           {">a>b\n>c", BlockOptions{RecordStart: ">", Records: 1}, ">a|>b\n|>c"},
		"start and end":   {">a>b\n>c", BlockOptions{RecordStart: ">", RecordEnd: "\n", Records: 1}, ">a>b\n|>c"},
		"start by size":   {">abcd>e>f>g", BlockOptions{Size: 5, RecordStart: ">"}, ">abcd|>e>f|>g"},
		"no records":      {"abcdefg", BlockOptions{Size: 3}, "abc|def|g"},
		"header":          {"t\nh\n" + five, BlockOptions{RecordEnd: "\n", Records: 3, HeaderLines: 1, SkipFirst: true}, "h\n1\n2\n3\n|h\n4\n5\n"},
		"header alone":    {"h\n", BlockOptions{Size: 9, RecordEnd: "\n", HeaderLines: 1}, ""},
		"bare records":    {"a,b,c", BlockOptions{RecordEnd: ",", Records: 2, RemoveSeparators: true}, "ab|c"},
	} {
		blocks, err := cut(strings.NewReader(c.text), c.o)
		if got := strings.Join(blocks, "|"); err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestACountedBlockDoesNotWaitForMore(t *testing.T) {
	b := NewBlocks(io.MultiReader(strings.NewReader("1\n2\n"), stalled{t}), BlockOptions{Size: 1 << 20, RecordEnd: "\n", Records: 2})
	if block, err := b.Next(); string(block) != "1\n2\n" {
		t.Errorf("got %q, %v", block, err)
	}
}

func TestBlocksLoseNothingAndKeepRecordsWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Repeat(rapid.StringOf(rapid.SampledFrom([]rune("ab>\n"))).Draw(t, "text"), rapid.SampledFrom([]int{1, 1, 5000}).Draw(t, "copies"))
		o := BlockOptions{
			Size:        rapid.IntRange(1, 20).Draw(t, "size"),
			RecordStart: rapid.SampledFrom([]string{"", ">", ">>"}).Draw(t, "start"),
			RecordEnd:   rapid.SampledFrom([]string{"", "\n", "\n\n"}).Draw(t, "end"),
			Records:     rapid.IntRange(0, 3).Draw(t, "records"),
		}
		blocks, err := cut(strings.NewReader(text), o)
		if err != nil || strings.Join(blocks, "") != text {
			t.Fatalf("got %q, %v", blocks, err)
		}
		for i := 1; i < len(blocks); i++ {
			if !strings.HasSuffix(blocks[i-1], o.RecordEnd) || blocks[i][0] != '>' && o.RecordStart != "" {
				t.Fatalf("a record is split between %q and %q", blocks[i-1], blocks[i])
			}
		}
		if trickled, _ := cut(iotest.OneByteReader(strings.NewReader(text)), o); !slices.Equal(trickled, blocks) {
			t.Fatalf("a slow writer changed the blocks to %q", trickled)
		}
	})
}
