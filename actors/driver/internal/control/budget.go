package control

import (
	"slices"
	"time"
)

// All jobs share one bound, Config.WindowBytes, on the memory of the tasks that wait to start.
//
// A job that launches nothing gets an equal part of a quarter of it, and at least one task, so that
// the scheduler can rank the job. A job that launches earns more, in step with its pace. Room is
// reserved before each load. Once half is used, jobs that hold more than their part give it back,
// and if single tasks of thousands of jobs are too much, idle jobs take turns to hold any at all.

// DefaultWindowBytes is Config.WindowBytes on a cluster.
const DefaultWindowBytes = 128 << 20

const (
	// maxLookahead is how far a job looks ahead for a task that suits a free slot. It is twice what
	// the scheduler queues on executors, so that one that comes back for more finds a whole batch.
	maxLookahead = 180_000
	// guessedInputBytes stands for the size of a job's tasks until some are loaded.
	guessedInputBytes = 64
	// paceHalfLife is how fast a job loses what its launches have earned it.
	paceHalfLife = time.Second
	// reclaimInterval is the time between searches for room, while room is short.
	reclaimInterval = time.Second
)

// budget is the state of the window over all jobs.
type budget struct {
	limit int
	// held is the bytes of all jobs' windows and of the loads under way.
	held int
	// running is the part of held whose tasks have started. The cluster's cores bound that.
	running int
	// gangs is the part of held that gangs were granted.
	gangs int
	// starved jobs have no task in the window and found no room for one. They are served in order.
	starved []*job
	// evicted jobs gave up their tasks, or are gangs that were not let in. Only reclaim serves them.
	evicted []*job
	// hand is where in Control.unfinished the search for a job to evict goes on.
	hand      int
	reclaimAt time.Duration
}

func (b *budget) used() int { return max(b.held-b.running, 0) }

// standing says whether a job is in one of the budget's lines.
type standing uint8

const (
	admitted standing = iota
	starved
	evicted
)

// windowShare is what decides one job's part of the window.
type windowShare struct {
	standing standing
	// meanInput is the mean size of the inputs that it loaded last, plus 1; 0 before the first load.
	meanInput int
	// pace counts its launches. It is halved for each paceHalfLife that has passed since pacedAt.
	pace    int
	pacedAt time.Duration
	// activeAt is when it last launched or loaded a task.
	activeAt time.Duration
	// gangBytes is what a gang was granted.
	gangBytes int
	// fits says whether a gang suited the executors of judgedIn. That is zero if it must be judged anew.
	fits     bool
	judgedIn fleetState
}

func (s *windowShare) inputBytes() int {
	if s.meanInput == 0 {
		return guessedInputBytes
	}
	return s.meanInput
}

func (s *windowShare) taskBytes() int { return s.inputBytes() + taskOverhead }

func (s *windowShare) recentLaunches(now time.Duration) int {
	if halvings := (now - s.pacedAt) / paceHalfLife; halvings > 0 {
		s.pace >>= halvings
		s.pacedAt = now - (now-s.pacedAt)%paceHalfLife
	}
	return s.pace
}

func (s *windowShare) launched(now time.Duration, tasks int) {
	s.pace, s.activeAt = s.recentLaunches(now)+tasks, now
}

// lookahead is how many of a job's tasks should wait in the window.
func (c *Control) lookahead(j *job) int {
	size := j.share.taskBytes()
	tasks := c.budget.limit/4/len(c.unfinished)/size + 2*j.share.recentLaunches(c.now)
	return max(min(tasks, c.budget.limit/3/size, maxLookahead), 1)
}

// unstarted counts a job's tasks that use up its lookahead. While there is room, those that have
// failed do not: they may sit out a long delay, and the others should run meanwhile.
func (c *Control) unstarted(j *job) int {
	tasks := j.window.open - j.started
	if c.budget.used() < c.budget.limit/2 {
		tasks -= len(j.history)
	}
	return max(tasks, 0)
}

// free is the room that a load may take. The last eighth is for jobs that have nothing to launch.
// It goes in small parts, because tasks that fail and then sit out a delay cannot be put back.
func (c *Control) free(j *job) int {
	all := c.budget.limit - c.budget.used() - c.config.MaxTaskBytes
	ordinary := all - c.budget.limit/8
	if c.unstarted(j) > 0 {
		return ordinary
	}
	return min(max(ordinary, all/64, j.share.taskBytes()), all)
}

// affordable cuts a load down to the room that there is. A job that gets none, and has no
// launches to come that would feed it again, joins the line of the starved.
func (c *Control) affordable(j *job, tasks int) int {
	tasks = min(tasks, max(c.free(j), 0)/j.share.taskBytes())
	if tasks == 0 && (c.unstarted(j) == 0 || j.source.lanes != nil) {
		j.share.standing, c.budget.starved = starved, append(c.budget.starved, j)
		c.reviveOffers()
	}
	return tasks
}

// feedGang loads a gang, which has to be in the window whole. So gangs share a part of the
// window, and one that cannot start gets in only while they use little.
func (c *Control) feedGang(j *job) {
	b, s := &c.budget, &j.share
	bytes := int(j.Input.Bytes + j.Input.Tasks*taskOverhead)
	b.gangs, s.gangBytes = b.gangs-s.gangBytes, 0 // its last load has failed, if there was one
	switch {
	case len(j.source.reported) == 0 && (!j.Input.Sealed || s.standing != admitted):
	case len(j.source.reported) > 0 || b.gangs+bytes <= b.limit/8 || b.gangs <= b.limit/4 && c.gangCanStart(j):
		b.gangs, s.gangBytes = b.gangs+bytes, bytes
		c.load(j, Load{Gang: true, Tasks: int(j.Input.Tasks), Bytes: int(j.Input.Bytes)})
	default:
		s.standing, b.evicted = evicted, append(b.evicted, j)
		c.reviveOffers()
	}
}

// emptyWindow gives back all that a job holds, once it has left the scheduler.
func (c *Control) emptyWindow(j *job) {
	j.window.clear()
	if g := j.graph; g != nil {
		c.cache.dropAll(g)
		g.outline, g.pasts = outline{}, nil
		for _, s := range g.stages[1:] {
			s.set = 0
		}
	}
	j.retrying = nil
	c.budget.gangs -= j.share.gangBytes
	j.source, j.history, j.before, j.share.gangBytes = source{}, nil, nil, 0
}

// balanceWindow follows each round. It costs nothing while there is room.
func (c *Control) balanceWindow() {
	b := &c.budget
	if c.passed(&b.reclaimAt) {
		c.reclaim()
	}
	for len(b.starved) > 0 && (!b.starved[0].takesTasks() || c.free(b.starved[0]) >= b.starved[0].share.taskBytes()) {
		j := b.starved[0]
		b.starved[0], b.starved = nil, b.starved[1:]
		j.share.standing = admitted
		c.feed(j)
	}
	if short := b.used() > b.limit/2 || len(b.starved)+len(b.evicted) > 0; short && b.reclaimAt == 0 {
		b.reclaimAt = c.now + reclaimInterval
	}
}

// reclaim takes back the room that jobs are not using, and passes it on.
func (c *Control) reclaim() {
	b, idleBytes := &c.budget, 0
	for _, j := range c.unfinished {
		if keep := c.lookahead(j); j.source.lanes == nil {
			c.trim(j, keep)
		} else {
			c.trim(j, keep+c.fleet.Cores()+c.fleet.Hosts())
		}
		if c.isIdle(j) {
			idleBytes += j.window.bytes
		}
	}
	waiting, target := b.evicted, b.limit/2
	b.evicted = nil
	c.evictGangs(waiting)
	// If cores are free, the idle jobs' tasks cannot be placed, and those of the evicted jobs might.
	if len(waiting) > 0 && c.hasFreeCores() {
		target -= b.limit / 16
	}
	for range c.unfinished {
		if idleBytes <= target {
			break
		}
		b.hand = (b.hand + 1) % len(c.unfinished)
		idleBytes -= c.evict(c.unfinished[b.hand])
	}
	c.readmit(waiting, b.limit/2-idleBytes)
}

func (c *Control) isIdle(j *job) bool {
	return j.takesTasks() && !j.isGang() && j.attempts == 0 && c.now-j.share.activeAt >= reclaimInterval
}

// evict takes all its tasks from a job if it is idle, and returns the bytes that this has freed.
func (c *Control) evict(j *job) int {
	if !c.isIdle(j) || j.share.standing != admitted || j.window.open == len(j.history) {
		return 0
	}
	before := j.window.bytes
	c.trim(j, 0)
	j.share.standing, c.budget.evicted = evicted, append(c.budget.evicted, j)
	return before - j.window.bytes
}

// readmit lets evicted jobs load again, the earliest first, as far as the room goes.
func (c *Control) readmit(waiting []*job, room int) {
	var left []*job
	for _, j := range waiting {
		switch {
		case !j.takesTasks():
		case !j.isGang() && room <= 0:
			left = append(left, j)
		default:
			if j.share.standing = admitted; !j.isGang() {
				room -= c.lookahead(j) * j.share.taskBytes()
			}
			c.feed(j)
		}
	}
	c.budget.evicted = slices.Concat(left, c.budget.evicted)
}

// trim puts a job's latest tasks back until only so many wait in the window.
func (c *Control) trim(j *job, keep int) {
	excess := func() bool { return j.window.open-j.started-len(j.history) > keep }
	if !j.takesTasks() || j.isGang() || !excess() {
		return
	}
	for p := range j.window.backward() {
		if c.putBack(j, p); !excess() {
			break
		}
	}
	j.window.compactLast()
	c.touch(j)
}

func (c *Control) hasFreeCores() bool {
	for e := range c.fleet.All() {
		if status, _ := c.scheduler.ExecutorStatus(e.Handle); e.Offered() && status.FreeCores > 0 {
			return true
		}
	}
	return false
}
