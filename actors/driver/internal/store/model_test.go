package store_test

import (
	"slices"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/messages"
)

// An event is the smallest step of a job: a task's input, a result, a seal, an end or a change.
type event struct {
	input     []byte
	result    *messages.TaskResult
	seal, end bool
	broken    string
	change    *store.Change
	// run is the job's after the change.
	run uint64
}

// A modelJob is a job's history, of which the first synced events must survive anything.
type modelJob struct {
	key      string
	firstRun uint64
	plain    bool
	events   []event
	// synced is -1 while the job itself may be lost.
	synced int
	blobs  map[string]string
	// followed has the serials of the results that a reader has met on its way to cursor.
	followed map[uint64]bool
	cursor   uint64
}

// A modelState is what a history adds up to, worked out one task at a time.
type modelState struct {
	tasks    []modelTask
	attempts []*messages.TaskResult
	changes  []*store.Change
	outcomes map[uint64]store.Outcome

	run, appends, appending        uint64
	broken                         string
	sealed, ended, paused, format2 bool
	firstBroken                    bool
}

type modelTask struct {
	input            []byte
	state            store.Filter
	success, failure *messages.TaskResult
	// The first retried of its attempts came before its latest retry.
	attempts []*messages.TaskResult
	retried  int
}

func (t *modelTask) output() *messages.TaskResult {
	if t.success != nil {
		return t.success
	}
	return t.failure
}

func (t *modelTask) outcome() *messages.TaskResult {
	if t.state == store.Succeeded {
		return t.success
	}
	return t.failure
}

func stateOf(events []event) *modelState {
	s := &modelState{outcomes: map[uint64]store.Outcome{}}
	for _, e := range events {
		s.apply(e)
	}
	return s
}

func (s *modelState) apply(e event) {
	switch {
	case e.result != nil:
		t := &s.tasks[e.result.Index]
		s.attempts, t.attempts = append(s.attempts, e.result), append(t.attempts, e.result)
		switch {
		case e.result.Superseded:
		case e.result.Outcome.Cause == messages.Succeeded:
			t.state, t.success = store.Succeeded, e.result
		default:
			t.state, t.failure = store.Failed, e.result
		}
	case e.change != nil:
		s.run = e.run
		s.applyChange(e.change)
	case e.seal:
		if s.sealed, s.broken = true, e.broken; s.appends == 0 {
			s.firstBroken = e.broken != ""
		} else {
			outcome := s.outcomes[s.appending]
			outcome.Broken = e.broken
			s.outcomes[s.appending] = outcome
		}
	case e.end:
		s.ended = true
	default:
		s.tasks = append(s.tasks, modelTask{input: e.input, state: store.NoResult})
	}
}

func (s *modelState) applyChange(c *store.Change) {
	s.format2 = !s.fitsFormat1(c)
	if s.ended {
		for i := range s.tasks {
			if t := &s.tasks[i]; t.state == store.NoResult {
				t.state = store.Cancelled
			}
		}
		s.ended, s.paused = false, false
	}
	selected := s.selected(c)
	outcome := store.Outcome{Tasks: uint64(len(selected))}
	switch c.Kind {
	case messages.ChangeCancelTasks:
		for _, t := range selected {
			t.state = store.Cancelled
		}
	case messages.ChangeRetry:
		for _, t := range selected {
			t.state, t.failure, t.retried = store.NoResult, nil, len(t.attempts)
		}
	case messages.ChangeAppend:
		s.sealed, s.broken, s.appends, s.appending, outcome.Tasks = false, "", s.appends+1, c.Request, uint64(len(s.tasks))
	case messages.ChangePause, messages.ChangeResume:
		s.paused = c.Kind == messages.ChangePause
	case messages.ChangeUpdate, messages.ChangeRequeue:
	}
	outcome.Append = s.appends
	s.changes, s.outcomes[c.Request] = append(s.changes, c), outcome
}

func (s *modelState) fitsFormat1(c *store.Change) bool {
	return !s.format2 && s.ended && c.Kind == messages.ChangeRetry && len(c.Tasks) == 0
}

// selected lists the tasks that a change concerns.
func (s *modelState) selected(c *store.Change) (tasks []*modelTask) {
	for i := range s.tasks {
		t, number := &s.tasks[i], uint64(i+1)
		named := slices.ContainsFunc(c.Tasks, func(r messages.TaskRange) bool { return r.First <= number && number <= r.Last })
		switch {
		case c.Kind == messages.ChangeRetry && len(c.Tasks) == 0:
			named = t.state == store.Failed || t.state == store.Cancelled
		case c.Kind == messages.ChangeRetry:
			named = named && t.state != store.NoResult
		case c.Kind == messages.ChangeCancelTasks:
			named = named && t.state == store.NoResult
		}
		if named {
			tasks = append(tasks, t)
		}
	}
	return tasks
}

// refusal is the error that a new request must meet, or nil.
func (s *modelState) refusal(c *store.Change) error {
	retry, selected := c.Kind == messages.ChangeRetry, s.selected(c)
	switch {
	case s.ended && !retry && c.Kind != messages.ChangeAppend:
		return store.ErrEnded
	case c.Kind == messages.ChangeAppend && !s.sealed, len(c.Tasks) > 0 && c.Tasks[len(c.Tasks)-1].Last > uint64(len(s.tasks)):
		return store.ErrNoTask
	case c.NoRedo && slices.ContainsFunc(selected, func(t *modelTask) bool { return t.state == store.Succeeded }):
		return store.ErrSucceeded
	case !s.ended && (retry || c.Kind == messages.ChangeCancelTasks) && len(selected) == 0:
		return store.ErrNoEffect
	}
	return nil
}
