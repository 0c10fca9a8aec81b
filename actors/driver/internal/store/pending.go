package store

import (
	"errors"
	"slices"

	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

// Cursor is where a reading of a job's tasks begins.
type Cursor struct {
	Index task.Index
	// Offset spares reading the earlier tasks of the same page again. It is 0, or that of a
	// Pending.Next whose Index is no higher.
	Offset uint64
}

// Limit bounds a reading. It stops with the task that reaches either bound.
type Limit struct{ Tasks, Bytes int }

// Pending is some of the tasks that have no result, by index.
type Pending struct {
	Indexes []task.Index
	// Inputs are encoded TaskInputs.
	Inputs [][]byte
	// Placed says that some task may have preferred hosts or files.
	Placed bool
	// Earlier has the superseded attempts of these tasks since they were last retried, without their output.
	Earlier map[task.Index][]messages.TaskResult
	// Before has the number of each one's last attempt before that retry.
	Before map[task.Index]int32
	// States goes with Indexes, and Skipped has the tasks that were up to date. Only Job.Outline fills them.
	States  []Filter
	Skipped map[task.Index]bool
	// Next is the first task that was not looked at. Those before it that are not listed have results.
	Next Cursor
}

// Pending reads the tasks that have no result, from a cursor on. It never waits for more to arrive.
func (j *Job) Pending(from Cursor, limit Limit) (Pending, error) {
	return j.readInputs(NoResult, from, limit)
}

// Outline is Pending for all tasks, whatever has become of them.
func (j *Job) Outline(from Cursor, limit Limit) (Pending, error) {
	return j.readInputs(Any, from, limit)
}

func (j *Job) readInputs(filter Filter, from Cursor, limit Limit) (Pending, error) {
	if err := j.index(); err != nil {
		return Pending{}, err
	}
	pending := Pending{Next: from}
	for limit.Bytes > 0 && len(pending.Indexes) < limit.Tasks {
		j.mu.Lock()
		if err := j.running(); err != nil && (filter == NoResult || !errors.Is(err, ErrEnded)) {
			j.mu.Unlock()
			return Pending{}, err
		}
		view, stored := j.state.view(uint64(pending.Next.Index), filter, pending.Next.Offset), j.state.tasks
		j.mu.Unlock()
		if len(view.indexes) == 0 {
			pending.Next.Index = max(pending.Next.Index, task.Index(stored))
			break
		}
		view.indexes = view.indexes[:min(len(view.indexes), limit.Tasks-len(pending.Indexes))]
		first := len(pending.Indexes)
		if err := j.readPending(view, &pending, &limit.Bytes); err != nil {
			return Pending{}, err
		}
		unfinished := pending.Indexes[first:]
		if filter == Any {
			unfinished = pending.noteStates(&view, unfinished)
		}
		if err := j.readEarlier(view, &pending, unfinished); err != nil {
			return Pending{}, err
		}
	}
	return pending, nil
}

// noteStates returns those of the tasks that have no result.
func (p *Pending) noteStates(view *pageView, indexes []task.Index) (unfinished []task.Index) {
	for _, index := range indexes {
		state := view.stateOf(uint64(index))
		if p.States = append(p.States, state); state == NoResult && view.page.retried {
			unfinished = append(unfinished, index)
		}
		if view.page.skipped != nil && view.page.skipped.has(uint64(index)) {
			if p.Skipped == nil {
				p.Skipped = map[task.Index]bool{}
			}
			p.Skipped[index] = true
		}
	}
	return unfinished
}

// readPending adds the tasks of one page, and takes their size off room until none is left.
func (j *Job) readPending(view pageView, pending *Pending, room *int) error {
	wanted := view.indexes
	pending.Indexes, pending.Inputs = slices.Grow(pending.Indexes, len(wanted)), slices.Grow(pending.Inputs, len(wanted))
	for rec, err := range j.scan(kindTasks, view.tasks) {
		if err != nil {
			return err
		}
		tasks, err := decodeTasks(rec.payload)
		if err != nil {
			return err
		}
		if wanted[0] >= tasks.first+tasks.count {
			continue
		}
		pending.Placed, pending.Next.Offset = pending.Placed || tasks.flags&flagPlaced != 0, rec.offset
		copies := make([]byte, 0, min(len(tasks.packed), *room)) // the record's buffer is reused
		for index, input := range tasks.inputs() {
			// A Memory store may have let a task go since the view was taken.
			for len(wanted) > 0 && wanted[0] < index {
				wanted = wanted[1:]
			}
			if len(wanted) == 0 || wanted[0] != index {
				continue
			}
			copies, wanted = append(copies, input...), wanted[1:]
			pending.Indexes, pending.Inputs = append(pending.Indexes, task.Index(index)), append(pending.Inputs, copies[len(copies)-len(input):])
			if *room -= len(input); *room <= 0 {
				pending.Next.Index = task.Index(index + 1)
				return nil
			}
		}
		if len(wanted) == 0 {
			break
		}
	}
	pending.Next.Index = task.Index(view.indexes[len(view.indexes)-1] + 1)
	return nil
}

func (j *Job) readEarlier(view pageView, pending *Pending, indexes []task.Index) error {
	if !view.page.retried || len(indexes) == 0 {
		return nil
	}
	for rec, err := range j.results(view.results) {
		if err != nil {
			return err
		}
		index := task.Index(rec.index)
		if _, wanted := slices.BinarySearch(indexes, index); !wanted {
			continue
		}
		attempts, err := rec.appendTo(pending.Earlier[index])
		if err != nil {
			return err
		}
		if pending.Earlier == nil {
			pending.Earlier, pending.Before = map[task.Index][]messages.TaskResult{}, map[task.Index]int32{}
		}
		switch last := &attempts[len(attempts)-1]; {
		case rec.from > max(view.runOffset, view.page.changes().marksOf(rec.index).retry):
			last.Outcome.DropOutput()
			last.Input = nil
			pending.Earlier[index] = attempts
		case last.Executor != "": // otherwise the task failed without an attempt
			pending.Before[index] = max(pending.Before[index], last.Attempt)
		}
	}
	return nil
}
