package store

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/muster/muster/actors/internal/needs"
	"github.com/muster/muster/messages"
)

// Change is a user's change to a job.
type Change struct {
	messages.JobChange
	// Spec replaces the job's, apart from its name and key.
	Spec messages.JobSpec
	// NewRun gives the attempts that follow a run of their own, because their template differs.
	NewRun bool
	// NoRedo refuses, with ErrSucceeded, a retry that names a task which has succeeded.
	NoRedo bool
}

// Outcome is what a change has done.
type Outcome struct {
	// Tasks counts those that it has cancelled, retried or requeued. After an append it is the
	// number that the job had before.
	Tasks uint64
	// Broken is why the input of an append broke off, if it did.
	Broken string
	// Append counts the appends up to and including this change.
	Append uint64
}

// Requested returns the outcome of the change that a request has made, if it has made one.
func (j *Job) Requested(request uint64) (outcome Outcome, done bool, err error) {
	if err := j.unabridge(); err != nil {
		return outcome, false, err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	outcome, done = j.state.outcomes[request]
	return outcome, done, nil
}

// Change records a change. A retry or an append opens an ended job again; any other change of one
// is ErrEnded. One that repeats a request is ErrRepeated, and one that would cancel or retry no
// task of a running job is ErrNoEffect. On error nothing has changed. A Memory store refuses
// to retry, append and cancel tasks.
func (j *Job) Change(c Change) (Outcome, error) {
	if err := j.unabridge(); err != nil {
		return Outcome{}, err
	}
	if err := j.index(); err != nil {
		return Outcome{}, err
	}
	j.writing.Lock()
	defer j.writing.Unlock()
	l := &j.state
	if outcome, done := l.outcomes[c.Request]; done {
		return outcome, ErrRepeated
	}
	if err := j.refuseChange(&c); err != nil {
		return Outcome{}, err
	}
	reopens := l.end != nil
	c.Spec.Name, c.Spec.Key = l.spec.Name, l.spec.Key
	if c.Spec.Idle = l.spec.Idle; reopens {
		c.Spec.Idle += max(time.Since(l.ended), 0)
	}
	head := j.headAfter(&c)
	b := j.newBatch()
	defer b.free()
	// A plain retry of an ended job is in format 1, where the new run's number stands for the request.
	if reopens && !l.changed && c.Kind == messages.ChangeRetry && len(c.Tasks) == 0 && !needsFormat2(&c.Spec) {
		head.run = c.Request
		b.addSpec(head)
	} else if err := j.store.medium.raiseFormat(); err != nil {
		return Outcome{}, err
	} else {
		b.addChange(changeRecord{specRecord: head, at: time.Now(), change: c.JobChange})
	}
	allowed := pastLimit // pausing or cancelling may be the very cure for a full store
	if reopens || c.Kind == messages.ChangeAppend {
		allowed = withinLimit
	}
	if err := j.write(b, allowed); err != nil {
		return Outcome{}, err
	}
	if reopens {
		j.blobs.setEnded(false)
		j.store.mu.Lock()
		defer j.store.mu.Unlock()
		j.entry.pinned = j
	}
	return l.outcomes[c.Request], nil
}

// refuseChange is called with writing held.
func (j *Job) refuseChange(c *Change) error {
	l, reopening := &j.state, c.Kind == messages.ChangeRetry || c.Kind == messages.ChangeAppend
	switch {
	case j.gone != nil:
		return j.gone
	case l.end != nil && !reopening:
		return ErrEnded
	case j.backlog != nil && (reopening || c.Kind == messages.ChangeCancelTasks && !j.backlog.keepsAll):
		return errors.New("a local run does not keep its tasks, so they cannot be retried, added to or cancelled one by one; run it again")
	case c.Request == 0 || !l.accepts(&c.JobChange):
		return ErrNoTask
	case c.NoRedo && l.count(c.Tasks, Succeeded) > 0:
		return ErrSucceeded
	case (l.end == nil || l.end.HeldBack > 0 && len(c.Tasks) > 0) && !c.Downstream && (c.Kind == messages.ChangeRetry || c.Kind == messages.ChangeCancelTasks) && l.count(l.selection(&c.JobChange)) == 0:
		return ErrNoEffect
	}
	return nil
}

// headAfter is all that must be known of the job, once it has changed, without reading its whole log.
func (j *Job) headAfter(c *Change) specRecord {
	l := &j.state
	head := l.specRecord
	head.spec = &c.Spec
	if c.NewRun || l.end != nil {
		head.run = newRun()
	}
	if l.end != nil {
		head.firstRun = head.run
	}
	head.firstBroken = l.firstInputBroke()
	head.appends += flagIf(c.Kind == messages.ChangeAppend, 1)
	head.retries += flagIf(c.Kind == messages.ChangeRetry, 1)
	head.paused = c.Kind == messages.ChangePause || l.paused && c.Kind != messages.ChangeResume && l.end == nil
	if l.end != nil && l.end.State == messages.JobSucceeded {
		j.store.mu.Lock()
		defer j.store.mu.Unlock()
		head.releasedBelow = j.store.nextID
	}
	return head
}

// needsFormat2 reports whether a driver of format 1 would run a job with this spec by other rules.
func needsFormat2(spec *messages.JobSpec) bool {
	command := cmp.Or(spec.Work.Command, new(messages.Command))
	return len(spec.AfterAny)+len(spec.AlsoAfter)+len(command.Inputs)+len(command.Outputs) > 0 || spec.AfterEach != 0 || needs.Vary(spec) ||
		spec.Gate != messages.GateAutomatic || spec.OnDone != "" || spec.Scheduling.Preemptible || spec.Work.Grace != 0
}

// Runs lists the runs that the job's attempts may name: Run, and one more for each change of its template.
// An ended job may have only the first and the last.
func (j *Job) Runs() []uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clip(j.state.runs)
}

// Requeued lists the attempts that users have requeued since the job was last opened.
func (j *Job) Requeued() []messages.AttemptID {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clip(j.state.requeued)
}
