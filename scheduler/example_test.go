package scheduler_test

import (
	"fmt"
	"log"
	"time"

	"github.com/muster/muster/scheduler"
)

func Example() {
	s := scheduler.New(scheduler.DefaultConfig())
	var out scheduler.Decisions
	round := func(now time.Duration) {
		out.Reset()
		s.Tick(now, &out)
		offers, all := s.MakeOffers(now)
		s.ResourceOffers(now, offers, all, &out)
		for _, l := range out.Launches {
			fmt.Println("launch task", l.Index)
		}
	}

	if _, err := s.AddExecutor(0, scheduler.Executor{Name: "e0", Host: "h0", Capacity: scheduler.Capacity{Cores: 2}}, &out); err != nil {
		log.Fatal(err)
	}
	if err := s.SubmitTasks(0, scheduler.TaskSet{ID: 1, Tasks: 3}, &out); err != nil {
		log.Fatal(err)
	}
	round(0)
	fmt.Println(s.Why(0, 1)[0].Text)
	s.Finish(time.Second, out.Launches[0].ID, time.Second, &out)
	round(time.Second)
	// Output:
	// launch task 0
	// launch task 1
	// 1 task wants 1 cpu; 1 executor is too busy; more executors would help
	// launch task 2
}
