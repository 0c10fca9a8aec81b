package store

import (
	"context"
	"iter"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/muster/muster/messages"
)

// Job is one job of a store.
type Job struct {
	store *Store
	entry *entry
	id    uint64
	log   recordLog
	blobs blobSet
	// backlog is nil on disk, where nothing is consumed.
	backlog *backlog
	// unreadable is why an ended job could not be loaded. All that it allows is Remove.
	unreadable error

	// writing orders changes, and is held over their I/O. A change of the members below takes both
	// locks, so either is enough to read them; only a summary needs mu, as it caches.
	writing sync.Mutex
	mu      sync.Mutex
	state   jobState
	gone    error

	// These need mu.
	synced  uint64
	changed chan struct{}
}

// Summary is where a job stands. What it points to is shared and must not be changed.
type Summary struct {
	Tasks, Succeeded, Failed uint64
	// Skipped counts those of the succeeded that were up to date, and Spawned the tasks that functions have added.
	Skipped, Spawned uint64
	// Cancelled counts the tasks that were cancelled one by one. It is 0 once the job has ended.
	Cancelled      uint64
	Sealed, Paused bool
	// Broken is why the input, or the latest append, broke off. FirstBroken says that the input did.
	Broken      string
	FirstBroken bool
	// Appends and Retries count the changes of those kinds. A retry in format 1 shows only as a new Run.
	Appends, Retries uint64
	// The jobs that run after this one, and have ids below ReleasedBelow, were released by an earlier success.
	ReleasedBelow uint64
	// End is nil while the job runs.
	End              *messages.JobEnd
	Submitted, Ended time.Time
	// Output is the bytes of output and files of all its attempts. LogBytes is the length of its log.
	Output, LogBytes uint64
	// Failures has the largest groups first, and then one for all the rest.
	Failures []messages.FailureGroup
}

// newRun always has the same length as a varint, so that equal jobs have logs of equal length.
func newRun() uint64 { return rand.Uint64() | 1<<63 }

// ID is the job's number in its store.
func (j *Job) ID() uint64 { return j.id }

// Spec is the spec of the current run. It is shared and must not be changed.
func (j *Job) Spec() *messages.JobSpec {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.state.spec
}

// Run is a random number other than 0, new each time that an ended job is opened again.
func (j *Job) Run() uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.state.firstRun
}

// Summary never waits for I/O.
func (j *Job) Summary() Summary {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.state.summary()
}

// Unreadable is why an ended job could not be read from the disk, or nil. Such a job passes for
// failed and has an empty spec. If the error is Passing, ask the store for the job again.
func (j *Job) Unreadable() error { return j.unreadable }

func (j *Job) endedAt() time.Time {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.state.ended
}

// Wait blocks until holds is true of the job's summary. Changes in quick succession share a call.
func (j *Job) Wait(ctx context.Context, holds func(Summary) bool) error {
	for {
		j.mu.Lock()
		summary, gone, changed := j.state.summary(), j.gone, j.nextChange()
		j.mu.Unlock()
		if holds(summary) {
			return nil
		}
		if gone != nil {
			return gone
		}
		if err := await(ctx, changed); err != nil {
			return err
		}
	}
}

// nextChange is closed by the next change. The caller holds mu.
func (j *Job) nextChange() <-chan struct{} {
	if j.changed == nil {
		j.changed = make(chan struct{})
	}
	return j.changed
}

func (j *Job) wake() {
	if j.changed != nil {
		close(j.changed)
		j.changed = nil
	}
}

func await(ctx context.Context, changed <-chan struct{}) error {
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// setGone makes every use of the job fail with err. The caller holds writing.
func (j *Job) setGone(err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.gone = err
	j.wake()
}

// usable is called with either lock.
func (j *Job) usable() error {
	if j.gone != nil {
		return j.gone
	}
	return j.unreadable
}

// running is called with either lock.
func (j *Job) running() error {
	if j.gone == nil && j.state.end != nil {
		return ErrEnded
	}
	return j.gone
}

// explain keeps a read that lost its file to Remove from passing for damage.
func (j *Job) explain(err error) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err != nil && j.gone != nil {
		return j.gone
	}
	return err
}

// scan yields the records of one kind in some extents. The caller does not hold mu.
func (j *Job) scan(k kind, where extents) iter.Seq2[record, error] {
	return func(yield func(record, error) bool) {
		for _, x := range where {
			for rec, err := range j.log.records(x.from, x.to) {
				if err != nil {
					yield(rec, j.explain(err))
					return
				}
				if rec.kind == k && !yield(rec, nil) {
					return
				}
			}
		}
	}
}

// loadEnded reads the spec and the summary of an ended job, before anyone else sees it.
func (j *Job) loadEnded(s slot) {
	j.synced = s.length
	err := j.readOne(s.runOffset, s.length, j.state.applyHead)
	if err == nil {
		err = j.readOne(s.endOffset, s.length, j.state.applySummary)
	}
	if err != nil {
		j.store.options.Log.Error().Err(err).Uint64("job", j.id).Msg("cannot read an ended job")
		run, ended := newRun(), time.Unix(0, s.ended)
		j.unreadable = err
		j.state = jobState{
			specRecord: specRecord{run: run, firstRun: run, submitted: ended, spec: new(messages.JobSpec)},
			end:        &messages.JobEnd{State: messages.JobFailed, Broken: true, Reason: err.Error()},
			ended:      ended,
			length:     s.length,
			runs:       []uint64{run},
		}
	}
}

func (j *Job) readOne(from, to uint64, apply func(record) error) error {
	for rec, err := range j.log.records(from, to) {
		if err != nil {
			return err
		}
		return apply(rec)
	}
	return errShort
}
