package journal

import (
	"errors"
	"fmt"
	"slices"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
)

// Queues makes the control's writes, each job's in order. A job whose write fails has that one and
// its later ones queued, and the other jobs go on. Queues is not safe for concurrent use.
type Queues struct {
	store *store.Store
	post  func(event any)

	// stalled has the queues of the jobs that cannot write or have no room left, oldest first.
	stalled []*queue
	byJob   map[control.JobID]*queue
	// backlog is the bytes of the results in them.
	backlog int
	serial  uint64
}

type queue struct {
	id     control.JobID
	job    *store.Job
	writes []control.Write
	// reason is what the control was last told.
	reason string
}

// NewQueues returns empty queues. post takes their events for the control.
func NewQueues(s *store.Store, post func(event any)) *Queues {
	return &Queues{store: s, post: post, byJob: map[control.JobID]*queue{}}
}

// Write makes or queues the writes of a batch.
func (q *Queues) Write(batch *control.Batch) {
	for _, w := range batch.Writes {
		line := q.byJob[w.Job]
		wasStalled := line != nil
		if !wasStalled {
			line = &queue{id: w.Job, job: q.store.Job(uint64(w.Job))}
		}
		if w.Overtake {
			for i := range line.writes {
				if q.backlog -= resultBytes(&line.writes[i]); line.writes[i].Change != nil {
					q.post(control.Changed{Job: w.Job, Result: control.ChangeFailed, Err: store.ErrEnded})
				}
			}
			line.writes = nil
		}
		line.writes, q.backlog = append(line.writes, w), q.backlog+resultBytes(&w)
		if len(line.writes) == 1 { // otherwise an earlier one has just failed
			q.drain(line)
		}
		if !wasStalled && line.reason != "" {
			q.stalled, q.byJob[w.Job] = append(q.stalled, line), line
		}
	}
	q.serial = batch.Serial
}

// Retry tries the stalled jobs again, and reports whether it has written anything.
func (q *Queues) Retry() (wrote bool) {
	q.stalled = slices.DeleteFunc(q.stalled, func(line *queue) bool {
		before := len(line.writes)
		q.drain(line)
		if wrote = wrote || len(line.writes) < before; line.reason == "" {
			delete(q.byJob, line.id)
		}
		return line.reason == ""
	})
	return wrote
}

// Written is what a sync that begins now will have made durable.
func (q *Queues) Written() control.Synced {
	written := control.Synced{Serial: q.serial}
	for _, line := range q.stalled {
		if len(line.writes) > 0 {
			written.Unwritten = append(written.Unwritten, line.id)
		}
	}
	return written
}

// drain makes a job's writes up to the first that fails, and tells the control what has changed.
func (q *Queues) drain(line *queue) {
	var err error
	for len(line.writes) > 0 && err == nil {
		if err = q.write(line.job, &line.writes[0]); err == nil {
			line.writes[0], line.writes = control.Write{}, line.writes[1:]
		}
	}
	// Small results are written past the limit, so that a job can end, but it should make no more.
	if err == nil && line.job != nil {
		if err = line.job.Room().Check(1); err != nil && line.job.Summary().End != nil {
			err = nil
		}
	}
	if reason := complaint(err); reason != line.reason || len(line.writes) > 0 && q.backlog > 0 {
		line.reason = reason
		q.post(control.Stalled{Job: line.id, Reason: reason, Backlog: q.backlog})
	}
}

// write takes each step out of w once it is done, so that it can be repeated after an error.
func (q *Queues) write(job *store.Job, w *control.Write) error {
	// A job that has ended takes no more, which happens when its end comes before a cancellation can overtake it.
	failed := func(err error) bool {
		return err != nil && !errors.Is(err, store.ErrEnded) && !errors.Is(err, store.ErrRemoved)
	}
	if job == nil {
		return nil
	}
	if len(w.Results) > 0 {
		appendResults := job.AppendResults
		if w.FreeInputs {
			appendResults = job.AppendResultsFreeingInputs
		}
		if err := appendResults(w.Results); failed(err) {
			return err
		}
		q.backlog -= resultBytes(w)
		w.Recycle()
	}
	for len(w.Spawns) > 0 {
		if err := spawn(job, &w.Spawns[0]); failed(err) {
			return err
		}
		if w.Spawns = w.Spawns[1:]; len(w.Spawns) == 0 {
			q.post(InputOf(job))
		}
	}
	job.DropBlobs(w.Dropped)
	w.Dropped = nil
	if w.Broken != "" {
		if err := job.Seal(w.Broken); failed(err) {
			return err
		}
		w.Broken = ""
		q.post(InputOf(job))
	}
	if w.Copy != nil {
		if err := copyInputs(q.store, job, w.Copy); failed(err) {
			return err
		}
		w.Copy = nil
		q.post(control.Copied(InputOf(job)))
	}
	if w.Change != nil { // if it fails, its caller is told and may ask again
		q.post(change(job, w.Change))
		w.Change = nil
	}
	if w.End != nil {
		if err := job.End(*w.End); failed(err) {
			return err
		}
		job.FreeInputs(w.Freed)
	}
	return nil
}

func resultBytes(w *control.Write) (bytes int) {
	for i := range w.Results {
		bytes += control.ResultBytes(&w.Results[i])
	}
	return bytes
}

// complaint words a failure of the store for users. It is empty for nil.
func complaint(err error) string {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, store.ErrFull):
		return err.Error()
	}
	return fmt.Sprintf("the driver cannot write its state: %v", err)
}
