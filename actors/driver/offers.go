package driver

import (
	"fmt"
	"time"

	"github.com/muster/muster/actors/driver/internal/attempts"
	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/actors/driver/internal/jobs"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// makeOffers runs a round, then sends and records all that the burst before it has gathered.
func (d *DriverActor) makeOffers() {
	now, paused := d.now, d.pause() != ""
	if !paused {
		d.scheduler.Tick(now, &d.decisions)
		offers, all := d.scheduler.MakeOffers(now)
		d.scheduler.ResourceOffers(now, offers, all, &d.decisions)
		d.launchTasks(d.decisions.Launches)
		d.decisions.Launches = d.decisions.Launches[:0]
		d.applyDecisions()
	}
	d.outbox.flush(d.world)
	if batch := d.results.Flush(); batch != nil {
		d.world.record(batch)
	}
	d.reviving = false
	if at, due := d.scheduler.NextWake(); due && !paused && at <= now {
		d.reviveOffers()
	} else if due && !paused {
		d.world.revive(at - now)
	}
}

func (d *DriverActor) launchTasks(launches []scheduler.TaskDescription) {
	for i := range launches {
		d.outbox.expect(d.fleet.ByHandle(launches[i].Executor))
	}
	for len(launches) > 0 {
		job, count := d.bySet[launches[0].Set], 1
		for count < len(launches) && launches[count].Set == job.Set {
			count++
		}
		var peers []string
		if job.Spec.Scheduling.Gang {
			peers = d.peers(job, launches[:count])
		}
		for i := range count {
			d.launchTask(job, &launches[i], peers)
		}
		d.feed(job)
		launches = launches[count:]
	}
}

// peers lists a gang's hosts by task index, which is the rank.
func (d *DriverActor) peers(job *jobs.Job, members []scheduler.TaskDescription) []string {
	hosts := make([]string, max(job.Total, job.NextIndex()))
	for i := range members {
		index, _ := job.Task(members[i].Index)
		hosts[index] = d.fleet.ByHandle(members[i].Executor).Spec.Host
	}
	return hosts
}

func placement(task *scheduler.TaskDescription, peers []string, rank uint64) *messages.Placement {
	if len(task.Devices) == 0 && peers == nil {
		return nil
	}
	p := &messages.Placement{Peers: peers}
	if peers != nil {
		p.Rank = int32(rank)
	}
	for _, device := range task.Devices {
		p.GPUs = append(p.GPUs, device.Address)
	}
	return p
}

func (d *DriverActor) launchTask(job *jobs.Job, task *scheduler.TaskDescription, peers []string) {
	e := d.fleet.ByHandle(task.Executor)
	index, input := job.Task(task.Index)
	a := attempts.Attempt{
		Ref:  messages.AttemptRef{ID: d.attempts.ID(task.ID), Run: job.Run, Index: index, Attempt: job.NextAttempt(task.Index)},
		Core: task.ID, Job: job, Position: task.Index, Input: input, Session: e.Session.ID, Since: d.now,
		Speculative: task.Speculative, Queued: task.Queued,
	}
	if task.Speculative {
		a.Ref.Attempt++
	}
	if job.Placed {
		a.Locality = d.notePlace(e, input, task.Locality)
	}
	d.attempts.Add(e.Handle, a)
	d.outbox.launch(e, job, &messages.TaskLaunch{Ref: a.Ref, Input: input, Queued: task.Queued, Placement: placement(task, peers, index)})
}

// notePlace remembers where a task's files are going, and names its locality if it has a preference.
func (d *DriverActor) notePlace(e *fleet.Executor, encoded []byte, locality scheduler.TaskLocality) string {
	var input messages.TaskInput
	_ = input.Unmarshal(encoded) // the executor fails a garbled task
	preferred := len(d.preferences(&input, false)) > 0
	for i := range input.Files {
		d.fleet.NoteCached(e, input.Files[i].Data.Blob)
	}
	if !preferred {
		return ""
	}
	return locality.String()
}

// applyDecisions acts on all that the scheduler has decided, launches aside.
func (d *DriverActor) applyDecisions() {
	out := &d.decisions
	for len(out.Ended) > 0 {
		end := out.Ended[0]
		out.Ended = out.Ended[1:]
		d.taskEndedUnrun(d.bySet[end.Set], end.Index, d.verdict(end.Cause))
	}
	for _, kill := range out.Kills {
		if a := d.attempts.Find(kill.Executor, d.attempts.ID(kill.ID)); a != nil && !a.Killed {
			a.Killed = true
			d.outbox.kill(d.fleet.ByHandle(kill.Executor), a.Ref.ID)
		}
	}
	for _, abort := range out.Aborted {
		if job := d.bySet[abort.Set]; job.End == nil {
			job.End = &messages.JobEnd{State: messages.JobFailed, Broken: true, Reason: "the scheduler gave up: " + abort.Reason.String()}
		}
	}
	for _, set := range out.Removed {
		d.closeJob(d.bySet[set])
	}
	for _, host := range out.NewHosts {
		d.log.Debug().Str("host", host).Msg("new host")
	}
	out.Reset()
}

// verdict is the outcome of a task that the scheduler failed for a reason of its own.
func (d *DriverActor) verdict(cause scheduler.Cause) messages.Outcome {
	if cause == scheduler.CauseExecutorsLost {
		text := fmt.Sprintf("%d executors were lost while they ran it", d.core.MaxExecutorLosses)
		return messages.Outcome{Cause: messages.ExecutorLost, ExitCode: messages.NoExitCode, Error: text}
	}
	return messages.Outcome{Cause: messages.Killed, ExitCode: messages.NoExitCode, Error: "another member of its gang failed"}
}

// stall is the store's latest complaint; it lapses unless it is repeated.
type stall struct {
	reason string
	since  time.Duration
}

// stallLapse is several times the interval at which complaints are repeated.
const stallLapse = 500 * time.Millisecond

func (d *DriverActor) stalled(reason string) {
	if d.stall.reason == "" {
		d.log.Error().Msg("launches are paused: " + reason)
	}
	d.stall = stall{reason: reason, since: d.now}
}

func (d *DriverActor) ageStall() {
	if d.stall.reason != "" && d.now-d.stall.since > stallLapse {
		d.log.Warn().Msg("the store has room again; launches resume")
		d.stall.reason = ""
		d.reviveOffers()
	}
}

// pause says why nothing may be launched, or is empty.
func (d *DriverActor) pause() string {
	if d.stall.reason == "" && d.results.Behind() {
		return "the driver's disk is behind with writing results"
	}
	return d.stall.reason
}
