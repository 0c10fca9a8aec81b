package messages

import (
	"encoding/binary"
	"errors"
)

// PackRanges writes ranges of tasks, which may come in any order, in about two bytes each: the
// signed distance of a range's first task from the last of the range before, and then its length less one.
func PackRanges(ranges []TaskRange) (packed []byte) {
	var previous uint64
	for _, r := range ranges {
		packed = binary.AppendUvarint(binary.AppendVarint(packed, int64(r.First-previous)), r.Last-r.First)
		previous = r.Last
	}
	return packed
}

// UnpackRanges appends to ranges those that PackRanges has written. It refuses a task above last.
func UnpackRanges(ranges []TaskRange, packed []byte, last uint64) ([]TaskRange, error) {
	var previous uint64
	for len(packed) > 0 {
		distance, n := binary.Varint(packed)
		more, m := binary.Uvarint(packed[max(n, 0):])
		first := previous + uint64(distance)
		if n <= 0 || m <= 0 || first == 0 || first > last || more > last-first {
			return ranges, errors.New("it names a task that does not come before it")
		}
		previous, packed = first+more, packed[n+m:]
		ranges = append(ranges, TaskRange{First: first, Last: previous})
	}
	return ranges, nil
}
