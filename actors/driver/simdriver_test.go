package driver

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/driver/internal/commit"
	"github.com/muster/muster/actors/driver/internal/jobs"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// simRecord is one result, or a job's end, on the simulated disk.
type simRecord struct {
	run    uint64
	result *messages.TaskResult
	end    *messages.JobEnd
}

// simDisk outlives drivers. Only its first synced records outlive a power loss.
type simDisk struct {
	records []simRecord
	synced  int
	roster  map[string]bool
}

func (d *simDisk) of(run uint64) (results map[uint64]*messages.TaskResult, earlier map[uint64][]messages.TaskResult, end *messages.JobEnd) {
	results, earlier = map[uint64]*messages.TaskResult{}, map[uint64][]messages.TaskResult{}
	for _, r := range d.records {
		switch {
		case r.run != run:
		case r.end != nil:
			end = r.end
		case r.result.Superseded:
			earlier[r.result.Index] = append(earlier[r.result.Index], *r.result)
		default:
			results[r.result.Index] = r.result
		}
	}
	return results, earlier, end
}

// simDriver is one life of a driver: the real DriverActor in a simulated world.
type simDriver struct {
	simProcess
	sim     *simulation
	actor   *DriverActor
	began   time.Duration
	feeds   map[uint64]*jobs.Loaded
	revival int
	// Admissions and writes are each answered in order.
	admissions, writes time.Duration
}

type delivery struct {
	actor.Context
	message any
}

func (d delivery) Message() any { return d.message }

func (s *simulation) startDriver() {
	s.epochs++
	d := &simDriver{simProcess: simProcess{clock: &s.simClock}, sim: s, began: s.now, feeds: map[uint64]*jobs.Loaded{}}
	settings := settings{
		epoch: s.epochs, core: scheduler.DefaultConfig(), heartbeat: time.Second, maxTaskBytes: DefaultMaxTaskSize,
		roster: slices.Sorted(maps.Keys(s.disk.roster)), log: zerolog.Nop(),
	}
	settings.core.Seed = s.Uint64()
	for _, job := range s.jobs {
		if _, _, end := s.disk.of(job.run); end == nil {
			opened := d.open(job)
			opened.Recovered = true
			settings.recovered = append(settings.recovered, opened)
		}
	}
	d.actor, s.driver = newDriverActor(settings, d), d
	d.receive(&actor.Started{})
}

func (d *simDriver) open(job *simJob) jobs.Opened {
	results, earlier, _ := d.sim.disk.of(job.run)
	opened := jobs.Opened{ID: job.run, Run: job.run, Spec: &job.spec, Stored: uint64(len(job.tasks))}
	feed := &jobs.Loaded{Earlier: earlier}
	for index, task := range job.tasks {
		switch result := results[uint64(index)]; {
		case result == nil:
			feed.Indexes, feed.Inputs = append(feed.Indexes, uint64(index)), append(feed.Inputs, task.input)
		case result.Outcome.Cause == messages.Succeeded:
			opened.Succeeded++
		default:
			opened.Failed++
		}
	}
	d.feeds[job.run] = feed
	return opened
}

func (d *simDriver) receive(message any) {
	if *trace {
		fmt.Printf("%v driver %d gets %T %[3]v\n", d.sim.now, d.actor.epoch, message)
	}
	d.actor.Receive(delivery{message: message})
}

func (d *simDriver) post(delay time.Duration, message any) {
	d.after(delay, func() { d.receive(message) })
}

func (d *simDriver) inTurn(line *time.Duration, delay time.Duration, run func()) {
	*line = max(*line, d.sim.now+delay)
	d.after(*line-d.sim.now, run)
}

func (d *simDriver) now() time.Duration { return d.sim.now - d.began }

// wall jumps about, as a clock that is being set does.
func (d *simDriver) wall() time.Time { return time.Unix(d.sim.Int64N(1<<31), 0) }

func (d *simDriver) send(address string, m messages.Message) {
	if *trace {
		fmt.Printf("%v driver %d sends %s %T %[4]v\n", d.sim.now, d.actor.epoch, address, m)
	}
	host := d.sim.hostAt[address]
	m = d.sim.overWire(m)
	host.down.carry(d.clock, d.sim.mischief, func() {
		e := host.executor
		e.do(func() { e.handle(m) })
	})
}

func (d *simDriver) revive(after time.Duration) {
	if after <= 0 {
		d.post(time.Microsecond, new(messages.ReviveOffers))
		return
	}
	d.revival++
	revival := d.revival
	d.after(after, func() {
		if revival == d.revival {
			d.receive(new(messages.ReviveOffers))
		}
	})
}

func (d *simDriver) beatAfter(interval time.Duration) { d.post(interval, beat{}) }

func (d *simDriver) admit(id string, member node.Member) {
	d.inTurn(&d.admissions, d.sim.upTo(20*time.Millisecond), func() {
		d.sim.disk.roster[id] = true
		d.post(0, node.Admitted{ID: member.ID})
	})
}

func (d *simDriver) evict(id, _ string) {
	if done, _ := d.sim.executors[id].ledger.Done(); !done && !d.sim.executors[id].leaving {
		d.sim.givenUp = true
	}
	d.inTurn(&d.admissions, d.sim.upTo(20*time.Millisecond), func() { delete(d.sim.disk.roster, id) })
}

func (d *simDriver) load(run uint64, _ int) {
	feed := d.feeds[run]
	n := min(1+d.sim.IntN(12), len(feed.Indexes))
	loaded := &jobs.Loaded{Run: run, Indexes: feed.Indexes[:n], Inputs: feed.Inputs[:n], Earlier: feed.Earlier, Placed: true, Last: n == len(feed.Indexes)}
	feed.Indexes, feed.Inputs = feed.Indexes[n:], feed.Inputs[n:]
	d.post(d.sim.upTo(d.sim.diskLag), loaded)
}

func (d *simDriver) record(batch *commit.Batch) {
	s := d.sim
	d.inTurn(&d.writes, s.upTo(s.diskLag), func() {
		for _, entry := range batch.Entries {
			for i := range entry.Results {
				s.write(simRecord{run: entry.Run, result: &entry.Results[i]})
			}
			if entry.End != nil {
				s.write(simRecord{run: entry.Run, end: entry.End})
			}
		}
		written := len(s.disk.records)
		d.after(s.upTo(10*s.diskLag), func() {
			s.disk.synced = max(s.disk.synced, written)
			d.receive(commit.Synced{Serial: batch.Serial})
		})
	})
}
