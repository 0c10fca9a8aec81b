package messages

import (
	"slices"
	"testing"
)

func TestRangesComeBackInTheirOrder(t *testing.T) {
	ranges := []TaskRange{{7, 7}, {7, 7}, {1, 1_000_000}, {3, 4}}
	got, err := UnpackRanges(nil, PackRanges(ranges), 1_000_000)
	if err != nil || !slices.Equal(got, ranges) {
		t.Errorf("got %v, %v; want %v", got, err, ranges)
	}
	if _, err := UnpackRanges(nil, PackRanges(ranges), 999_999); err == nil {
		t.Error("a task past the last was accepted")
	}
}

func FuzzUnpackRanges(f *testing.F) {
	f.Add(PackRanges([]TaskRange{{2, 9}, {1, 1}}), uint64(9))
	f.Fuzz(func(t *testing.T, packed []byte, last uint64) {
		ranges, err := UnpackRanges(nil, packed, last)
		if err != nil {
			return
		}
		for _, r := range ranges {
			if r.First == 0 || r.Last < r.First || r.Last > last {
				t.Fatalf("%v is not within 1 to %d", r, last)
			}
		}
		if again, err := UnpackRanges(nil, PackRanges(ranges), last); err != nil || !slices.Equal(again, ranges) {
			t.Fatalf("%v came back as %v, %v", ranges, again, err)
		}
	})
}
