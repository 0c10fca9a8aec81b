package control_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/internal/session"
	"github.com/muster/muster/messages"
)

// joinAs adds an executor whose id is its host's name, a dash and something more, as a real one's is.
func (s *timedStory) joinAs(id string) {
	host, _, _ := strings.Cut(id, "-")
	s.executors[id] = &executor{spec: messages.ExecutorSpec{ID: id, Address: id, Host: host, CPUs: 1}, needs: map[uint64]*messages.AttemptNeeds{}}
	s.do("join " + id)
}

// outlast gives up all executors but those that are named.
func (s *timedStory) outlast(alive ...string) {
	for range session.SilentBeats + 1 {
		for _, id := range alive {
			s.do("heartbeat " + id)
		}
		s.wait(time.Second)
		s.post(beat{})
		s.settle()
	}
}

func (s *timedStory) expectLost(want string) {
	s.t.Helper()
	var lost []string
	for _, e := range s.control.Lost() {
		lost = append(lost, fmt.Sprint(e.ID, " on ", e.Host, " at ", e.Lost.Sub(began)))
	}
	if got := strings.Join(lost, ", "); got != want {
		s.t.Fatalf("lost: %q, want %q", got, want)
	}
}

func TestALostAttemptEndsWhenItsConnectionBroke(t *testing.T) {
	s := newTimedStory(t, nil)
	s.joinAs("a-1")
	s.do("submit tasks=2")
	s.do("wait 400ms")
	s.control.SetTime(s.now, began.Add(s.now))
	s.control.Dropped("a-1")
	if why := s.control.Why(1); why[0].Text != "1 executor is unreachable" {
		t.Errorf("%+v", why)
	}
	s.outlast()
	attempts, _, err := s.store.Job(1).Attempts(0)
	if check(t, err); len(attempts) != 1 || attempts[0].Outcome.Duration != 400*time.Millisecond {
		t.Errorf("%+v", attempts)
	}
	if why := s.control.Why(1); !strings.HasPrefix(why[0].Text, "no executor is left: the driver has lost one, on host a;") {
		t.Errorf("%+v", why)
	}
}

func TestANewJobIsNotToldToStartExecutorsThatAreOnTheirWayBack(t *testing.T) {
	s := newTimedStory(t, nil)
	s.joinAs("a-1")
	s.do("restart")
	s.do("submit tasks=2")
	if why, misfit := s.control.Why(1), s.control.Misfit(1); why[0].Rule != "restart" || misfit != why[0].Text {
		t.Errorf("its submitter is told %q, and the reasons are %+v", misfit, why)
	}
	s.outlast()
	if why, misfit := s.control.Why(1), s.control.Misfit(1); !strings.Contains(why[0].Text, "start one") || !strings.Contains(misfit, "start one") {
		t.Errorf("once they are given up, its submitter is told %q, and the reasons are %+v", misfit, why)
	}
}

func TestALostExecutorIsListedUntilANewOneStartsOnItsHost(t *testing.T) {
	s := newTimedStory(t, nil)
	for _, id := range []string{"a-1", "a-2", "a-3", "b-1"} {
		s.joinAs(id)
	}
	s.do("wait 1s")
	for _, id := range []string{"a-1", "a-2", "b-1"} {
		s.do("heartbeat " + id)
	}
	s.joinAs("b-2") // before b-1 is given up
	s.outlast("a-3", "b-2")
	s.expectLost("a-1 on a at 1s, a-2 on a at 1s")
	s.joinAs("a-4")
	s.expectLost("a-2 on a at 1s")

	s.do("restart")
	s.do("join a-3")
	s.post(control.ExecutorGone{ID: "a-4"})
	s.settle()
	s.expectLost("a-4 on a at 0s")
}
