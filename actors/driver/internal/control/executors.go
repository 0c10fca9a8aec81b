package control

import (
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/internal/session"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// RegisterExecutor admits an executor, or gives a member a new session.
func (c *Control) RegisterExecutor(m *messages.RegisterExecutor) {
	if err := fleet.Check(m); err != nil {
		c.refuse(m.Executor.Address, m.Request, err)
		return
	}
	e := c.fleet.ByID(m.Executor.ID)
	if e == nil {
		e = c.join(m)
	} else if m.Request < e.Request {
		return
	}
	// A repeat is no sign of life: an executor that cannot hear the answers would keep its tasks for ever.
	fresh := m.Request > e.Request
	if fresh || e.Phase == fleet.Admitting {
		c.heard(e)
	}
	if fresh {
		c.noteLifetime(e, m.Lifetime)
	}
	e.Request, e.Draining = m.Request, e.Draining || m.Draining
	switch {
	case e.Phase == fleet.Admitting:
	case fresh:
		c.openSession(e)
	default:
		c.confirmSession(e)
	}
}

// noteLifetime takes the time that an executor has left, which changes with the time limit of a Slurm allocation.
func (c *Control) noteLifetime(e *fleet.Executor, left time.Duration) {
	if e.EndsAt = 0; left > 0 {
		e.EndsAt = c.now + left
	}
	if e.Phase != fleet.Admitting {
		c.scheduler.SetEndsAt(e.Handle, e.EndsAt)
	}
}

func (c *Control) refuse(address string, request uint64, cause error) {
	c.config.Log.Warn().Str("address", address).Msgf("refused an executor: %v", cause)
	c.send(address, &messages.RegisterExecutorFailed{Request: request, Reason: cause.Error()})
}

// join starts the admission of an executor that is not a member.
func (c *Control) join(m *messages.RegisterExecutor) *fleet.Executor {
	if previous := c.fleet.ByAddress(m.Executor.Address); previous != nil {
		c.lose(previous, scheduler.LossCrashed, "another executor has taken its address")
	}
	e := c.fleet.Add(m.Executor)
	e.JoinedAt = c.now
	c.noteLifetime(e, m.Lifetime)
	for _, blob := range m.Cached {
		c.fleet.NoteCached(e, blob)
	}
	c.ready.Members = append(c.ready.Members, MemberChange{Join: true, Executor: e.Spec.ID, Member: e.Member, Address: e.Spec.Address})
	return e
}

// Admitted lets the scheduler know an executor, only now that the roster and the member list hold it.
func (c *Control) Admitted(member string) {
	e := c.fleet.ByMember(member)
	if e == nil || e.Phase != fleet.Admitting {
		return
	}
	if _, err := c.scheduler.AddExecutor(c.now, e.ForCore(), &c.decisions); err != nil {
		c.refuse(e.Spec.Address, e.Request, err)
		return // it is evicted once it has fallen silent
	}
	c.config.Log.Info().Str("executor", e.Spec.ID).Str("host", e.Spec.Host).Int32("cpus", e.Spec.CPUs).Msg("executor joined")
	c.openSession(e)
	c.executorJoined(e.Spec.Host)
	c.forgetReplaced(e)
}

func (c *Control) openSession(e *fleet.Executor) {
	c.outbox.discard(e)
	c.fleet.OpenSession(e)
	c.refreshOffer(e)
	c.confirmSession(e)
	if e.Draining {
		c.send(e.Spec.Address, &messages.DrainExecutor{Link: e.Session.Next()})
	}
}

func (c *Control) confirmSession(e *fleet.Executor) {
	c.send(e.Spec.Address, &messages.RegisteredExecutor{
		Request: e.Request, Session: e.Session.ID, HeartbeatInterval: c.config.Heartbeat, OutputLimit: c.config.MaxTaskOutput,
		EchoesClock: !c.config.Local,
	})
}

func (c *Control) refreshOffer(e *fleet.Executor) {
	c.scheduler.SetDraining(e.Handle, !e.Offered())
	c.reviveOffers()
}

func (c *Control) heard(e *fleet.Executor) {
	suspect := e.Suspect
	e.SeenAt = c.now
	if e.Heard(); suspect {
		c.refreshOffer(e)
	}
}

// Heartbeat keeps a session open, unless it shows that a message was lost.
func (c *Control) Heartbeat(m *messages.Heartbeat) {
	e := c.fleet.BySession(m.Link.Session)
	if e != nil {
		c.heard(e)
	}
	if e == nil || e.Session.Compare(m.Link) == session.Gap {
		c.send(m.Address, &messages.SessionClosed{Session: m.Link.Session})
		return
	}
	c.setSick(e, m.Fault)
	c.noteRoundTrip(e, m.RoundTrip)
	c.answerHeartbeat(e, m.Clock)
}

// acknowledge tells an executor what it may forget.
func (c *Control) acknowledge(e *fleet.Executor) { c.answerHeartbeat(e, 0) }

// answerHeartbeat is acknowledge with the clock of the heartbeat, if there was one.
func (c *Control) answerHeartbeat(e *fleet.Executor, clock time.Duration) {
	for _, run := range e.Ended {
		c.send(e.Spec.Address, &messages.UpdateJob{Link: e.Session.Next(), Run: run, Ended: true})
	}
	if e.Ended, e.Unanswered = nil, 0; e.HeldMuchAt <= e.Covered {
		e.Held, e.HeldMuchAt = 0, 0
	}
	ack := &messages.HeartbeatAck{Link: e.Session.Last(), Synced: e.Synced, Echo: clock}
	if e.Covered > e.Synced && len(e.UnwrittenRuns) <= maxKills { // more would not fit a frame
		ack.Partial = &messages.PartialAck{Synced: e.Covered, UnwrittenRuns: e.UnwrittenRuns}
	}
	c.send(e.Spec.Address, ack)
}

// Dropped stops offering an executor whose connection broke, until it is heard again.
func (c *Control) Dropped(address string) {
	if e := c.fleet.ByAddress(address); e != nil && e.Phase != fleet.Admitting && !e.Suspect {
		e.Dropped()
		e.SeenAt = c.now
		c.refreshOffer(e)
		c.acknowledge(e) // shows a live executor whether it has missed anything
	}
}

// Beat marks one heartbeat interval, and gives up the executors that have been silent for too many.
func (c *Control) Beat() {
	for _, e := range c.fleet.Beat() {
		c.lose(e, scheduler.LossCrashed, "it stopped answering")
	}
	c.reviewFaults()
	if c.beats++; c.beats > session.SilentBeats {
		for _, id := range slices.Sorted(maps.Keys(c.awaited)) {
			c.ExecutorGone(ExecutorGone{id})
		}
	}
}

// lose ends an executor's membership and its attempts.
func (c *Control) lose(e *fleet.Executor, loss scheduler.Loss, why string) {
	event := c.config.Log.Warn
	if loss == scheduler.LossClean {
		event = c.config.Log.Info
	} else {
		c.noteLoss(c.executorStatus(e), e.SeenAt)
	}
	if e.Signal != "" {
		why += " after it got " + e.Signal
	}
	if e.SignalledAtWork || e.Signal != "" && e.Signal != "SIGTERM" && e.Signal != "SIGINT" {
		event = c.config.Log.Warn
	}
	event().Str("executor", e.Spec.ID).Str("host", e.Spec.Host).Msg("executor left: " + why)

	if e.Phase != fleet.Admitting {
		// The scheduler blames no task for the loss of an executor that it takes to be draining.
		c.scheduler.SetDraining(e.Handle, e.Draining)
		c.scheduler.ExecutorLost(c.now, e.Handle, loss, &c.decisions)
		for _, a := range c.attempts.on(e) {
			// The time that it took to give the executor up is no part of the attempt.
			outcome := messages.Outcome{Cause: messages.ExecutorLost, Duration: max(e.SeenAt-a.since, 0)}
			if a.state == messages.TaskQueued {
				outcome.Cause = messages.Returned
			}
			c.settle(a, &outcome, a.since)
		}
	}
	c.outbox.discard(e)
	c.fleet.Remove(e)
	c.ready.Members = append(c.ready.Members, MemberChange{Executor: e.Spec.ID, Member: e.Member})
	c.applyDecisions()
	c.stopAwaiting(e.Spec.ID)
	c.reviveOffers()
}

// ExecutorGone stops waiting for an executor of an earlier driver, unless it has come back.
func (c *Control) ExecutorGone(m ExecutorGone) {
	if c.awaited[m.ID] && c.fleet.ByID(m.ID) == nil {
		c.config.Log.Warn().Str("executor", m.ID).Msg("executor did not return after the restart")
		c.ready.Members = append(c.ready.Members, MemberChange{Executor: m.ID})
		c.noteLoss(earlierExecutor(m.ID), 0)
		c.stopAwaiting(m.ID)
	}
}

func (c *Control) stopAwaiting(id string) {
	if !c.awaited[id] {
		return
	}
	if delete(c.awaited, id); len(c.awaited) == 0 {
		c.executorsAccountedFor()
		c.applyDecisions()
	}
}

// Drain tells the executors that it names to finish what has started and leave.
func (c *Control) Drain(m Drain) {
	var drained []messages.ExecutorStatus
	for e := range c.fleet.All() {
		if e.Spec.ID == m.IDOrHost || e.Spec.Host == m.IDOrHost {
			c.drain(e)
			drained = append(drained, c.executorStatus(e))
		}
	}
	if len(drained) == 0 {
		c.answer(m.Caller, rpc.Errorf(rpc.ErrNotFound, "no executor has the id or host %q; `muster executors` lists them", m.IDOrHost))
		return
	}
	c.reply(Answer{m.Caller, Reply{Executors: drained}})
}

func (c *Control) drain(e *fleet.Executor) {
	if e.Draining {
		return
	}
	e.Draining = true
	if e.Phase != fleet.Admitting {
		c.refreshOffer(e)
		c.send(e.Spec.Address, &messages.DrainExecutor{Link: e.Session.Next()})
	}
}

// SetPools replaces the configured pools. On error the old ones stay.
func (c *Control) SetPools(m SetPools) {
	err := c.scheduler.SetPools(m.Pools)
	if c.answer(m.Caller, err); err == nil {
		c.config.Scheduler.Pools = m.Pools
	}
	c.reviveOffers()
}
