package sim

import (
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

// Searching the whole line again after each byte would take minutes.
func TestALongLineIsSearchedOnceHoweverItArrives(t *testing.T) {
	const long = 4 << 20
	var lengths []int
	err := eachLine(iotest.OneByteReader(strings.NewReader("a\r\n\n"+strings.Repeat("x", long)+"\nbc")), func(line []byte) error {
		lengths = append(lengths, len(line))
		return nil
	})
	if err != nil || !slices.Equal(lengths, []int{1, long, 2}) {
		t.Errorf("got lines of %v bytes, and %v", lengths, err)
	}
}
