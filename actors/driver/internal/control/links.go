package control

import (
	"slices"
	"time"

	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/messages"
)

// This file has what the control does so that a slow link to an executor costs little.

const (
	// longestRoundTrip bounds what an executor's measurement can add to its queue.
	longestRoundTrip = 2 * time.Second
	// smallFileBytes is up to where a file takes a distant executor less time to fetch than a launch takes to get there.
	smallFileBytes = 256 << 10
)

// noteRoundTrip takes an executor's measurement, by which the scheduler sizes its queue.
func (c *Control) noteRoundTrip(e *fleet.Executor, measured time.Duration) {
	if measured = min(max(measured, 0), longestRoundTrip); measured != e.RoundTrip {
		e.RoundTrip = measured
		c.scheduler.SetRoundTrip(e.Handle, measured)
	}
}

// worthPreferring says whether a task should go to an executor for a file that it holds. A task with a
// preference is never queued, and on a distant executor that would lose more than a small file saves.
func worthPreferring(holder *fleet.Executor, file *messages.File) bool {
	return holder.RoundTrip == 0 || file.Data.Len() > smallFileBytes
}

// backlogBeats is how long an executor that reports may go with no acknowledgement.
const backlogBeats = 3

// answerBacklog acknowledges an executor whose reports arrive but whose heartbeats do not. On a thin
// link those wait behind the reports, and the executor would take the driver for lost.
func (c *Control) answerBacklog(e *fleet.Executor) {
	if e.Unanswered > backlogBeats {
		c.acknowledge(e)
	}
}

// sendsFiles reports whether the job's tasks have files of their own that travel to an executor.
func (c *Control) sendsFiles(j *job) bool {
	return j.source.placed && !c.config.Local && j.Spec.Work.Command != nil && j.Spec.Work.Command.Scratch
}

// announceFiles tells an executor which files the job's next tasks there will probably need.
func (c *Control) announceFiles(j *job, e *fleet.Executor) {
	for _, index := range c.scheduler.Earmark(j.set, e.Handle) {
		encoded := j.window.input(j.positionIn(j.set, index))
		if len(encoded) == 0 || len(encoded) > c.config.MaxTaskBytes {
			continue
		}
		c.outbox.introduce(e, j, j.template.Run)
		batch := c.outbox.parcel(e).room(launchOverhead + len(encoded))
		batch.Upcoming = append(batch.Upcoming, messages.UpcomingTask{Run: j.template.Run, Input: encoded})
	}
}

// announceLoadedFiles follows a round. It serves attempts that were launched before the tasks to follow them had arrived.
func (c *Control) announceLoadedFiles() {
	for _, j := range c.loadedFiles {
		for _, e := range j.executors {
			if !e.Gone && e.Offered() && j.takesTasks() {
				c.announceFiles(j, e)
			}
		}
	}
	c.loadedFiles = emptied(c.loadedFiles)
}

// noteLoad remembers a job whose window has gained tasks, if they have files.
func (c *Control) noteLoad(j *job) {
	if c.sendsFiles(j) && !slices.Contains(c.loadedFiles, j) {
		c.loadedFiles = append(c.loadedFiles, j)
	}
}
