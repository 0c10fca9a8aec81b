package driver

import (
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/driver/internal/attempts"
	"github.com/muster/muster/actors/driver/internal/commit"
	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/actors/driver/internal/jobs"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// world is everything outside the DriverActor. None of its methods waits; answers come as messages.
type world interface {
	// now is monotonic; wall only stamps results.
	now() time.Duration
	wall() time.Time
	send(address string, m messages.Message)
	// revive sends ReviveOffers at once, or after a delay that replaces any earlier one.
	revive(after time.Duration)
	// beatAfter sends a beat.
	beatAfter(time.Duration)
	// admit is answered by node.Admitted.
	admit(id string, member node.Member)
	// evict takes an executor off the roster and, unless member is empty, out of the member list.
	evict(id, member string)
	// load is answered by jobs.Loaded, and record by commit.Synced.
	load(run uint64, wanted int)
	record(*commit.Batch)
}

// beat marks one heartbeat interval. The next is armed only when this one has been handled.
type beat struct{}

// question runs on the actor, for a client that waits for the answer.
type question func(*DriverActor)

// settings is what a DriverActor is made with.
type settings struct {
	epoch        uint32
	core         scheduler.Config
	heartbeat    time.Duration
	maxTaskBytes int
	outputLimit  uint64
	// local says that the one executor in this process is all there will ever be.
	local bool
	// roster and recovered are the executors and the unfinished jobs of an earlier driver.
	roster    []string
	recovered []jobs.Opened
	log       zerolog.Logger
}

// DriverActor is Spark's SchedulerBackend: it turns messages into calls of the scheduler, and
// the scheduler's decisions into messages. It never waits.
type DriverActor struct {
	settings
	world world
	// The clocks are read once for each message; wall is in Unix nanoseconds.
	now  time.Duration
	wall int64

	scheduler *scheduler.TaskScheduler
	decisions scheduler.Decisions
	fleet     *fleet.Fleet
	attempts  *attempts.Table
	results   commit.Log
	grants    commit.Grants
	outbox    outbox
	tally     tally

	byRun map[uint64]*jobs.Job
	bySet map[scheduler.SetID]*jobs.Job
	sets  scheduler.SetID

	// awaited holds the executors of an earlier driver that may still run its tasks.
	awaited  map[string]bool
	beats    int
	stall    stall
	reviving bool
}

func newDriverActor(s settings, w world) *DriverActor {
	d := &DriverActor{
		settings: s, world: w, scheduler: scheduler.New(s.core), fleet: fleet.New(s.epoch), attempts: attempts.New(s.epoch),
		grants: commit.Grants{}, byRun: map[uint64]*jobs.Job{}, bySet: map[scheduler.SetID]*jobs.Job{}, awaited: map[string]bool{},
	}
	for _, id := range s.roster {
		d.awaited[id] = true
	}
	return d
}

// Receive handles one message.
func (d *DriverActor) Receive(ctx actor.Context) {
	d.now, d.wall = d.world.now(), d.world.wall().UnixNano()
	switch m := ctx.Message().(type) {
	case *messages.StatusUpdate:
		d.statusUpdate(m)
	case *messages.ReviveOffers:
		d.makeOffers()
	case *messages.Heartbeat:
		d.heartbeatFrom(m)
	case *messages.RegisterExecutor:
		d.register(m)
	case node.Admitted:
		d.admitted(m.ID)
	case node.Dropped:
		d.dropped(m.Address)
	case jobs.Opened:
		d.openJob(m)
	case *jobs.Loaded:
		d.tasksLoaded(m)
	case jobs.Horizon:
		d.moveHorizon(m)
	case commit.Synced:
		d.tally.commits.Observe(m.Took)
		d.synced(m.Serial)
	case commit.Stalled:
		d.stalled(m.Reason)
	case question:
		m(d)
	case beat:
		d.beat()
	case *actor.Started:
		d.start()
	case *messages.Undecodable:
		d.log.Warn().Uint32("kind", m.Kind).Msg("ignored a message that cannot be decoded")
	}
}

// start opens the recovered jobs before any executor can report on them.
func (d *DriverActor) start() {
	for _, job := range d.recovered {
		d.openJob(job)
	}
	d.recovered = nil
	d.world.beatAfter(d.heartbeat)
}

// reviveOffers asks for a round of offers. The events of a burst share one.
func (d *DriverActor) reviveOffers() {
	if !d.reviving {
		d.reviving = true
		d.world.revive(0)
	}
}
