package client

import (
	"errors"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/messages"
)

// predecessor is a job of a Python program as it stands when the program goes on in a new one.
type predecessor struct {
	spec   *messages.JobSpec
	status JobStatus
}

// predecessor takes the program's number for the job. It returns nil for 0, or if the driver does not have the job.
func (j *pythonJob) predecessor(number int) (*predecessor, error) {
	if number == 0 || j.bridge.job(number).job == nil {
		return nil, nil
	}
	p, job, ctx := new(predecessor), j.bridge.job(number).job, j.bridge.ctx
	err := job.client.persist(ctx, func(func()) (err error) {
		if p.spec, err = ask(ctx, job.client, api.Spec, &job.ref); err == nil {
			p.status, err = job.Status(ctx)
		}
		return err
	})
	if errors.Is(err, ErrNotFound) {
		return nil, nil
	}
	return p, err
}

// bequeath gives the new job what `muster update` has changed, and has it wait for whatever holds the old one.
func (p *predecessor) bequeath(next *messages.JobSpec) {
	own := p.spec
	next.Scheduling, next.Work.Timeout, next.Work.Grace = own.Scheduling, own.Work.Timeout, own.Work.Grace
	next.Work.Python.Env, next.Work.Python.Session = own.Work.Python.Env, own.Work.Python.Session
	if p.status.Blocked {
		next.After, next.AlsoAfter, next.AfterAny = own.After, own.AlsoAfter, own.AfterAny
	}
	limited := own.Scheduling.MaxRunning > 0 || own.Scheduling.LaunchGap > 0 // side by side, two jobs would double the limit
	if p.status.Ended == nil && (limited || p.status.Paused) {
		next.AfterAny = append(next.AfterAny, p.status.ID)
	}
}
