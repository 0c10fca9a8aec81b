package control_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/messages"
)

// runAll ends every attempt that an executor has or gets, until it has none.
func (s *story) runAll(name string, outcome messages.Outcome) {
	for e := s.executors[name]; len(e.held) > 0; s.settle() {
		for len(e.held) > 0 {
			e.end(s, 0, outcome)
		}
	}
}

// Each crowd has several times the window in tasks that cannot start. The story checks the bound after each event.
func TestWaitingJobsNeitherPassTheWindowNorKeepAnotherOut(t *testing.T) {
	for name, crowd := range map[string]struct {
		jobs   int
		submit string
		// then is a command for each job, by its id.
		then string
	}{
		"many small tasks":         {jobs: 100, submit: "tasks=500 cpus=9"},
		"tasks that grow":          {jobs: 20, submit: "tasks=5 cpus=9 more", then: "input %d tasks=50 size=2000"},
		"more jobs than fit":       {jobs: 200, submit: "tasks=1 cpus=9 size=1500"},
		"gangs that fit nowhere":   {jobs: 60, submit: "tasks=9 gang size=500"},
		"paused":                   {jobs: 200, submit: "tasks=0 more", then: "pause %[1]d\ninput %[1]d tasks=2 size=1500"},
		"for an absent host":       {jobs: 100, submit: "tasks=50 size=100 require=absent"},
		"sitting out retry delays": {jobs: 8, submit: "tasks=500 size=100 attempts=2 retry-hours=1"},
		"gangs for an absent host": {jobs: 60, submit: "tasks=4 gang size=500 require=absent"},
	} {
		t.Run(name, func(t *testing.T) {
			s := &story{t: t}
			s.do("driver window=100000")
			s.do("join a cpus=8")
			for id := 1; id <= crowd.jobs; id++ {
				s.do("submit " + crowd.submit)
				if crowd.then != "" {
					for line := range strings.Lines(fmt.Sprintf(crowd.then, id)) {
						s.do(line)
					}
				}
				s.runAll("a", messages.Outcome{Cause: messages.Exited, ExitCode: 1})
			}
			s.do("submit tasks=300 size=100")
			s.do("submit tasks=2 gang")
			for range 30 {
				s.runAll("a", messages.Outcome{Cause: messages.Succeeded})
				s.wait(time.Second)
			}
			for id, tasks := range map[int]uint64{crowd.jobs + 1: 300, crowd.jobs + 2: 2} {
				if succeeded := s.store.Job(uint64(id)).Summary().Succeeded; succeeded != tasks {
					t.Errorf("%d of %d runnable tasks have run: %v", succeeded, tasks, s.control.Why(control.JobID(id)))
				}
			}
		})
	}
}

func TestTasksThatWerePutBackRunOnceAndFreeTheWindow(t *testing.T) {
	const jobs, tasks = 100, 5
	s := &story{t: t}
	s.do("driver window=100000")
	for range jobs {
		s.do(fmt.Sprint("submit size=1500 tasks=", tasks))
	}
	s.do("wait 10s")
	s.do("join a cpus=8")
	for range 30 {
		s.runAll("a", messages.Outcome{Cause: messages.Succeeded})
		s.wait(time.Second)
	}
	s.do("sync")
	if unfinished := len(s.store.Unfinished()); unfinished != 0 {
		t.Errorf("%d jobs have not ended", unfinished)
	}
	if results := strings.Count(s.transcript.String(), "record result"); results != jobs*tasks {
		t.Errorf("%d results were recorded for %d tasks", results, jobs*tasks)
	}
	if bytes, entries := s.control.WindowBytes(), s.control.JobsInMemory(); bytes != 0 || entries != 0 {
		t.Errorf("the control still holds %d bytes of tasks and %d entries for jobs", bytes, entries)
	}
}

func TestGangsThatCannotStartMakeWayAndRunLater(t *testing.T) {
	const gangs = 60
	for name, gang := range map[string]struct{ submit, stop, free string }{
		"paused":         {stop: "pause %d", free: "resume %d"},
		"too wide":       {stop: "update %d cpus=9", free: "update %d cpus=1"},
		"without a host": {submit: "require=b"},
	} {
		t.Run(name, func(t *testing.T) {
			s := &story{t: t}
			each := func(command string) {
				for id := 2; command != "" && id < 2+gangs; id++ {
					s.do(fmt.Sprintf(command, id))
				}
			}
			runAndCount := func() (unfinished int) {
				for range 30 {
					for _, name := range slices.Sorted(maps.Keys(s.executors)) {
						s.runAll(name, messages.Outcome{Cause: messages.Succeeded})
					}
					s.wait(time.Second)
				}
				return len(s.store.Unfinished())
			}
			s.do("driver window=100000")
			s.do("join a cpus=4")
			s.do("submit tasks=4") // so that the gangs are loaded and wait
			for range gangs {
				s.do("submit tasks=4 gang size=500 " + gang.submit)
			}
			each(gang.stop)
			s.do("submit tasks=4 gang size=500")
			if unfinished := runAndCount(); unfinished != gangs {
				t.Fatalf("%d jobs have not ended, want %d: %v", unfinished, gangs, s.control.Why(2+gangs))
			}
			if each(gang.free); gang.free == "" {
				s.do("join b cpus=4")
			}
			if unfinished := runAndCount(); unfinished != 0 {
				t.Fatalf("%d gangs have not run", unfinished)
			}
		})
	}
}
