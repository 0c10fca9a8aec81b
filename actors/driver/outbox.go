package driver

import (
	"slices"

	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/actors/driver/internal/jobs"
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

type parcel struct {
	to       *fleet.Executor
	launches []*messages.LaunchTask
	// bytes is the size of the last of launches.
	bytes int
	// expected counts the tasks that this round has yet to add.
	expected int
	kills    []messages.AttemptID
}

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

// introduce sends a job's template to an executor whose session has not seen it.
func (o *outbox) introduce(e *fleet.Executor, job *jobs.Job) {
	if !e.Templates[job.Run] {
		e.Templates[job.Run] = true
		batch := o.parcel(e).room(job.Template.Size())
		batch.Jobs = append(batch.Jobs, job.Template)
	}
}

// expect announces a call of launch, so that a batch can be made at its size.
func (o *outbox) expect(e *fleet.Executor) { o.parcel(e).expected++ }

func (o *outbox) launch(e *fleet.Executor, job *jobs.Job, task *messages.TaskLaunch) {
	o.introduce(e, job)
	p, size := o.parcel(e), launchOverhead+len(task.Input)+task.Placement.Size()
	batch := p.room(size)
	if batch.Tasks == nil {
		batch.Tasks = make([]messages.TaskLaunch, 0, min(p.expected, messages.BatchBytes/size+1))
	}
	p.expected--
	batch.Tasks = append(batch.Tasks, *task)
}

func (o *outbox) kill(e *fleet.Executor, id messages.AttemptID) {
	p := o.parcel(e)
	p.kills = append(p.kills, id)
}

// discard drops what was meant for an executor's session, which has ended.
func (o *outbox) discard(e *fleet.Executor) {
	if p := o.parcels[e]; p != nil {
		p.launches, p.kills = nil, nil
	}
}

func (o *outbox) flush(w world) {
	for _, p := range o.order {
		for _, batch := range p.launches {
			batch.Link = p.to.Session.Next()
			w.send(p.to.Spec.Address, batch)
		}
		sendKills(w, p.to, p.kills, false)
		delete(o.parcels, p.to)
	}
	clear(o.order)
	o.order = o.order[:0]
}

func sendKills(w world, to *fleet.Executor, ids []messages.AttemptID, force bool) {
	for batch := range slices.Chunk(ids, maxKills) {
		w.send(to.Spec.Address, &messages.KillTask{Link: to.Session.Next(), Attempts: batch, Force: force})
	}
}
