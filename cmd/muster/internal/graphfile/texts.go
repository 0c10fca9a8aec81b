package graphfile

import (
	"hash/maphash"
	"strings"
)

// The types of this file hold tens of millions of short texts. A string or a map entry for each
// would take several times the memory, and give the garbage collector as many pointers to follow.

// texts stores texts back to back in blocks that never move.
type texts struct{ blocks []*strings.Builder }

// span is where a text is stored.
type span struct{ block, start, end uint32 }

const blockBytes = 256 << 10

func (t *texts) add(text []byte) span {
	last := len(t.blocks) - 1
	if last < 0 || t.blocks[last].Cap()-t.blocks[last].Len() < len(text) {
		t.blocks, last = append(t.blocks, new(strings.Builder)), last+1
		t.blocks[last].Grow(max(blockBytes, len(text)))
	}
	block := t.blocks[last]
	block.Write(text)
	return span{uint32(last), uint32(block.Len() - len(text)), uint32(block.Len())}
}

func (t *texts) at(s span) string { return t.blocks[s.block].String()[s.start:s.end] }

// none stands for no task and no name.
const none = -1

// names gives each distinct text a number, from 0, and notes which task it belongs to.
type names struct {
	texts   texts
	entries []nameEntry
	// slots is a hash table with linear probing. A slot has an entry's number plus one, or 0.
	slots []int32
	seed  maphash.Seed
}

type nameEntry struct {
	span
	hash uint32
	// owner is the task that has this id or makes this file, or none.
	owner int32
}

func newNames(expected int) *names {
	return &names{entries: make([]nameEntry, 0, expected), slots: make([]int32, 1<<10), seed: maphash.MakeSeed()}
}

func (n *names) text(number int32) string { return n.texts.at(n.entries[number].span) }

// find returns the text's number or none, and the slot where it is or would be.
func (n *names) find(text []byte) (number int32, slot, hash uint32) {
	hash, mask := uint32(maphash.Bytes(n.seed, text)), uint32(len(n.slots)-1)
	for slot = hash & mask; ; slot = (slot + 1) & mask {
		number = n.slots[slot] - 1
		if number == none || n.entries[number].hash == hash && n.text(number) == string(text) {
			return number, slot, hash
		}
	}
}

// add returns the text's number, and whether it is new.
func (n *names) add(text []byte) (number int32, isNew bool) {
	number, slot, hash := n.find(text)
	if number != none {
		return number, false
	}
	n.entries = append(n.entries, nameEntry{n.texts.add(text), hash, none})
	n.slots[slot] = int32(len(n.entries))
	if len(n.entries) > len(n.slots)/2 {
		n.grow()
	}
	return int32(len(n.entries) - 1), true
}

func (n *names) grow() {
	n.slots = make([]int32, 2*len(n.slots))
	mask := uint32(len(n.slots) - 1)
	for i := range n.entries {
		slot := n.entries[i].hash & mask
		for n.slots[slot] != 0 {
			slot = (slot + 1) & mask
		}
		n.slots[slot] = int32(i + 1)
	}
}
