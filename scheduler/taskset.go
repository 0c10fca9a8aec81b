package scheduler

import (
	"math"
	"time"
)

// SetID names a task set. The caller chooses it, and may use it again once the
// set has been removed.
type SetID int64

// MaxTasks bounds the indexes of a set.
const MaxTasks = math.MaxInt32

// NoLocalityWait, as a set's LocalityWait, takes any free slot at once.
const NoLocalityWait time.Duration = -1

// Location is a place that a task prefers: a host, or one executor (by name) on it.
type Location struct {
	Host     string
	Executor string
}

// Request is what each task of a set needs.
type Request struct {
	CPUs   int   // 0 means 1
	Memory int64 // bytes
	// Devices maps a kind, such as "gpu", to a whole number of devices or to a
	// fraction of one.
	Devices map[string]float64
	// Counted maps a named resource to an amount.
	Counted map[string]int64
	// Capability, if not empty, must be among the executor's.
	Capability string
}

// TaskSet describes tasks that share their needs and their rules.
type TaskSet struct {
	ID   SetID
	Pool string
	// User is whose set it is. Under PolicyMuster, the users of a FAIR pool share
	// equally before their sets do.
	User string
	// Priority orders sets within a pool: higher runs first.
	Priority int
	// Job, then Stage, then the order of submission give the FIFO order. A
	// driver leaves both 0.
	Job, Stage int
	// Group, if not 0, makes the set a stage of one job with all others that have
	// the same. Together they have one rank and one share, never preempt each
	// other, and are bound by one MaxRunning and LaunchGap. A set that joins a group
	// takes those two from it, and its Pool, User, Priority, Job, Stage and
	// Preemptible. It cannot be a gang. See [TaskScheduler.AddUrgentTasks].
	Group SetID

	// Tasks is the number of tasks at submission. Prefer is empty or holds the
	// preferences of each of them; it is copied.
	Tasks  int
	Prefer [][]Location
	// Open leaves the set open for AddTasks until Seal.
	Open bool
	// FirstIndex is the index of the first task, for a set that is resumed.
	FirstIndex int

	Request Request

	// MaxAttempts is the number of counted failures at which a task fails for
	// good; 0 means 1. math.MaxInt32 means no limit: under PolicyMuster, a task
	// with no RetryDelay then waits longer and longer if it keeps failing.
	MaxAttempts int
	// AbortOnFailure aborts the set when a task fails for good, and a gang when
	// any member fails, as Spark does.
	AbortOnFailure bool
	// RetryDelay holds a task back after a counted failure.
	RetryDelay time.Duration

	// LocalityWait, if positive, is the exact time for which the set waits for
	// preferred hosts. With 0 the policy decides; see also NoLocalityWait.
	LocalityWait time.Duration
	// Require makes preferences hard.
	Require bool
	// Speculate copies stragglers once the set is sealed.
	Speculate bool
	// Gang launches all tasks in one round, in index order, or none. When a
	// member fails or is lost the others are killed, and once they have ended
	// every member launches again, even one that has succeeded: its first
	// result stands, and it gets no second TaskEnd.
	Gang bool

	// MaxRunning bounds the attempts that run or are queued; 0 is no limit.
	MaxRunning int
	// LaunchGap is the least time between two launches.
	LaunchGap time.Duration
	// Estimate keeps tasks off executors that end sooner than this.
	Estimate time.Duration
	// NoPipelining never queues a task behind a running one.
	NoPipelining bool

	// Preemptible lets the set's attempts be killed to make room for a set with a
	// better claim; see [Kill].
	Preemptible bool
	// Unstoppable says that its attempts cannot be stopped, as Go functions cannot.
	// They are never preempted, even in a preemptible pool.
	Unstoppable bool
}
