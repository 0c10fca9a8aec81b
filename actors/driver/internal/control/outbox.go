package control

import (
	"slices"

	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/messages"
)

// launchOverhead bounds the encoding of a TaskLaunch beside its input and placement.
const launchOverhead = 64

// maxKills keeps a KillTask within a frame.
const maxKills = 4096

// outbox gathers launches and kills into batches for each executor until the end of a round.
type outbox struct {
	parcels map[*fleet.Executor]*parcel
	order   []*parcel
}

// parcel is what one executor gets in a round.
type parcel struct {
	to       *fleet.Executor
	launches []*messages.LaunchTask
	// bytes is the size of the last of launches.
	bytes int
	// expected counts the tasks that this round has yet to add.
	expected int
	kills    []*messages.KillTask
}

type killMode struct{ force, keepOutput, requeued bool }

func (o *outbox) parcel(e *fleet.Executor) *parcel {
	p := o.parcels[e]
	if p == nil {
		if o.parcels == nil {
			o.parcels = map[*fleet.Executor]*parcel{}
		}
		p = &parcel{to: e}
		o.parcels[e], o.order = p, append(o.order, p)
	}
	return p
}

// room returns a batch that can take one more item of this size.
func (p *parcel) room(bytes int) *messages.LaunchTask {
	if len(p.launches) == 0 || p.bytes > messages.BatchBytes {
		p.launches, p.bytes = append(p.launches, new(messages.LaunchTask)), 0
	}
	p.bytes += bytes
	return p.launches[len(p.launches)-1]
}

// noteExecutor lists an executor among those that have to do with the job.
func (j *job) noteExecutor(e *fleet.Executor) {
	if _, listed := e.Runs[j.Runs[0]]; listed {
		return
	}
	if len(j.executors) == cap(j.executors) { // a long job may see many come and go
		j.executors = slices.DeleteFunc(j.executors, func(other *fleet.Executor) bool { return other.Gone })
	}
	e.Runs[j.Runs[0]], j.executors = 0, append(j.executors, e)
}

// introduce sends the template of one of a job's runs to an executor whose session has not seen it.
// Only an executor that still has an attempt of an earlier run is told of that, and it keeps the template that it has.
func (o *outbox) introduce(e *fleet.Executor, j *job, run uint64) {
	if e.Runs[run] != e.Session.ID {
		j.noteExecutor(e)
		e.Runs[run] = e.Session.ID
		batch := o.parcel(e).room(j.template.Size())
		batch.Jobs = append(batch.Jobs, j.template)
		batch.Jobs[len(batch.Jobs)-1].Run = run
	}
}

// expect announces a call of launch, so that a batch can be made at its size.
func (o *outbox) expect(e *fleet.Executor) { o.parcel(e).expected++ }

func (o *outbox) launch(e *fleet.Executor, j *job, launch *messages.TaskLaunch) {
	o.introduce(e, j, launch.Ref.Run)
	p, size := o.parcel(e), launchOverhead+len(launch.Input)+launch.Placement.Size()+launch.Terms.Size()
	batch := p.room(size)
	if batch.Tasks == nil {
		batch.Tasks = make([]messages.TaskLaunch, 0, min(p.expected, messages.BatchBytes/size+1))
	}
	p.expected--
	batch.Tasks = append(batch.Tasks, *launch)
}

func (o *outbox) kill(e *fleet.Executor, id messages.AttemptID, mode killMode) {
	p := o.parcel(e)
	last := len(p.kills) - 1
	if last < 0 || (killMode{p.kills[last].Force, p.kills[last].KeepOutput, p.kills[last].Requeued}) != mode || len(p.kills[last].Attempts) == maxKills {
		p.kills, last = append(p.kills, &messages.KillTask{Force: mode.force, KeepOutput: mode.keepOutput, Requeued: mode.requeued}), last+1
	}
	p.kills[last].Attempts = append(p.kills[last].Attempts, id)
}

// discard drops what was meant for an executor's session, which has ended.
func (o *outbox) discard(e *fleet.Executor) {
	if p := o.parcels[e]; p != nil {
		p.launches, p.kills = nil, nil
	}
}

func (o *outbox) flush(c *Control) {
	for _, p := range o.order {
		for _, batch := range p.launches {
			batch.Link = p.to.Session.Next()
			c.send(p.to.Spec.Address, batch)
		}
		for _, batch := range p.kills {
			batch.Link = p.to.Session.Next()
			c.send(p.to.Spec.Address, batch)
		}
		delete(o.parcels, p.to)
	}
	o.order = emptied(o.order)
}

// updateExecutors tells the executors that have a job's template of who watches it, or that it has no more attempts.
func (c *Control) updateExecutors(j *job) {
	c.outbox.flush(c) // the template may still wait there
	closed := j.set == 0
	// Waking executors would hold up the last results, so an end that frees no files can wait.
	function := j.template.Work.Function
	canWait := closed && function != nil && len(function.Broadcasts) == 0
	for _, e := range j.executors {
		for _, run := range j.Runs {
			switch {
			case e.Gone || e.Runs[run] != e.Session.ID:
			case canWait:
				e.Ended = append(e.Ended, run)
			default:
				c.send(e.Spec.Address, &messages.UpdateJob{Link: e.Session.Next(), Run: run, Ended: closed, Watched: j.template.Watched})
			}
		}
	}
}
