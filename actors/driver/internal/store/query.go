package store

import (
	"bytes"
	"cmp"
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
	// State is the one filter that it passes.
	State Filter
	// Result has its output: its latest success, which stays while a redo has not succeeded, or else
	// its Failure. Failure is nil unless its State is Failed.
	Result, Failure *messages.TaskResult
	// Attempts has all the task's attempts, oldest first. Only Job.Task fills it.
	Attempts []messages.TaskResult
}

// Outcome is the attempt on which the task's state rests, or nil if it has not succeeded or failed.
func (t *Task) Outcome() *messages.TaskResult {
	if t.State == Succeeded {
		return t.Result
	}
	return t.Failure
}

// A pageView is a copy of what it takes to read some tasks of one page without the job's lock.
type pageView struct {
	indexes        []uint64
	tasks, results extents
	// page has only its bitmaps.
	page      page
	runOffset uint64
}

// view selects from the first page with a match at or after from. It leaves out the tasks' records
// before tasksOffset.
func (l *jobState) view(from uint64, filter Filter, tasksOffset uint64) pageView {
	view := pageView{indexes: slices.Collect(l.matching(from, filter)), runOffset: l.runOffset}
	if len(view.indexes) > 0 {
		p := l.page(view.indexes[0])
		view.tasks, view.results = p.tasks.since(tasksOffset), p.results.since(0)
		view.page = page{done: p.done, failed: p.failed, retried: p.retried}
		if p.skipped != nil {
			view.page.skipped = new(*p.skipped)
		}
		if r := p.revision; r != nil {
			view.page.revision = &revision{cancelled: r.cancelled, kept: r.kept, cohorts: slices.Clone(r.cohorts)}
		}
	}
	return view
}

func (v *pageView) stateOf(index uint64) Filter {
	for _, state := range []Filter{Succeeded, Failed, Cancelled} {
		if state.has(&v.page, index) {
			return state
		}
	}
	return NoResult
}

func (j *Job) view(from uint64, filter Filter) (pageView, error) {
	if err := j.index(); err != nil {
		return pageView{}, err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.state.view(from, filter, 0), nil
}

// CancelledTasks lists the tasks that were cancelled one by one, by their numbers.
func (j *Job) CancelledTasks() (tasks []messages.TaskRange, err error) {
	for from := uint64(0); ; {
		view, err := j.view(from, Cancelled)
		if err != nil || len(view.indexes) == 0 {
			return tasks, err
		}
		for _, index := range view.indexes {
			if last := len(tasks) - 1; last >= 0 && tasks[last].Last == index {
				tasks[last].Last++
			} else {
				tasks = append(tasks, messages.TaskRange{First: index + 1, Last: index + 1})
			}
			from = index + 1
		}
	}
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
				tasks[at] = Task{Index: task.Index(index), State: view.stateOf(index), Input: bytes.Clone(input)}
			}
		}
	}
	for rec, err := range j.results(view.results) {
		if err != nil {
			return nil, err
		}
		at, wanted := slices.BinarySearch(view.indexes, rec.index)
		if wanted && (withAttempts || rec.flags&flagSuperseded == 0) {
			if err := tasks[at].addAttempt(rec, withAttempts); err != nil {
				return nil, err
			}
		}
	}
	for i := range tasks {
		tasks[i].markFinal()
	}
	return slices.DeleteFunc(tasks, func(t Task) bool { return t.Input == nil || t.Result == nil && t.State&(Succeeded|Failed) != 0 }), nil
}

// addAttempt takes in the next record of a task, of which the later count.
func (t *Task) addAttempt(rec foundResult, keep bool) error {
	decoded, err := rec.appendTo(nil)
	if err != nil {
		return err
	}
	switch result := &decoded[0]; {
	case result.Superseded:
	case rec.flags&flagFailed == 0:
		t.Result = result
	case t.State == Failed:
		t.Failure = result
	}
	if keep {
		t.Attempts = append(t.Attempts, decoded[0])
	}
	return nil
}

// markFinal leaves at most one attempt that is not superseded: the one on which the task's state rests.
func (t *Task) markFinal() {
	t.Result = cmp.Or(t.Result, t.Failure)
	found := t.State&(Succeeded|Failed) == 0
	for i := range slices.Backward(t.Attempts) {
		a := &t.Attempts[i]
		a.Superseded, found = a.Superseded || found, found || !a.Superseded
	}
}

// Attempts reads on through every attempt in the order of recording, from 0 or the cursor that it
// returned before. No attempts means caught up. A Memory store has only the recent ones.
func (j *Job) Attempts(cursor uint64) (attempts []messages.TaskResult, next uint64, err error) {
	if err := j.indexIfChanged(); err != nil {
		return nil, cursor, err
	}
	j.mu.Lock()
	length, standing, err := j.state.length, j.standings(), j.usable()
	j.mu.Unlock()
	if err != nil {
		return nil, cursor, err
	}
	return j.readResults(extent{cursor, length}, func(r foundResult) (wanted, superseded bool) {
		state, _ := standing(r)
		return true, !state
	})
}

// standings returns jobState.standing for use without mu, which the caller holds now.
func (j *Job) standings() func(foundResult) (state, output bool) {
	if j.state.changed {
		return func(r foundResult) (bool, bool) {
			j.mu.Lock()
			defer j.mu.Unlock()
			return j.state.standing(r.resultRecord, r.from)
		}
	}
	runOffset := j.state.runOffset
	return func(r foundResult) (bool, bool) {
		current := r.current(r.from, runOffset)
		return current, current
	}
}

// readResults reads a bounded batch from the start of an extent, and says where the next one starts.
func (j *Job) readResults(where extent, choose func(foundResult) (wanted, superseded bool)) (results []messages.TaskResult, next uint64, err error) {
	if where.from > where.to {
		return nil, where.from, fmt.Errorf("cursor %d is past the end of job %d; read again from 0", where.from, j.id)
	}
	size := 0
	for rec, err := range j.results(extents{where}) {
		if err != nil {
			return nil, where.from, err
		}
		wanted, superseded := choose(rec)
		if !wanted {
			continue
		}
		if results == nil {
			results = make([]messages.TaskResult, 0, min(batchCount, min(where.to-rec.from, batchBytes)/(rec.to-rec.from)+1))
		}
		if results, err = rec.appendTo(results); err != nil {
			return nil, where.from, err
		}
		results[len(results)-1].Superseded, size = superseded, size+len(rec.encoded)
		if len(results) == batchCount || size >= batchBytes {
			return results, rec.to, nil
		}
	}
	return results, where.to, nil
}
