package driver

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/service"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
)

// world is everything outside the DriverActor. The real one has a network, a disk and timers; the
// fault simulation has them on virtual time. Only the actor calls it, and no method waits: whatever
// takes time is answered later by a message to the actor.
type world interface {
	// clocks returns the time since the driver's start, which never decreases, and the date, which may jump.
	clocks() (now time.Duration, wall time.Time)
	// perform does all that a Ready asks. It must not keep the Ready's slices, only what they hold.
	perform(*control.Ready)
	// beatAfter sends the actor one beat after a delay.
	beatAfter(time.Duration)
}

// beat marks one heartbeat interval. The next is armed only when this one has been handled, so a
// driver that was paused does not find a heap of them and give up its executors.
type beat struct{}

// DriverActor is Spark's SchedulerBackend. It passes each message to the control, which calls the
// scheduler, and then has the world perform what the control has decided. It never waits.
type DriverActor struct {
	control   *control.Control
	world     world
	heartbeat time.Duration
	// recovered holds the unfinished jobs of an earlier driver until the actor starts.
	recovered []control.Opened
	log       zerolog.Logger
}

func newDriverActor(config control.Config, recovered []control.Opened, w world) *DriverActor {
	return &DriverActor{control: control.New(config), world: w, heartbeat: config.Heartbeat, recovered: recovered, log: config.Log}
}

// Receive handles one message.
func (d *DriverActor) Receive(ctx actor.Context) {
	c := d.control
	c.SetTime(d.world.clocks())
	switch m := ctx.Message().(type) {
	// From executors, the cluster and timers.
	case *messages.StatusUpdate:
		c.StatusUpdate(m)
	case *messages.ReviveOffers:
		c.ReviveOffers()
	case *messages.Heartbeat:
		c.Heartbeat(m)
	case *messages.RegisterExecutor:
		c.RegisterExecutor(m)
	case *messages.Undecodable:
		d.log.Warn().Uint32("kind", m.Kind).Msg("ignored a message that cannot be decoded")
	case node.Admitted:
		c.Admitted(m.ID)
	case node.Dropped:
		c.Dropped(m.Address)
	case control.ExecutorGone:
		c.ExecutorGone(m)
	case beat:
		c.Beat()
		d.world.beatAfter(d.heartbeat)
	case *actor.Started:
		d.start()

	// From the journal.
	case *control.Loaded:
		c.Loaded(m)
	case control.Synced:
		c.Synced(m)
	case control.Stalled:
		c.Stalled(m)
	case control.StoreStalled:
		c.StoreStalled(m)
	case control.LookedUp:
		c.LookedUp(m)
	case control.Copied:
		c.Copied(m)
	case control.Changed:
		c.Changed(m)
	case control.Removed:
		c.Removed(m)
	case control.Expired:
		c.Expired(m)
	case control.Horizon:
		c.Horizon(m)

	// From clients, by way of the service.
	case control.Opened:
		c.Opened(m)
	case control.InputStored:
		c.InputStored(m)
	case control.SubmitterJoined:
		c.SubmitterJoined(m)
	case control.Freed:
		c.Freed(m)
	case control.SubmitterLeft:
		c.SubmitterLeft(m)
	case control.Upload:
		c.Upload(m)
	case control.OutOfRoom:
		c.OutOfRoom(m)
	case control.Watch:
		c.Watch(m)
	case control.Cancel:
		c.Cancel(m)
	case control.Change:
		c.Change(m)
	case control.Remove:
		c.Remove(m)
	case control.Drain:
		c.Drain(m)
	case control.SetPools:
		c.SetPools(m)
	case service.Question:
		m(c)
	}
	d.world.perform(c.Ready())
	c.Advance()
}

// start opens the recovered jobs before any executor can report on them.
func (d *DriverActor) start() {
	for _, job := range d.recovered {
		d.control.Opened(job)
	}
	d.recovered = nil
	d.world.beatAfter(d.heartbeat)
}
