package driver

import (
	"maps"
	"slices"

	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/actors/internal/session"
	"github.com/muster/muster/actors/node"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

func (d *DriverActor) register(m *messages.RegisterExecutor) {
	if err := fleet.Check(m); err != nil {
		d.refuse(m.Executor.Address, m.Request, err)
		return
	}
	e := d.fleet.ByID(m.Executor.ID)
	if e == nil {
		e = d.join(m)
	} else if m.Request < e.Request {
		return
	}
	// A repeat is no sign of life: an executor that cannot hear the answers would keep its tasks for ever.
	fresh := m.Request > e.Request
	if fresh || e.Phase == fleet.Admitting {
		d.heard(e)
	}
	e.Request, e.Draining = m.Request, e.Draining || m.Draining
	switch {
	case e.Phase == fleet.Admitting:
	case fresh:
		d.openSession(e)
	default:
		d.confirmSession(e)
	}
}

func (d *DriverActor) refuse(address string, request uint64, cause error) {
	d.log.Warn().Str("address", address).Msgf("refused an executor: %v", cause)
	d.world.send(address, &messages.RegisterExecutorFailed{Request: request, Reason: cause.Error()})
}

// join starts the admission of an executor that is not a member.
func (d *DriverActor) join(m *messages.RegisterExecutor) *fleet.Executor {
	if previous := d.fleet.ByAddress(m.Executor.Address); previous != nil {
		d.lose(previous, scheduler.LossCrashed, "another executor has taken its address")
	}
	e := d.fleet.Add(m.Executor)
	if m.Lifetime > 0 {
		e.EndsAt = d.now + m.Lifetime
	}
	for _, blob := range m.Cached {
		d.fleet.NoteCached(e, blob)
	}
	d.world.admit(e.Spec.ID, node.Member{ID: e.Member, Address: e.Spec.Address})
	return e
}

// admitted lets the scheduler know an executor only now that the cluster's topology holds it.
func (d *DriverActor) admitted(member string) {
	e := d.fleet.ByMember(member)
	if e == nil || e.Phase != fleet.Admitting {
		return
	}
	if _, err := d.scheduler.AddExecutor(d.now, e.ForCore(), &d.decisions); err != nil {
		d.refuse(e.Spec.Address, e.Request, err)
		return // it is evicted once it has fallen silent
	}
	d.log.Info().Str("executor", e.Spec.ID).Str("host", e.Spec.Host).Int32("cpus", e.Spec.CPUs).Msg("executor joined")
	d.openSession(e)
}

func (d *DriverActor) openSession(e *fleet.Executor) {
	d.outbox.discard(e)
	d.fleet.OpenSession(e)
	d.refreshOffer(e)
	d.confirmSession(e)
	if e.Draining {
		d.world.send(e.Spec.Address, &messages.DrainExecutor{Link: e.Session.Next()})
	}
}

func (d *DriverActor) confirmSession(e *fleet.Executor) {
	d.world.send(e.Spec.Address, &messages.RegisteredExecutor{
		Request: e.Request, Session: e.Session.ID, HeartbeatInterval: d.heartbeat, OutputLimit: d.outputLimit,
	})
}

func (d *DriverActor) refreshOffer(e *fleet.Executor) {
	d.scheduler.SetDraining(e.Handle, !e.Offered())
	d.reviveOffers()
}

func (d *DriverActor) heard(e *fleet.Executor) {
	suspect := e.Suspect
	if e.Heard(); suspect {
		d.refreshOffer(e)
	}
}

func (d *DriverActor) heartbeatFrom(m *messages.Heartbeat) {
	e := d.fleet.BySession(m.Link.Session)
	if e != nil {
		d.heard(e)
	}
	if e == nil || e.Session.Compare(m.Link) == session.Gap {
		d.world.send(m.Address, &messages.SessionClosed{Session: m.Link.Session})
		return
	}
	d.acknowledge(e)
}

func (d *DriverActor) acknowledge(e *fleet.Executor) {
	for _, run := range e.Ended {
		d.world.send(e.Spec.Address, &messages.UpdateJob{Link: e.Session.Next(), Run: run, Ended: true})
	}
	e.Ended, e.Held = nil, 0
	d.world.send(e.Spec.Address, &messages.HeartbeatAck{Link: e.Session.Last(), Synced: e.Synced})
}

// dropped stops offering an executor whose connection broke, until it is heard again.
func (d *DriverActor) dropped(address string) {
	if e := d.fleet.ByAddress(address); e != nil && e.Phase != fleet.Admitting && !e.Suspect {
		e.Dropped()
		d.refreshOffer(e)
		d.acknowledge(e) // shows a live executor whether it has missed anything
	}
}

func (d *DriverActor) beat() {
	for _, e := range d.fleet.Beat() {
		d.lose(e, scheduler.LossCrashed, "it stopped answering")
	}
	if d.beats++; d.beats > session.SilentBeats {
		for _, id := range slices.Sorted(maps.Keys(d.awaited)) {
			d.giveUpAwaited(id)
		}
	}
	d.ageStall()
	d.world.beatAfter(d.heartbeat)
}

// lose ends an executor's membership and its attempts.
func (d *DriverActor) lose(e *fleet.Executor, loss scheduler.Loss, why string) {
	event := d.log.Warn
	if loss == scheduler.LossClean {
		event = d.log.Info
	} else {
		d.tally.executorLost(d.executorStatus(e))
	}
	event().Str("executor", e.Spec.ID).Str("host", e.Spec.Host).Msg("executor left: " + why)

	d.outbox.discard(e)
	if e.Phase != fleet.Admitting {
		// The scheduler blames no task for the loss of an executor that it takes to be draining.
		d.scheduler.SetDraining(e.Handle, e.Draining)
		d.scheduler.ExecutorLost(d.now, e.Handle, loss, &d.decisions)
		for _, a := range d.attempts.On(e.Handle) {
			outcome := messages.Outcome{Cause: messages.ExecutorLost, Duration: d.now - a.Since}
			if a.Queued {
				outcome.Cause = messages.Returned
			}
			d.settle(e, a, &outcome)
		}
	}
	d.fleet.Remove(e)
	d.world.evict(e.Spec.ID, e.Member)
	d.stopAwaiting(e.Spec.ID)
	d.applyDecisions()
	d.reviveOffers()
}

// giveUpAwaited stops waiting for an executor of an earlier driver, unless it has come back.
func (d *DriverActor) giveUpAwaited(id string) {
	if d.awaited[id] && d.fleet.ByID(id) == nil {
		d.log.Warn().Str("executor", id).Msg("executor did not return after the restart")
		d.world.evict(id, "")
		d.stopAwaiting(id)
	}
}

// stopAwaiting releases the recovered jobs once no executor can still run their tasks unknown.
func (d *DriverActor) stopAwaiting(id string) {
	if !d.awaited[id] {
		return
	}
	if delete(d.awaited, id); len(d.awaited) > 0 {
		return
	}
	for _, set := range slices.Sorted(maps.Keys(d.bySet)) {
		if job := d.bySet[set]; job.Recovered {
			d.haltIfDue(job, 1)
			d.scheduler.SetHorizon(d.now, set, scheduler.MaxTasks)
		}
	}
	d.applyDecisions()
	d.reviveOffers()
}

func (d *DriverActor) drain(e *fleet.Executor) {
	if e.Draining {
		return
	}
	e.Draining = true
	if e.Phase != fleet.Admitting {
		d.refreshOffer(e)
		d.world.send(e.Spec.Address, &messages.DrainExecutor{Link: e.Session.Next()})
	}
}
