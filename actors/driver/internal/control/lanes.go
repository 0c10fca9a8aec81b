package control

import (
	"math"
	"slices"

	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

// If the first million tasks of a job require a host that is busy or absent, loading in order would
// never reach the tasks that other hosts could run. So such a job has a lane for each host. A task
// enters the window only if the lane of one of its hosts has room. Any other is passed over, and its
// lanes remember where to come back to.

const (
	// anyHost names the lane of the tasks that require nothing.
	anyHost = ""
	// maxAbsentLanes bounds the lanes of a job whose tasks name more hosts than any cluster has.
	maxAbsentLanes = 4096
	nowhere        = task.Index(math.MaxUint64)
)

type lane struct {
	host string
	// open counts the tasks in the window that came in by this lane.
	open int
	// passed is at or before the first task for this host that was passed over, or nowhere.
	passed task.Index
}

type hostLanes struct {
	byHost map[string]*lane
	all    []*lane
	laneOf map[position]*lane
	// unseen is the first task that no scan has reached.
	unseen task.Index
	// unlisted is lane.passed for all the hosts that have no lane.
	unlisted task.Index
}

func newHostLanes() *hostLanes {
	return &hostLanes{byHost: map[string]*lane{}, laneOf: map[position]*lane{}, unlisted: nowhere}
}

// quota says how many tasks a lane may have in the window.
type quota struct {
	fleet *fleet.Fleet
	// waiting is what each host may have beyond one task for each of its cores.
	waiting int
}

func (c *Control) laneQuota(j *job) quota {
	return quota{c.fleet, max(c.lookahead(j)/max(c.fleet.Hosts(), 1), 1)}
}

// room is how many more tasks a lane may take. A host that has no executor gets none.
func (q quota) room(l *lane) int {
	cores := q.fleet.CoresOn(l.host)
	if l.host == anyHost {
		cores = q.fleet.Cores()
	}
	if cores == 0 {
		return 0
	}
	return cores + q.waiting - l.open
}

// nextScan says where the next load should begin: at the first task that a lane with room has passed
// over, or else at the first that nobody has seen, which may be for a host that is idle.
func (h *hostLanes) nextScan(j *job, q quota) (from task.Index, wanted bool) {
	from = h.unseen
	for _, l := range h.all {
		if l.passed < from && q.room(l) > q.waiting/4 {
			from = l.passed
		}
	}
	return from, uint64(from) < j.Input.Tasks
}

// scan returns the test of whether the i-th task of a load enters the window. It must be asked in
// order, and the tasks that pass it get the positions from next on.
func (h *hostLanes) scan(m *Loaded, next position, q quota) func(i int) bool {
	from, to := m.Load.From.Index, m.Next.Index
	h.unseen = max(h.unseen, to)
	for _, l := range h.all {
		switch { // a task that is passed over again moves its lanes back
		case l.passed < from || l.passed >= to:
		case to == h.unseen:
			l.passed = nowhere
		default:
			l.passed = to
		}
	}
	return func(i int) bool {
		hosts := requiredHosts(m.Inputs[i])
		var best *lane
		for _, host := range hosts {
			if l := h.lane(host, q.fleet); l != nil && q.room(l) > 0 && (best == nil || q.room(l) > q.room(best)) {
				best = l
			}
		}
		if best == nil {
			h.passOver(m.Indexes[i], hosts, q.fleet)
			return false
		}
		best.open++
		h.laneOf[next] = best
		next++
		return true
	}
}

func requiredHosts(encoded []byte) []string {
	var input messages.TaskInput
	if input.Unmarshal(encoded) != nil || len(input.Prefer) == 0 { // the executor fails a garbled task
		return []string{anyHost}
	}
	return input.Prefer
}

// lane returns a host's lane, or nil if it has no executor and there are too many lanes.
func (h *hostLanes) lane(host string, f *fleet.Fleet) *lane {
	l := h.byHost[host]
	if l == nil && (len(h.all) < maxAbsentLanes || host == anyHost || f.CoresOn(host) > 0) {
		l = &lane{host: host, passed: h.unlisted}
		h.byHost[host], h.all = l, append(h.all, l)
	}
	return l
}

// passOver notes a task that stays in the store for now.
func (h *hostLanes) passOver(index task.Index, hosts []string, f *fleet.Fleet) {
	for _, host := range hosts {
		if l := h.lane(host, f); l != nil {
			l.passed = min(l.passed, index)
		} else {
			h.unlisted = min(h.unlisted, index)
		}
	}
}

func (h *hostLanes) release(p position) {
	if l := h.laneOf[p]; l != nil { // a task that was loaded to be adopted has none
		l.open--
		delete(h.laneOf, p)
	}
}

// executorJoined feeds the jobs that have passed over tasks which the executor might run.
func (c *Control) executorJoined(host string) {
	for _, j := range c.unfinished {
		h := j.source.lanes
		if h == nil {
			continue
		}
		if h.unlisted != nowhere {
			h.lane(host, c.fleet)
		}
		if h.byHost[host] != nil || h.byHost[anyHost] != nil {
			c.touch(j)
		}
	}
}

// absentHosts lists the hosts with no executor for which tasks may have been passed over.
func (h *hostLanes) absentHosts(f *fleet.Fleet) (hosts []string) {
	for _, l := range h.all {
		if l.passed != nowhere && l.host != anyHost && f.CoresOn(l.host) == 0 {
			hosts = append(hosts, l.host)
		}
	}
	slices.Sort(hosts)
	return hosts
}
