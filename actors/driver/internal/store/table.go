package store

// A table holds something for each page of a job. Pages are added in order and may be dropped in any.
type table[T any] struct {
	first uint64
	pages []*T
}

// of is nil unless the table has the page of the task with that index.
func (t *table[T]) of(index uint64) *T {
	if at := index/pageSize - t.first; at < uint64(len(t.pages)) {
		return t.pages[at]
	}
	return nil
}

// extend returns the page of the next task, which has that index.
func (t *table[T]) extend(index uint64) *T {
	if index%pageSize == 0 {
		t.pages = append(t.pages, new(T))
	}
	return t.of(index)
}

// drop forgets the page of the task with that index.
func (t *table[T]) drop(index uint64) {
	t.pages[index/pageSize-t.first] = nil
	for len(t.pages) > 0 && t.pages[0] == nil {
		t.first, t.pages = t.first+1, t.pages[1:]
	}
}
