// Package control decides everything about jobs: when one may start, which of its tasks are in
// memory, what counts as a result, when it halts, and how it ends.
//
// It is a synchronous state machine with no goroutine, lock, clock or I/O, so equal events give
// equal decisions. Its owner, the DriverActor, repeats four steps:
//
//	c.SetTime(now, wall)
//	c.StatusUpdate(m) // or any other one event
//	perform(c.Ready())
//	c.Advance()
//
// Most events only note what has changed and ask for a ReviveOffers. That event runs the
// scheduler once for the whole burst, and fills the Ready with its launches and writes.
package control

import (
	"time"

	"github.com/rs/zerolog"

	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/scheduler"
)

// Config is what a Control is made with.
type Config struct {
	// Epoch tells this driver's attempts and sessions from those of earlier drivers.
	Epoch     uint32
	Scheduler scheduler.Config
	// Heartbeat is the time from one Beat to the next.
	Heartbeat time.Duration
	// Roster has the ids of an earlier driver's executors, which may still run its tasks.
	Roster []string

	// MaxTaskBytes bounds an encoded task. MaxTaskOutput is passed on to executors; 0 is no limit.
	MaxTaskBytes                int
	MaxTaskOutput, MaxJobOutput uint64
	// WindowBytes bounds the memory of the tasks that wait to start, over all jobs.
	WindowBytes int
	// AbandonAfter is how long a job waits for the rest of its input once its submitter has gone.
	AbandonAfter time.Duration
	// Local says that the one executor in this process is all there will ever be; see local.go.
	Local bool
	Log   zerolog.Logger
}

// Control is the state machine. It is not safe for concurrent use.
type Control struct {
	config Config
	// now is monotonic. wall is in Unix nanoseconds, and only dates results.
	now  time.Duration
	wall int64

	ready Ready
	// reviving is set from a request for a ReviveOffers until it comes.
	reviving bool
	timers   timerHeap

	scheduler *scheduler.TaskScheduler
	decisions scheduler.Decisions
	lastSet   scheduler.SetID

	fleet *fleet.Fleet
	// awaited holds the executors of Config.Roster that have neither come back nor been given up.
	awaited map[string]bool
	beats   int

	// jobs has the unfinished jobs, and an ended one for as long as a request or another job needs it.
	jobs map[JobID]*job
	// byRun and bySet also find a job that has ended while some of its attempts still live.
	byRun map[uint64]*job
	bySet map[scheduler.SetID]*job
	// unfinished lists the jobs whose end is not recorded yet, in an order that depends only on events.
	unfinished []*job
	// touched lists the jobs that may need more tasks after the next round.
	touched []*job
	// loadedFiles lists those whose window has gained tasks with files since the last round.
	loadedFiles []*job
	// resumeAfterRound says that tasks have entered a window for which deferred updates wait.
	resumeAfterRound bool
	// woken and urgencies are only kept for their memory.
	woken     []int
	urgencies []float32
	// troubled lists the jobs that have met a fault of a host.
	troubled []*job

	attempts attemptTable
	grants   grants
	outbox   outbox
	commits  commitLog
	budget   budget
	cache    cache
	disk     diskState
	counters counters

	allowances allowances
}

// New returns a Control with no jobs and no executors.
func New(config Config) *Control {
	c := &Control{
		config: config, scheduler: scheduler.New(config.Scheduler), fleet: fleet.New(config.Epoch), awaited: map[string]bool{},
		jobs: map[JobID]*job{}, byRun: map[uint64]*job{}, bySet: map[scheduler.SetID]*job{},
		attempts: newAttemptTable(config.Epoch), grants: grants{}, budget: budget{limit: config.WindowBytes},
		cache: cache{limit: min(config.WindowBytes/2, maxCacheBytes)},
	}
	for _, id := range config.Roster {
		c.awaited[id] = true
	}
	return c
}

// SetTime comes before each event. now never decreases; wall may jump.
func (c *Control) SetTime(now time.Duration, wall time.Time) { c.now, c.wall = now, wall.UnixNano() }

// Ready is what the events since the last Advance have decided.
func (c *Control) Ready() *Ready { return &c.ready }

// Advance says that the Ready has been performed. Its slices are used again; what they held is not.
func (c *Control) Advance() { c.ready.reset() }

// reviveOffers asks for a round of offers. The events of a burst share one.
func (c *Control) reviveOffers() {
	if !c.reviving {
		c.reviving, c.ready.Revive = true, true
	}
}
