package scheduler

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"
)

// harness drives a core on virtual time. Attempts end by themselves if their
// set has a length, and otherwise when the test says.
type harness struct {
	t   *testing.T
	s   *TaskScheduler
	now time.Duration
	// log holds every decision so far; launchedAt is by AttemptID.
	log        Decisions
	launchedAt map[AttemptID]time.Duration
	handled    int
	hosts      []string // by ExecutorID
	lengths    map[SetID]time.Duration
	slowdown   map[string]int  // a factor, by host
	broken     map[string]bool // hosts on which attempts fail
	ends       []plannedEnd
}

type plannedEnd struct {
	at, length time.Duration
	TaskDescription
}

const forever = 1000 * time.Hour

func newHarness(t *testing.T, pools ...PoolConfig) *harness {
	cfg := DefaultConfig()
	cfg.Pools = pools
	return &harness{
		t: t, s: New(cfg), launchedAt: map[AttemptID]time.Duration{}, lengths: map[SetID]time.Duration{},
		slowdown: map[string]int{}, broken: map[string]bool{},
	}
}

// join adds an executor, by default on a host of its own: h0, h1, ...
func (h *harness) join(e Executor) ExecutorID {
	h.t.Helper()
	e.ID = ExecutorID(len(h.hosts))
	e.Name, e.Host = fmt.Sprint("e", e.ID), cmp.Or(e.Host, fmt.Sprint("h", e.ID))
	h.hosts = append(h.hosts, e.Host)
	if _, err := h.s.AddExecutor(h.now, e, &h.log); err != nil {
		h.t.Fatal(err)
	}
	return e.ID
}

func (h *harness) cluster(hosts, cores int) *harness {
	for range hosts {
		h.join(Executor{Capacity: Capacity{Cores: cores}})
	}
	return h
}

func preferring(tasks int, hosts ...string) [][]Location {
	var each []Location
	for _, host := range hosts {
		each = append(each, Location{Host: host})
	}
	return slices.Repeat([][]Location{each}, tasks)
}

// submit adds a set whose attempts take length, and returns what launched at once.
func (h *harness) submit(set TaskSet, length time.Duration) []TaskDescription {
	h.t.Helper()
	h.lengths[set.ID] = length
	if err := h.s.SubmitTasks(h.now, set, &h.log); err != nil {
		h.t.Fatal(err)
	}
	return h.run(0)
}

// run lets time pass, and returns what launched meanwhile.
func (h *harness) run(span time.Duration) []TaskDescription {
	from, until := len(h.log.Launches), h.now+span
	for {
		wake, ok := h.s.NextWake()
		if !ok {
			wake = never
		}
		switch {
		case len(h.ends) > 0 && h.ends[0].at <= min(max(wake, h.now), until):
			end := h.ends[0]
			h.ends, h.now = h.ends[1:], end.at
			if h.broken[h.hosts[end.Executor]] {
				h.s.Fail(h.now, end.ID, FailError, &h.log)
			} else {
				h.s.Finish(h.now, end.ID, end.length, &h.log)
			}
		case wake <= until:
			h.now = max(h.now, wake)
			h.round()
		default:
			h.now = until
			return slices.Clone(h.log.Launches[from:])
		}
	}
}

func (h *harness) round() {
	h.s.Tick(h.now, &h.log)
	offers, all := h.s.MakeOffers(h.now)
	h.s.ResourceOffers(h.now, offers, all, &h.log)
	for ; h.handled < len(h.log.Launches); h.handled++ {
		l := h.log.Launches[h.handled]
		h.launchedAt[l.ID] = h.now
		if length := h.lengths[l.Set] * time.Duration(cmp.Or(h.slowdown[h.hosts[l.Executor]], 1)); length < forever {
			i, _ := slices.BinarySearchFunc(h.ends, h.now+length+1, func(e plannedEnd, at time.Duration) int { return cmp.Compare(e.at, at) })
			h.ends = slices.Insert(h.ends, i, plannedEnd{h.now + length, length, l})
		}
	}
}

func (h *harness) finish(id AttemptID, runTime time.Duration) []TaskDescription {
	h.s.Finish(h.now, id, runTime, &h.log)
	return h.run(0)
}

func (h *harness) fail(id AttemptID, failure Failure) []TaskDescription {
	h.s.Fail(h.now, id, failure, &h.log)
	return h.run(0)
}

func (h *harness) lose(id ExecutorID, loss Loss) []TaskDescription {
	h.s.ExecutorLost(h.now, id, loss, &h.log)
	return h.run(0)
}

func (h *harness) running(id SetID) int {
	status, _ := h.s.Status(id)
	return status.Running
}

func (h *harness) why(id SetID) []string {
	return each(h.s.Why(h.now, id), func(r Reason) string { return r.Text })
}

func (h *harness) killed() []AttemptID {
	return each(h.log.Kills, func(k Kill) AttemptID { return k.ID })
}

func (h *harness) hostsOf(launches []TaskDescription) []string {
	return slices.Sorted(slices.Values(each(launches, func(l TaskDescription) string { return h.hosts[l.Executor] })))
}

func indexes(launches []TaskDescription) []int {
	return each(launches, func(l TaskDescription) int { return l.Index })
}

func ofSet(id SetID, launches []TaskDescription) []TaskDescription {
	return slices.DeleteFunc(slices.Clone(launches), func(l TaskDescription) bool { return l.Set != id })
}

func each[T, U any](items []T, f func(T) U) []U {
	mapped := make([]U, len(items))
	for i, item := range items {
		mapped[i] = f(item)
	}
	return mapped
}

func is[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %+v, want %+v", what, got, want)
	}
}

func are[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Fatalf("%s:\n got %#v\nwant %#v", what, got, want)
	}
}
