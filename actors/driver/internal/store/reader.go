package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/muster/muster/messages"
)

// Batch is some results of a job.
type Batch struct {
	Results []messages.TaskResult
	// Cursor resumes the reading. It misses nothing, even after a power loss, but may repeat results.
	// For an ordered reader it is the next index.
	Cursor uint64
	// End comes with the last batch of an ended job.
	End *messages.JobEnd
	// Done says that the job has ended or that a reader that does not follow has caught up.
	// The batch may still hold results.
	Done bool
}

// Reader reads each task's Result. It meets a task twice only if the task is retried meanwhile.
// In a Memory store, a batch is consumed, and its blobs are freed, by the following Next or Close.
type Reader struct {
	job     *Job
	ordered bool
	// Failures, if set before the first Next, reads a task's Failure even where it keeps an earlier success.
	Failures bool
	// position is an index if ordered, and otherwise an offset in the log.
	position uint64
	// unsettled starts at a result that was skipped as replaced. It may count again after a power
	// loss, so the cursor stays behind it until the log is synced to the end of this extent.
	unsettled extent
	sorter    sorter
	// delivered has the indexes of the last batch, in a Memory store.
	delivered []uint64
	closed    bool
}

// Results reads by index if ordered, and otherwise in the order of recording. The cursor is 0 or
// that of an earlier Batch.
func (j *Job) Results(ordered bool, cursor uint64) *Reader {
	j.countReader(+1)
	return &Reader{job: j, ordered: ordered, position: cursor}
}

// Next returns results or is Done. With follow it waits for them until the job ends, and an ordered
// reader waits at a task without a result rather than skip it.
func (r *Reader) Next(ctx context.Context, follow bool) (Batch, error) {
	r.consume()
	read := r.nextRecorded
	if r.ordered {
		read = r.nextOrdered
	}
	for {
		if err := ctx.Err(); err != nil {
			return Batch{}, err
		}
		batch, changed, err := read(follow)
		if err != nil {
			return Batch{}, err
		}
		r.deliver(&batch)
		if len(batch.Results) > 0 || batch.Done {
			return batch, nil
		}
		if changed == nil {
			continue
		}
		if err := await(ctx, changed); err != nil {
			return Batch{}, err
		}
	}
}

// nextRecorded also returns what to wait for, if the reader has caught up.
func (r *Reader) nextRecorded(follow bool) (batch Batch, changed <-chan struct{}, err error) {
	j := r.job
	if err := j.indexIfChanged(); err != nil {
		return batch, nil, err
	}
	j.mu.Lock()
	length, standing, end, synced := j.state.length, j.standings(), j.state.end, j.synced
	changed, err = j.nextChange(), j.usable()
	j.mu.Unlock()
	if err != nil {
		return batch, nil, err
	}
	if synced >= r.unsettled.to {
		r.unsettled = extent{}
	}
	var skipped uint64
	batch.Results, r.position, err = j.readResults(extent{r.position, length}, func(found foundResult) (wanted, superseded bool) {
		state, output := standing(found)
		if wanted = r.Failures && state || !r.Failures && output; !wanted && found.flags&flagSuperseded == 0 {
			skipped = cmp.Or(skipped, found.from)
		}
		return wanted, false
	})
	if skipped != 0 { // what has replaced it may have come during this very reading
		j.mu.Lock()
		length = j.state.length
		j.mu.Unlock()
		r.unsettled = extent{cmp.Or(r.unsettled.from, skipped), length}
	}
	if batch.Cursor = min(r.position, synced); synced < r.unsettled.to {
		batch.Cursor = min(batch.Cursor, r.unsettled.from)
	}
	if r.position < length {
		return batch, nil, err
	}
	batch.End, batch.Done = end, end != nil || !follow
	return batch, changed, err
}

// nextOrdered also returns what to wait for, if the reader has caught up.
func (r *Reader) nextOrdered(follow bool) (batch Batch, changed <-chan struct{}, err error) {
	j := r.job
	if err := j.index(); err != nil {
		return batch, nil, err
	}
	j.mu.Lock()
	tasks, end := j.state.tasks, j.state.end
	waits := follow && end == nil
	filter := withOutput
	if r.Failures {
		filter = Succeeded | Failed
	}
	indexes := j.state.ready(r.position, filter, waits)
	var unseen extents
	if len(indexes) > 0 {
		unseen = r.sorter.turnTo(&j.state, indexes[0])
	} else {
		changed = j.nextChange()
	}
	j.mu.Unlock()

	if len(indexes) > 0 {
		results, taken, err := r.sorter.read(j, unseen, indexes, r.Failures)
		if err != nil {
			return batch, nil, err
		}
		batch.Results, r.position = results, indexes[taken-1]+1
	}
	batch.Cursor = r.position
	if !waits && (len(indexes) == 0 || r.position == tasks) {
		batch.End, batch.Done = end, true
	}
	return batch, changed, nil
}

// ready lists the next tasks of one page that pass a filter, up to the first gap or across gaps.
func (l *jobState) ready(from uint64, filter Filter, stopAtGap bool) (indexes []uint64) {
	if !stopAtGap {
		return slices.Collect(l.matching(from, filter))
	}
	for index := range l.matching(from, Any) {
		if !filter.has(l.page(index), index) {
			break
		}
		indexes = append(indexes, index)
	}
	return indexes
}

// Close ends the reading. It may be repeated.
func (r *Reader) Close() {
	if r.closed {
		return
	}
	r.closed = true
	r.consume()
	r.job.countReader(-1)
	r.job.retireIfRead()
}
