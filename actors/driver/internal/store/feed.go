package store

import (
	"bytes"
	"context"
	"slices"

	"github.com/muster/muster/messages"
)

// The size at which a Pending, a Batch or a page of attempts stops growing.
const (
	batchCount = 4096
	batchBytes = 1 << 20
)

// Pending is some of the tasks that have no result, by index.
type Pending struct {
	Indexes []uint64
	// Inputs are encoded TaskInputs. They may share a buffer, which is never reused.
	Inputs [][]byte
	// Placed says that some task may have preferred hosts or files.
	Placed bool
	// Earlier has the superseded attempts of these tasks in this run, without their output.
	Earlier map[uint64][]messages.TaskResult
	// Last says that the job is sealed and nothing follows. It may come without tasks.
	Last bool
}

// Feed hands out, once each, the tasks of one run that have no result.
type Feed struct {
	job *Job
	run uint64
	// next is the first task not yet looked at, and offset is at or before its record.
	next, offset uint64
}

// Feed starts at the job's first task.
func (j *Job) Feed() *Feed { return &Feed{job: j, run: j.Run()} }

// Next blocks until there are more tasks or the job is sealed. It returns ErrEnded once the run has ended.
func (f *Feed) Next(ctx context.Context) (Pending, error) {
	j, before := f.job, *f
	var pending Pending
	for size := 0; ; {
		j.mu.Lock()
		err := j.running()
		if err == nil && j.state.run != f.run {
			err = ErrEnded
		}
		if err != nil {
			j.mu.Unlock()
			return Pending{}, err
		}
		view := j.state.view(f.next, NoResult, f.offset)
		if len(view.indexes) == 0 {
			f.next, pending.Last = j.state.tasks, j.state.sealed
		}
		changed := j.nextChange()
		j.mu.Unlock()

		switch {
		case pending.Last, size >= batchBytes, len(pending.Indexes) >= batchCount:
			return pending, nil
		case len(view.indexes) > 0:
			size, err = f.read(view, &pending, size)
		case len(pending.Indexes) > 0:
			return pending, nil
		default:
			err = await(ctx, changed)
		}
		if err != nil {
			*f = before
			return Pending{}, err
		}
	}
}

// read adds tasks of one page until size, the bytes of input so far, passes its bound.
func (f *Feed) read(view pageView, pending *Pending, size int) (int, error) {
	wanted, start := view.indexes, len(pending.Indexes)
	pending.Indexes, pending.Inputs = slices.Grow(pending.Indexes, len(wanted)), slices.Grow(pending.Inputs, len(wanted))
	for rec, err := range f.job.scan(kindTasks, view.tasks) {
		if err != nil {
			return 0, err
		}
		tasks, err := decodeTasks(rec.payload)
		if err != nil {
			return 0, err
		}
		if len(wanted) == 0 || size >= batchBytes {
			break
		}
		f.offset = rec.end()
		if wanted[0] >= tasks.first+tasks.count {
			continue
		}
		tasks.packed = bytes.Clone(tasks.packed)
		size += len(tasks.packed)
		pending.Placed = pending.Placed || tasks.flags&flagPlaced != 0
		for index, input := range tasks.inputs() {
			// A Memory store may have let a task go since the view was taken.
			for len(wanted) > 0 && wanted[0] < index {
				wanted = wanted[1:]
			}
			if len(wanted) > 0 && wanted[0] == index {
				pending.Indexes, pending.Inputs = append(pending.Indexes, index), append(pending.Inputs, input)
				wanted = wanted[1:]
			}
		}
	}
	f.next = view.indexes[len(view.indexes)-1] + 1
	if len(wanted) > 0 && size >= batchBytes {
		f.next = wanted[0]
	}
	if !view.retried {
		return size, nil
	}
	return size, f.readEarlier(view, pending, pending.Indexes[start:])
}

func (f *Feed) readEarlier(view pageView, pending *Pending, indexes []uint64) error {
	for rec, err := range f.job.results(view.results) {
		if err != nil {
			return err
		}
		if _, wanted := slices.BinarySearch(indexes, rec.index); !wanted || rec.from < view.runOffset {
			continue
		}
		attempts, err := rec.appendTo(pending.Earlier[rec.index])
		if err != nil {
			return err
		}
		outcome := &attempts[len(attempts)-1].Outcome
		outcome.Stdout, outcome.Stderr, outcome.Files = nil, nil, nil
		if pending.Earlier == nil {
			pending.Earlier = map[uint64][]messages.TaskResult{}
		}
		pending.Earlier[rec.index] = attempts
	}
	return nil
}
