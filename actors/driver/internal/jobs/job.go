// Package jobs keeps the driver's unfinished jobs: a window of each one's tasks, and when it halts.
package jobs

import (
	"fmt"
	"math"
	"slices"

	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// Opened tells the driver of a job to run.
type Opened struct {
	ID, Run uint64
	Spec    *messages.JobSpec
	// Stored, Succeeded and Failed count its tasks at this moment.
	Stored, Succeeded, Failed uint64
	// Recovered is set for a job that an earlier driver may have launched tasks of.
	Recovered bool
	// First, if not nil, is the first load, which need not be asked for.
	First *Loaded
}

// Loaded brings the next tasks of a job that have no result.
type Loaded struct {
	Run     uint64
	Indexes []uint64
	Inputs  [][]byte
	// Placed says that some have preferred hosts or files.
	Placed bool
	// Earlier holds the attempts that they had under earlier drivers.
	Earlier map[uint64][]messages.TaskResult
	// Succeeded marks the members of a gang that are loaded although they have their results.
	Succeeded map[uint64]bool
	// Total is the number of the job's tasks once it is sealed, else 0.
	Total uint64
	Last  bool
	// More says that another Loaded follows unasked.
	More bool
	// Failure, if not empty, is why the job cannot go on.
	Failure string
}

// Horizon holds back a job's tasks from Index on, while their results would not be read.
type Horizon struct{ Run, Index uint64 }

// Job is an unfinished job. The scheduler knows its tasks by position, which counts only those
// that were loaded; positions and indexes differ after a restart or a retry.
type Job struct {
	Opened
	Window
	Set      scheduler.SetID
	Template messages.JobTemplate
	Total    uint64
	// Loading is set while a Loaded is awaited, and Complete once the last has come.
	Loading, Complete bool
	// Wanted is the index up to which tasks must be loaded, because an executor reports on them.
	Wanted uint64
	// End is set once the job launches no more; Recorded, once End has gone to the journal.
	End      *messages.JobEnd
	Recorded bool
	// HaltDeferred is the end that its halt rule asked for while its executors were still awaited.
	HaltDeferred *messages.JobEnd
	// Placed is set once a task with preferred hosts or files has been loaded.
	Placed bool
	// Watchers counts the clients that follow running tasks' output.
	Watchers int

	// history lists the ended attempts of the tasks that must run again, by position.
	history map[int][]messages.AttemptID
}

// New returns a job with no task loaded.
func New(opened Opened, set scheduler.SetID) *Job {
	s := &opened.Spec.Scheduling
	return &Job{
		Opened: opened, Set: set, Window: Window{keepEnded: s.Gang}, history: map[int][]messages.AttemptID{},
		Template: messages.JobTemplate{Run: opened.Run, Job: opened.ID, Work: opened.Spec.Work, CPUs: max(s.CPUs, 1), Memory: s.Memory},
	}
}

// TaskSet describes a job to the scheduler, with no tasks yet.
func TaskSet(spec *messages.JobSpec) scheduler.TaskSet {
	s := &spec.Scheduling
	set := scheduler.TaskSet{
		Pool: s.Pool, Priority: int(s.Priority), Open: true,
		Request:     scheduler.Request{CPUs: int(s.CPUs), Memory: int64(min(s.Memory, math.MaxInt64)), Counted: messages.Amounts(s.Resources)},
		MaxAttempts: int(s.MaxAttempts), RetryDelay: s.RetryDelay, LocalityWait: max(s.LocalityWait, scheduler.NoLocalityWait),
		Require: s.RequireHosts, Speculate: s.Speculate, Gang: s.Gang,
		MaxRunning: int(s.MaxRunning), LaunchGap: s.LaunchGap, Estimate: s.Estimate,
		// A queued task would start before the halt that should have stopped it is known.
		NoPipelining: s.NoPipelining || spec.Halt != nil,
	}
	if s.GPUs > 0 {
		set.Request.Devices = map[string]float64{messages.GPU: s.GPUs}
	}
	if f := spec.Work.Function; f != nil {
		set.Request.Capability = f.Capability()
	}
	return set
}

// Pending reports whether the task is stored, and so may have been launched, but is not loaded yet.
func (j *Job) Pending(index uint64) bool {
	return j.End == nil && !j.Complete && index < j.Stored && index >= j.NextIndex()
}

// NoteAttempt records that an attempt of a task has ended without giving it a result.
func (j *Job) NoteAttempt(position int, id messages.AttemptID) {
	j.history[position] = append(j.history[position], id)
}

// Noted reports whether NoteAttempt has seen this attempt.
func (j *Job) Noted(position int, id messages.AttemptID) bool {
	return slices.Contains(j.history[position], id)
}

// NextAttempt is the number, from 1, of a task's next attempt.
func (j *Job) NextAttempt(position int) int32 { return int32(len(j.history[position])) + 1 }

// TaskEnded counts a task's result and lets go of the task.
func (j *Job) TaskEnded(position int, succeeded bool) {
	if succeeded {
		j.Succeeded++
	} else {
		j.Failed++
	}
	delete(j.history, position)
	j.release(position)
}

// Halts returns the job's end if its halt rule is met. exitCode is that of the task that ended last.
func (j *Job) Halts(exitCode int32) *messages.JobEnd {
	rule := j.Spec.Halt
	if rule == nil || j.End != nil {
		return nil
	} else if j.HaltDeferred != nil {
		return j.HaltDeferred
	}
	count, what := j.Failed, "failed"
	end := &messages.JobEnd{State: messages.JobFailed, Halted: true}
	switch {
	case rule.OnFailure && rule.OnSuccess:
		count, what = j.Failed+j.Succeeded, "ended"
	case rule.OnSuccess:
		count, what = j.Succeeded, "succeeded"
	}
	limit := rule.Count
	if limit == 0 {
		limit = uint64(math.Ceil(rule.Percent / 100 * float64(j.Total)))
	}
	if limit == 0 || count < limit {
		return nil
	}
	if rule.OnSuccess && (!rule.OnFailure || j.Failed == 0) {
		end.State = messages.JobSucceeded
	} else if rule.Count == 1 {
		end.HaltExitCode = exitCode
	}
	end.Reason = fmt.Sprintf("halted after %d of its tasks %s", count, what)
	return end
}
