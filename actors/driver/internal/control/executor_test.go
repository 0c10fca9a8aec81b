package control_test

import (
	"slices"
	"time"

	"github.com/muster/muster/actors/internal/session"
	"github.com/muster/muster/messages"
)

// executor holds the attempts that it is sent. They end only when a story says so, also if they are killed.
type executor struct {
	spec     messages.ExecutorSpec
	requests uint64
	session  session.Session
	needs    map[uint64]*messages.AttemptNeeds
	// held has the live attempts, and those that ended while it had no session.
	held []messages.TaskStatus
}

// clock is far from the driver's, as that of another machine is.
func (e *executor) clock(s *story) time.Duration { return s.now + 1000*time.Hour }

func (e *executor) register(s *story) {
	e.requests++
	s.post(&messages.RegisterExecutor{Protocol: messages.ProtocolVersion, Request: e.requests, Executor: e.spec})
}

func (e *executor) receive(s *story, message messages.Message) {
	switch m := message.(type) {
	case *messages.RegisteredExecutor:
		e.session = session.Session{ID: m.Session}
		s.post(&messages.StatusUpdate{Link: e.session.Next(), Tasks: slices.Clone(e.held), Reconciled: true, Clock: e.clock(s)})
		e.held = slices.DeleteFunc(e.held, func(a messages.TaskStatus) bool { return a.State == messages.TaskEnded })
	case *messages.LaunchTask:
		for _, job := range m.Jobs {
			e.needs[job.Run] = job.Needs
		}
		for _, launch := range m.Tasks {
			status := messages.TaskStatus{Ref: launch.Ref, State: messages.TaskRunning, Started: e.clock(s), Needs: e.needs[launch.Ref.Run]}
			if launch.Placement != nil {
				status.GPUs = launch.Placement.GPUs
			}
			e.held = append(e.held, status)
		}
	}
}

// end ends the attempt at a place in held.
func (e *executor) end(s *story, at int, outcome messages.Outcome) {
	status := &e.held[at]
	status.State, status.Outcome = messages.TaskEnded, outcome
	status.Outcome.Duration = e.clock(s) - status.Started
	if e.session.ID != 0 {
		s.post(&messages.StatusUpdate{Link: e.session.Next(), Tasks: []messages.TaskStatus{*status}, Clock: e.clock(s)})
		e.held = slices.Delete(e.held, at, at+1)
	}
}
