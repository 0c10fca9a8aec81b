package journal

import (
	"errors"
	"slices"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/internal/needs"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

// The functions of this file do at once what needs no queue, and return the event that answers it.

// A job of up to fewTasks is read in less time than it takes the control to ask for it.
const fewTasks, fewBytes = 256, 256 << 10

// Open returns the event that starts a job's current run. post takes the run's Horizon events.
func Open(s *store.Store, job *store.Job, origin control.Origin, post func(event any)) control.Opened {
	opened := control.Opened{StoredJob: describe(job), Origin: origin}
	run := opened.Runs[0]
	job.OnHorizon(func(index uint64) { post(control.Horizon{Run: run, Index: task.Index(index)}) })
	opened.Dependencies, opened.Lengths = dependenciesOf(s, job), readLengths(job)
	opened.Requeued = job.Requeued()
	if tasks := opened.Input.Tasks; origin == control.Submitted && tasks > 0 && tasks <= fewTasks && !needs.Vary(opened.Spec) {
		if first := read(job, control.Load{Tasks: int(tasks), Bytes: fewBytes}); first.Err == nil {
			opened.First = first
		}
	}
	return opened
}

func dependenciesOf(s *store.Store, job *store.Job) (known control.Dependencies) {
	spec := job.Spec()
	required := control.MustSucceed(spec)
	for i, id := range slices.Concat(required, spec.AfterAny) {
		before := s.Job(id)
		if before == nil {
			continue
		}
		summary := before.Summary()
		known.Ran = known.Ran || summary.Succeeded > summary.Skipped
		switch {
		case i >= len(required):
		case job.ID() < summary.ReleasedBelow && spec.Gate != messages.GateClosed:
			known.Released = append(known.Released, control.JobID(id))
		case summary.End != nil && summary.End.State == messages.JobSucceeded:
			known.Succeeded = append(known.Succeeded, control.JobID(id))
		}
	}
	return known
}

func describe(job *store.Job) control.StoredJob {
	summary := job.Summary()
	return control.StoredJob{
		ID: control.JobID(job.ID()), Runs: job.Runs(), Spec: job.Spec(), Input: inputOf(summary),
		Succeeded: summary.Succeeded, Failed: summary.Failed, Cancelled: summary.Cancelled, Output: summary.Output,
		Retries: summary.Retries, Paused: summary.Paused, FirstBroken: summary.FirstBroken, End: summary.End,
	}
}

func inputOf(s store.Summary) control.Input {
	return control.Input{Tasks: s.Tasks, Sealed: s.Sealed, Broken: s.Broken, Bytes: s.LogBytes, Appends: s.Appends}
}

// InputOf says how much of a job's input the store has now.
func InputOf(job *store.Job) control.InputStored {
	return control.InputStored{Job: control.JobID(job.ID()), Input: inputOf(job.Summary())}
}

// Load reads tasks.
func Load(s *store.Store, l control.Load) *control.Loaded {
	job := s.Job(uint64(l.Job))
	switch {
	case job == nil:
		return &control.Loaded{Load: l, Err: store.ErrRemoved}
	case l.Leader != 0:
		return readSuccesses(s, l)
	case l.Outline:
		return readOutline(job, l)
	case l.Gang:
		return readGang(job, l)
	}
	return read(job, l)
}

func read(job *store.Job, l control.Load) *control.Loaded {
	pending, err := job.Pending(store.Cursor(l.From), store.Limit{Tasks: l.Tasks, Bytes: l.Bytes})
	return loaded(l, &pending, err)
}

func loaded(l control.Load, pending *store.Pending, err error) *control.Loaded {
	return &control.Loaded{
		Load: l, Indexes: pending.Indexes, Inputs: pending.Inputs, Placed: pending.Placed, Earlier: pending.Earlier, Before: pending.Before,
		Next: control.Cursor(pending.Next), Err: err, Passing: store.Passing(err),
	}
}

// readGang reads all of a gang, since a member that has its result runs again if another fails.
func readGang(job *store.Job, l control.Load) *control.Loaded {
	loaded := read(job, l)
	if loaded.Err != nil || len(loaded.Indexes) == l.Tasks {
		return loaded
	}
	members, err := job.Tasks(store.Any, 0, l.Tasks)
	loaded.Indexes, loaded.Inputs, loaded.Ended = nil, nil, map[task.Index]bool{}
	loaded.Placed, loaded.Next, loaded.Err, loaded.Passing = true, control.Cursor{Index: task.Index(l.Tasks)}, err, store.Passing(err)
	for _, member := range members {
		loaded.Indexes, loaded.Inputs = append(loaded.Indexes, member.Index), append(loaded.Inputs, member.Input)
		if member.State != store.NoResult {
			loaded.Ended[member.Index] = member.State == store.Succeeded
		}
	}
	return loaded
}

// LookUp describes a job that the control does not have in memory.
func LookUp(s *store.Store, id control.JobID) control.LookedUp {
	job := s.Job(uint64(id))
	switch {
	case job == nil:
		return control.LookedUp{ID: id}
	case store.Passing(job.Unreadable()):
		return control.LookedUp{ID: id, Err: job.Unreadable()}
	}
	stored := describe(job)
	return control.LookedUp{ID: id, Job: &stored}
}

// Reopen returns a control.Opened, or a control.Changed that says why not.
func Reopen(s *store.Store, r control.Reopen, post func(event any)) (event any) {
	job := s.Job(uint64(r.Job))
	if job == nil {
		return control.Changed{Job: r.Job, Result: control.ChangeFailed, Err: store.ErrRemoved}
	}
	changed := change(job, r.Change)
	if changed.Result != control.ChangeMade {
		return changed
	}
	opened := Open(s, job, control.Retried, post)
	opened.Outcome = changed.Outcome
	return opened
}

func change(job *store.Job, record *control.ChangeRecord) control.Changed {
	before := job.Summary()
	outcome, err := job.Change(store.Change(*record))
	after, runs := job.Summary(), job.Runs()
	changed := control.Changed{
		Job: control.JobID(job.ID()), Outcome: control.Outcome(outcome),
		Spec: job.Spec(), Input: inputOf(after), Run: runs[len(runs)-1], Cancelled: after.Cancelled, Retries: after.Retries, Paused: after.Paused,
	}
	changed.Undone.Succeeded, changed.Undone.Failed = before.Succeeded-after.Succeeded, before.Failed-after.Failed
	switch {
	case errors.Is(err, store.ErrRepeated):
		changed.Result = control.ChangeRepeated
	case errors.Is(err, store.ErrNoEffect):
		changed.Result = control.ChangeFindsNoTask
	case errors.Is(err, store.ErrSucceeded):
		changed.Result = control.ChangeNamesSuccess
	case err != nil:
		changed.Result, changed.Err = control.ChangeFailed, err
	}
	return changed
}

// Remove deletes jobs.
func Remove(s *store.Store, r control.Removal, now time.Time) control.Removed {
	removed := control.Removed{Jobs: r.Jobs}
	if r.Expired {
		removed.Err = s.Expire(convert[uint64](r.Jobs), now)
		return removed
	}
	for _, id := range r.Jobs {
		if job := s.Job(uint64(id)); job != nil {
			removed.Err = errors.Join(removed.Err, s.Remove(job))
		}
	}
	return removed
}

// Expired lists the jobs that are past the retention.
func Expired(s *store.Store, now time.Time) control.Expired {
	return control.Expired{Jobs: convert[control.JobID](s.Expired(now))}
}

func convert[To, From ~uint64](ids []From) []To {
	converted := make([]To, len(ids))
	for i, id := range ids {
		converted[i] = To(id)
	}
	return converted
}
