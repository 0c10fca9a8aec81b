package store

import (
	"errors"
	"math"
	"time"

	"github.com/muster/muster/messages"
)

// A Log describes a job's log, which can be walked without loading the job.
type Log struct {
	Job, Length uint64
	// Ended is zero while the job runs.
	Ended time.Time
}

// Logs describes the logs of all jobs, oldest first. It does no I/O.
func (s *Store) Logs() []Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	logs := make([]Log, len(s.entries))
	for i, e := range s.entries {
		logs[i] = Log{Job: e.slot.id, Length: e.slot.length, Ended: time.Unix(0, e.slot.ended)}
		if job := e.job(); job != nil {
			logs[i] = job.describeLog()
		}
	}
	return logs
}

func (j *Job) describeLog() Log {
	j.mu.Lock()
	defer j.mu.Unlock()
	return Log{Job: j.id, Length: j.state.length, Ended: j.state.ended}
}

// A Step is one record of a log. At most one of Spec and Attempt is set, and neither for a record
// of another kind. A Step and its Attempt are valid until the next.
type Step struct {
	// Offset is where the record starts, and End where the next one does.
	Offset, End uint64
	Spec        *SpecStep
	Attempt     *AttemptStep
}

// A SpecStep is a spec that the job has had.
type SpecStep struct {
	*messages.JobSpec
	// Submitted is the time of the job's submission, in Unix nanoseconds.
	Submitted int64
	// From is in Unix nanoseconds. An attempt that is recorded after this spec, but started
	// before From, ran under an earlier one.
	From int64
}

// An AttemptStep is the part of a TaskResult that says when an attempt ran.
type AttemptStep struct {
	ID       messages.AttemptID
	Started  int64
	Duration time.Duration
	Cause    messages.Cause
	// Held is zero for an attempt that held what its job asks for each task.
	Held messages.Holding
}

// Walk visits the records in [from, to) of a job's log, in order. It works until the log is
// deleted, and fails with ErrRemoved after that. It finds nothing in a Memory store.
func (s *Store) Walk(job, from, to uint64, visit func(*Step)) error {
	f, onDisk := s.medium.(*folder)
	if !onDisk {
		return nil
	}
	log := &diskLog{folder: f, id: job}
	var step Step
	var attempt AttemptStep
	for rec, err := range log.records(from, to) {
		if errors.Is(err, ErrDamaged) && s.wasRemoved(log) {
			return ErrRemoved
		} else if err != nil {
			return err
		}
		step = Step{Offset: rec.offset, End: rec.end()}
		switch rec.kind {
		case kindSpec:
			// A run starts only when every attempt of the last one is recorded, so it needs no time.
			var r specRecord
			r, err = decodeSpec(rec.payload)
			step.Spec = &SpecStep{JobSpec: r.spec, Submitted: r.submitted.UnixNano(), From: math.MinInt64}
		case kindChange:
			var r changeRecord
			r, err = decodeChange(rec.payload)
			step.Spec = &SpecStep{JobSpec: r.spec, Submitted: r.submitted.UnixNano(), From: r.at.UnixNano()}
		case kindResult:
			step.Attempt, err = &attempt, attempt.decode(rec.payload)
		}
		if err != nil {
			return log.damaged("has a malformed record")
		}
		visit(&step)
	}
	return nil
}

// wasRemoved tells a log that Remove has deleted from one that was lost.
func (s *Store) wasRemoved(log *diskLog) bool {
	if exists(log.path()) {
		return false
	}
	job := s.Job(log.id)
	if job == nil {
		return true
	}
	job.mu.Lock()
	defer job.mu.Unlock()
	return job.gone != nil
}

// SpecAt returns the spec that the job had when an attempt started, at a time in Unix nanoseconds.
// For an attempt that is not recorded yet, id is zero. It is nil if the job has never been changed,
// and otherwise reads the whole log.
func (j *Job) SpecAt(id messages.AttemptID, started int64) (spec *messages.JobSpec, err error) {
	j.mu.Lock()
	changed, length := j.state.specOffset > 0, j.state.length
	j.mu.Unlock()
	if !changed {
		return nil, nil
	}
	recorded := false
	err = j.store.Walk(j.id, 0, length, func(step *Step) {
		if step.Spec != nil && !recorded && step.Spec.From <= started {
			spec = step.Spec.JobSpec
		}
		recorded = recorded || step.Attempt != nil && step.Attempt.ID == id && id != messages.AttemptID{}
	})
	return spec, err
}
