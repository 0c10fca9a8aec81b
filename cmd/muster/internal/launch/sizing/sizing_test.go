package sizing_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/muster/muster/actors/client"
	"github.com/muster/muster/cmd/muster/internal/launch/sizing"
)

const idleTimeout = 20 * time.Second

// site is a batch system and a driver with one job of one-core tasks, a second at a time.
type site struct {
	config sizing.Config
	sizer  *sizing.Sizer
	now    time.Duration

	cores                    int
	queueWait, taskTime      time.Duration
	refusing, silent         bool
	needs                    client.TaskNeeds
	waiting, done, cancelled int
	allocations              []*allocation
	submissions              []time.Duration
	endings                  []sizing.Ending
}

type allocation struct {
	id               string
	startsAt, busyAt time.Duration
	taskEnds         []time.Duration
	finished         uint64
}

func newSite(maximum, cores int, limit time.Duration) *site {
	config := sizing.Config{Max: maximum, Shape: sizing.Shape{CPUs: int64(cores), Lifetime: limit}}
	return &site{config: config, sizer: sizing.New(config), cores: cores, queueWait: 10 * time.Second, taskTime: time.Minute}
}

// advance moves an allocation on by a second, and reports whether it has ended.
func (s *site) advance(a *allocation) (ended bool) {
	if s.now < a.startsAt || s.silent {
		a.busyAt = s.now
		return false
	}
	before := len(a.taskEnds)
	a.taskEnds = slices.DeleteFunc(a.taskEnds, func(end time.Duration) bool { return end <= s.now })
	s.done, a.finished = s.done+before-len(a.taskEnds), a.finished+uint64(before-len(a.taskEnds))
	if limit := s.config.Shape.Lifetime; limit > 0 && s.now >= a.startsAt+limit {
		s.waiting += len(a.taskEnds)
		return true
	}
	for ; s.waiting > 0 && len(a.taskEnds) < s.cores; s.waiting-- {
		a.taskEnds = append(a.taskEnds, s.now+s.taskTime)
	}
	if len(a.taskEnds) > 0 {
		a.busyAt = s.now
	}
	return s.now-a.busyAt > idleTimeout
}

func (s *site) view() (v sizing.View) {
	job := client.JobStatus{ID: 1, Waiting: uint64(s.waiting), Needs: s.needs}
	for _, a := range s.allocations {
		limit := s.config.Shape.Lifetime
		v.Allocations = append(v.Allocations, sizing.Allocation{ID: a.id, Queued: s.now < a.startsAt, Limit: limit, Left: max(0, min(limit, a.startsAt+limit-s.now))})
		if running := uint64(len(a.taskEnds)); s.now >= a.startsAt && !s.silent {
			v.Executors = append(v.Executors, client.ExecutorStatus{Label: a.id, CPUs: int32(s.cores), State: "active", Running: running, Succeeded: a.finished})
			job.Running += running
		}
	}
	v.Jobs = []client.JobStatus{job}
	return v
}

func (s *site) runFor(span time.Duration) {
	for end := s.now + span; s.now < end; s.now += time.Second {
		s.allocations = slices.DeleteFunc(s.allocations, s.advance)
		v := s.view()
		s.endings = append(s.endings, s.sizer.Observe(s.now, v)...)
		d := s.sizer.Decide(s.now, v)
		for _, id := range slices.Concat(d.Surplus, d.Stuck) {
			s.allocations = slices.DeleteFunc(s.allocations, func(a *allocation) bool { return a.id == id })
			s.sizer.Cancelled(id)
			s.cancelled++
		}
		if len(d.Stuck) > 0 {
			s.sizer.Failed(s.now)
		}
		for range d.Submit {
			if s.submissions = append(s.submissions, s.now); s.refusing {
				s.sizer.Failed(s.now)
				break
			}
			a := &allocation{id: strconv.Itoa(len(s.submissions)), startsAt: s.now + s.queueWait}
			s.allocations = append(s.allocations, a)
			s.sizer.Submitted(a.id)
		}
	}
}

func TestAllWorkGetsDoneWithinTheLimitAndNothingIsLeft(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		seconds := func(name string, least, most int) time.Duration {
			return time.Duration(rapid.IntRange(least, most).Draw(t, name)) * time.Second
		}
		s := newSite(rapid.IntRange(1, 6).Draw(t, "max"), rapid.IntRange(1, 8).Draw(t, "cores"), seconds("limit", 60, 600))
		s.queueWait, s.taskTime = seconds("queue", 1, 60), seconds("task", 1, 40)
		total := 0
		for range rapid.IntRange(1, 6).Draw(t, "bursts") {
			tasks := rapid.IntRange(0, 10).Draw(t, "tasks")
			s.waiting, total = s.waiting+tasks, total+tasks
			if rapid.Bool().Draw(t, "restart") {
				s.sizer = sizing.New(s.config)
			}
			for range seconds("gap", 1, 100) / time.Second {
				before := len(s.submissions)
				s.runFor(time.Second)
				queued := len(s.allocations) - len(s.view().Executors)
				if len(s.allocations) > s.config.Max || len(s.submissions) > before && (queued-1)*s.cores >= s.waiting {
					t.Fatalf("%d allocations, %d of them queued, for %d tasks", len(s.allocations), queued, s.waiting)
				}
			}
		}
		for s.done < total && s.now < 3*time.Hour {
			s.runFor(time.Minute)
		}
		if s.runFor(time.Minute); s.done != total || len(s.allocations) > 0 {
			t.Fatalf("%d of %d tasks are done, and %d allocations are left", s.done, total, len(s.allocations))
		}
	})
}

func TestQueuedAllocationsOutlastAShortLullButNotALongOne(t *testing.T) {
	s := newSite(10, 4, 0)
	s.queueWait = time.Hour
	for _, phase := range []struct {
		waiting, queued, cancelled int
		span                       time.Duration
	}{{9, 3, 0, time.Minute}, {0, 3, 0, sizing.SurplusPatience}, {9, 3, 0, time.Minute}, {4, 1, 2, time.Minute}, {0, 0, 3, time.Minute}} {
		s.waiting = phase.waiting
		if s.runFor(phase.span); len(s.allocations) != phase.queued || s.cancelled != phase.cancelled {
			t.Fatalf("%+v: %d are queued and %d cancelled", phase, len(s.allocations), s.cancelled)
		}
	}
}

func TestFailuresDoubleThePauseUntilAnExecutorJoins(t *testing.T) {
	s := newSite(10, 1, 0)
	s.waiting, s.refusing = 100, true
	s.runFor(700 * time.Second)
	var gaps []int
	for i := range s.submissions[1:] {
		gaps = append(gaps, int((s.submissions[i+1] - s.submissions[i]).Seconds()))
	}
	if !slices.Equal(gaps, []int{5, 10, 20, 40, 80, 160, 300}) {
		t.Errorf("the pauses were %v seconds", gaps)
	}
	s.refusing = false
	if s.runFor(220 * time.Second); len(s.allocations) != 1 {
		t.Errorf("want one allocation on trial, got %d", len(s.allocations))
	}
	if s.runFor(s.queueWait); len(s.allocations) != 10 {
		t.Errorf("want all allocations once the first has joined, got %d", len(s.allocations))
	}
}

func TestAllocationsThatNeverJoinAreCancelled(t *testing.T) {
	s := newSite(3, 1, 0)
	s.waiting, s.silent = 100, true
	if s.runFor(s.queueWait + sizing.JoinTimeout + time.Minute); s.cancelled != 3 || len(s.allocations) != 1 {
		t.Errorf("want three cancelled and one on trial, got %d and %d", s.cancelled, len(s.allocations))
	}
}

func TestOneAllocationShowsTheSizeOfTheOthers(t *testing.T) {
	s := newSite(10, 8, 0)
	s.config.Shape.CPUs = sizing.Unknown
	s.sizer, s.waiting = sizing.New(s.config), 24
	if s.runFor(30 * time.Second); !slices.Equal(s.submissions, []time.Duration{0, s.queueWait, s.queueWait}) {
		t.Errorf("allocations were submitted at %v", s.submissions)
	}
}

func TestAnAllocationTooShortForItsTasksIsReported(t *testing.T) {
	s := newSite(1, 1, time.Minute)
	s.waiting, s.taskTime = 1, time.Hour
	if s.runFor(80 * time.Second); !slices.Equal(s.endings, []sizing.Ending{{ID: "1", Joined: true, Fruitless: true}}) {
		t.Errorf("got %+v", s.endings)
	}
}

func TestDemandFollowsWhatTasksNeed(t *testing.T) {
	type needs = client.TaskNeeds
	idle := []client.ExecutorStatus{{Label: "1", CPUs: 8, State: "active"}}
	for name, c := range map[string]struct {
		job       client.JobStatus
		executors []client.ExecutorStatus
		submit    int
		unfit     string
	}{
		"cores":                    {job: client.JobStatus{Waiting: 5, Needs: needs{CPUs: 3}}, submit: 3},
		"memory":                   {job: client.JobStatus{Waiting: 4, Needs: needs{Memory: 5 << 30}}, submit: 4},
		"parts of a GPU":           {job: client.JobStatus{Waiting: 9, Needs: needs{GPUs: 0.5}}, submit: 3},
		"the limit":                {job: client.JobStatus{Waiting: 1 << 40}, submit: 5},
		"the job's own limit":      {job: client.JobStatus{Waiting: 99, Running: 4, Needs: needs{MaxRunning: 12}}, submit: 1},
		"blocked":                  {job: client.JobStatus{Waiting: 99, Blocked: true}},
		"held by a delay":          {job: client.JobStatus{Waiting: 99}, executors: idle},
		"a few cores kept free":    {job: client.JobStatus{Waiting: 16, Running: 400}, executors: idle, submit: 1},
		"a gang beside idle cores": {job: client.JobStatus{Waiting: 20, Needs: needs{Gang: true}}, executors: idle, submit: 2},
		"idle, but ending":         {job: client.JobStatus{Waiting: 1, Needs: needs{EstimateSeconds: 600}}, executors: idle, submit: 1},
		"too many cores":           {job: client.JobStatus{Waiting: 1, Needs: needs{CPUs: 9}}, unfit: "cpus=9"},
		"too long":                 {job: client.JobStatus{Waiting: 1, Needs: needs{EstimateSeconds: 3599}}, unfit: "estimated"},
		"too large a gang":         {job: client.JobStatus{Waiting: 41, Needs: needs{Gang: true}}, unfit: "together"},
		"a function":               {job: client.JobStatus{Waiting: 1, Needs: needs{Function: "f"}}, unfit: "Go functions"},
		"named hosts":              {job: client.JobStatus{Waiting: 1, Needs: needs{RequireHosts: true}}, unfit: "by name"},
	} {
		sizer := sizing.New(sizing.Config{Max: 5, Shape: sizing.Shape{CPUs: 8, Memory: 8 << 30, GPUs: 2, Lifetime: time.Hour}})
		view := sizing.View{Jobs: []client.JobStatus{c.job}, Executors: c.executors}
		if c.executors != nil {
			view.Allocations = []sizing.Allocation{{ID: "1", Limit: time.Hour, Left: 5 * time.Minute}}
		}
		sizer.Observe(0, view)
		if d := sizer.Decide(0, view); d.Submit != c.submit || !strings.Contains(d.Unfit[0], c.unfit) || (c.unfit == "") != (len(d.Unfit) == 0) {
			t.Errorf("%s: got %+v", name, d)
		}
	}
}

func TestTheTimeToJoinCountsFromWhenTheNodesHaveBooted(t *testing.T) {
	sizer := sizing.New(sizing.Config{Max: 1})
	const booted = time.Hour
	for _, now := range []time.Duration{0, booted / 2, booted, booted + sizing.JoinTimeout, booted + sizing.JoinTimeout + time.Second} {
		view := sizing.View{Allocations: []sizing.Allocation{{ID: "7", Held: now < booted}}}
		sizer.Observe(now, view)
		if d := sizer.Decide(now, view); len(d.Surplus) > 0 || len(d.Stuck) > 0 != (now > booted+sizing.JoinTimeout) {
			t.Errorf("at %v: %+v", now, d)
		}
	}
}
