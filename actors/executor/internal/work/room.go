package work

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/muster/muster/actors/executor/internal/runner"
	"github.com/muster/muster/actors/internal/retry"
	"github.com/muster/muster/actors/internal/shortage"
	"github.com/muster/muster/messages"
)

// When the temporary disk is full, the executor first drops its cache. Then an attempt waits, for as long
// as something else of muster's holds room that it will free: another attempt, or output that a local
// run's reader is working through. On a cluster it may relay its output instead. If all that hold room are
// waiting, the latest task gives way and runs again. Only an attempt that is left alone with too little room fails.

const (
	// A result takes a moment to get from its attempt to a local run's reader, and then nobody seems to hold room.
	localRoomPatience = time.Second
	// roomPatience covers the time in which the system frees the blocks of a closed file.
	roomPatience = 100 * time.Millisecond
)

var (
	roomPauses  = retry.Pauses{First: 2 * time.Millisecond, Longest: 20 * time.Millisecond}
	errGaveWay  = fmt.Errorf("%w: it gave its temporary space to an earlier task", shortage.ErrBusy)
	errHeldBack = errors.New("unread output crowds the temporary disk")
)

// tempRoom knows which attempts use the temporary disk.
type tempRoom struct {
	mu      sync.Mutex
	claims  map[*claim]struct{}
	waiting int
	// stuckSince is when an attempt first found nothing to wait for, or 0. It outlasts that attempt, so
	// that on a disk which others have filled the next ones fail at once.
	stuckSince time.Duration
	// filling lets attempts that have run short fetch their files one at a time, or they would collide again.
	filling sync.Mutex
}

// crowding lowers the number of a job's attempts that run at once, after one has had to give way. Otherwise
// the next ones would fill the disk together again. The room's mu guards it.
type crowding struct {
	// limit is 0 for none. calm counts the attempts that have ended since it last changed.
	claims, limit, calm int
	// entered counts all its claims so far.
	entered int
	// crowdedOut has the tasks whose next attempt runs alone, and loners counts such attempts that wait or run.
	crowdedOut map[uint64]bool
	loners     int
	// ignoresComplaints is set once running alone has not helped a command that complained of room on a disk
	// which was not seen full. The job's complaints are then probably about another disk.
	ignoresComplaints bool
}

// lower is called by an attempt that gives way, while it still has its claim.
func (c *crowding) lower() { c.limit, c.calm = max(c.claims-1, 1), 0 }

// calmEnds is after how many attempts a job may try one more at once.
const calmEnds = 64

// claim is one attempt's use of the temporary disk. The room's mu guards its last three members.
type claim struct {
	job     *Job
	attempt *Attempt
	index   uint64
	// inGang is set if the job's other attempts may be waiting for this one.
	inGang bool
	// alone is set if the task was crowded out before.
	alone bool
	// watch is nil unless a command has begun in a scratch folder.
	watch *shortage.TempWatch
	// relays are for stdout and stderr, and usually nil.
	relays [2]*relay

	scratch, waiting bool
	process          *runner.Process
}

// claimRoom holds back an attempt that will need room while earlier ones wait for some. release must follow.
func (j *Job) claimRoom(ctx context.Context, a *Attempt) (*claim, error) {
	c := &claim{job: j, attempt: a, index: a.Ref.Index, inGang: a.Placement != nil && len(a.Placement.Peers) > 0}
	if c.enter() {
		return c, nil
	}
	err := roomPauses.While(ctx, shortage.Is, func() error {
		if c.enter() {
			return nil
		}
		return shortage.ErrBusy
	})
	if err != nil && c.alone {
		c.update(func() { j.crowding.loners-- })
	}
	return c, err
}

func (c *claim) enter() bool {
	r := &c.job.env.room
	r.mu.Lock()
	defer r.mu.Unlock()
	if crowding := &c.job.crowding; crowding.crowdedOut[c.index] {
		delete(crowding.crowdedOut, c.index)
		c.alone = true
		crowding.loners++
	}
	if c.mustWait() {
		return false
	}
	if r.claims == nil {
		r.claims = map[*claim]struct{}{}
	}
	r.claims[c] = struct{}{}
	c.job.crowding.claims++
	c.job.crowding.entered++
	return true
}

func (c *claim) mustWait() bool {
	r, command, crowding := &c.job.env.room, c.job.Work.Command, &c.job.crowding
	if c.inGang || command != nil && !command.Scratch && !c.job.ranShort.Load() {
		return false
	}
	if c.alone && crowding.claims > 0 || !c.alone && crowding.loners > 0 {
		return true
	}
	if r.waiting == 0 {
		return crowding.limit > 0 && crowding.claims >= crowding.limit
	}
	for other := range r.claims {
		if other.waiting && other.precedes(c) {
			return true
		}
	}
	return false
}

// isHeldBack reports whether a local attempt should go back to the driver unstarted. If it waited here instead,
// it could take the slot of the task whose result the reader needs next.
func (c *claim) isHeldBack() bool {
	reader := c.job.env.Driver.Reader
	return reader != nil && !c.alone && reader.HoldsBack(c.job.Job, c.index)
}

// precedes orders claims as a reader may want their results.
func (c *claim) precedes(other *claim) bool {
	return c.job.Job < other.job.Job || c.job.Job == other.job.Job && c.index < other.index
}

func (c *claim) release() {
	for _, r := range c.relays {
		if r != nil {
			r.cancel()
		}
	}
	if c.watch != nil {
		c.watch.Stop()
	}
	r := &c.job.env.room
	r.mu.Lock()
	defer r.mu.Unlock()
	if c.holdsRoom() && !c.waiting {
		r.stuckSince = 0
	}
	c.setWaiting(false)
	delete(r.claims, c)
	crowding := &c.job.crowding
	crowding.claims--
	if c.alone {
		crowding.loners--
	}
	if crowding.calm++; crowding.limit > 0 && crowding.calm >= calmEnds {
		crowding.limit, crowding.calm = crowding.limit+1, 0
	}
}

// update changes the claim under the room's lock.
func (c *claim) update(change func()) {
	c.job.env.room.mu.Lock()
	defer c.job.env.room.mu.Unlock()
	change()
}

func (c *claim) setWaiting(waiting bool) {
	if r := &c.job.env.room; waiting && !c.waiting {
		r.waiting++
	} else if !waiting && c.waiting {
		r.waiting--
	}
	c.waiting = waiting
}

func (c *claim) holdsRoom() bool { return c.scratch || c.hasSpool() }

func (c *claim) hasSpool() bool {
	return c.process != nil && max(c.process.Stdout().Size(), c.process.Stderr().Size()) > messages.InlineBytes
}

// await repeats a write to the temporary disk that has failed with err, for as long as that may help.
func (c *claim) await(ctx context.Context, err error, write func() error) error {
	env := c.job.env
	if errors.Is(err, fs.ErrNotExist) && env.Cache.temp.restore() { // a cleaner has been at work
		err = write()
	}
	if !shortage.IsNoSpace(err) {
		return err
	}
	shortage.NoteTempFull()
	c.job.ranShort.Store(true)
	c.job.upcoming.stop()
	c.update(func() { c.setWaiting(true) })
	var verdict error
	began := env.Clock.Now()
	err = roomPauses.While(ctx, func(err error) bool { return shortage.IsNoSpace(err) && verdict == nil }, func() error {
		env.Cache.spare()
		err := write()
		if shortage.IsNoSpace(err) {
			verdict = c.decide(err, env.Clock.Now()-began)
		}
		return err
	})
	if err == nil {
		c.update(func() {
			c.setWaiting(false)
			env.room.stuckSince = 0
		})
	} else if verdict != nil {
		return verdict
	}
	return err
}

// decide returns nil if the claim should go on waiting, and otherwise what its attempt ends with.
func (c *claim) decide(full error, waited time.Duration) error {
	if err := cmp.Or(c.relays[0].lost(), c.relays[1].lost()); err != nil {
		return err
	}
	if c.isRelaying() {
		return nil
	}
	verdict := c.judge(full)
	if verdict != nil && waited <= relayAfter && c.relays == [2]*relay{} && c.mayRelay() {
		return nil // a reader who is about to follow the task can still get its output from the start
	}
	if verdict != nil || waited > relayAfter || c.relays != [2]*relay{} {
		if c.startRelays(); c.isRelaying() {
			return nil
		}
	}
	if errors.Is(verdict, errGaveWay) {
		c.update(c.job.crowding.lower)
	}
	return verdict
}

func (c *claim) isRelaying() bool { return c.relays[0].willFree() || c.relays[1].willFree() }

// judge is decide as far as the other claims go.
func (c *claim) judge(full error) error {
	env := c.job.env
	r, reader, patience := &env.room, env.Driver.Reader, roomPatience
	r.mu.Lock()
	defer r.mu.Unlock()
	hopeful, ordered := false, false
	if reader != nil {
		hopeful, ordered, patience = reader.Busy.Load() > 0, reader.Ordered.Load() > 0, localRoomPatience
	}
	holders, last := 0, c.holdsRoom()
	for other := range r.claims {
		switch {
		case other == c, c.inGang && other.job == c.job:
		case !other.waiting: // later results wait for that of an earlier task, and hold room until it ends
			hopeful = hopeful || other.holdsRoom() || ordered && other.job == c.job && other.precedes(c)
		case other.holdsRoom():
			holders, last = holders+1, last && other.precedes(c)
		}
	}
	now := env.Clock.Now()
	switch {
	case hopeful:
		r.stuckSince = 0
	case r.stuckSince == 0:
		r.stuckSince = now
	case now-r.stuckSince < patience:
	case holders == 0:
		if c.holdsRoom() { // what it frees may be enough for the others
			r.stuckSince = now - patience + roomPatience
		}
		return full
	case last:
		r.stuckSince = now - patience + roomPatience
		return errGaveWay
	}
	return nil
}

// fill fetches files onto the temporary disk. undo removes what a try has left, so that no room is held while waiting.
func (c *claim) fill(ctx context.Context, fetch func() error, undo func()) error {
	try := func() error {
		c.update(func() { c.scratch = true })
		err := fetch()
		if shortage.IsNoSpace(err) || errors.Is(err, fs.ErrNotExist) {
			undo()
			c.update(func() { c.scratch = false })
		}
		return err
	}
	return c.await(ctx, try(), func() error {
		c.job.env.room.filling.Lock()
		defer c.job.env.room.filling.Unlock()
		return try()
	})
}
