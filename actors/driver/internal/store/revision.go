package store

import (
	"iter"
	"math/bits"
	"slices"
	"time"

	"github.com/muster/muster/messages"
)

// This file applies records of changes to a job's state.

// A revision is what changes have done to the tasks of one page. Most pages have none.
type revision struct {
	// cancelled tasks have no result and do not run. kept tasks have succeeded once, and keep that
	// output although they wait, or have failed, in a redo.
	cancelled, kept bitmap
	// cohorts has each task that was retried, once. A retry of the whole page adds only one or two.
	cohorts []cohort
}

// A cohort is tasks of one page that have the same marks.
type cohort struct {
	marks
	tasks bitmap
}

// marks are the offsets in the log of two retries of a task, or 0.
type marks struct {
	// retry is its latest; the results before it are history.
	retry uint64
	// kept is the one that led to the success which it keeps; the successes before it were replaced.
	kept uint64
}

var unrevised revision

// changes is never nil, and must not be written to.
func (p *page) changes() *revision {
	if p.revision == nil {
		return &unrevised
	}
	return p.revision
}

func (p *page) revise() *revision {
	if p.revision == nil {
		p.revision = new(revision)
	}
	return p.revision
}

func (r *revision) marksOf(index uint64) marks {
	for i := range r.cohorts {
		if c := &r.cohorts[i]; c.tasks.has(index) {
			return c.marks
		}
	}
	return marks{}
}

// markRetry notes a retry of some tasks of one word, of which some have succeeded.
func (r *revision) markRetry(word, tasks, succeeded, offset uint64) {
	unmarked := tasks
	for i := range len(r.cohorts) {
		moved, before := r.cohorts[i].tasks[word]&unmarked, r.cohorts[i].marks
		r.cohorts[i].tasks[word] &^= moved
		unmarked &^= moved
		r.join(marks{retry: offset, kept: before.retry}, word, moved&succeeded)
		r.join(marks{retry: offset, kept: before.kept}, word, moved&^succeeded)
	}
	r.join(marks{retry: offset}, word, unmarked)
	if unmarked != tasks {
		r.cohorts = slices.DeleteFunc(r.cohorts, func(c cohort) bool { return c.tasks == bitmap{} })
	}
}

// join adds tasks to the cohort with these marks. Those of the latest retry are at the end.
func (r *revision) join(m marks, word, tasks uint64) {
	if tasks == 0 {
		return
	}
	for i := len(r.cohorts) - 1; i >= 0 && r.cohorts[i].retry == m.retry; i-- {
		if r.cohorts[i].marks == m {
			r.cohorts[i].tasks[word] |= tasks
			return
		}
	}
	added := cohort{marks: m}
	added.tasks[word] = tasks
	r.cohorts = append(r.cohorts, added)
}

func (l *jobState) noteOutcome(request uint64, outcome Outcome) {
	if l.outcomes == nil {
		l.outcomes = map[uint64]Outcome{}
	}
	l.outcomes[request] = outcome
}

// accepts reports whether a change fits the job as it stands.
func (l *jobState) accepts(c *messages.JobChange) bool {
	var last uint64
	for _, r := range c.Tasks {
		if r.First <= last || r.Last < r.First || r.Last > l.tasks {
			return false
		}
		last = r.Last
	}
	_, known := messages.ChangeKind_name[int32(c.Kind)]
	return known && (c.Kind != messages.ChangeAppend || l.sealed)
}

// selection is the tasks that a retry or a cancellation applies to.
func (l *jobState) selection(c *messages.JobChange) ([]messages.TaskRange, Filter) {
	switch {
	case c.Kind == messages.ChangeCancelTasks:
		return c.Tasks, NoResult
	case len(c.Tasks) > 0:
		return c.Tasks, Succeeded | Failed | Cancelled
	}
	return l.everyTask(), Failed | Cancelled
}

func (l *jobState) hasUnfinished() bool { return l.succeeded+l.failed+l.cancelled < l.tasks }

func (l *jobState) everyTask() []messages.TaskRange {
	return []messages.TaskRange{{First: 1, Last: l.tasks}}
}

// A wordOfTasks is some of 64 tasks: those with the bits of mask, in one word of a page's bitmaps.
type wordOfTasks struct {
	page       *page
	word, mask uint64
}

// words yields the tasks in some ranges that pass a filter.
func (l *jobState) words(ranges []messages.TaskRange, filter Filter) iter.Seq[wordOfTasks] {
	return func(yield func(wordOfTasks) bool) {
		for _, r := range ranges {
			for index := r.First - 1; index < r.Last; index += 64 - index%64 {
				w := wordOfTasks{page: l.page(index), word: index % pageSize / 64}
				if w.page == nil {
					continue
				}
				w.mask = ^uint64(0) >> (64 - min(r.Last-index, 64-index%64)) << (index % 64) & filter.match(w.page, w.word)
				if w.mask != 0 && !yield(w) {
					return
				}
			}
		}
	}
}

func (l *jobState) count(ranges []messages.TaskRange, filter Filter) (tasks uint64) {
	for w := range l.words(ranges, filter) {
		tasks += ones(w.mask)
	}
	return tasks
}

func ones(mask uint64) uint64 { return uint64(bits.OnesCount64(mask)) }

func (l *jobState) applyChange(rec record) error {
	r, err := decodeChange(rec.payload)
	c, reopens := &r.change, l.end != nil
	if err != nil || !l.accepts(c) || reopens && c.Kind != messages.ChangeRetry && c.Kind != messages.ChangeAppend {
		return errMalformed
	}
	if reopens {
		// The tasks that its end has left without a result stay cancelled, unless this change names them.
		if l.succeeded+l.failed+l.cancelled < l.tasks {
			// Those that were held back wait again, since the change may let what they depend on succeed.
			if l.end.HeldBack == 0 {
				l.cancelTasks(l.everyTask())
			}
		}
		l.end, l.ended, l.endOffset, l.runs, l.requeued = nil, time.Time{}, 0, nil, nil
	}
	l.takeHead(r.specRecord, rec.offset)
	var outcome Outcome
	switch c.Kind {
	case messages.ChangeCancelTasks:
		outcome.Tasks = l.cancelTasks(c.Tasks)
	case messages.ChangeRetry:
		outcome.Tasks = l.retryTasks(c, rec.offset)
	case messages.ChangeAppend:
		l.sealed, l.broken, l.appending, outcome.Tasks = false, "", c.Request, l.tasks
	case messages.ChangeRequeue:
		outcome.Tasks, l.requeued = l.count(c.Tasks, Any), append(l.requeued, c.Attempts...)
	case messages.ChangeUpdate, messages.ChangePause, messages.ChangeResume:
	}
	outcome.Append = l.appends
	l.noteOutcome(c.Request, outcome)
	return nil
}

func (l *jobState) cancelTasks(ranges []messages.TaskRange) (tasks uint64) {
	for w := range l.words(ranges, NoResult) {
		w.page.revise().cancelled[w.word] |= w.mask
		tasks += ones(w.mask)
	}
	l.cancelled += tasks
	return tasks
}

func (l *jobState) retryTasks(c *messages.JobChange, offset uint64) (tasks uint64) {
	for w := range l.words(l.selection(c)) {
		p, r := w.page, w.page.revise()
		succeeded, failed := w.mask&Succeeded.match(p, w.word), w.mask&p.failed[w.word]
		l.succeeded, l.failed, l.cancelled = l.succeeded-ones(succeeded), l.failed-ones(failed), l.cancelled-ones(w.mask&r.cancelled[w.word])
		if p.skipped != nil {
			l.skipped -= ones(w.mask & p.skipped[w.word])
			p.skipped[w.word] &^= w.mask
		}
		p.done[w.word] &^= w.mask
		p.failed[w.word] &^= w.mask
		r.cancelled[w.word] &^= w.mask
		r.kept[w.word] |= succeeded
		r.markRetry(w.word, w.mask, succeeded, offset)
		if p.retried, tasks = true, tasks+ones(w.mask); failed != 0 {
			l.failures = failures{stale: true}
		}
	}
	return tasks
}

// standing says what the result at an offset is to its task now: whether the task's state rests on
// it, and whether it has the task's output. They differ while a redo has not succeeded.
func (l *jobState) standing(r resultRecord, offset uint64) (state, output bool) {
	changes := &unrevised
	if p := l.page(r.index); p != nil {
		changes = p.changes()
	}
	marks, kept := changes.marksOf(r.index), changes.kept.has(r.index)
	switch {
	case !r.current(offset, l.runOffset):
		return false, false
	case r.flags&flagFailed != 0:
		return offset > marks.retry, offset > marks.retry && !kept
	case kept:
		return false, offset > marks.kept
	}
	return offset > marks.retry, offset > marks.retry
}
