package scheduler

import "slices"

// AttemptID names one attempt of a task: 0, 1, 2, ... in launch order.
type AttemptID int64

// NoAttempt stands where no attempt is concerned.
const NoAttempt AttemptID = -1

// Device is a device, or a share of one, that an attempt holds.
type Device struct {
	Kind    string
	Address string
}

// TaskDescription is the decision to launch an attempt.
type TaskDescription struct {
	ID       AttemptID
	Set      SetID
	Index    int
	Attempt  int // the number of earlier attempts of the task, counted or not
	Executor ExecutorID
	Locality TaskLocality
	// Speculative marks a copy of a straggler.
	Speculative bool
	// Queued attempts wait on the executor, which starts them in order as cores free.
	Queued bool
	// Devices is sorted by kind, then in the executor's order. Do not change it.
	Devices []Device
}

// Kill asks for an attempt to be killed. The attempt holds its room until its
// end is reported.
type Kill struct {
	ID       AttemptID
	Set      SetID
	Index    int
	Executor ExecutorID
	// Preempted says that the attempt makes room for the set For. Report its end with
	// FailKilled, whatever its exit status, unless it had succeeded before the kill arrived.
	Preempted bool
	For       SetID
}

// Cause says how a task ended for good.
type Cause uint8

// The causes.
const (
	CauseSucceeded     Cause = iota
	CauseFailed              // its last allowed attempt failed
	CauseExecutorsLost       // Config.MaxExecutorLosses executors crashed under it
	CauseGangFailed          // another member of its gang failed for good
	CauseRejected            // FailTask
)

// TaskEnd reports, once per task, that it ended for good.
type TaskEnd struct {
	Set   SetID
	Index int
	// Attempt is the attempt whose result stands, or NoAttempt.
	Attempt AttemptID
	Cause   Cause
}

// AbortReason says why a set was aborted.
type AbortReason uint8

// The reasons.
const (
	AbortCancelled AbortReason = iota
	AbortMaxFailures
	AbortFatal
	AbortUnschedulable
	AbortBarrier
)

func (r AbortReason) String() string {
	return [...]string{"cancelled", "max_failures", "fatal", "unschedulable", "barrier"}[r]
}

// Abort reports that a set launches no more. Its waiting tasks get no TaskEnd.
type Abort struct {
	Set    SetID
	Reason AbortReason
}

// TaskRef names a task.
type TaskRef struct {
	Set   SetID
	Index int
}

// Decisions collects what the scheduler decided. Calls only append to it.
type Decisions struct {
	Launches []TaskDescription
	Kills    []Kill
	Ended    []TaskEnd
	// Speculatable lists the tasks newly marked as stragglers.
	Speculatable []TaskRef
	// Completed lists the sealed sets whose tasks have all ended, well or not.
	Completed []SetID
	Aborted   []Abort
	// Removed lists the completed or aborted sets whose last attempt has ended.
	Removed []SetID
	// NewHosts lists the hosts that have gained their first executor.
	NewHosts []string
}

// addLaunch returns a new launch for the caller to overwrite. Building it elsewhere and copying it costs a tenth of a launch.
func (d *Decisions) addLaunch() *TaskDescription {
	n := len(d.Launches)
	if n == cap(d.Launches) {
		d.growLaunches()
	}
	d.Launches = d.Launches[:n+1]
	return &d.Launches[n]
}

// growLaunches doubles the list, which append would grow by only a quarter.
func (d *Decisions) growLaunches() { d.Launches = slices.Grow(d.Launches, len(d.Launches)+1) }

// Reset empties d and keeps its memory.
func (d *Decisions) Reset() {
	d.Launches = d.Launches[:0]
	d.Kills = d.Kills[:0]
	d.Ended = d.Ended[:0]
	d.Speculatable = d.Speculatable[:0]
	d.Completed = d.Completed[:0]
	d.Aborted = d.Aborted[:0]
	d.Removed = d.Removed[:0]
	d.NewHosts = d.NewHosts[:0]
}
