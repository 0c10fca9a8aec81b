package task

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster/muster/messages"
)

// Normalize sorts ranges of task numbers and joins those that touch. The other functions of this
// file take and return ranges in that form.
func Normalize(ranges []messages.TaskRange) ([]messages.TaskRange, error) {
	var joined []messages.TaskRange
	for _, r := range slices.SortedFunc(slices.Values(ranges), func(a, b messages.TaskRange) int { return cmp.Compare(a.First, b.First) }) {
		switch last := len(joined) - 1; {
		case r.First == 0 || r.Last < r.First:
			return nil, fmt.Errorf("%d-%d is no range of tasks: they are numbered from 1, and the lower number comes first", r.First, r.Last)
		case last >= 0 && r.First-1 <= joined[last].Last:
			joined[last].Last = max(joined[last].Last, r.Last)
		default:
			joined = append(joined, r)
		}
	}
	return joined, nil
}

// RangesOf is the ranges that hold exactly these numbers, none of which is 0.
func RangesOf(numbers []Number) []messages.TaskRange {
	ranges := make([]messages.TaskRange, len(numbers))
	for i, number := range numbers {
		ranges[i] = messages.TaskRange{First: uint64(number), Last: uint64(number)}
	}
	ranges, _ = Normalize(ranges)
	return ranges
}

// InRanges reports whether some range holds a number.
func InRanges(ranges []messages.TaskRange, number Number) bool {
	at, _ := slices.BinarySearchFunc(ranges, uint64(number), func(r messages.TaskRange, n uint64) int { return cmp.Compare(r.Last, n) })
	return at < len(ranges) && ranges[at].First <= uint64(number)
}

// Except is the numbers from 1 to last that the ranges, which end no later, do not hold.
func Except(ranges []messages.TaskRange, last Number) (others []messages.TaskRange) {
	next := uint64(1)
	for _, r := range append(slices.Clip(ranges), messages.TaskRange{First: uint64(last) + 1, Last: uint64(last) + 1}) {
		if next < r.First {
			others = append(others, messages.TaskRange{First: next, Last: r.First - 1})
		}
		next = r.Last + 1
	}
	return others
}
