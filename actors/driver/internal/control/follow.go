package control

import (
	"fmt"
	"slices"

	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
	"github.com/muster/muster/scheduler/dag"
)

// A job that runs --after-each another, its leader, copies the leader's inputs. Each of its tasks is
// gated until the leader's task with the same number has succeeded. The two have separate logs, so a
// success counts only once it is on disk, and is learned by reading the leader's log.

// follower is what such a job knows of its leader.
type follower struct {
	// cursor is where the reading of the leader's log goes on.
	cursor uint64
	// due says that there may be more to read, and caughtUp that a reading has once reached the end.
	due, caughtUp bool
	// succeeded has the leader's tasks that have.
	succeeded dag.Bits
	// hostOf is by index, and is a place in hosts, from 1.
	hostOf []uint32
	hosts  [][]scheduler.Location
	hostAt map[string]uint32
	// leaderGone opens every gate.
	leaderGone bool
	// copying is set from a Copy until its Copied, and appending while the job asks to take more input.
	copying, appending bool
}

func (f *follower) opens(index task.Index) bool { return f.leaderGone || f.succeeded.Has(int(index)) }

// joinLeader lists a job with its leader, which keeps that in memory.
func (c *Control) joinLeader(j *job) {
	leader := c.find(JobID(j.Spec.AfterEach))
	if leader.followers = append(leader.followers, j); leader.phase < ended {
		c.awaitSync(leader) // it may have successes that are not on disk yet
	}
}

func (c *Control) leaveLeader(j *job) {
	if leader := c.jobs[JobID(j.Spec.AfterEach)]; leader != nil {
		leader.followers = slices.DeleteFunc(leader.followers, func(other *job) bool { return other == j })
		c.forgetIfUnneeded(leader)
	}
}

// wakeFollowers has them look at their leader again. With redone, it has taken successes back.
func (c *Control) wakeFollowers(leader *job, redone bool) {
	for _, j := range leader.followers {
		if j.takesTasks() && !j.source.sealed && redone {
			c.rewind(j)
		}
		if j.phase < halting {
			j.graph.follower.due = true
			c.touch(j)
			c.reviveOffers()
		}
	}
}

// follow copies the leader's new inputs, and reads of its new successes.
func (c *Control) follow(j *job) {
	f, leader := j.graph.follower, c.jobs[JobID(j.Spec.AfterEach)]
	switch {
	case leader.phase == missing && j.origin == Submitted:
		c.stop(j, dependencyRemoved(leader))
		return
	case leader.phase == missing && !f.leaderGone: // it had succeeded, or the user has retried this one to run without it
		f.leaderGone, f.caughtUp = true, true
		for index := range j.graph.dag.Len() {
			j.graph.dag.Open(index)
		}
	case leader.phase > ended && leader.phase != missing:
		return
	}
	closed := leader.phase == missing || leader.Input.Sealed || leader.phase >= ending
	behind := leader.Input.Tasks > j.Input.Tasks
	switch {
	case f.copying || f.appending:
	case !j.Input.Sealed && (behind || closed):
		f.copying = true
		c.commits.next(j.ID).Copy = &Copy{From: leader.ID, Tasks: leader.Input.Tasks, Seal: closed, Broken: brokenLeader(leader)}
		c.reviveOffers()
	case j.Input.Sealed && (behind || !closed):
		f.appending = true
		c.enqueue(j.ID, &changeRequest{Change: Change{Job: j.ID, Request: FollowAppend(), Follows: true}})
	}
	if f.due && !f.leaderGone && j.takesTasks() && j.canLoad() {
		f.due = false
		c.load(j, Load{Leader: leader.ID, From: Cursor{Offset: f.cursor}})
	}
}

// FollowAppend is the request of a Change that Follows. The control numbers it.
func FollowAppend() *messages.ChangeRequest {
	return &messages.ChangeRequest{Change: messages.JobChange{Kind: messages.ChangeAppend}}
}

func brokenLeader(leader *job) string {
	if leader.phase == missing || leader.Input.Sealed && leader.Input.Broken == "" {
		return ""
	}
	return fmt.Sprintf("job %d, whose inputs it takes, never got all of them", leader.ID)
}

// Copied takes note of inputs that a job has taken from its leader.
func (c *Control) Copied(m Copied) {
	if j := c.jobs[m.Job]; j != nil && j.takesResults() {
		j.graph.follower.copying = false
		j.Input.merge(m.Input)
		c.serveRequests(j)
		c.InputStored(InputStored(m))
	}
}

// addSuccesses opens the gates of the tasks whose leaders have succeeded.
func (c *Control) addSuccesses(j *job, m *Loaded) {
	g, f := j.graph, j.graph.follower
	for _, success := range m.Successes {
		index := int(success.Index)
		f.succeeded.Set(index)
		f.noteHost(index, success.Host)
		if g.has(success.Index) {
			g.dag.Open(index)
		}
	}
	f.cursor, f.due, f.caughtUp = m.Next.Offset, f.due || m.More, f.caughtUp || !m.More
}

func (f *follower) noteHost(index int, host string) {
	if f.hostAt[host] == 0 {
		if f.hostAt == nil {
			f.hostAt = map[string]uint32{}
		}
		f.hosts = append(f.hosts, []scheduler.Location{{Host: host}})
		f.hostAt[host] = uint32(len(f.hosts))
	}
	f.hostOf = grown(f.hostOf, index)
	f.hostOf[index] = f.hostAt[host]
}

// preferLeadersHost applies to a task that prefers no other.
func (f *follower) preferLeadersHost(e *entrant) {
	if index := int(e.index); e.prefer == nil && index < len(f.hostOf) && f.hostOf[index] != 0 {
		e.prefer = f.hosts[f.hostOf[index]-1]
	}
}
