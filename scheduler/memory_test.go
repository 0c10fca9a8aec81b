package scheduler

import (
	"fmt"
	"runtime"
	"testing"
	"time"
)

func TestWaitingTaskTakesFewBytes(t *testing.T) {
	for preferred, limit := range map[int]float64{0: 24, 3: 64} {
		if got := bytesPerWaitingTask(t, 200_000, preferred, 40); got > limit {
			t.Errorf("a task with %d preferences takes %.1f bytes, over %v", preferred, got, limit)
		}
	}
}

func TestDecisionDoesNotAllocate(t *testing.T) {
	for _, c := range []benchCase{{tasks: 50_000, sets: 1}, {tasks: 50_000, sets: 1, preferred: 3}, {tasks: 50_000, sets: 100}} {
		st := c.start(t)
		is(t, fmt.Sprintf("allocations of %+v", c), testing.AllocsPerRun(5000, func() { st.decide(t) }), 0)
	}
}

// staysLevel fails if the heap grows between the first tenth of the steps and their end.
func staysLevel(t *testing.T, s *TaskScheduler, steps int, step func(i int)) {
	t.Helper()
	var early int
	for i := range steps {
		if step(i); i == steps/10 {
			early = liveHeap()
		}
	}
	if grown := liveHeap() - early; grown > 100<<10 {
		t.Errorf("the heap grew by %d bytes", grown)
	}
	runtime.KeepAlive(s)
}

// finishAll ends every attempt that can launch, but for those of task 0. Some fail first.
func finishAll(s *TaskScheduler, now time.Duration, spared SetID) {
	var out, ends Decisions
	for {
		out.Reset()
		s.Tick(now, &out)
		offers, all := s.MakeOffers(now)
		if s.ResourceOffers(now, offers, all, &out); len(out.Launches) == 0 {
			return
		}
		ends.Reset()
		for _, l := range out.Launches {
			switch {
			case l.Set == spared && l.Index == 0:
			case l.Index%10 == 1 && l.Attempt == 0:
				s.Fail(now, l.ID, FailError, &ends)
			default:
				s.Finish(now, l.ID, time.Second, &ends)
			}
		}
	}
}

func TestMemoryOfAStreamFollowsItsWindow(t *testing.T) {
	const chunk, chunks = 1000, 300
	s := benchCluster(t, benchHosts(4), 2)
	set := TaskSet{Open: true, MaxAttempts: 2, Speculate: true, LocalityWait: NoLocalityWait}
	is(t, "error", s.SubmitTasks(0, set, &Decisions{}), nil)
	staysLevel(t, s, chunks, func(i int) {
		var prefer [][]Location
		if i%2 == 0 {
			prefer = preferring(chunk, "h1", "absent", fmt.Sprint("once", i))
		}
		now := time.Duration(i) * time.Second
		is(t, "error", s.AddTasks(now, 0, chunk, prefer), nil)
		finishAll(s, now, 0)
	})
	status, _ := s.Status(0)
	is(t, "succeeded, beside one that never ends", status.Succeeded, chunk*chunks-1)
}

func TestNothingIsLeftOfSetsPoolsAndExecutors(t *testing.T) {
	s := benchCluster(t, benchHosts(1), 0)
	staysLevel(t, s, 5000, func(i int) {
		var out Decisions
		now, name := time.Duration(i)*time.Second, fmt.Sprint("n", i)
		_, err := s.AddExecutor(now, Executor{ID: 1, Name: name, Host: name, Rack: name, Capacity: Capacity{Cores: 2, Memory: 1 << 20}}, &out)
		is(t, "error", err, nil)
		set := TaskSet{ID: SetID(i), Pool: name, Tasks: 5, Prefer: preferring(5, name), MaxAttempts: 2, RetryDelay: time.Hour, Request: Request{Memory: int64(i + 1)}}
		is(t, "error", s.SubmitTasks(now, set, &out), nil)
		finishAll(s, now, set.ID)
		s.ExecutorLost(now, 1, LossCrashed, &out)
		s.Cancel(now, set.ID, &out)
		are(t, "removed", out.Removed, set.ID)
	})
}
