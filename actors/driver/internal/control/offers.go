package control

import (
	"time"

	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// ReviveOffers runs a round of offers, and then sends and records all that the burst before it has gathered.
func (c *Control) ReviveOffers() {
	c.reviving = true // what happens in this round needs no other
	c.runTimers()
	c.applyDecisions()
	c.feedGraphs()
	c.applyDecisions()
	c.resumeAfterRound = false
	c.resumeDeferred()
	paused := c.pause() != ""
	if !paused {
		c.scheduler.Tick(c.now, &c.decisions)
		offers, all := c.scheduler.MakeOffers(c.now)
		c.scheduler.ResourceOffers(c.now, offers, all, &c.decisions)
		c.launchTasks(c.decisions.Launches)
		c.decisions.Launches = c.decisions.Launches[:0]
		c.applyDecisions()
		c.announceLoadedFiles()
	}
	c.balanceWindow()
	c.feedTouched()
	c.applyDecisions()
	c.outbox.flush(c)
	c.ready.Batch = c.commits.flush()
	c.reviving = false
	if at, due := c.nextWake(paused); due && at <= c.now {
		c.reviveOffers()
	} else if due {
		c.ready.WakeAfter = at - c.now
	}
}

// nextWake is when the next round is due if no event comes first.
func (c *Control) nextWake(paused bool) (at time.Duration, due bool) {
	earliest := func(other time.Duration, set bool) {
		if set && (!due || other < at) {
			at, due = other, true
		}
	}
	if !paused {
		earliest(c.scheduler.NextWake())
	}
	if len(c.timers) > 0 {
		earliest(c.timers[0].at, true)
	}
	earliest(c.budget.reclaimAt, c.budget.reclaimAt != 0)
	earliest(c.now+reclaimInterval, len(c.budget.starved)+len(c.budget.evicted) > 0)
	earliest(c.now, len(c.touched) > 0 || c.resumeAfterRound)
	return at, due
}

func (c *Control) launchTasks(launches []scheduler.TaskDescription) {
	for i := range launches {
		c.outbox.expect(c.fleet.ByHandle(launches[i].Executor))
	}
	for len(launches) > 0 {
		j, count := c.bySet[launches[0].Set], 1
		for count < len(launches) && launches[count].Set == launches[0].Set {
			count++
		}
		var peers []string
		if j.isGang() {
			peers = c.peers(j, launches[:count])
		}
		for i := range count {
			c.launchTask(j, &launches[i], peers)
			if c.sendsFiles(j) && (i == count-1 || launches[i+1].Executor != launches[i].Executor) {
				c.announceFiles(j, c.fleet.ByHandle(launches[i].Executor))
			}
		}
		j.share.launched(c.now, count)
		c.touch(j)
		launches = launches[count:]
	}
}

// peers lists a gang's hosts by task index, which is the rank.
func (c *Control) peers(j *job, members []scheduler.TaskDescription) []string {
	hosts := make([]string, j.Input.Tasks)
	for i := range members {
		index, _ := j.window.task(position(members[i].Index))
		hosts[index] = c.fleet.ByHandle(members[i].Executor).Spec.Host
	}
	return hosts
}

func placement(launch *scheduler.TaskDescription, peers []string, rank uint64) *messages.Placement {
	if len(launch.Devices) == 0 && peers == nil {
		return nil
	}
	p := &messages.Placement{Peers: peers}
	if peers != nil {
		p.Rank = int32(rank)
	}
	for _, device := range launch.Devices {
		p.GPUs = append(p.GPUs, device.Address)
	}
	return p
}

func (c *Control) launchTask(j *job, launch *scheduler.TaskDescription, peers []string) {
	e, p := c.fleet.ByHandle(launch.Executor), j.positionIn(launch.Set, launch.Index)
	index, input := j.window.task(p)
	a := c.attempts.add(&attempt{
		ref:  messages.AttemptRef{ID: c.attempts.id(launch.ID), Run: j.template.Run, Index: uint64(index), Attempt: j.nextAttempt(p)},
		core: launch.ID, on: e, job: j, position: p, session: e.Session.ID, since: c.now,
		state: messages.TaskQueued, speculative: launch.Speculative,
	})
	if launch.Speculative {
		a.ref.Attempt++
	}
	if j.graph != nil && j.graph.calls != nil {
		a.ref.Digest = j.graph.digests[index]
	}
	if !launch.Queued {
		c.markStarted(a, input)
	}
	if j.source.placed {
		a.locality = c.notePlace(e, input, launch.Locality)
	}
	c.outbox.launch(e, j, &messages.TaskLaunch{Ref: a.ref, Input: input, Queued: launch.Queued, Placement: placement(launch, peers, a.ref.Index), Terms: j.termsOf(p, index)})
}

// notePlace remembers where a task's files are going, and names its locality if it has a preference.
func (c *Control) notePlace(e *fleet.Executor, encoded []byte, locality scheduler.TaskLocality) string {
	var input messages.TaskInput
	_ = input.Unmarshal(encoded) // the executor fails a garbled task
	preferred := len(c.preferences(&input, false)) > 0
	for i := range input.Files {
		c.fleet.NoteCached(e, input.Files[i].Data.Blob)
	}
	if !preferred {
		return ""
	}
	return locality.String()
}

// applyDecisions acts on all that the scheduler has decided, launches aside. Acting may add to it.
func (c *Control) applyDecisions() {
	out := &c.decisions
	for len(out.Ended)+len(out.Kills)+len(out.Removed) > 0 {
		for len(out.Ended) > 0 {
			end := out.Ended[0]
			out.Ended = out.Ended[1:]
			j := c.bySet[end.Set]
			c.taskEndedUnrun(j, j.positionIn(end.Set, end.Index), c.outcomeOf(end.Cause))
		}
		for _, kill := range out.Kills {
			switch a := c.attempts.find(kill.Executor, c.attempts.id(kill.ID)); {
			case a == nil || a.killed:
			case kill.Preempted:
				c.preempt(a, kill.For)
			default:
				c.kill(a, false)
			}
		}
		removed := out.Removed
		out.Kills, out.Removed = out.Kills[:0], nil
		for _, set := range removed {
			if j := c.bySet[set]; j != nil { // a stray's set has none
				c.setClosed(j, set)
			}
		}
		c.reviveOffers()
	}
	for _, host := range out.NewHosts {
		c.config.Log.Debug().Str("host", host).Msg("new host")
	}
	out.Reset()
}

// kill asks for an attempt to be stopped. With force, a command gets no grace period.
func (c *Control) kill(a *attempt, force bool) {
	a.killed = true
	mode := killMode{force: force}
	if j := a.job; j != nil {
		mode.keepOutput = (j.phase == stopping || a.isCancelled()) && c.wantsStoppedOutput(j)
		mode.requeued = a.isRequeued() && j.takesResults()
	}
	c.outbox.kill(a.on, a.ref.ID, mode)
}

// killAtOnce ends the grace period of a job's attempts, also of those that outlive the job's end.
func (c *Control) killAtOnce(id JobID) {
	for e := range c.fleet.All() {
		for _, a := range c.attempts.on(e) {
			if a.job != nil && a.job.ID == id && !a.job.takesResults() {
				c.kill(a, true)
			}
		}
	}
}
