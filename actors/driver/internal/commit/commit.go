// Package commit decides what is recorded and when executors may forget it: it gathers results
// into batches for the journal, and lets one attempt per task publish its files.
package commit

import (
	"time"

	"github.com/muster/muster/messages"
)

// Batch is what one burst of events has to record.
type Batch struct {
	Serial  uint64
	Entries []Entry
}

// Entry is results of one job, and then perhaps its end.
type Entry struct {
	Run     uint64
	Results []messages.TaskResult
	// With End in the state JobRunning, every task has a result and those decide the state.
	End *messages.JobEnd
}

// Synced says that the batches up to Serial are on disk, and how long the sync took.
type Synced struct {
	Serial uint64
	Took   time.Duration
}

// Stalled says that the store cannot be written to. It is repeated for as long as that lasts.
type Stalled struct{ Reason string }

// maxUnsyncedBytes is how far the disk may lag before launches pause.
const maxUnsyncedBytes = 64 << 20

// resultBytes is roughly what a result costs in memory beside its input and output.
const resultBytes = 300

// Log gathers the next batch and remembers who waits for those on their way to the disk.
type Log struct {
	entries  []Entry
	open     flight
	flying   []flight
	unsynced int
}

type flight struct {
	serial  uint64
	bytes   int
	updates []messages.Link
}

func (l *Log) entry(run uint64) *Entry {
	if n := len(l.entries); n == 0 || !l.entries[n-1].takes(run) {
		l.entries = append(l.entries, Entry{Run: run})
	}
	return &l.entries[len(l.entries)-1]
}

func (e *Entry) takes(run uint64) bool {
	return e.Run == run && e.End == nil && len(e.Results) < entryResults
}

// Add records an attempt.
func (l *Log) Add(run uint64, result *messages.TaskResult) {
	e := l.entry(run)
	if e.Results == nil {
		e.Results = newResults()
	}
	e.Results = append(e.Results, *result)
	l.open.bytes += resultBytes + len(result.Input) + result.Outcome.InlineBytes()
}

// End records the end of a job.
func (l *Log) End(run uint64, end *messages.JobEnd) { l.entry(run).End = end }

// Handled notes a status update, to be acknowledged once all that was added so far is on disk.
func (l *Log) Handled(update messages.Link) { l.open.updates = append(l.open.updates, update) }

// Flush returns the batch to write, or nil if there is nothing to write or acknowledge.
func (l *Log) Flush() *Batch {
	if len(l.entries) == 0 && len(l.open.updates) == 0 {
		return nil
	}
	l.open.serial++
	batch := &Batch{Serial: l.open.serial, Entries: l.entries}
	l.flying = append(l.flying, l.open)
	l.unsynced += l.open.bytes
	l.entries, l.open = nil, flight{serial: l.open.serial}
	return batch
}

// Synced returns the status updates whose results are now on disk, in the order they were handled.
func (l *Log) Synced(serial uint64) (updates []messages.Link) {
	for len(l.flying) > 0 && l.flying[0].serial <= serial {
		updates = append(updates, l.flying[0].updates...)
		l.unsynced -= l.flying[0].bytes
		l.flying = l.flying[1:]
	}
	return updates
}

// Behind reports whether the disk lags so far that no more should be launched.
func (l *Log) Behind() bool { return l.unsynced > maxUnsyncedBytes }

// Results are large and short-lived, so their slices go round between the driver and the journal.
var spareResults = make(chan []messages.TaskResult, 16)

// entryResults bounds an entry, so that any slice is worth keeping for the next.
const entryResults = 1024

func newResults() []messages.TaskResult {
	select {
	case results := <-spareResults:
		return results
	default:
		return nil
	}
}

// Recycle hands back the memory of an entry that has been written.
func (e *Entry) Recycle() {
	clear(e.Results)
	select {
	case spareResults <- e.Results[:0]:
	default:
	}
	e.Results = nil
}
