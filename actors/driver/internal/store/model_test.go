package store_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

// An event is the smallest step of a job. It has one member set.
type event struct {
	input  []byte
	result *messages.TaskResult
	seal   bool
	end    bool
	reopen bool
}

// A modelJob is a job's history, of which the first synced events must survive anything.
type modelJob struct {
	key    string
	events []event
	// synced is -1 while the job itself may be lost.
	synced int
	blobs  map[string]string
}

// A modelState is what a history adds up to.
type modelState struct {
	inputs        [][]byte
	attempts      []messages.TaskResult
	current       map[uint64]int // a task's result among the attempts
	runStart      int
	runs          int32
	sealed, ended bool
}

func stateOf(events []event) modelState {
	s := modelState{current: map[uint64]int{}}
	for _, e := range events {
		switch {
		case e.result != nil:
			if !e.result.Superseded {
				s.current[e.result.Index] = len(s.attempts)
			}
			s.attempts = append(s.attempts, *e.result)
		case e.reopen:
			for index, at := range s.current {
				if s.attempts[at].Outcome.Cause != messages.Succeeded {
					s.attempts[at].Superseded = true
					delete(s.current, index)
				}
			}
			s.ended, s.runs, s.runStart = false, s.runs+1, len(s.attempts)
		case e.seal:
			s.sealed = true
		case e.end:
			s.ended = true
		default:
			s.inputs = append(s.inputs, e.input)
		}
	}
	return s
}

func (s modelState) filterOf(index uint64) store.Filter {
	switch at, done := s.current[index]; {
	case !done:
		return store.NoResult
	case s.attempts[at].Outcome.Cause == messages.Succeeded:
		return store.Succeeded
	default:
		return store.Failed
	}
}

func (s modelState) tasks(filter store.Filter) (tasks []store.Task) {
	for i, input := range s.inputs {
		stored := store.Task{Index: task.Index(i), Input: input, State: s.filterOf(uint64(i))}
		if at, done := s.current[uint64(i)]; done {
			stored.Result = &s.attempts[at]
			if stored.State == store.Failed {
				stored.Failure = stored.Result
			}
		}
		if filter&s.filterOf(uint64(i)) != 0 {
			tasks = append(tasks, stored)
		}
	}
	return tasks
}

func allAttempts(t *testing.T, job *store.Job) (all []messages.TaskResult) {
	for cursor := uint64(0); ; {
		attempts, next, err := job.Attempts(cursor)
		check(t, err)
		if len(attempts) == 0 {
			return all
		}
		all, cursor = append(all, attempts...), next
	}
}

// eventsIn counts the events that a job holds. Its priority counts its retries.
func eventsIn(t *testing.T, job *store.Job) int {
	summary := job.Summary()
	events := int(summary.Tasks) + len(allAttempts(t, job)) + 2*int(job.Spec().Scheduling.Priority)
	for _, happened := range []bool{summary.Sealed, summary.End != nil} {
		if happened {
			events++
		}
	}
	return events
}

// compare checks every way of reading a job against the model.
func (m *modelJob) compare(t *testing.T, job *store.Job) {
	s, summary := stateOf(m.events), job.Summary()
	equal(t, "counts", []int{int(summary.Tasks), int(summary.Succeeded), int(summary.Failed)},
		[]int{len(s.inputs), len(s.tasks(store.Succeeded)), len(s.tasks(store.Failed))})
	equal(t, "sealed and ended", []bool{summary.Sealed, summary.End != nil}, []bool{s.sealed, s.ended})
	var grouped uint64
	for _, group := range summary.Failures {
		grouped += group.Count
	}
	equal(t, "failures in groups", grouped, summary.Failed)
	equal(t, "attempts", allAttempts(t, job), s.attempts)

	var recorded, ordered []messages.TaskResult
	for _, at := range slices.Sorted(maps.Values(s.current)) {
		recorded = append(recorded, s.attempts[at])
	}
	for _, index := range slices.Sorted(maps.Keys(s.current)) {
		ordered = append(ordered, s.attempts[s.current[index]])
	}
	equal(t, "results as recorded", readAll(t, job, false), recorded)
	equal(t, "results by index", readAll(t, job, true), ordered)

	for _, filter := range []store.Filter{store.Succeeded, store.Failed, store.NoResult} {
		var tasks []store.Task
		for after := task.Index(0); ; after = tasks[len(tasks)-1].Index + 1 {
			page, err := job.Tasks(filter, after, 700)
			check(t, err)
			if tasks = append(tasks, page...); len(page) == 0 {
				break
			}
		}
		equal(t, "tasks", tasks, s.tasks(filter))
	}
	for _, attempt := range s.attempts {
		if name := attempt.Outcome.Stdout; name != nil && name.Blob != "" {
			content, err := readBlob(job, name.Blob)
			check(t, err)
			equal(t, "blob", content, m.blobs[name.Blob])
		}
	}
	if !s.ended {
		s.comparePending(t, job)
	}
}

func (s modelState) comparePending(t *testing.T, job *store.Job) {
	var fed []store.Task
	earlier, wantEarlier := map[uint64]int{}, map[uint64]int{}
	for cursor := (store.Cursor{}); int(cursor.Index) < len(s.inputs); {
		pending, err := job.Pending(cursor, store.Limit{Tasks: 700, Bytes: 3000})
		check(t, err)
		for i, index := range pending.Indexes {
			fed = append(fed, store.Task{Index: index, Input: pending.Inputs[i], State: store.NoResult})
		}
		for index, attempts := range pending.Earlier {
			earlier[uint64(index)] = len(attempts)
		}
		cursor = pending.Next
	}
	for _, attempt := range s.attempts[s.runStart:] {
		if s.filterOf(attempt.Index) == store.NoResult {
			wantEarlier[attempt.Index]++
		}
	}
	equal(t, "fed tasks", fed, s.tasks(store.NoResult))
	equal(t, "earlier attempts", earlier, wantEarlier)
}
