package scheduler

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

// earmarking returns two one-core executors that run tasks 0 and 1, with tasks 2 and 3 earmarked in that order.
func earmarking(t *testing.T, set TaskSet) (*harness, []TaskDescription) {
	h := newHarness(t)
	h.join(Executor{Capacity: Capacity{Cores: 1}})
	h.join(Executor{Capacity: Capacity{Cores: 1}})
	set.ID, set.Tasks = 1, 100
	running := h.submit(set, forever)
	for i, launch := range running {
		are(t, "earmarked", h.s.Earmark(1, launch.Executor), 2+i)
		are(t, "earmarked again", h.s.Earmark(1, launch.Executor))
	}
	return h, running
}

func TestAnExecutorGetsTheTaskThatWasEarmarkedForIt(t *testing.T) {
	h, running := earmarking(t, TaskSet{})
	next := h.finish(running[1].ID, time.Second)
	are(t, "after task 1", indexes(next), 3)
	are(t, "with no earmark left, one that is nobody's", indexes(h.finish(next[0].ID, time.Second)), 4)
	are(t, "after task 0", indexes(h.finish(running[0].ID, time.Second)), 2)
}

func TestAnEarmarkedTaskIsNotOvertakenForLong(t *testing.T) {
	h, running := earmarking(t, TaskSet{})
	overtakers := 0
	for next := h.finish(running[1].ID, time.Second); next[0].Index != 2; next = h.finish(next[0].ID, time.Second) {
		overtakers++
	}
	is(t, "tasks that started before it", overtakers, 2*overtakersPerCore)
}

func TestARetryGoesBeforeAnEarmarkedTask(t *testing.T) {
	h, running := earmarking(t, TaskSet{})
	are(t, "after task 1 was killed", indexes(h.fail(running[1].ID, FailKilled)), 1)
}

func TestACappedSetKeepsItsOrderAcrossExecutors(t *testing.T) {
	h := newHarness(t)
	h.join(Executor{Capacity: Capacity{Cores: 2}})
	running := h.submit(TaskSet{ID: 1, Tasks: 10, MaxRunning: 1}, forever)
	are(t, "earmarked on the only executor", h.s.Earmark(1, 0), 1)
	h.join(Executor{Capacity: Capacity{Cores: 8}})
	for index := 1; index < 10; index++ {
		running = h.finish(running[0].ID, time.Second)
		are(t, "launched", indexes(running), index)
		are(t, "earmarked", h.s.Earmark(1, running[0].Executor))
	}
}

func TestEarmarksLeaveNoCoreIdleAndRunEachTaskOnce(t *testing.T) {
	const tasks, executors, cores = 300, 3, 2
	for seed := range uint64(20) {
		h, random := newHarness(t), rand.New(rand.NewPCG(seed, 0))
		for range executors {
			h.join(Executor{Capacity: Capacity{Cores: cores}})
		}
		marked, hits := map[int]ExecutorID{}, 0
		var running []TaskDescription
		var succeeded []int
		for launched := h.submit(TaskSet{ID: 1, Tasks: tasks}, forever); len(succeeded) < tasks; {
			for _, launch := range launched {
				if on, ok := marked[launch.Index]; ok && on == launch.Executor {
					hits++
				}
				delete(marked, launch.Index)
				for _, index := range h.s.Earmark(1, launch.Executor) {
					marked[index] = launch.Executor
				}
			}
			running = append(running, launched...)
			is(t, "running", len(running), min(executors*cores, tasks-len(succeeded)))
			i := random.IntN(len(running))
			ended := running[i]
			if running = slices.Delete(running, i, i+1); random.IntN(20) == 0 {
				launched = h.fail(ended.ID, FailKilled)
			} else {
				launched, succeeded = h.finish(ended.ID, time.Second), append(succeeded, ended.Index)
			}
		}
		slices.Sort(succeeded)
		if is(t, "different tasks", len(slices.Compact(succeeded)), tasks); hits < tasks*9/10 {
			t.Errorf("seed %d: only %d of %d tasks ran where they were earmarked", seed, hits, tasks)
		}
	}
}
