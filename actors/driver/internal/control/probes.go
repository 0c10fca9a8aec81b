package control

import (
	"fmt"
	"slices"
	"strings"

	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

// A probe asks an executor whether it could start a task. It needs no core, so a task whose folder exists
// nowhere fails without waiting for busy executors. Probes also show when a fault has passed. One that
// is lost, or that an executor of the first release ignores, only leaves it to an attempt to find out.

func (c *Control) sendProbe(j *job, e *fleet.Executor, probe messages.Probe) {
	if e.Phase == fleet.Active {
		probe.Run = j.template.Run
		c.outbox.introduce(e, j, probe.Run)
		batch := c.outbox.parcel(e).room(launchOverhead + len(probe.Input))
		batch.Probes = append(batch.Probes, probe)
		c.reviveOffers()
	}
}

// probeOthers asks whether the other executors share a fault. About a job, each is asked only once.
func (c *Control) probeOthers(j *job, p position, scope messages.FaultScope, probe messages.Probe) {
	limit := maxProbed
	if scope != messages.ScopeTask {
		limit = -1
	}
	for _, e := range c.alternatives(j, p, limit) {
		if scope == messages.ScopeTask || !j.faults.surveyed[e] {
			j.faults.surveyed[e] = true
			c.sendProbe(j, e, probe)
		}
	}
}

// probed takes an executor's answer to a probe.
func (c *Control) probed(e *fleet.Executor, result *messages.ProbeResult) {
	j := c.byRun[result.Run]
	if j == nil || j.faults == nil || !j.takesResults() {
		return
	}
	p := j.window.positionOf(task.Index(result.Index))
	t, known := j.faults.moved[p], j.faults.find(e)
	ownProbe := known != nil && known.probe.Index == result.Index && known.Probeable
	switch fault := result.Fault; {
	case ownProbe && (fault == nil || fault.Scope == messages.ScopeTask && known.Scope != messages.ScopeTask):
		c.recovered(j, known)
	case ownProbe:
		c.noteFault(j, e, fault, known.probe)
	case t == nil || slices.Contains(t.tried, e):
	case fault == nil:
		t.welcome = true
		c.clearStrikes(j, e)
	case fault.Scope == messages.ScopeTask:
		t.note(e, fault)
		c.barTask(j, p)
	default:
		t.note(e, fault)
		c.noteFault(j, e, fault, messages.Probe{Index: result.Index, Input: withoutBlock(j.window.input(p))})
		if !c.barJob(j) {
			c.reconsider(j)
		}
	}
}

// recovered lets a job, and the tasks that have moved, use an executor again.
func (c *Control) recovered(j *job, fault *jobFault) {
	j.faults.drop(func(other *jobFault) bool { return other == fault })
	for _, t := range j.faults.moved {
		if at := slices.Index(t.tried, fault.executor); at >= 0 && t.returns < maxReturns {
			t.tried, t.returns = slices.Delete(t.tried, at, at+1), t.returns+1
		}
	}
	c.reconsider(j)
}

// reviewFaults runs at each heartbeat. It probes the known faults, and follows executors that have come or gone.
func (c *Control) reviewFaults() {
	c.troubled = slices.DeleteFunc(c.troubled, func(j *job) bool {
		f := j.faults
		f.drop(func(fault *jobFault) bool {
			return fault.executor.Gone || !j.takesResults() || fault.Scope == messages.ScopeTask && fault.lapsesAt <= c.now
		})
		if j.takesResults() {
			c.reconsider(j)
		}
		for _, fault := range f.on {
			if fault.Probeable {
				c.sendProbe(j, fault.executor, fault.probe)
			}
		}
		if j.takesResults() && len(f.on)+len(f.moved) > 0 {
			return false
		}
		j.faults = nil
		return true
	})
}

// listedFaults bounds the faults that are named for one executor or one job.
const listedFaults = 5

// faultsOf says what keeps work off an executor.
func (c *Control) faultsOf(e *fleet.Executor) (faults []messages.ExecutorFault) {
	if e.Fault != "" {
		faults = append(faults, messages.ExecutorFault{Reason: e.Fault})
	}
	for _, j := range c.troubled {
		if f := j.faults.find(e); f.bars() && f.Scope != messages.ScopeHost && j.takesResults() && len(faults) < listedFaults {
			faults = append(faults, messages.ExecutorFault{Job: uint64(j.ID), Reason: f.Reason})
		}
	}
	return faults
}

// faultsText names the hosts that a job avoids, each with its reason.
func (c *Control) faultsText(j *job) string {
	var parts []string
	for e := range c.fleet.All() {
		reason := e.Fault
		if j.faults != nil && reason == "" {
			if f := j.faults.find(e); f != nil {
				reason = f.Reason
			}
		}
		if part := inReason(fmt.Sprintf("on host %s: %s", e.Spec.Host, reason)); reason != "" && !slices.Contains(parts, part) {
			if len(parts) == listedFaults {
				return strings.Join(parts, "; ") + "; `muster executors` lists more"
			}
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, "; ")
}
