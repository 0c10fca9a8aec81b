package store

import (
	"bytes"
	"iter"
	"slices"
	"sort"
	"sync"
)

const (
	// historyBytes is how much of what was consumed a job still shows in listings and timelines.
	historyBytes = 4 << 20
	// blockOverhead is roughly what a block costs beside its data.
	blockOverhead = 80
)

// A memoryLog keeps each write as a block for as long as something holds it, and a little longer.
// So it has holes, which readers step over.
type memoryLog struct {
	mu     sync.Mutex
	blocks []*block // by offset
	// dropped counts the blocks that have lost their data but are still listed.
	dropped int
	history []*block
	// bytes is the size of all blocks, and released that of the ones in history.
	bytes, released int
}

type block struct {
	extent
	data  []byte
	holds int
}

func (b *block) cost() int { return len(b.data) + blockOverhead }

// append adds a block with one hold, which is the writer's.
func (l *memoryLog) append(offset uint64, data []byte, _ allowance) error {
	b := &block{extent: extent{offset, offset + uint64(len(data))}, data: bytes.Clone(data), holds: 1}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.blocks = append(l.blocks, b)
	l.bytes += b.cost()
	return nil
}

// newest is the block of the last write, while the writer holds it.
func (l *memoryLog) newest() *block {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.blocks[len(l.blocks)-1]
}

// release takes a hold off a block. Holds are guarded by the job's mu.
func (l *memoryLog) release(b *block) {
	if b.holds--; b.holds > 0 {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history = append(l.history, b)
	l.released += b.cost()
	for l.released > historyBytes {
		oldest := l.history[0]
		l.history = l.history[1:]
		l.released -= oldest.cost()
		l.bytes -= oldest.cost()
		oldest.data = nil
		l.dropped++
	}
	if l.dropped > len(l.blocks)/2 {
		l.blocks = slices.DeleteFunc(l.blocks, func(b *block) bool { return b.data == nil })
		l.dropped = 0
	}
}

// after returns the first block with data at or after offset.
func (l *memoryLog) after(offset uint64) (from uint64, data []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range l.blocks[sort.Search(len(l.blocks), func(i int) bool { return l.blocks[i].to > offset }):] {
		if b.data != nil {
			return b.from, b.data
		}
	}
	return 0, nil
}

func (l *memoryLog) records(from, to uint64) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		for at := from; at < to; {
			start, data := l.after(at)
			if data == nil {
				return
			}
			for at = max(at, start); at < min(to, start+uint64(len(data))); {
				rest := data[at-start:]
				if recordSize(rest) > uint64(len(rest)) {
					yield(record{}, errShort)
					return
				}
				rec := cutRecord(at, rest)
				if !yield(rec, nil) {
					return
				}
				at = rec.end()
			}
		}
	}
}

func (l *memoryLog) size() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.bytes
}

func (l *memoryLog) clear() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.blocks, l.history, l.dropped, l.bytes, l.released = nil, nil, 0, 0, 0
}
