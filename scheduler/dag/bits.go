package dag

import "math/bits"

// Bits is a set of task indexes. The zero value is empty.
type Bits struct{ words []uint64 }

// Set adds a task.
func (b *Bits) Set(index int) {
	for len(b.words) <= index/64 {
		b.words = append(b.words, 0)
	}
	b.words[index/64] |= 1 << (index % 64)
}

// Has reports whether the set has a task.
func (b *Bits) Has(index int) bool { return b.word(index/64)&(1<<(index%64)) != 0 }

func (b *Bits) word(at int) uint64 {
	if at < len(b.words) {
		return b.words[at]
	}
	return 0
}

// LastSet finds the last task of a range that is in the set.
func (b *Bits) LastSet(r Range) (index int, found bool) { return b.last(r, 0) }

// LastUnset finds the last task of a range that is not.
func (b *Bits) LastUnset(r Range) (index int, found bool) { return b.last(r, ^uint64(0)) }

func (b *Bits) last(r Range, flip uint64) (index int, found bool) {
	for index = int(r.Last); index >= int(r.First); index -= index%64 + 1 {
		if word := (b.word(index/64) ^ flip) << (63 - index%64); word != 0 {
			index -= bits.LeadingZeros64(word)
			return index, index >= int(r.First)
		}
	}
	return 0, false
}
