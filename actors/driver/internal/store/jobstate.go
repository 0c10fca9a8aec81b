package store

import (
	"time"

	"github.com/muster/muster/messages"
)

// A jobState is what a job's records add up to. Appends and recovery build it by the same steps.
type jobState struct {
	specRecord
	// runOffset is where the latest spec is, endOffset where the end is, if there is one.
	runOffset, endOffset, length uint64

	tasks, succeeded, failed uint64
	output                   uint64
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
	return Summary{
		Tasks: l.tasks, Succeeded: l.succeeded, Failed: l.failed, Sealed: l.sealed, Broken: l.broken,
		End: l.end, Submitted: l.submitted, Ended: l.ended, Output: l.output, LogBytes: l.length, Failures: l.failures.groups(),
	}
}

// apply takes in the next record. One that cannot follow the others is an error and changes nothing.
func (l *jobState) apply(rec record) error {
	err := errMalformed
	if running := l.spec != nil && l.end == nil; running != (rec.kind == kindSpec) {
		switch rec.kind {
		case kindSpec:
			err = l.applySpec(rec)
		case kindTasks:
			err = l.applyTasks(rec)
		case kindSeal:
			l.sealed, l.broken, err = true, string(rec.payload), nil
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
	if err != nil {
		return err
	}
	l.specRecord, l.runOffset = spec, rec.offset
	l.end, l.ended, l.endOffset = nil, time.Time{}, 0
	l.failed, l.failures = 0, failures{}
	for _, p := range l.pages.pages {
		p.forgetFailures()
	}
	return nil
}

func (l *jobState) applyTasks(rec record) error {
	tasks, err := decodeTasks(rec.payload)
	if err != nil || l.sealed || tasks.first != l.tasks {
		return errMalformed
	}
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
	case p.done.has(result.index):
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
		l.succeeded++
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
	l.failures = failures{listed: end.Failures}
	return nil
}

// applySummary takes in an end in place of all the records between it and the spec.
func (l *jobState) applySummary(rec record) error {
	end, err := decodeEnd(rec.payload)
	if err != nil || rec.kind != kindEnd {
		return errMalformed
	}
	l.tasks, l.succeeded, l.failed, l.output = end.Tasks, end.Succeeded, end.Failed, end.Output
	l.sealed, l.broken = end.Sealed, end.Broken
	return l.apply(rec)
}
