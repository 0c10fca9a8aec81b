package driver

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/journal"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/actors/driver/internal/store/storetest"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// simDisk is the state folder, which outlives drivers.
type simDisk struct {
	*storetest.Disk
	dir    string
	roster map[string]bool
	// Until these times, writes to one file fail as on a full disk, and all syncs fail.
	fullFile               string
	fullUntil, brokenUntil time.Duration
	// powerless fails every call, so that closing a store leaves what killing its driver would.
	powerless bool
}

func (s *simulation) mount(dir string) {
	d := &s.disk
	d.dir, d.Disk = dir, storetest.NewDisk(s.t, dir)
	d.Intercept(func(call storetest.Call, path string) error {
		switch name := filepath.Base(path); {
		case d.powerless, call == storetest.Sync && s.now < d.brokenUntil:
			return syscall.EIO
		case call == storetest.Write && (name == "reserve" || name == d.fullFile && s.now < d.fullUntil): // a reserve only slows the copies
			return syscall.ENOSPC
		}
		return nil
	})
}

func (s *simulation) diskIsSound() bool { return s.now >= max(s.disk.fullUntil, s.disk.brokenUntil) }

// simDriver is one life of a driver: the real DriverActor, journal queues and store, on virtual time.
type simDriver struct {
	simProcess
	sim    *simulation
	actor  *DriverActor
	store  *store.Store
	queues *journal.Queues
	epoch  uint32
	began  time.Duration

	revival int
	// Admissions, writes and syncs are each done in order.
	admissions, writes, syncs time.Duration
	// busy counts the writes and syncs under way.
	busy int
	// audit is what this driver has written, as the store reads it back.
	audit audit
}

type delivery struct {
	actor.Context
	message any
}

func (d delivery) Message() any { return d.message }

func (s *simulation) startDriver() {
	if !s.diskIsSound() {
		s.after(time.Second, s.startDriver)
		return
	}
	state, err := store.Open(s.disk.dir, store.Options{Disk: s.disk.Disk})
	s.check(err)
	s.epochs++
	d := &simDriver{simProcess: simProcess{clock: &s.simClock}, sim: s, store: state, epoch: s.epochs, began: s.now}
	d.queues = journal.NewQueues(state, d.tell)
	config := control.Config{
		Epoch: d.epoch, Scheduler: scheduler.DefaultConfig(), Heartbeat: time.Second, Roster: slices.Sorted(maps.Keys(s.disk.roster)),
		MaxTaskBytes: simTaskBytes, MaxJobOutput: s.outputCap, WindowBytes: s.windowBytes, AbandonAfter: 30 * time.Second, Log: zerolog.Nop(),
	}
	config.Scheduler.Seed = s.Uint64()
	var recovered []control.Opened
	for _, job := range state.Unfinished() {
		recovered = append(recovered, journal.Open(state, job, control.Recovered, d.tell))
	}
	d.actor, s.driver = newDriverActor(config, recovered, d), d
	s.checkRecovery()
	d.receive(&actor.Started{})
	d.retryWrites()
	for _, job := range s.jobs {
		job.rejoin(d)
	}
}

func (d *simDriver) kill() {
	d.dead, d.sim.disk.powerless = true, true
	_ = d.store.Close() // its last sync fails, as intended
	d.sim.disk.powerless = false
}

func (s *simulation) losePower() {
	s.mount(s.disk.PowerLoss(rand.New(rand.NewPCG(s.Uint64(), 0))))
}

func (d *simDriver) receive(message any) {
	if *trace {
		fmt.Printf("%v driver %d gets %T %+[3]v\n", d.sim.now, d.epoch, message)
	}
	d.actor.Receive(delivery{message: message})
}

func (d *simDriver) post(delay time.Duration, message any) {
	d.after(delay, func() { d.receive(message) })
}

func (d *simDriver) tell(event any) { d.post(0, event) }

func (d *simDriver) inTurn(line *time.Duration, delay time.Duration, run func()) {
	*line = max(*line, d.sim.now+delay)
	d.after(*line-d.sim.now, run)
}

// The date jumps about, as on a clock that is being set.
func (d *simDriver) clocks() (time.Duration, time.Time) {
	return d.sim.now - d.began, time.Unix(d.sim.Int64N(1<<31), 0)
}

func (d *simDriver) beatAfter(interval time.Duration) { d.post(interval, beat{}) }

func (d *simDriver) perform(ready *control.Ready) {
	s := d.sim
	for _, send := range ready.Sends {
		d.send(send.Address, send.Message)
	}
	for _, change := range ready.Members {
		d.changeMember(change)
	}
	if ready.Batch != nil {
		d.write(ready.Batch)
	}
	soon := func(event func() any) { d.after(s.upTo(s.diskLag), func() { d.post(s.upTo(s.diskLag), event()) }) }
	for _, load := range ready.Loads {
		soon(func() any {
			if s.chance(s.mischief.drop) {
				return &control.Loaded{Load: load, Err: syscall.EMFILE, Passing: true}
			}
			if !load.Gang {
				load.Tasks = min(load.Tasks, 1+s.IntN(12))
			}
			return journal.Load(d.store, load)
		})
	}
	for _, id := range ready.Lookups {
		soon(func() any {
			if s.chance(s.mischief.drop) {
				return control.LookedUp{ID: id, Err: syscall.EMFILE}
			}
			return journal.LookUp(d.store, id)
		})
	}
	for _, reopen := range ready.Reopens {
		soon(func() any {
			s.jobs[reopen.Job-1].reopened()
			return journal.Reopen(d.store, reopen, d.tell)
		})
	}
	for _, removal := range ready.Removals {
		soon(func() any {
			s.jobs[removal.Jobs[0]-1].removed = true
			return journal.Remove(d.store, removal, time.Time{})
		})
	}
	for _, answer := range ready.Answers {
		s.answered(answer)
	}
	if ready.Revive {
		d.post(time.Microsecond, new(messages.ReviveOffers))
	}
	if ready.WakeAfter > 0 {
		d.wakeAfter(ready.WakeAfter)
	}
}

func (d *simDriver) send(address string, m messages.Message) {
	if *trace {
		fmt.Printf("%v driver %d sends %s %T %[4]v\n", d.sim.now, d.epoch, address, m)
	}
	switch m := m.(type) {
	case *messages.LaunchTask:
		d.sim.checkLaunches(m)
	case *messages.KillTask:
		d.sim.noteKill(m)
	}
	host := d.sim.hostAt[address]
	m = d.sim.overWire(m)
	host.down.carry(d.clock, d.sim.mischief, func() {
		e := host.executor
		e.do(func() { e.handle(m) })
	})
}

func (d *simDriver) wakeAfter(delay time.Duration) {
	d.revival++
	revival := d.revival
	d.after(delay, func() {
		if revival == d.revival {
			d.receive(new(messages.ReviveOffers))
		}
	})
}

func (d *simDriver) changeMember(change control.MemberChange) {
	s := d.sim
	if e := s.executors[change.Executor]; !change.Join {
		done, _ := e.session.Done()
		s.givenUp = s.givenUp || !done && !e.leaving
	}
	d.inTurn(&d.admissions, s.upTo(20*time.Millisecond), func() {
		if !change.Join {
			delete(s.disk.roster, change.Executor)
			return
		}
		s.disk.roster[change.Executor] = true
		d.tell(node.Admitted{ID: change.Member})
	})
}

func (d *simDriver) write(batch *control.Batch) {
	d.busy++
	d.inTurn(&d.writes, d.sim.upTo(d.sim.diskLag), func() {
		d.audit.overtaken = d.audit.overtaken || slices.ContainsFunc(batch.Writes, func(w control.Write) bool {
			return w.Overtake || w.Change != nil && w.Change.Kind == messages.ChangeRetry
		})
		d.queues.Write(batch)
		d.wrote()
		d.busy--
	})
}

func (d *simDriver) retryWrites() {
	if d.queues.Retry() {
		d.wrote()
	}
	d.after(500*time.Millisecond, d.retryWrites)
}

func (d *simDriver) wrote() {
	d.sim.checkRecords()
	d.busy++
	d.sync(d.queues.Written())
}

func (d *simDriver) sync(written control.Synced) {
	d.inTurn(&d.syncs, d.sim.upTo(10*d.sim.diskLag), func() {
		if err := d.store.Sync(); err != nil {
			d.receive(control.StoreStalled{Reason: err.Error()})
			d.after(time.Second, func() {
				d.receive(control.StoreStalled{})
				d.sync(d.queues.Written())
			})
			return
		}
		d.busy--
		d.sim.noteDurable()
		d.receive(written)
	})
}
