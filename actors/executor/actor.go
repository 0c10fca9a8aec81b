package executor

import (
	"strconv"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/muster/muster/actors/internal/session"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
)

// The ExecutorActor's messages to itself.
type (
	beat struct{}
	// reportsReady says that the slots have something to report.
	reportsReady struct{}
	drain        struct{}
)

// diagnoseBeats is how many unanswered registrations it takes to ask the driver what is wrong.
const diagnoseBeats = 20

// ExecutorActor runs the attempts that a driver launches, and keeps their results until the driver
// has them on disk.
type ExecutorActor struct {
	executor *Executor
	session  *session.Executor
	timer    *time.Timer

	sessionID  uint64
	unanswered int
	busyAt     time.Time
	stranded   strandedWatch
}

// Receive handles one message.
func (a *ExecutorActor) Receive(ctx actor.Context) {
	switch m := ctx.Message().(type) {
	case reportsReady:
		a.session.Report()
		a.markBusy()
	case messages.Message:
		a.session.Handle(m)
	case beat:
		a.beat()
	case lifetimeChanged:
		a.session.Register()
		a.sessionID = 0 // the driver is not lost, so there is nothing to warn of
		a.timer.Reset(a.session.Interval())
	case node.Dropped:
		if a.sessionID != 0 {
			a.session.Register()
		}
	case signalled:
		a.session.Signalled(string(m))
	case drain:
		a.session.Drain()
	case *actor.Started:
		a.busyAt = time.Now()
		a.session.Register()
		a.timer = time.AfterFunc(a.session.Interval(), func() { a.executor.post(beat{}) })
	case *actor.Stopping:
		a.timer.Stop()
		return
	}
	if a.session.Session() != a.sessionID {
		a.sessionChanged()
	}
	if done, err := a.session.Done(); done {
		a.executor.finish(err)
	}
}

func (a *ExecutorActor) markBusy() {
	if a.executor.config.IdleTimeout > 0 {
		a.busyAt = time.Now()
	}
}

func (a *ExecutorActor) beat() {
	e := a.executor
	if done, _ := a.session.Done(); done {
		return // until its program closes it, it must not register again
	}
	if !e.slots.Idle() {
		a.markBusy()
	} else if limit := e.config.IdleTimeout; limit > 0 && time.Since(a.busyAt) >= limit {
		e.config.Log.Info().Msg("leaving: idle for too long")
		a.session.Drain()
	}
	if a.sessionID == 0 {
		if a.unanswered++; a.unanswered%diagnoseBeats == 0 {
			go e.diagnose()
		}
		go e.node.FollowLeader()
	}
	if a.stranded.overdue(e, a.sessionID != 0, a.session.Draining()) {
		e.config.Log.Warn().Msg("leaving without the driver, which is still away; tasks whose results it lacks will run again")
		e.finish(nil)
	}
	a.timer.Reset(a.session.Beat())
}

func (a *ExecutorActor) sessionChanged() {
	e := a.executor
	a.sessionID, a.unanswered = a.session.Session(), 0
	a.timer.Reset(a.session.Interval())
	if done, _ := a.session.Done(); a.sessionID == 0 && !done {
		e.config.Log.Warn().Msg("lost the driver; tasks go on while this executor tries to rejoin")
	} else if a.sessionID != 0 {
		e.config.Log.Info().Str("executor", e.ID()).Msg("registered with the driver")
		e.node.Admit(node.Member{ID: "driver/" + strconv.FormatUint(a.sessionID, 16)}, nil)
		e.joined()
	}
}
