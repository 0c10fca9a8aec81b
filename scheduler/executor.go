package scheduler

import (
	"fmt"
	"slices"
	"time"
)

// ExecutorID is a small handle that the caller chooses. It may be used again after a loss.
type ExecutorID int32

// maxExecutorID bounds the table that handles index.
const maxExecutorID = 1 << 24

// Executor describes an executor that joins.
type Executor struct {
	ID           ExecutorID
	Name         string // unique among the known executors
	Host, Rack   string
	Capacity     Capacity
	Capabilities []string
	// EndsAt is the time, on the scale of now, at which it will leave; 0 is never.
	EndsAt time.Duration
	// MaxQueue is the most attempts that it may hold queued; 0 is none.
	MaxQueue int
}

// Loss says how an executor went.
type Loss uint8

// The kinds of loss.
const (
	// LossCrashed costs no attempt, but counts toward Config.MaxExecutorLosses for
	// the attempts that had started and were not vacated, unless the executor was draining.
	LossCrashed Loss = iota
	// LossClean counts toward nothing.
	LossClean
	// LossCausedByTask is a counted failure of each started attempt that was not vacated.
	LossCausedByTask
)

// executor is the core's record of one executor. The fields that each placement
// reads come first, so that they share few cache lines.
type executor struct {
	offer    WorkerOffer
	attempts []int32 // slots in the attempt table
	hold     reservation
	promises []reservation

	draining, lost bool
	ends           bool // EndsAt is set
	excluded       bool // by the application's exclusions
	sick           bool // it is excluded too; see SetSick
	changed        bool // it is in cluster.changed
	stalled        bool // a queued attempt came back unstarted, and none has ended since
	speed          executorSpeed
	roundTrip      time.Duration // see SetRoundTrip

	Executor
	queued      int
	offeredIn   int64 // the number of a round
	openIn      int64 // the phase of a round in which it is in round.open
	lastSuccess time.Duration
	idle        WorkerOffer // what it offers when it runs nothing
	pos         int         // in cluster.offers
	// hostPlace is a guess at its host's place in a set; see hostList.
	hostPlace placeID
}

// cluster is the known executors.
type cluster struct {
	byID   []*executor
	byName map[string]*executor
	offers []*WorkerOffer
	hosts  map[string][]*executor
	racks  map[string]int // executors per rack
	// changed lists the executors that have gained room since they were last offered.
	changed []*executor
	// The counts of cores leave out draining executors; freeFastCores, slow ones too.
	cores, freeCores, freeFastCores int
	// fastWithFreeCore counts the executors that contribute to freeFastCores.
	fastWithFreeCore int
	// epoch rises when executors come, go, drain, are excluded or prove slow.
	epoch int64
	// joined says that an executor has come since the last round.
	joined bool
	// longestRoundTrip is the longest that any executor has had.
	longestRoundTrip time.Duration
	// See chooseDevices.
	deviceDemand  deviceDemand
	spreadDevices bool
}

func newCluster() cluster {
	return cluster{byName: map[string]*executor{}, hosts: map[string][]*executor{}, racks: map[string]int{}, epoch: 1, deviceDemand: deviceDemand{}}
}

func (c *cluster) find(id ExecutorID) *executor {
	if id < 0 || int(id) >= len(c.byID) {
		return nil
	}
	return c.byID[id]
}

func (c *cluster) markChanged(e *executor) {
	if !e.changed && !e.lost {
		e.changed = true
		c.changed = append(c.changed, e)
	}
}

// count adds an executor's cores to the totals, or with sign -1 takes them out.
func (c *cluster) count(e *executor, sign int) {
	if !e.draining {
		c.addFree(e, sign*max(e.offer.Cores, 0), sign*min(max(e.offer.Cores, 0), 1))
		c.cores += sign * e.Capacity.Cores
	}
}

func (c *cluster) addFree(e *executor, cores, executors int) {
	c.freeCores += cores
	if !e.speed.slow {
		c.fastWithFreeCore += executors
		c.freeFastCores += cores
	}
}

// AddExecutor makes an executor known and returns its offer, which a caller
// that uses MakeOffers need not keep.
func (s *TaskScheduler) AddExecutor(now time.Duration, spec Executor, out *Decisions) (*WorkerOffer, error) {
	c := &s.cluster
	switch {
	case spec.ID < 0 || spec.ID >= maxExecutorID:
		return nil, fmt.Errorf("executor handle %d is not between 0 and %d", spec.ID, maxExecutorID-1)
	case c.find(spec.ID) != nil:
		return nil, fmt.Errorf("executor handle %d is in use", spec.ID)
	case c.byName[spec.Name] != nil:
		return nil, fmt.Errorf("there is already an executor named %q", spec.Name)
	}
	if err := spec.Capacity.check(); err != nil {
		return nil, fmt.Errorf("executor %q: %w", spec.Name, err)
	}
	if spec.Rack == "" {
		spec.Rack = s.cfg.Racks[spec.Host]
	}
	spec.Capabilities = slices.Clone(spec.Capabilities)
	e := &executor{Executor: spec, pos: len(c.offers), lastSuccess: -1, ends: spec.EndsAt != 0}
	e.offer, e.idle = newOffer(spec.Capacity, e, c), newOffer(spec.Capacity, e, c)
	const usualCores = 1024 // past it, room for attempts grows with use
	e.attempts = make([]int32, 0, min(spec.Capacity.Cores, usualCores))
	s.attempts.expect(min(c.cores+spec.Capacity.Cores, (len(c.offers)+1)*usualCores))

	for len(c.byID) <= int(spec.ID) {
		c.byID = append(c.byID, nil)
	}
	c.byID[spec.ID], c.byName[spec.Name] = e, e
	c.offers = append(c.offers, &e.offer)
	if len(c.hosts[spec.Host]) == 0 {
		out.NewHosts = append(out.NewHosts, spec.Host)
	}
	c.hosts[spec.Host] = append(c.hosts[spec.Host], e)
	if spec.Rack != "" {
		c.racks[spec.Rack]++
		for _, m := range s.live {
			m.learnRack(spec.Host, spec.Rack)
		}
	}
	c.count(e, 1)
	c.markChanged(e)
	c.epoch++
	c.joined = true
	e.excluded = s.health.excludedUntil(e) != notExcluded
	s.reviveUnfit(e)
	return &e.offer, nil
}

// SetDraining stops or resumes giving an executor work.
func (s *TaskScheduler) SetDraining(id ExecutorID, draining bool) {
	e := s.cluster.find(id)
	if e == nil || e.draining == draining {
		return
	}
	s.cluster.count(e, -1)
	e.draining = draining
	s.cluster.count(e, 1)
	s.clusterChanged()
	if !draining {
		s.reviveUnfit(e)
	}
}

// SetEndsAt changes an executor's EndsAt. Attempts that it has already are left alone.
func (s *TaskScheduler) SetEndsAt(id ExecutorID, endsAt time.Duration) {
	e := s.cluster.find(id)
	if e == nil || e.EndsAt == endsAt {
		return
	}
	e.EndsAt, e.ends = endsAt, endsAt != 0
	s.cluster.markChanged(e)
	s.clusterChanged()
	s.reviveUnfit(e)
}

// clusterChanged makes sets reconsider executors that they have refused.
func (s *TaskScheduler) clusterChanged() {
	s.cluster.epoch++
	s.wake.roundDue = true
	s.recallChoosy()
}

// ExecutorLost forgets an executor and ends its attempts.
func (s *TaskScheduler) ExecutorLost(now time.Duration, id ExecutorID, loss Loss, out *Decisions) {
	e := s.cluster.find(id)
	if e == nil {
		return
	}
	if e.draining && loss == LossCrashed {
		loss = LossClean
	}
	s.cluster.remove(e)
	for len(e.promises) > 0 {
		e.promises[0].set.dropPromises()
	}
	s.clusterChanged()
	s.recallWaitingFor(e)
	for _, slot := range s.attempts.inLaunchOrder(e.attempts) {
		a := s.attempts.at(slot)
		failure := FailKilled
		switch {
		case a.queued || a.vacated || loss == LossClean:
		case loss == LossCrashed:
			failure = failCrashed
		default:
			failure = FailError
		}
		if t := a.set.tasks.at(a.index); loss != LossClean && !a.vacated {
			t.flags |= taskNeverQueue
		}
		if marks := a.set.pending.earmarks; marks != nil {
			delete(marks.byExecutor, e)
		}
		a.set.fail(now, slot, failure, out)
	}
	delete(s.health.strikes, e.Name)
	if !s.policy.weighLocality {
		for _, m := range s.live {
			m.recomputeLevels()
		}
	}
}

func (c *cluster) remove(e *executor) {
	c.count(e, -1)
	e.lost, e.draining = true, true // its offer no longer counts toward the totals
	c.byID[e.ID] = nil
	delete(c.byName, e.Name)
	last := c.offers[len(c.offers)-1]
	c.offers[e.pos], last.owner.pos = last, e.pos
	c.offers = slices.Delete(c.offers, len(c.offers)-1, len(c.offers))

	same := func(other *executor) bool { return other == e }
	if c.hosts[e.Host] = slices.DeleteFunc(c.hosts[e.Host], same); len(c.hosts[e.Host]) == 0 {
		delete(c.hosts, e.Host)
	}
	if e.changed {
		c.changed = slices.DeleteFunc(c.changed, same)
	}
	if c.racks[e.Rack]--; c.racks[e.Rack] <= 0 {
		delete(c.racks, e.Rack)
	}
}

func (s *TaskScheduler) rackOf(host string) string {
	if on := s.cluster.hosts[host]; len(on) > 0 {
		return on[0].Rack
	}
	return s.cfg.Racks[host]
}

func (e *executor) has(capability string) bool {
	return capability == "" || slices.Contains(e.Capabilities, capability)
}

func (e *executor) endsWithin(now, span time.Duration) bool { return e.ends && e.EndsAt-now < span }

// lacksOnlyCores says whether a task would fit once enough of the executor's cores had freed.
func (e *executor) lacksOnlyCores(n *need) bool {
	return e.Capacity.Cores >= n.cpus && e.offer.slotsBesideCores(n) > 0
}
