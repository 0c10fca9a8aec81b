package task_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

func rangesOf(bounds ...uint64) (ranges []messages.TaskRange) {
	for pair := range slices.Chunk(bounds, 2) {
		ranges = append(ranges, messages.TaskRange{First: pair[0], Last: pair[1]})
	}
	return ranges
}

func TestNormalizeSortsAndJoins(t *testing.T) {
	for _, test := range []struct{ given, want []messages.TaskRange }{
		{nil, nil},
		{rangesOf(7, 9, 1, 5), rangesOf(1, 5, 7, 9)},
		{rangesOf(6, 9, 1, 5), rangesOf(1, 9)},
		{rangesOf(1, 9, 2, 3, 2, 3), rangesOf(1, 9)},
		{rangesOf(math.MaxUint64, math.MaxUint64, 2, math.MaxUint64), rangesOf(2, math.MaxUint64)},
	} {
		given := slices.Clone(test.given)
		if got, err := task.Normalize(given); err != nil || !slices.Equal(got, test.want) || !slices.Equal(given, test.given) {
			t.Errorf("%v became %v, %v and was left as %v; want %v", test.given, got, err, given, test.want)
		}
	}
}

func TestNormalizeNamesABadRange(t *testing.T) {
	for _, bad := range rangesOf(0, 0, 0, 3, 5, 4, 2, 0) {
		_, err := task.Normalize(append(rangesOf(1, 9), bad))
		if name := fmt.Sprintf("%d-%d", bad.First, bad.Last); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%s gave the error %v", name, err)
		}
	}
}

func TestRangesAgreeWithASetOfNumbers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		last := task.Number(random.IntN(20))
		var in, out []task.Number
		for range random.IntN(2*int(last) + 1) {
			in = append(in, 1+task.Number(random.IntN(int(last))))
		}
		ranges := task.RangesOf(in)
		for i := 1; i < len(ranges); i++ {
			if ranges[i].First <= ranges[i-1].Last+1 {
				t.Fatalf("the ranges %v of %v are not apart and in order", ranges, in)
			}
		}
		for number := range last + 2 {
			want := slices.Contains(in, number)
			if task.InRanges(ranges, number) != want {
				t.Fatalf("the ranges %v of %v are wrong about %d", ranges, in, number)
			}
			if !want && number >= 1 && number <= last {
				out = append(out, number)
			}
		}
		if got, want := task.Except(ranges, last), task.RangesOf(out); !slices.Equal(got, want) {
			t.Fatalf("1-%d except %v is %v, want %v", last, ranges, got, want)
		}
	}
}
