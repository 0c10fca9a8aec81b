package control

import (
	"math/bits"

	"github.com/muster/muster/actors/internal/task"
)

const indexesPerPage = 1024

// indexSet is a set of task indexes. A page of them that is empty or full costs one pointer, and
// any other a bit for each.
type indexSet struct {
	pages []*indexPage
	// lowestMissing is the first index that is not in the set.
	lowestMissing task.Index
}

type indexPage struct {
	words [indexesPerPage / 64]uint64
	count int
}

// fullPage stands for every page that has all its indexes. It is never changed.
var fullPage = func() *indexPage {
	p := &indexPage{count: indexesPerPage}
	for i := range p.words {
		p.words[i] = ^uint64(0)
	}
	return p
}()

func (s *indexSet) has(index task.Index) bool {
	at := int(index / indexesPerPage)
	return at < len(s.pages) && s.pages[at] != nil && s.pages[at].words[index%indexesPerPage/64]&(1<<(index%64)) != 0
}

// writable returns the page of an index, which is the set's own.
func (s *indexSet) writable(index task.Index) *indexPage {
	at := int(index / indexesPerPage)
	if at >= len(s.pages) {
		s.pages = append(s.pages, make([]*indexPage, at+1-len(s.pages))...)
	}
	switch s.pages[at] {
	case nil:
		s.pages[at] = new(indexPage)
	case fullPage:
		copied := *fullPage
		s.pages[at] = &copied
	}
	return s.pages[at]
}

// add adds the indexes from from up to, but not including, to.
func (s *indexSet) add(from, to task.Index) {
	for index := from; index < to; {
		count := min(to-index, 64-index%64)
		p := s.writable(index)
		word := &p.words[index%indexesPerPage/64]
		added := ^uint64(0) >> (64 - count) << (index % 64) &^ *word
		*word |= added
		if p.count += bits.OnesCount64(added); p.count == indexesPerPage {
			s.pages[index/indexesPerPage] = fullPage
		}
		index += count
	}
	if from <= s.lowestMissing && s.lowestMissing < to {
		s.lowestMissing = s.nextMissing(to)
	}
}

func (s *indexSet) remove(index task.Index) {
	if s.has(index) {
		p := s.writable(index)
		p.words[index%indexesPerPage/64] &^= 1 << (index % 64)
		p.count--
		s.lowestMissing = min(s.lowestMissing, index)
	}
}

// nextMissing is the first index from this one on that is not in the set.
func (s *indexSet) nextMissing(index task.Index) task.Index {
	for s.has(index) {
		if p := s.pages[index/indexesPerPage]; p == fullPage {
			index += indexesPerPage - index%indexesPerPage
		} else {
			index += task.Index(bits.TrailingZeros64(^(p.words[index%indexesPerPage/64] >> (index % 64))))
		}
	}
	return index
}
