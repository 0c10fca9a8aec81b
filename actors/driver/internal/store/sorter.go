package store

import "github.com/muster/muster/messages"

// sorterBytes is how much of a page's results a sorter keeps. It reads the rest a second time.
const sorterBytes = 4 << 20

// A sorter puts the results of one page at a time in order. It remembers how far it has looked, so
// following a running job does not scan a record twice.
type sorter struct {
	page, scanned uint64
	// found is by place in the page. The encoded result is nil if it was not kept.
	found []foundResult
	kept  []byte
}

// turnTo returns what is still to be scanned of the page that has index. The caller holds the job's mu.
func (s *sorter) turnTo(l *jobState, index uint64) extents {
	if page := index / pageSize; page != s.page {
		clear(s.found)
		*s = sorter{page: page, found: s.found[:0], kept: s.kept[:0]}
	}
	return l.page(index).results.since(s.scanned)
}

// read returns the results of the first few indexes, and how many indexes that covers.
func (s *sorter) read(j *Job, unseen extents, indexes []uint64, failures bool) (results []messages.TaskResult, taken int, err error) {
	if err := s.scan(j, unseen, indexes[0], failures); err != nil {
		return nil, 0, err
	}
	results = make([]messages.TaskResult, 0, len(indexes))
	for size := uint64(0); taken < len(indexes) && size < batchBytes; taken++ {
		// A result is missing only where a Memory store has let it go.
		if place := indexes[taken] % pageSize; place < uint64(len(s.found)) {
			found := &s.found[place]
			size += found.to - found.from
			if results, err = appendFound(j, found, results); err != nil {
				return nil, 0, err
			}
		}
	}
	return results, taken, nil
}

// scan keeps each task's latest result. A failure replaces a success only if failures are asked for.
func (s *sorter) scan(j *Job, unseen extents, first uint64, failures bool) error {
	for rec, err := range j.results(unseen) {
		if err != nil {
			return err
		}
		s.scanned = rec.to
		if rec.index < first || rec.index/pageSize != s.page || rec.flags&flagSuperseded != 0 {
			continue
		}
		place := int(rec.index % pageSize)
		s.found = append(s.found, make([]foundResult, max(0, place+1-len(s.found)))...)
		if earlier := &s.found[place]; earlier.to != 0 && earlier.flags&flagFailed == 0 && rec.flags&flagFailed != 0 && !failures {
			continue
		}
		if start := len(s.kept); start+len(rec.encoded) <= sorterBytes {
			s.kept = append(s.kept, rec.encoded...)
			rec.encoded = s.kept[start:]
		} else {
			rec.encoded = nil
		}
		s.found[place] = rec
	}
	return nil
}

func appendFound(j *Job, found *foundResult, results []messages.TaskResult) ([]messages.TaskResult, error) {
	if found.encoded != nil {
		return found.appendTo(results)
	}
	for rec, err := range j.results(extents{found.extent}) {
		if err != nil {
			return nil, err
		}
		return rec.appendTo(results)
	}
	return results, nil
}
