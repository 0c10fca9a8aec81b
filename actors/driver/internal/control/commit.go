package control

import (
	"slices"

	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/messages"
)

const (
	// resultBytes is roughly what a result costs in memory beside its input and output.
	resultBytes = 300
	// A Write is made whole or not at all, so it stays small enough to find room in a store that is nearly full.
	writeResults, writeBytes = 1024, 1 << 20
)

// commitLog gathers the next Batch, and remembers who waits for the batches on their way to the disk.
type commitLog struct {
	writes []Write
	// lastBytes is the size of the results in the last of writes.
	lastBytes int
	urgent    bool
	// interim counts the results in writes that have made another task ready.
	interim int
	open    commit
	pending []commit
	// unsynced is the bytes of results in pending.
	unsynced int
	// ending has the jobs whose end is not known to be on disk.
	ending []*job
	// awaited has the jobs for whose writes something other than an end waits; see awaitSync.
	awaited []awaitedWrites
	// behind has the executors that hold results which a stalled job has not written.
	behind []*fleet.Executor
}

type awaitedWrites struct {
	job    *job
	serial uint64
}

// awaitSync has writesSynced called once all that a job has written so far is on disk. It returns the batch's serial.
func (c *Control) awaitSync(j *job) uint64 {
	l := &c.commits
	if serial := l.open.serial + 1; j.awaitedSerial != serial {
		j.awaitedSerial, l.awaited, l.urgent = serial, append(l.awaited, awaitedWrites{j, serial}), true
		c.reviveOffers()
	}
	return j.awaitedSerial
}

func (c *Control) writesSynced(j *job, serial uint64) {
	if rewound := &j.source.rewoundIn; *rewound != 0 && *rewound <= serial {
		*rewound = 0
		c.touch(j)
		c.reviveOffers()
	}
	c.wakeFollowers(j, false)
}

// commit is who waits for one batch.
type commit struct {
	serial uint64
	bytes  int
	// updates are the status updates whose results are in this batch or an earlier one.
	updates []messages.Link
	answers []Answer
}

// next returns the write to which a job's next change belongs.
func (l *commitLog) next(id JobID) *Write {
	if n := len(l.writes); n > 0 {
		if w := &l.writes[n-1]; w.Job == id && w.endsWithResults() && len(w.Results) < writeResults && l.lastBytes < writeBytes {
			return w
		}
	}
	l.writes, l.lastBytes = append(l.writes, Write{Job: id}), 0
	return &l.writes[len(l.writes)-1]
}

func (l *commitLog) add(id JobID, result *messages.TaskResult) *Write {
	w := l.next(id)
	if w.Results == nil {
		w.Results = newResults()
	}
	w.Results = append(w.Results, *result)
	bytes := ResultBytes(result)
	l.lastBytes, l.open.bytes = l.lastBytes+bytes, l.open.bytes+bytes
	return w
}

// ResultBytes is about the memory that a result takes.
func ResultBytes(r *messages.TaskResult) int {
	return resultBytes + len(r.Input) + r.Outcome.InlineBytes()
}

func (l *commitLog) end(j *job) {
	w := l.next(j.ID)
	w.End, w.Freed = j.End, j.storage.spent
	j.endSerial, l.ending = l.open.serial+1, append(l.ending, j)
}

// overtake writes a job's end anew, in place of all that could not be written.
func (l *commitLog) overtake(j *job) {
	l.writes, l.urgent = append(l.writes, Write{Job: j.ID, Overtake: true, End: j.End}), true
	j.endSerial = l.open.serial + 1
}

func (l *commitLog) answerWhenSynced(answer Answer) {
	l.open.answers, l.urgent = append(l.open.answers, answer), true
}

// flush returns the batch to write, or nil if nobody needs one.
func (l *commitLog) flush() *Batch {
	if len(l.writes) == 0 && len(l.open.updates) == 0 && !l.urgent {
		return nil
	}
	l.open.serial++
	batch := &Batch{Serial: l.open.serial, Writes: l.writes, Urgent: l.urgent, Interim: l.isInterim()}
	l.pending, l.unsynced = append(l.pending, l.open), l.unsynced+l.open.bytes
	l.writes, l.urgent, l.interim, l.open = nil, false, 0, commit{serial: l.open.serial}
	return batch
}

func (l *commitLog) isInterim() bool {
	return !l.urgent && len(l.writes) == 1 && l.writes[0].endsWithResults() && len(l.writes[0].Results) == l.interim
}

// endsWithResults reports whether a write has none of the members that are written after its results.
func (w *Write) endsWithResults() bool {
	return w.End == nil && w.Broken == "" && w.Copy == nil && w.Change == nil
}

// Synced tells those who waited for the disk: executors, which may then forget results, callers, and other jobs.
func (c *Control) Synced(m Synced) {
	l := &c.commits
	c.counters.commits.Observe(m.Took)
	wasPaused := c.pause() != ""
	var updates []messages.Link
	for len(l.pending) > 0 && l.pending[0].serial <= m.Serial {
		done := l.pending[0]
		l.pending, l.unsynced, updates = l.pending[1:], l.unsynced-done.bytes, append(updates, done.updates...)
		for _, answer := range done.answers {
			c.reply(answer)
		}
	}
	c.acknowledgeSynced(updates, m.Unwritten)
	unwritten := make(map[JobID]bool, len(m.Unwritten))
	for _, id := range m.Unwritten {
		unwritten[id] = true
	}
	l.awaited = slices.DeleteFunc(l.awaited, func(w awaitedWrites) bool {
		onDisk := w.serial <= m.Serial && !unwritten[w.job.ID]
		if onDisk {
			c.writesSynced(w.job, w.serial)
		}
		return onDisk
	})
	l.ending = slices.DeleteFunc(l.ending, func(j *job) bool {
		onDisk := j.endSerial <= m.Serial && !unwritten[j.ID]
		if onDisk {
			c.endSynced(j)
		}
		return onDisk
	})
	if wasPaused {
		c.reviveOffers()
	}
}

const (
	// statusBytes is roughly what a result costs its executor beside its output.
	statusBytes = 200
	// worthFreeing is the memory that justifies an acknowledgement of its own.
	worthFreeing = 256 << 10
)

// acknowledgeSynced lets executors forget the results that have reached the disk. One that holds
// little, and has work that keeps it from leaving anyway, hears of it in answer to its next heartbeat.
func (c *Control) acknowledgeSynced(updates []messages.Link, unwritten []JobID) {
	concerned := c.commits.behind
	for _, e := range concerned {
		e.UnwrittenRuns = nil
	}
	for _, update := range slices.Backward(updates) {
		if e := c.fleet.BySession(update.Session); e != nil && update.Seq > e.Covered {
			e.Covered, concerned = update.Seq, append(concerned, e)
		}
	}
	c.commits.behind = nil
	for _, id := range unwritten {
		j := c.jobs[id]
		for _, e := range j.executors {
			if len(e.UnwrittenRuns) == 0 {
				c.commits.behind = append(c.commits.behind, e)
			}
			e.UnwrittenRuns = append(e.UnwrittenRuns, j.Runs...)
		}
	}
	for _, e := range concerned {
		advanced := len(e.UnwrittenRuns) == 0 && e.Synced < e.Covered
		if advanced {
			e.Synced = e.Covered
		}
		if !e.Gone && (e.HeldMuchAt != 0 && e.HeldMuchAt <= e.Covered || advanced && (e.Draining || c.attempts.noneOn(e))) {
			c.acknowledge(e)
		}
	}
}

// Results are large and short-lived, so their slices go round between the control and the journal.
var spareResults = make(chan []messages.TaskResult, 16)

func newResults() []messages.TaskResult {
	select {
	case results := <-spareResults:
		return results
	default:
		return nil
	}
}

// Recycle hands back the memory of results that have been written.
func (w *Write) Recycle() {
	clear(w.Results)
	select {
	case spareResults <- w.Results[:0]:
	default:
	}
	w.Results = nil
}
