package store_test

import (
	"cmp"
	"maps"
	"slices"
	"testing"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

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

// eventsIn finds how much of its history a job holds. Its priority counts its changes.
func (m *modelJob) eventsIn(t *testing.T, job *store.Job) int {
	summary, attempts, changes := job.Summary(), len(allAttempts(t, job)), int(job.Spec().Scheduling.Priority)
	s := stateOf(nil)
	for count := 0; ; count++ {
		if len(s.tasks) == int(summary.Tasks) && len(s.attempts) == attempts && len(s.changes) == changes && s.sealed == summary.Sealed && s.ended == (summary.End != nil) {
			return count
		}
		if count == len(m.events) {
			t.Fatalf("job %d has never been at %+v", job.ID(), summary)
		}
		s.apply(m.events[count])
	}
}

// compare checks every way of reading a job against the model. The order varies, because
// whichever comes first decides how much of an ended job is loaded.
func (m *modelJob) compare(t *testing.T, job *store.Job) {
	s := stateOf(m.events)
	checks := []func(*testing.T, *store.Job){s.compareRequests, s.compareAttempts, s.compareReaders, s.compareTasks, m.follow}
	for i := range checks {
		s.compareSummary(t, job)
		equal(t, "run", job.Run(), cmp.Or(s.run, m.firstRun))
		equal(t, "first of the runs", job.Runs()[0], job.Run())
		checks[(i+len(m.events))%len(checks)](t, job)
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

// follow reads on from the last cursor, which must not have passed the output of any task.
func (m *modelJob) follow(t *testing.T, job *store.Job) {
	reader := job.Results(false, m.cursor)
	defer reader.Close()
	for done := false; !done; {
		batch, err := reader.Next(t.Context(), false)
		check(t, err)
		for _, result := range batch.Results {
			m.followed[result.ID.Serial] = true
		}
		m.cursor, done = batch.Cursor, batch.Done
	}
	for index, stored := range stateOf(m.events).tasks {
		if output := stored.output(); output != nil && !m.followed[output.ID.Serial] {
			t.Fatalf("a reader has missed the result of task %d", index+1)
		}
	}
}

func (s *modelState) compareSummary(t *testing.T, job *store.Job) {
	counts := map[store.Filter]uint64{}
	for _, stored := range s.tasks {
		counts[stored.state]++
	}
	if s.ended {
		counts[store.Cancelled] = 0
	}
	got := job.Summary()
	equal(t, "counts", []uint64{got.Tasks, got.Succeeded, got.Failed, got.Cancelled, got.Appends},
		[]uint64{uint64(len(s.tasks)), counts[store.Succeeded], counts[store.Failed], counts[store.Cancelled], s.appends})
	equal(t, "sealed, ended, paused and broken", []any{got.Sealed, got.End != nil, got.Paused, got.Broken, got.FirstBroken},
		[]any{s.sealed, s.ended, s.paused, s.broken, s.firstBroken})
	equal(t, "changes", int(job.Spec().Scheduling.Priority), len(s.changes))
	equal(t, "failure groups", got.Failures, s.failureGroups())
}

func (s *modelState) failureGroups() (groups []messages.FailureGroup) {
	byCause := map[string]messages.FailureGroup{}
	for index, stored := range s.tasks {
		if stored.failure != nil {
			cause := stored.failure.Outcome.Describe()
			byCause[cause] = messages.FailureGroup{Cause: cause, Tasks: append(byCause[cause].Tasks, uint64(index+1))}
		}
	}
	groups = slices.SortedFunc(maps.Values(byCause), func(a, b messages.FailureGroup) int {
		return cmp.Or(len(b.Tasks)-len(a.Tasks), cmp.Compare(a.Tasks[0], b.Tasks[0]))
	})
	if len(groups) > 10 {
		others := messages.FailureGroup{Cause: "other causes"}
		for _, group := range groups[10:] {
			others.Tasks = append(others.Tasks, group.Tasks...)
		}
		slices.Sort(others.Tasks)
		groups = append(groups[:10], others)
	}
	for i, group := range groups {
		groups[i].Count, groups[i].Tasks = uint64(len(group.Tasks)), group.Tasks[:min(5, len(group.Tasks))]
	}
	return groups
}

func (s *modelState) compareRequests(t *testing.T, job *store.Job) {
	for _, c := range s.changes {
		outcome, done, err := job.Requested(c.Request)
		check(t, err)
		equal(t, "an earlier request", []any{outcome, done}, []any{s.outcomes[c.Request], true})
		outcome, err = job.Change(*c)
		refused(t, err, store.ErrRepeated)
		equal(t, "a repeated request", outcome, s.outcomes[c.Request])
	}
}

// history marks as superseded all but the attempts on which the state of a task rests.
func (s *modelState) history(attempts []*messages.TaskResult) (marked []messages.TaskResult) {
	for i, attempt := range attempts {
		marked = append(marked, *attempt)
		marked[i].Superseded = attempt != s.tasks[attempt.Index].outcome()
	}
	return marked
}

func (s *modelState) compareAttempts(t *testing.T, job *store.Job) {
	equal(t, "attempts", allAttempts(t, job), s.history(s.attempts))
	for _, index := range []int{0, 63, 64, 1023, 1024} {
		if index < len(s.tasks) {
			stored, err := job.Task(task.Index(index))
			check(t, err)
			equal(t, "attempts of one task", stored.Attempts, s.history(s.tasks[index].attempts))
			equal(t, "its output", stored.Result, s.tasks[index].output())
		}
	}
}

func (s *modelState) compareReaders(t *testing.T, job *store.Job) {
	for failures, resultOf := range []func(*modelTask) *messages.TaskResult{(*modelTask).output, (*modelTask).outcome} {
		read := func(ordered, follow bool, count int) (results []messages.TaskResult) {
			reader := job.Results(ordered, 0)
			defer reader.Close()
			reader.Failures = failures == 1
			// One that follows a running job would wait after the last result.
			for done := false; !done && (!follow || s.ended || len(results) < count); {
				batch, err := reader.Next(t.Context(), follow)
				check(t, err)
				results, done = append(results, batch.Results...), batch.Done
			}
			return results
		}
		var recorded, ordered, beforeGap []messages.TaskResult
		for _, attempt := range s.attempts {
			if attempt == resultOf(&s.tasks[attempt.Index]) {
				recorded = append(recorded, *attempt)
			}
		}
		for index := range s.tasks {
			if result := resultOf(&s.tasks[index]); result != nil {
				if ordered = append(ordered, *result); s.ended || len(ordered) == index+1 {
					beforeGap = ordered
				}
			}
		}
		equal(t, "results as recorded", read(false, false, 0), recorded)
		equal(t, "results followed", read(false, true, len(recorded)), recorded)
		equal(t, "results by index", read(true, false, 0), ordered)
		equal(t, "results followed by index", read(true, true, len(beforeGap)), beforeGap)
	}
}

func (s *modelState) compareTasks(t *testing.T, job *store.Job) {
	for _, filter := range []store.Filter{store.Succeeded, store.Failed, store.NoResult, store.Cancelled} {
		var got, want []store.Task
		for after := task.Index(0); ; after = got[len(got)-1].Index + 1 {
			page, err := job.Tasks(filter, after, 700)
			check(t, err)
			if got = append(got, page...); len(page) == 0 {
				break
			}
		}
		for index, stored := range s.tasks {
			if stored.state == filter {
				want = append(want, store.Task{Index: task.Index(index), Input: stored.input, State: filter, Result: stored.output(), Failure: stored.failure})
			}
		}
		equal(t, "tasks", got, want)
	}
}

func (s *modelState) comparePending(t *testing.T, job *store.Job) {
	type fed struct {
		index   task.Index
		input   string
		earlier int
		before  int32
	}
	var got, want []fed
	for cursor := (store.Cursor{}); int(cursor.Index) < len(s.tasks); {
		pending, err := job.Pending(cursor, store.Limit{Tasks: 700, Bytes: 3000})
		check(t, err)
		for i, index := range pending.Indexes {
			got = append(got, fed{index, string(pending.Inputs[i]), len(pending.Earlier[index]), pending.Before[index]})
		}
		cursor = pending.Next
	}
	for index, stored := range s.tasks {
		if stored.state != store.NoResult {
			continue
		}
		next := fed{index: task.Index(index), input: string(stored.input), earlier: len(stored.attempts) - stored.retried}
		for _, attempt := range stored.attempts[:stored.retried] {
			if attempt.Executor != "" {
				next.before = attempt.Attempt
			}
		}
		want = append(want, next)
	}
	equal(t, "pending tasks", got, want)
}
