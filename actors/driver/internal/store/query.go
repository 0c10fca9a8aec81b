package store

import (
	"bytes"
	"fmt"
	"iter"
	"slices"

	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

// The size at which a Batch or a page of attempts stops growing.
const (
	batchCount = 4096
	batchBytes = 1 << 20
)

// MaxTasks is the most tasks that Tasks returns at once.
const MaxTasks = 10_000

// Task is one task and what became of it.
type Task struct {
	Index task.Index
	// Input is the encoded TaskInput.
	Input []byte
	// Result is nil for a task that has none.
	Result *messages.TaskResult
	// Attempts has all the task's attempts, oldest first. Only Job.Task fills it.
	Attempts []messages.TaskResult
}

// A pageView is a copy of what it takes to read some tasks of one page without the job's lock.
type pageView struct {
	indexes        []uint64
	tasks, results extents
	retried        bool
	done           bitmap
	runOffset      uint64
}

// view selects from the first page with a match at or after from. It leaves out the tasks' records
// before tasksOffset.
func (l *jobState) view(from uint64, filter Filter, tasksOffset uint64) pageView {
	view := pageView{indexes: slices.Collect(l.matching(from, filter)), runOffset: l.runOffset}
	if len(view.indexes) > 0 {
		p := l.page(view.indexes[0])
		view.tasks, view.results = p.tasks.since(tasksOffset), p.results.since(0)
		view.done, view.retried = p.done, p.retried
	}
	return view
}

func (j *Job) view(from uint64, filter Filter) (pageView, error) {
	if err := j.index(); err != nil {
		return pageView{}, err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.state.view(from, filter, 0), nil
}

// A foundResult is a result's record with its place in the log.
type foundResult struct {
	resultRecord
	extent
}

func (j *Job) results(where extents) iter.Seq2[foundResult, error] {
	return func(yield func(foundResult, error) bool) {
		for rec, err := range j.scan(kindResult, where) {
			found := foundResult{extent: extent{rec.offset, rec.end()}}
			if err == nil {
				found.resultRecord, err = decodeResult(rec.payload)
			}
			if !yield(found, err) || err != nil {
				return
			}
		}
	}
}

// appendAttempt decodes the result as it stands in the run that starts at runOffset.
func (r foundResult) appendAttempt(attempts []messages.TaskResult, runOffset uint64) ([]messages.TaskResult, error) {
	attempts, err := r.appendTo(attempts)
	if err == nil {
		attempts[len(attempts)-1].Superseded = !r.current(r.from, runOffset)
	}
	return attempts, err
}

// Tasks lists up to limit tasks that pass the filter and have indexes from from on.
// A Memory store leaves out the tasks that it has forgotten.
func (j *Job) Tasks(filter Filter, from task.Index, limit int) ([]Task, error) {
	after := uint64(from)
	if limit <= 0 || limit > MaxTasks {
		limit = MaxTasks
	}
	var tasks []Task
	for len(tasks) < limit {
		view, err := j.view(after, filter)
		if err != nil || len(view.indexes) == 0 {
			return tasks, err
		}
		view.indexes = view.indexes[:min(len(view.indexes), limit-len(tasks))]
		more, err := j.readTasks(view, false)
		if err != nil {
			return nil, err
		}
		tasks = append(tasks, more...)
		after = view.indexes[len(view.indexes)-1] + 1
	}
	return tasks, nil
}

// Task reads one task with all its attempts, or returns ErrNoTask.
func (j *Job) Task(index task.Index) (Task, error) {
	view, err := j.view(uint64(index), Any)
	if err != nil {
		return Task{}, err
	}
	if len(view.indexes) == 0 || view.indexes[0] != uint64(index) {
		return Task{}, ErrNoTask
	}
	view.indexes = view.indexes[:1]
	tasks, err := j.readTasks(view, true)
	if err != nil {
		return Task{}, err
	}
	if len(tasks) == 0 {
		return Task{}, ErrNoTask
	}
	return tasks[0], nil
}

func (j *Job) readTasks(view pageView, withAttempts bool) ([]Task, error) {
	tasks := make([]Task, len(view.indexes))
	for rec, err := range j.scan(kindTasks, view.tasks) {
		if err != nil {
			return nil, err
		}
		found, err := decodeTasks(rec.payload)
		if err != nil {
			return nil, err
		}
		for index, input := range found.inputs() {
			if at, wanted := slices.BinarySearch(view.indexes, index); wanted {
				tasks[at] = Task{Index: task.Index(index), Input: bytes.Clone(input)}
			}
		}
	}
	for rec, err := range j.results(view.results) {
		if err != nil {
			return nil, err
		}
		at, wanted := slices.BinarySearch(view.indexes, rec.index)
		current := rec.current(rec.from, view.runOffset)
		if !wanted || !current && !withAttempts {
			continue
		}
		attempts, err := rec.appendAttempt(tasks[at].Attempts, view.runOffset)
		if err != nil {
			return nil, err
		}
		if current {
			tasks[at].Result = &attempts[len(attempts)-1]
		}
		if withAttempts {
			tasks[at].Attempts = attempts
		}
	}
	return slices.DeleteFunc(tasks, func(t Task) bool {
		return t.Input == nil || t.Result == nil && view.done.has(uint64(t.Index))
	}), nil
}

// Attempts reads on through every attempt in the order of recording, from 0 or the cursor that it
// returned before. No attempts means caught up. A Memory store has only the recent ones.
func (j *Job) Attempts(cursor uint64) (attempts []messages.TaskResult, next uint64, err error) {
	j.mu.Lock()
	length, runOffset, err := j.state.length, j.state.runOffset, j.usable()
	j.mu.Unlock()
	if err != nil {
		return nil, cursor, err
	}
	return j.readResults(extent{cursor, length}, runOffset, true)
}

// readResults reads a bounded batch from the start of an extent, and says where the next one starts.
func (j *Job) readResults(where extent, runOffset uint64, superseded bool) (results []messages.TaskResult, next uint64, err error) {
	if where.from > where.to {
		return nil, where.from, fmt.Errorf("cursor %d is past the end of job %d; read again from 0", where.from, j.id)
	}
	size := 0
	for rec, err := range j.results(extents{where}) {
		if err == nil && (superseded || rec.current(rec.from, runOffset)) {
			if results == nil {
				results = make([]messages.TaskResult, 0, min(batchCount, min(where.to-rec.from, batchBytes)/(rec.to-rec.from)+1))
			}
			results, err = rec.appendAttempt(results, runOffset)
			size += len(rec.encoded)
		}
		if err != nil {
			return nil, where.from, err
		}
		if len(results) == batchCount || size >= batchBytes {
			return results, rec.to, nil
		}
	}
	return results, where.to, nil
}
