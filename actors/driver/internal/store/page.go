package store

import (
	"encoding/binary"
	"iter"
	"math/bits"
)

const (
	// pageSize is how many consecutive tasks share a page.
	pageSize = 1024
	// bridgedGap is how much of other pages' records is cheaper to read than to step over.
	bridgedGap = 2 << 10
)

// A page indexes some tasks: a few bits for each, and the stretches of the log that concern them.
// Records arrive roughly by index, so there are few stretches, and a straggler adds only one.
type page struct {
	done, failed bitmap
	// skipped is nil until one of its tasks has succeeded by being up to date.
	skipped *bitmap
	// staged marks results in the batch that is being built. Only the writer uses it.
	staged bitmap
	// retried says that tasks without a result may have attempts here.
	retried        bool
	revision       *revision
	tasks, results trail
	// tally is nil until the failures are regrouped. Only the writer uses it.
	tally *pageTally
}

func (p *page) forgetFailures() {
	for word := range p.done {
		p.done[word] &^= p.failed[word]
	}
	p.failed, p.retried = bitmap{}, true
}

// A bitmap has one bit for each task of a page, found by the task's index in the job.
type bitmap [pageSize / 64]uint64

func (b *bitmap) has(index uint64) bool { return b[index%pageSize/64]&(1<<(index%64)) != 0 }
func (b *bitmap) set(index uint64)      { b[index%pageSize/64] |= 1 << (index % 64) }
func (b *bitmap) unset(index uint64)    { b[index%pageSize/64] &^= 1 << (index % 64) }

// An extent is a stretch of whole records.
type extent struct{ from, to uint64 }

type extents []extent

// A trail is the extents of one page. It is packed, so that results that arrive in no order at all
// still cost only a few bytes each.
type trail struct {
	// packed has, for each extent before the last, its length and the gap before the next.
	packed []byte
	start  uint64
	last   extent
}

func (t *trail) add(rec record) {
	switch {
	case t.last.to == 0:
		t.start, t.last.from = rec.offset, rec.offset
	case rec.offset-t.last.to > bridgedGap:
		t.packed = binary.AppendUvarint(t.packed, t.last.to-t.last.from)
		t.packed = binary.AppendUvarint(t.packed, rec.offset-t.last.to)
		t.last.from = rec.offset
	}
	t.last.to = rec.end()
}

// since lists the parts at and after offset, which must be the start of a record.
func (t *trail) since(offset uint64) (rest extents) {
	if offset < t.last.from {
		for f, from := (fields{rest: t.packed}), t.start; len(f.rest) > 0; {
			to := from + f.number()
			if to > offset {
				rest = append(rest, extent{max(from, offset), to})
			}
			from = to + f.number()
		}
	}
	if t.last.to > offset {
		rest = append(rest, extent{max(t.last.from, offset), t.last.to})
	}
	return rest
}

// Filter selects tasks by their result. Filters combine with |.
type Filter uint8

// The filters.
const (
	Succeeded Filter = 1 << iota
	Failed
	// NoResult is the tasks that wait or run, or were left when the job ended.
	NoResult
	// Cancelled is those that were cancelled one by one.
	Cancelled
	// withOutput is those that have a result, or keep the output of an earlier one.
	withOutput
	Any = Succeeded | Failed | NoResult | Cancelled
)

func (f Filter) match(p *page, word uint64) (matches uint64) {
	if f&Succeeded != 0 {
		matches |= p.done[word] &^ p.failed[word]
	}
	if f&Failed != 0 {
		matches |= p.failed[word]
	}
	if f&NoResult != 0 {
		matches |= ^p.done[word] &^ p.changes().cancelled[word]
	}
	if f&Cancelled != 0 {
		matches |= p.changes().cancelled[word]
	}
	if f&withOutput != 0 {
		matches |= p.done[word] | p.changes().kept[word]
	}
	return matches
}

func (f Filter) has(p *page, index uint64) bool {
	return f.match(p, index%pageSize/64)&(1<<(index%64)) != 0
}

// page is nil past the last task, and where a Memory store has forgotten tasks that were consumed.
func (l *jobState) page(index uint64) *page { return l.pages.of(index) }

// matching yields the indexes that pass a filter, at and after from, within the first page that has any.
func (l *jobState) matching(from uint64, filter Filter) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		from := max(from, l.pages.first*pageSize)
		for found := false; from < l.tasks && !found; from += pageSize - from%pageSize {
			p := l.page(from)
			if p == nil {
				continue
			}
			for word := from % pageSize / 64; word < pageSize/64; word++ {
				for matches := filter.match(p, word); matches != 0; matches &= matches - 1 {
					index := from - from%pageSize + word*64 + uint64(bits.TrailingZeros64(matches))
					if index < from {
						continue
					}
					if index >= l.tasks || !yield(index) {
						return
					}
					found = true
				}
			}
		}
	}
}
