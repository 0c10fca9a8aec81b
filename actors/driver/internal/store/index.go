package store

import (
	"bytes"
	"fmt"
)

// writeIndex records a large job's pages just before its end, so that its tasks can be listed later
// without reading its whole log. It returns their offset, or 0: a job can do without them,
// and one with changes, or tasks that were skipped or spawned, does, since the record has no place for those.
func (j *Job) writeIndex() uint64 {
	if j.backlog != nil || j.state.changed || j.state.skipped+j.state.spawned > 0 || j.state.tasks <= pageSize {
		return 0
	}
	b := j.newBatch()
	defer b.free()
	if b.addIndex(j.state.pages.pages); len(b.data) > maxPayload || j.write(b, withinLimit) != nil {
		return 0
	}
	return b.offset
}

func (b *batch) addIndex(pages []*page) {
	b.begin(kindIndex)
	for _, p := range pages {
		for word := range p.done {
			b.number(^p.done[word])
			b.number(p.failed[word])
		}
		for _, t := range []*trail{&p.tasks, &p.results} {
			b.number(t.start)
			b.number(t.last.from)
			b.number(t.last.to)
			b.text(string(t.packed))
		}
	}
	b.finish()
}

// applyIndex takes in the pages of a job of which only the summary is known.
func (l *jobState) applyIndex(rec record) error {
	var pages []*page
	f := fields{rest: rec.payload}
	for len(f.rest) > 0 {
		p := new(page)
		for word := range p.done {
			p.done[word], p.failed[word] = ^f.number(), f.number()
		}
		for _, t := range []*trail{&p.tasks, &p.results} {
			*t = trail{start: f.number(), last: extent{f.number(), f.number()}, packed: bytes.Clone(f.bytes())}
		}
		pages = append(pages, p)
	}
	if f.err != nil || rec.kind != kindIndex || uint64(len(pages)) != (l.tasks+pageSize-1)/pageSize {
		return errMalformed
	}
	l.pages.pages, l.indexed = pages, true
	return nil
}

// index builds the pages of an ended job when they are first needed. The caller holds no lock.
func (j *Job) index() error {
	return j.complete(func() bool { return j.state.indexed }, j.readIndex)
}

// indexIfChanged readies a job for a reader that otherwise needs no pages.
func (j *Job) indexIfChanged() error {
	return j.complete(func() bool { return j.state.indexed || !j.state.changed }, j.readIndex)
}

// unabridge finds what earlier requests have done to an ended job, which no index records.
func (j *Job) unabridge() error {
	if j.unreadable != nil {
		return nil // there is nothing to find, and the caller learns of the damage when it changes the job
	}
	return j.complete(func() bool { return !j.state.abridged }, j.readWhole)
}

// complete replaces the state of an ended job with a fuller one, unless it suffices.
func (j *Job) complete(suffices func() bool, read func() (jobState, error)) error {
	j.mu.Lock()
	done, err := suffices(), j.usable()
	j.mu.Unlock()
	if done || err != nil {
		return err
	}
	j.writing.Lock()
	defer j.writing.Unlock()
	if err := j.usable(); err != nil || suffices() {
		return err
	}
	state, err := read()
	if err != nil {
		return err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.state = state
	return nil
}

func (j *Job) readIndex() (jobState, error) {
	j.mu.Lock()
	state := j.state
	j.mu.Unlock()
	if state.indexOffset == 0 {
		return j.readWhole()
	}
	err := j.readOne(state.indexOffset, state.length, state.applyIndex)
	return state, err
}

func (j *Job) readWhole() (jobState, error) {
	state := newJobState()
	for rec, err := range j.log.records(0, j.state.length) {
		if err != nil {
			return state, err
		}
		if err := state.apply(rec); err != nil {
			return state, fmt.Errorf("job %d, byte %d: %w", j.id, rec.offset, err)
		}
	}
	return state, nil
}
