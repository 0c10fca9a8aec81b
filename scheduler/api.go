package scheduler

import "time"

// This file holds signatures only; the bodies follow, in files by topic.

// TaskLocality says how near an attempt runs to what its task prefers.
type TaskLocality uint8

// The levels, from near to far. A task without preferences launches as ProcessLocal.
const (
	ProcessLocal TaskLocality = iota
	NodeLocal
	NoPref
	RackLocal
	Any
)

// ExecutorID is a small handle that the caller chooses. It may be used again after a loss.
type ExecutorID int32

// Capacity is all that an executor has.
type Capacity struct {
	Cores   int
	Memory  int64               // bytes
	Devices map[string][]string // kind, such as "gpu", to addresses in the order to hand them out
	Counted map[string]int64
}

// Executor describes an executor that joins.
type Executor struct {
	ID           ExecutorID
	Name         string // unique among the known executors
	Host, Rack   string
	Capacity     Capacity
	Capabilities []string
	// EndsAt is the time, on the scale of now, at which it will leave; 0 is never.
	EndsAt time.Duration
	// MaxQueue is the most attempts that it may hold queued; 0 is none.
	MaxQueue int
}

// WorkerOffer is what an executor has free. There is one per executor, for as
// long as it is known: launches deduct from it, and ends of attempts give back
// to it, with no action by the caller.
type WorkerOffer struct {
	// Cores is negative by the number of attempts that wait in the executor's queue.
	Cores  int
	Memory int64
}

// Loss says how an executor went.
type Loss uint8

// The kinds of loss.
const (
	// LossCrashed costs no attempt, but counts toward Config.MaxExecutorLosses for
	// the attempts that had started, unless the executor was draining.
	LossCrashed Loss = iota
	// LossClean counts toward nothing.
	LossClean
	// LossCausedByTask is a counted failure of each started attempt.
	LossCausedByTask
)

// Failure says how an attempt ended without success.
type Failure uint8

// The kinds of failure.
const (
	// FailError counts toward TaskSet.MaxAttempts.
	FailError Failure = iota
	// FailKilled is not counted: the attempt was killed, or its launch was lost.
	FailKilled
	// FailReturned is not counted: the attempt came back from a queue. Its
	// executor queues no more until another of its attempts ends.
	FailReturned
	// FailFatal aborts the set.
	FailFatal
)

// TaskScheduler is the scheduling core. It is not safe for concurrent use.
type TaskScheduler struct{}

// New returns a scheduler with no executors and no sets. It panics if cfg.Pools
// is one that SetPools would refuse.
func New(cfg Config) *TaskScheduler { panic("unwritten") }

// SetPools replaces the configured pools. On error nothing has changed.
func (s *TaskScheduler) SetPools(pools []PoolConfig) error { panic("unwritten") }

// AddExecutor makes an executor known and returns its offer, which a caller
// that uses MakeOffers need not keep.
func (s *TaskScheduler) AddExecutor(now time.Duration, e Executor, out *Decisions) (*WorkerOffer, error) {
	panic("unwritten")
}

// SetDraining stops or resumes giving an executor work.
func (s *TaskScheduler) SetDraining(id ExecutorID, draining bool) { panic("unwritten") }

// ExecutorLost forgets an executor and ends its attempts.
func (s *TaskScheduler) ExecutorLost(now time.Duration, id ExecutorID, loss Loss, out *Decisions) {
	panic("unwritten")
}

// SubmitTasks adds a set to its pool. On error nothing has changed. A sealed
// set with no tasks completes at once. A set that fits no executor waits; see Fits.
func (s *TaskScheduler) SubmitTasks(now time.Duration, set TaskSet, out *Decisions) error {
	panic("unwritten")
}

// AddTasks appends count tasks to an open set. prefer is empty or holds the
// preferences of each; it is copied.
func (s *TaskScheduler) AddTasks(now time.Duration, id SetID, count int, prefer [][]Location) error {
	panic("unwritten")
}

// Seal says that a set gets no more tasks.
func (s *TaskScheduler) Seal(now time.Duration, id SetID, out *Decisions) { panic("unwritten") }

// SetHorizon holds back the tasks at or past index. MaxTasks, the initial
// value, holds none, and 0 pauses the set.
func (s *TaskScheduler) SetHorizon(now time.Duration, id SetID, index int) { panic("unwritten") }

// Cancel aborts a set and asks for its attempts to be killed.
func (s *TaskScheduler) Cancel(now time.Duration, id SetID, out *Decisions) { panic("unwritten") }

// Stop aborts a set but lets its attempts run. Each that succeeds or fails with
// FailError still yields a TaskEnd. Queued attempts are killed.
func (s *TaskScheduler) Stop(now time.Duration, id SetID, out *Decisions) { panic("unwritten") }

// Tick does what is due: it ends delays and exclusions, marks stragglers and
// reserves room. It is cheap when nothing is due.
func (s *TaskScheduler) Tick(now time.Duration, out *Decisions) { panic("unwritten") }

// MakeOffers returns the offers for the next round: those of all executors when
// a full round is due, and otherwise those that changed. The slice is valid
// until the next call.
func (s *TaskScheduler) MakeOffers(now time.Duration) (offers []*WorkerOffer, all bool) {
	panic("unwritten")
}

// ResourceOffers places waiting tasks on the offers. all says that they are
// those of every executor.
func (s *TaskScheduler) ResourceOffers(now time.Duration, offers []*WorkerOffer, all bool, out *Decisions) {
	panic("unwritten")
}

// NextWake returns when Tick and a round are next due if no event comes first.
// A time that is not after now means at once; ok is false if nothing is due.
func (s *TaskScheduler) NextWake() (at time.Duration, ok bool) { panic("unwritten") }

// Started says that a queued attempt has begun to run.
func (s *TaskScheduler) Started(now time.Duration, id AttemptID) { panic("unwritten") }

// Finish ends an attempt that succeeded after running for runTime. If it is the
// task's first success, a TaskEnd is appended and its other attempts are killed.
func (s *TaskScheduler) Finish(now time.Duration, id AttemptID, runTime time.Duration, out *Decisions) {
	panic("unwritten")
}

// Fail ends an attempt that did not succeed. The task waits again unless a TaskEnd is appended.
func (s *TaskScheduler) Fail(now time.Duration, id AttemptID, failure Failure, out *Decisions) {
	panic("unwritten")
}

// FailTask fails a task for good, with CauseRejected, and asks for its attempts
// to be killed. For a launch that was never sent, call Fail with FailKilled next.
func (s *TaskScheduler) FailTask(now time.Duration, id SetID, index int, out *Decisions) {
	panic("unwritten")
}

// Adopt records an attempt that an executor says it runs, and deducts its needs
// from the offer, even past what is free. devices are those that it holds, if
// known. ok is false if the task has ended or has not been added, the set is
// not live, or the executor is not known.
func (s *TaskScheduler) Adopt(now time.Duration, id SetID, index int, on ExecutorID, devices []Device) (attempt AttemptID, ok bool) {
	panic("unwritten")
}

// RestoreFailures sets the number of counted failures that a task has had.
func (s *TaskScheduler) RestoreFailures(id SetID, index, failures int) { panic("unwritten") }

// RestoreEnded says that a waiting task ended before a restart. It yields no
// TaskEnd, but may complete the set.
func (s *TaskScheduler) RestoreEnded(now time.Duration, id SetID, index int, succeeded bool, out *Decisions) {
	panic("unwritten")
}

// AttemptInfo describes an attempt that has not ended.
type AttemptInfo struct {
	Set      SetID
	Index    int
	Executor ExecutorID
	Queued   bool
	Since    time.Duration // its start, or its launch while it is queued
}

// Attempt describes an attempt; ok is false once it has ended.
func (s *TaskScheduler) Attempt(id AttemptID) (info AttemptInfo, ok bool) { panic("unwritten") }

// Fits returns nil if some known executor could run the set's tasks when idle
// (for a gang: all set.Tasks of them at once, on all executors together).
// Otherwise the error is a sentence that names the largest offer.
func (s *TaskScheduler) Fits(set TaskSet) error { panic("unwritten") }

// Rule names a rule that holds tasks back, such as "locality".
type Rule string

// Reason is one cause of waiting.
type Reason struct {
	Rule      Rule
	Tasks     int           // how many waiting tasks it concerns
	Executors int           // how many executors it rules out, if it is about executors
	Wait      time.Duration // how much longer it holds, if that is known
	Text      string        // the sentence for the user
}

// Why says what holds a set's waiting tasks back. It is empty if none waits.
func (s *TaskScheduler) Why(now time.Duration, id SetID) []Reason { panic("unwritten") }

// SetStatus counts the tasks of a set from its FirstIndex on.
type SetStatus struct {
	Tasks, Waiting, Succeeded, Failed int
	Running, Queued                   int // attempts; Running leaves out the queued
	Sealed, Live                      bool
}

// Status describes a set; ok is false once it has been removed.
func (s *TaskScheduler) Status(id SetID) (status SetStatus, ok bool) { panic("unwritten") }

// PoolStatus describes a pool.
type PoolStatus struct {
	PoolConfig
	Sets    int
	Running int     // attempts, queued ones included
	Waiting int     // tasks
	Cores   int     // held by its attempts
	Due     float64 // the cores that weights, minimum shares and demand entitle it to
}

// Pools describes the pools that are configured or have sets, by name.
func (s *TaskScheduler) Pools() []PoolStatus { panic("unwritten") }

// ExecutorStatus describes an executor.
type ExecutorStatus struct {
	FreeCores       int // never negative
	FreeMemory      int64
	Running, Queued int
	Draining        bool
	// ExcludedUntil is when its exclusion, or its host's, ends; 0 if there is none.
	ExcludedUntil time.Duration
	// Speed is learned from finished attempts: 1 is typical, 0.25 four times slower.
	Speed float64
}

// ExecutorStatus describes an executor; ok is false if it is not known.
func (s *TaskScheduler) ExecutorStatus(id ExecutorID) (status ExecutorStatus, ok bool) {
	panic("unwritten")
}
