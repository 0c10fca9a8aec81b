package scheduler

import (
	"slices"
	"testing"
)

func TestSicknessAndBarsKeepTasksOffAnExecutor(t *testing.T) {
	for name, c := range map[string]struct {
		avoid, relent func(*TaskScheduler)
		// whileAvoided is how many tasks launch on executor 1 meanwhile, of three that it has room for.
		whileAvoided int
	}{
		"sick": {func(s *TaskScheduler) { s.SetSick(1, true) }, func(s *TaskScheduler) { s.SetSick(1, false) }, 0},
		"sick, and then the only one": {
			func(s *TaskScheduler) { s.SetSick(1, true) }, func(s *TaskScheduler) { s.SetDraining(0, true) }, 0,
		},
		"set":  {func(s *TaskScheduler) { s.BarSet(0, 1, []ExecutorID{1}) }, func(s *TaskScheduler) { s.BarSet(0, 1, nil) }, 0},
		"task": {func(s *TaskScheduler) { s.BarTask(1, 3, []ExecutorID{0, 1}) }, func(s *TaskScheduler) { s.BarTask(1, 3, nil) }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			s := New(DefaultConfig())
			var out Decisions
			for id, host := range []string{"small", "large"} {
				if _, err := s.AddExecutor(0, Executor{ID: ExecutorID(id), Name: host, Host: host, Capacity: Capacity{Cores: 1 + 2*id}}, &out); err != nil {
					t.Fatal(err)
				}
			}
			if err := s.SubmitTasks(0, TaskSet{ID: 1, Tasks: 4}, &out); err != nil {
				t.Fatal(err)
			}
			launchedOnLarge := func() (count int) {
				offers, all := s.MakeOffers(0)
				s.ResourceOffers(0, offers, all, &out)
				for _, launch := range out.Launches {
					count += int(launch.Executor)
				}
				return count
			}
			c.avoid(s)
			if got := launchedOnLarge(); got != c.whileAvoided {
				t.Errorf("%d tasks were launched on the executor to avoid", got)
			}
			if why := s.Why(0, 1); !slices.ContainsFunc(why, func(r Reason) bool { return r.Rule == RuleHostFault }) {
				t.Errorf("the reasons are %v", why)
			}
			c.relent(s)
			if got := launchedOnLarge(); got != 3 {
				t.Errorf("afterwards it has %d tasks", got)
			}
		})
	}
}
