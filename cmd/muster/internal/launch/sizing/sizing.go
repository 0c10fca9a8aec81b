// Package sizing decides how many allocations to ask a batch system for. It reads no clock and
// does no I/O: the caller says what it sees, and carries out the answer.
package sizing

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/muster/muster/actors/client"
)

const (
	// JoinTimeout is how long an allocation may run without an executor of its own at the driver.
	JoinTimeout = 3 * time.Minute
	// SurplusPatience is how long queued allocations must be unneeded to be cancelled: a place in
	// the queue is worth more than the pause between two jobs.
	SurplusPatience = 3 * time.Second
	// After a failure, nothing is submitted for a pause that doubles from FirstPause to LongestPause.
	FirstPause   = 5 * time.Second
	LongestPause = 5 * time.Minute
	// idleOneIn is the part of a job's slots that the scheduler may keep free on purpose, as for small jobs.
	idleOneIn = 10
	// overhead is the part of a time limit that an executor spends on starting and leaving.
	overhead = 15 * time.Second
)

// Config is what a launcher may ask for.
type Config struct {
	// LabelPrefix and an allocation's ID make the label of its executors.
	LabelPrefix string
	// Max bounds the allocations that are queued or running.
	Max int
	// Shape is what is known of an executor beforehand. Its Lifetime is the allocation's time limit.
	Shape Shape
	// Nodes is the number of executors in an allocation.
	Nodes int
}

// Allocation is a launcher's own job in the batch system, or its own pod.
type Allocation struct {
	ID     string
	Queued bool
	// Held is set while it has left the queue but cannot run anything, as when its nodes boot.
	Held bool
	// Limit and Left are 0 if there is no time limit.
	Limit, Left time.Duration
}

// View is the state of things. Allocations are in the order of their submission.
type View struct {
	Allocations []Allocation
	Executors   []client.ExecutorStatus
	Jobs        []client.JobStatus
}

// Decision is what to do.
type Decision struct {
	Submit int
	// Surplus are queued allocations to cancel; Stuck are running ones to cancel.
	Surplus, Stuck []string
	// Unfit says, by job, why no allocation is asked for its waiting tasks.
	Unfit map[uint64]string
}

// Ending is an allocation that is gone.
type Ending struct {
	ID string
	// Joined is whether its executor was ever seen; Fruitless, that it ran out of time with tasks
	// running and none finished.
	Joined, Fruitless bool
}

// Sizer remembers what it has learned from earlier views.
type Sizer struct {
	config Config
	shape  Shape
	known  map[string]*history

	pause, notBefore time.Duration
	surplus          bool
	surplusSince     time.Duration
}

type history struct {
	// own is set if this launcher, not an earlier one, submitted it.
	own, started           bool
	startedAt, endsAt      time.Duration
	joined, busy, fruitful bool
}

// New returns a Sizer that has seen nothing.
func New(config Config) *Sizer {
	s := &Sizer{config: config, shape: config.Shape, known: map[string]*history{}}
	s.shape.Lifetime = usable(config.Shape.Lifetime)
	return s
}

func usable(limit time.Duration) time.Duration { return limit - min(overhead, limit/2) }

// Submitted notes a new allocation, so that it is missed if it ends before any view shows it.
func (s *Sizer) Submitted(id string) { s.known[id] = &history{own: true} }

// Cancelled notes that an allocation's end will be the launcher's own doing.
func (s *Sizer) Cancelled(id string) { delete(s.known, id) }

// Failed holds submissions back, and says for how long. Until an executor joins, they then go one at a time.
func (s *Sizer) Failed(now time.Duration) time.Duration {
	if now >= s.notBefore { // allocations that fail together are one failure
		s.pause = min(max(2*s.pause, FirstPause), LongestPause)
		s.notBefore = now + s.pause
	}
	return s.notBefore - now
}

// Observe learns from a view, and returns the allocations that have ended since the last.
func (s *Sizer) Observe(now time.Duration, view View) (ended []Ending) {
	members := map[string][]*client.ExecutorStatus{}
	for i := range view.Executors {
		e := &view.Executors[i]
		members[e.Label] = append(members[e.Label], e)
	}
	gone := s.known
	s.known = map[string]*history{}
	for _, a := range view.Allocations {
		h := gone[a.ID]
		if delete(gone, a.ID); h == nil {
			h = new(history)
		} else if a.Queued { // it may have been put back
			*h = history{own: h.own}
		}
		s.known[a.ID] = h
		if a.Held { // the time to join counts from when it can run
			h.started, h.startedAt = false, now
		} else if !a.Queued && !h.started {
			h.started, h.startedAt = true, now
		}
		if h.endsAt = math.MaxInt64; a.Limit > 0 {
			h.endsAt = now + a.Left
		}
		for _, e := range members[s.config.LabelPrefix+a.ID] {
			if !h.joined {
				h.joined, s.pause, s.notBefore = true, 0, 0
				s.learn(e, a)
			}
			h.busy, h.fruitful = h.busy || e.Running > 0, h.fruitful || e.Succeeded+e.Failed > 0
		}
	}
	for _, id := range slices.Sorted(maps.Keys(gone)) {
		h := gone[id]
		ended = append(ended, Ending{ID: id, Joined: h.joined, Fruitless: h.busy && !h.fruitful && now >= h.endsAt-overhead})
	}
	return ended
}

// learn takes the shape from an executor, unless an earlier launcher with other options asked for it.
func (s *Sizer) learn(e *client.ExecutorStatus, a Allocation) {
	if s.known[a.ID].own {
		s.shape = ShapeOf(e)
		s.shape.Lifetime = usable(a.Limit)
	}
}

// Decide answers a view that has been observed.
func (s *Sizer) Decide(now time.Duration, view View) (d Decision) {
	var queued []string
	coming := 0
	for _, a := range view.Allocations {
		switch h := s.known[a.ID]; {
		case h == nil || h.joined:
		case a.Queued:
			queued = append(queued, a.ID)
			coming++
		case now-h.startedAt > JoinTimeout:
			d.Stuck = append(d.Stuck, a.ID)
		default:
			coming++
		}
	}
	wanted, doubtful := s.demand(view, &d)
	if short := wanted - coming; short > 0 && now >= s.notBefore && len(d.Stuck) == 0 {
		if doubtful || s.pause > 0 {
			short = 1 - coming
		}
		d.Submit = max(0, min(short, s.config.Max-len(view.Allocations)))
	}
	spare := min(coming-wanted, len(queued))
	if !s.surplus {
		s.surplusSince = now
	}
	if s.surplus = spare > 0; s.surplus && now-s.surplusSince >= SurplusPatience {
		d.Surplus = queued[len(queued)-spare:] // the youngest have the least to lose
	}
	return d
}

// demand is how many more allocations the waiting tasks would fill. It is doubtful if it
// rests on amounts that no executor has told yet.
func (s *Sizer) demand(view View, d *Decision) (allocations int, doubtful bool) {
	d.Unfit = map[uint64]string{}
	var total float64
	for i := range view.Jobs {
		job := &view.Jobs[i]
		tasks := int64(min(job.Waiting, math.MaxInt32))
		if limit := int64(job.Needs.MaxRunning); limit > 0 {
			tasks = min(tasks, limit-int64(job.Running))
		}
		if tasks <= 0 || job.Blocked {
			continue
		}
		// A job that leaves executors idle is held back by something that more of them would not cure.
		if idle := s.idleSlots(view, job); idle > int64(job.Running)/idleOneIn && !job.Needs.Gang {
			continue
		} else if tasks -= idle; tasks <= 0 {
			continue
		}
		slots, lack := s.slots(job)
		if slots == 0 {
			d.Unfit[job.ID] = lack
			continue
		}
		total += float64(tasks) / float64(slots)
		doubtful = doubtful || s.shape.CPUs == Unknown || s.shape.Memory == Unknown && job.Needs.Memory > 0 || s.shape.GPUs == Unknown && job.Needs.GPUs > 0
	}
	const rounding = 1e-12
	return int(min(math.Ceil(total-rounding), float64(s.config.Max))), doubtful
}

// slots is how many of a job's tasks one allocation runs at once.
func (s *Sizer) slots(job *client.JobStatus) (int64, string) {
	switch {
	case job.Needs.Function != "":
		return 0, "its tasks are Go functions, which only their own program serves"
	case job.Needs.RequireHosts:
		return 0, "it requires hosts by name, and the batch system chooses them"
	}
	shape := s.shape
	if shape.CPUs == Unknown {
		shape.CPUs = int64(max(job.Needs.CPUs, 1))
	}
	slots, lack := shape.Slots(&job.Needs)
	slots *= int64(cmp.Or(s.config.Nodes, 1))
	if most := float64(slots) * float64(s.config.Max); slots > 0 && job.Needs.Gang && s.shape.CPUs != Unknown && float64(job.Waiting) > most {
		return 0, fmt.Sprintf("its %d tasks start together and all allocations hold %.0f", job.Waiting, most)
	}
	return slots, lack
}

// idleSlots is how many of a job's tasks could start on executors that have nothing to do.
func (s *Sizer) idleSlots(view View, job *client.JobStatus) (total int64) {
	for i := range view.Executors {
		e := &view.Executors[i]
		if e.Running > 0 || e.State != "active" && e.State != "joining" || job.Needs.Function != "" && !slices.Contains(e.Functions, job.Needs.Function) {
			continue
		}
		shape := ShapeOf(e)
		if job.Needs.EstimateSeconds > 0 {
			own := slices.IndexFunc(view.Allocations, func(a Allocation) bool { return s.config.LabelPrefix+a.ID == e.Label })
			if own < 0 {
				continue // nothing says how long it stays
			}
			if a := view.Allocations[own]; a.Limit > 0 {
				shape.Lifetime = max(usable(a.Left), 1)
			}
		}
		slots, _ := shape.Slots(&job.Needs)
		total += slots
	}
	return total
}
