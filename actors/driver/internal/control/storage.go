package control

import (
	"cmp"
	"time"

	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

const (
	// shortageLife is several times the pause between the tries of an upload that found no room.
	shortageLife = time.Second
	// maxUnsyncedBytes is how far the disk may lag before all launches pause.
	maxUnsyncedBytes = 64 << 20
	// maxBacklogBytes does the same for the results of stalled jobs. One job alone stays well below it.
	maxBacklogBytes = 256 << 20
	// slowestUpload, in bytes a second, sets how much longer a stopping job waits for long output.
	slowestUpload = 8 << 20
)

// diskState is what keeps all jobs from launching.
type diskState struct {
	stalled string
	backlog int
}

// pause says why nothing at all may be launched, or is empty.
func (c *Control) pause() string {
	if c.disk.stalled == "" && (c.commits.unsynced > maxUnsyncedBytes || c.disk.backlog > maxBacklogBytes) {
		return "the driver's disk is behind with writing results"
	}
	return c.disk.stalled
}

// StoreStalled pauses or resumes all launches.
func (c *Control) StoreStalled(m StoreStalled) {
	if m.Reason == "" {
		c.config.Log.Warn().Msg("the store can be written again; launches resume")
	} else if c.disk.stalled == "" {
		c.config.Log.Error().Msg("launches are paused: " + m.Reason)
	}
	c.disk.stalled = m.Reason
	c.reviveOffers()
}

// jobStorage is one job's dealings with the disk.
type jobStorage struct {
	// stalled is why the journal cannot write for it, or is empty.
	stalled string
	// input and output are uploads that found no room.
	input, output shortage
	// delivering counts its attempts that wait for room for their output.
	delivering int
	// heldBack are blocks of --pipe that wait until earlier ones have been used.
	heldBack []Upload
	// spent names the blocks of a gang's members that have succeeded.
	spent []string
}

// shortage is a complaint that lapses unless it is repeated.
type shortage struct {
	reason   string
	lapsesAt time.Duration
}

// pause says why the job may launch nothing, or is empty. A lack of room for input is no reason:
// running the tasks that it has may make room.
func (s *jobStorage) pause() string { return cmp.Or(s.stalled, s.output.reason) }

// Stalled pauses or resumes the launches of one job.
func (c *Control) Stalled(m Stalled) {
	c.disk.backlog = m.Backlog
	c.reviveOffers()
	j := c.jobs[m.Job]
	if j == nil || j.phase > ending {
		return
	}
	if m.Reason != "" && j.storage.stalled == "" {
		c.config.Log.Warn().Uint64("job", uint64(j.ID)).Msg("its launches are paused: " + m.Reason)
	}
	j.storage.stalled = m.Reason
	c.updateHorizon(j)
	c.serveRequests(j)
}

// Upload lets a blob in, refuses it for good, or has its sender try again later.
func (c *Control) Upload(m Upload) {
	j := c.jobs[m.Job]
	switch {
	case j == nil || j.phase >= ending:
		c.answer(m.Caller, refused("the job has ended"))
	case m.Output && m.Bytes > c.outputRoom(j):
		c.answer(m.Caller, refused("%s", messages.JobOutputFull))
	case m.Bytes > m.Capacity && c.config.Local && m.NoRoom != nil:
		c.answer(m.Caller, refused("%v", m.NoRoom))
	case m.Bytes > m.Capacity || j.isGang() && j.blockBytes(&m)+m.Bytes > m.Capacity:
		c.answer(m.Caller, refused("more was sent at once than the driver may keep in all (--max-state-size, or its disk); use files on a shared disk instead"))
	case m.NoRoom != nil && j.phase == stopping:
		c.answer(m.Caller, refused("%v", m.NoRoom))
	case m.NoRoom != nil:
		c.postpone(j, &m, m.NoRoom.Error())
	case m.Blocks > 0:
		c.admitBlocks(j, m)
	default:
		if j.phase == stopping {
			c.setDeadline(j, &j.stopBy, max(j.stopBy-c.now, 0)+time.Duration(m.Bytes/slowestUpload)*time.Second)
		}
		c.answer(m.Caller, nil)
	}
}

// postpone has the sender of an upload try again in a moment.
func (c *Control) postpone(j *job, m *Upload, reason string) {
	c.OutOfRoom(OutOfRoom{Job: j.ID, Output: m.Output, Reason: reason})
	c.answer(m.Caller, rpc.Errorf(rpc.ErrUnavailable, "%s", reason))
}

// OutOfRoom notes why a job waits. If its output finds no room, it launches nothing that would make more.
func (c *Control) OutOfRoom(m OutOfRoom) {
	j := c.jobs[m.Job]
	if j == nil || j.phase >= ending {
		return
	}
	s := &j.storage.input
	if m.Output {
		s = &j.storage.output
	}
	s.reason = m.Reason
	c.setDeadline(j, &s.lapsesAt, shortageLife)
	c.updateHorizon(j)
}

func (c *Control) outputShortageLapsed(j *job) {
	if j.storage.delivering > 0 { // their executors may only be out of reach
		c.setDeadline(j, &j.storage.output.lapsesAt, shortageLife)
		return
	}
	j.storage.output = shortage{}
	c.updateHorizon(j)
}
