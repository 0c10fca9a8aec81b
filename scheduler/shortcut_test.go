package scheduler

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"
)

func TestShortcutChangesNoDecision(t *testing.T) {
	t.Parallel()
	for seed := range *seeds / 10 {
		var launches [2][]TaskDescription
		for i, shortcut := range [...]bool{true, false} {
			m := newModel(t, seed, seed%3 == 0, map[string]int{})
			m.s.policy.shortcut = shortcut
			m.run()
			launches[i] = m.launches
		}
		if len(launches[0]) == 0 || !reflect.DeepEqual(launches[0], launches[1]) {
			t.Fatalf("seed %d: the launches differ, or there are none", seed)
		}
	}
}

// Here one set mostly has uneven executors to itself, which is when most of the shortcuts apply.
func TestShortcutFillsAClusterInTheSameOrder(t *testing.T) {
	t.Parallel()
	run := func(seed uint64, shortcut bool) (out Decisions) {
		random, cfg := rand.New(rand.NewPCG(seed, 0)), DefaultConfig()
		cfg.RoundBudget = 5 << random.IntN(7)
		s, length := New(cfg), time.Millisecond<<(10*random.IntN(2))
		s.policy.shortcut = shortcut
		for id := range ExecutorID(20) {
			name, capacity := fmt.Sprint("e", id), Capacity{Cores: 1 + random.IntN(8)}
			if _, err := s.AddExecutor(0, Executor{ID: id, Name: name, Host: name, Capacity: capacity, MaxQueue: 4 * random.IntN(2)}, &out); err != nil {
				t.Fatal(err)
			}
		}
		if err := s.SubmitTasks(0, TaskSet{Tasks: 1500, MaxAttempts: 3, Request: Request{CPUs: 1 + random.IntN(3)}}, &out); err != nil {
			t.Fatal(err)
		}
		for now := time.Duration(0); now < 30*time.Second; now += 100 * time.Millisecond {
			s.Tick(now, &out)
			offers, all := s.MakeOffers(now)
			s.ResourceOffers(now, offers, all, &out)
			for range 1 + random.IntN(2)*random.IntN(40) {
				if id := AttemptID(len(out.Launches) - random.IntN(100)); random.IntN(50) == 0 {
					s.Fail(now, id, FailError, &out)
				} else {
					s.Finish(now, id, length, &out)
				}
			}
		}
		return out
	}
	for seed := range *seeds {
		if with := run(seed, true); len(with.Launches) < 50 || !reflect.DeepEqual(with, run(seed, false)) {
			t.Fatalf("seed %d: the decisions differ, or %d launches are too few", seed, len(with.Launches))
		}
	}
}
