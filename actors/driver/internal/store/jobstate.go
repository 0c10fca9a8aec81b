package store

import (
	"cmp"
	"time"

	"github.com/muster/muster/messages"
)

// A jobState is what a job's records add up to. Appends and recovery build it by the same steps.
type jobState struct {
	specRecord
	// specOffset is where the latest spec or change is, and endOffset where the end is, if there is one.
	// The failures before runOffset, which is where the latest record of kindSpec is, have been retried.
	specOffset, runOffset, endOffset, length uint64
	// runs has the run that the job was last opened with, and each that a change has added.
	runs []uint64
	// requeued has the attempts that users have requeued since then.
	requeued []messages.AttemptID

	// These follow from changes. appending is the request of the latest append.
	cancelled, appending uint64
	outcomes             map[uint64]Outcome
	// abridged says that the job was loaded without the retries and changes that it has had.
	abridged bool

	tasks, succeeded, failed uint64
	skipped, spawned, output uint64
	sealed                   bool
	broken                   string
	end                      *messages.JobEnd
	ended                    time.Time
	failures                 failures

	// An ended job is loaded without its pages. Its log may have them at indexOffset.
	indexed     bool
	indexOffset uint64
	pages       table[page]
}

func newJobState() jobState { return jobState{indexed: true} }

func (l *jobState) summary() Summary {
	s := Summary{
		Tasks: l.tasks, Succeeded: l.succeeded, Failed: l.failed, Skipped: l.skipped, Spawned: l.spawned, Sealed: l.sealed, Paused: l.paused,
		Broken: l.broken, FirstBroken: l.firstInputBroke(), Appends: l.appends, Retries: l.retries, ReleasedBelow: l.releasedBelow,
		End: l.end, Submitted: l.submitted, Ended: l.ended, Output: l.output, LogBytes: l.length, Failures: l.failures.groups(),
	}
	if l.end == nil {
		s.Cancelled = l.cancelled
	}
	return s
}

func (l *jobState) firstInputBroke() bool { return l.firstBroken || l.appends == 0 && l.broken != "" }

// apply takes in the next record. One that cannot follow the others is an error and changes nothing.
func (l *jobState) apply(rec record) error {
	err := errMalformed
	if running := l.spec != nil && l.end == nil; rec.kind == kindChange && l.spec != nil {
		err = l.applyChange(rec)
	} else if running != (rec.kind == kindSpec) {
		switch rec.kind {
		case kindSpec:
			err = l.applySpec(rec)
		case kindTasks:
			err = l.applyTasks(rec)
		case kindSeal:
			l.applySeal(string(rec.payload))
			err = nil
		case kindResult:
			err = l.applyResult(rec)
		case kindEnd:
			err = l.applyEnd(rec)
		case kindIndex:
			err = nil
		}
	}
	if err == nil {
		l.length = rec.end()
	}
	return err
}

func (l *jobState) applySpec(rec record) error {
	spec, err := decodeSpec(rec.payload)
	if err != nil || l.changed { // once a job has a change, its retries are changes too
		return errMalformed
	}
	l.runs, l.runOffset = nil, rec.offset
	l.takeHead(spec, rec.offset)
	if rec.offset > 0 { // a retry in format 1, whose run is the number of its request
		l.noteOutcome(spec.run, Outcome{Tasks: l.tasks - l.succeeded})
	}
	l.end, l.ended, l.endOffset = nil, time.Time{}, 0
	l.failed, l.failures = 0, failures{}
	for _, p := range l.pages.pages {
		p.forgetFailures()
	}
	return nil
}

// takeHead takes in the spec of a record of either kind that has one.
func (l *jobState) takeHead(head specRecord, offset uint64) {
	if len(l.runs) == 0 {
		l.runs = []uint64{head.firstRun}
	}
	if head.run != l.runs[len(l.runs)-1] {
		l.runs = append(l.runs, head.run)
	}
	l.specRecord, l.specOffset = head, offset
}

// applyHead takes in the latest spec or change of an ended job, in place of all the records before it.
func (l *jobState) applyHead(rec record) error {
	l.abridged = rec.offset > 0
	if rec.kind != kindChange {
		return l.apply(rec)
	}
	change, err := decodeChange(rec.payload)
	if err == nil {
		l.takeHead(change.specRecord, rec.offset)
	}
	return err
}

func (l *jobState) applySeal(broken string) {
	l.sealed, l.broken = true, broken
	if outcome, appended := l.outcomes[l.appending]; appended {
		outcome.Broken = broken
		l.outcomes[l.appending] = outcome
	}
}

func (l *jobState) applyTasks(rec record) error {
	tasks, err := decodeTasks(rec.payload)
	spawned := tasks.flags&flagSpawned != 0
	if err != nil || l.sealed && !spawned || tasks.first != l.tasks {
		return errMalformed
	}
	l.spawned += flagIf(spawned, tasks.count)
	l.pages.extend(tasks.first).tasks.add(rec)
	l.tasks += tasks.count
	return nil
}

func (l *jobState) applyResult(rec record) error {
	result, err := decodeResult(rec.payload)
	if err != nil || result.index >= l.tasks {
		return errMalformed
	}
	p := l.page(result.index)
	switch {
	case p == nil:
		return errMalformed
	case result.flags&flagSuperseded != 0:
		p.retried = true
	case p.done.has(result.index) || p.changes().cancelled.has(result.index):
		return errMalformed
	case result.flags&flagFailed != 0:
		if err := l.failures.add(result); err != nil {
			return err
		}
		p.done.set(result.index)
		p.failed.set(result.index)
		l.failed++
	default:
		p.done.set(result.index)
		if p.revision != nil {
			p.revision.kept.unset(result.index)
		}
		if l.succeeded++; result.flags&flagSkipped != 0 {
			p.skipped = cmp.Or(p.skipped, new(bitmap))
			p.skipped.set(result.index)
			l.skipped++
		}
	}
	p.results.add(rec)
	l.output += result.output
	return nil
}

func (l *jobState) applyEnd(rec record) error {
	end, err := decodeEnd(rec.payload)
	if err != nil {
		return err
	}
	l.end, l.ended, l.endOffset, l.indexOffset = end.End, end.Ended, rec.offset, end.indexOffset
	l.failures.listed = end.Failures
	return nil
}

// applySummary takes in an end in place of all the records between it and the spec.
func (l *jobState) applySummary(rec record) error {
	end, err := decodeEnd(rec.payload)
	if err != nil || rec.kind != kindEnd {
		return errMalformed
	}
	l.tasks, l.succeeded, l.failed, l.output = end.Tasks, end.Succeeded, end.Failed, end.Output
	l.skipped, l.sealed, l.broken, l.failures.stale = end.End.Skipped, end.Sealed, end.Broken, true
	return l.apply(rec)
}
