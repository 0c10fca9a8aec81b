package control

import (
	"time"

	"github.com/muster/muster/actors/driver/internal/forecast"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
	"github.com/muster/muster/scheduler/dag"
)

// This file has the events that do not come from executors. Each goes to the method of its name.

// JobID is a job's id, which stays the same when it is retried.
type JobID uint64

// Input is how much of a job's input the store has.
type Input struct {
	Tasks  uint64
	Sealed bool
	// Broken is why the input broke off, if it did.
	Broken string
	// Bytes is at least the size of the encoded tasks.
	Bytes uint64
	// Appends counts the times that it was opened for more.
	Appends uint64
}

// merge takes in other news of the same input, unless that is older.
func (in *Input) merge(news Input) {
	if news.Appends > in.Appends || news.Appends == in.Appends && (news.Sealed || !in.Sealed) && news.Tasks >= in.Tasks {
		*in = news
	}
}

// StoredJob is a job as the store has it.
type StoredJob struct {
	ID JobID
	// Runs are the random numbers by which executors know it. The list starts anew when an ended
	// job is opened again, and grows with each change of its template.
	Runs  []uint64
	Spec  *messages.JobSpec
	Input Input
	// Cancelled counts the tasks that were cancelled one by one, and Output the bytes that its attempts have recorded.
	Succeeded, Failed, Cancelled, Output uint64
	// Retries counts its changes of that kind.
	Retries uint64
	// FirstBroken says that its input broke off before anything was appended.
	Paused, FirstBroken bool
	// End is nil for a job that has not ended.
	End *messages.JobEnd
}

// Origin says how a run of a job began.
type Origin uint8

// The origins.
const (
	Submitted Origin = iota
	// Recovered is a run that an earlier driver left unfinished.
	Recovered
	// Retried is an ended job that a change has opened again.
	Retried
)

// Opened brings a job to run.
type Opened struct {
	StoredJob
	Origin       Origin
	Dependencies Dependencies
	// Outcome is that of the change which has opened it again, if one has.
	Outcome Outcome
	// Requeued has the attempts that an earlier driver was to stop, and may not have reached.
	Requeued []messages.AttemptID
	// Attended says that a submitter is still sending its input; SubmitterLeft will follow.
	Attended bool
	// First, if not nil, has the tasks of a small job, which spares it a Load.
	First *Loaded
	// Lengths is how long its tasks took in earlier runs, or nil.
	Lengths *forecast.History
}

// Dependencies is what the store says of the jobs that a job must see succeed.
type Dependencies struct {
	// Succeeded have, although that may not be on disk yet. An earlier success of the Released has released the job, which stands.
	Succeeded, Released []JobID
	// Ran says that one of the jobs that it runs after has a task that succeeded by running.
	Ran bool
}

// InputStored says that more of a job's input is in the store. An older one may follow a newer.
type InputStored struct {
	Job JobID
	Input
}

// SubmitterJoined says that a client has taken up sending a job's input.
type SubmitterJoined struct{ Job JobID }

// SubmitterLeft says that one has stopped, whether or not it had finished.
type SubmitterLeft struct{ Job JobID }

// Loaded answers a Load.
type Loaded struct {
	Load    Load
	Indexes []task.Index
	Inputs  [][]byte
	// Placed says that some may have preferred hosts or files.
	Placed bool
	// Earlier holds the attempts that they had under earlier drivers.
	Earlier map[task.Index][]messages.TaskResult
	// Before has the number of each one's last attempt before it was retried.
	Before map[task.Index]int32
	// Ended has the members of a gang that have results, and whether each succeeded.
	Ended map[task.Index]bool
	// Outline goes with Indexes, for a Load that asks for it.
	Outline []Outlined
	// Successes answer a Load of a leader's log, and More says that it has not reached the end.
	Successes []Success
	More      bool
	// Next is the first task that was not looked at.
	Next Cursor
	// Err is why nothing was read. Passing says that it is worth trying again.
	Err     error
	Passing bool
}

// Outlined is a task's place in its job's graph.
type Outlined struct {
	// State is Blocked for a task with no result, and Failed for a cancelled one too. Ran says that it succeeded by running.
	State dag.State
	Ran   bool
	// These three are set for a task with no result, unless it is Defective. The parents of a
	// submitter's task in a growing graph are counted among the submitter's tasks.
	Parents   []dag.Range
	Needs     *messages.Stage
	Estimate  time.Duration
	Defective bool
	// The rest is for a growing graph; see messages.Node and messages.AttemptRef.
	AddedBy     task.Number
	GivesResult bool
	Digest      uint32
}

// Success is a leader's task whose success is on disk.
type Success struct {
	Index task.Index
	Host  string
}

// Copied answers a Copy.
type Copied InputStored

// LookedUp answers a look-up. With neither Job nor Err, the store does not have the job.
type LookedUp struct {
	ID  JobID
	Job *StoredJob
	// Err is a passing failure.
	Err error
}

// Outcome is what a change has done.
type Outcome struct {
	// Tasks counts those that it has cancelled, retried or requeued, or that came before an append.
	Tasks uint64
	// Broken is why the input of an append broke off, and Append which of the job's appends it is.
	Broken string
	Append uint64
}

// ChangeResult says what the store has made of a change.
type ChangeResult uint8

// The results. After any but the first, nothing has changed.
const (
	ChangeMade ChangeResult = iota
	// ChangeRepeated has the Outcome of the first time.
	ChangeRepeated
	ChangeFindsNoTask
	// ChangeNamesSuccess answers ChangeRecord.NoRedo.
	ChangeNamesSuccess
	ChangeFailed
)

// Changed answers a ChangeRecord, unless that has opened an ended job again.
type Changed struct {
	Job     JobID
	Result  ChangeResult
	Err     error
	Outcome Outcome
	// Undone counts the results that a retry has taken back.
	Undone struct{ Succeeded, Failed uint64 }
	// The rest is the job just after the change. Run is the latest of its runs.
	Spec                    *messages.JobSpec
	Input                   Input
	Run, Cancelled, Retries uint64
	Paused                  bool
}

// Removed answers a Removal. After an error, some of the jobs may remain.
type Removed struct {
	Jobs []JobID
	Err  error
}

// Synced says that the batches up to Serial are on disk, but for the writes of the Unwritten jobs.
type Synced struct {
	Serial    uint64
	Unwritten []JobID
	Took      time.Duration
}

// Stalled says why a job cannot write, or has no room left to. An empty Reason says that it can again.
type Stalled struct {
	Job    JobID
	Reason string
	// Backlog is the bytes of results that wait in the memory of all stalled jobs together.
	Backlog int
}

// StoreStalled is Stalled for the whole store: it is full, or cannot sync.
type StoreStalled struct{ Reason string }

// Horizon holds back a local job's tasks from Index on, while their results would not be read.
type Horizon struct {
	Run   uint64
	Index task.Index
}

// Upload asks whether a blob, or a chunk of --pipe's blocks, may be stored now.
type Upload struct {
	Job JobID
	// Output is set for what an attempt has made, and not for input.
	Output bool
	Bytes  uint64
	// Blocks is how many blocks of --pipe it holds. Paced lets them wait until executors need them.
	Blocks uint64
	Paced  bool
	// TasksSent is as in a BlobChunk, for the store to measure the room by.
	TasksSent uint64
	// Room is what the job may still write, and Capacity what an empty store could hold.
	Room, Capacity uint64
	// NoRoom is the store's complaint if Bytes is more than Room.
	NoRoom error
	Caller Caller
}

// OutOfRoom says that storing a job's input or output has failed for lack of room, and will be tried again.
type OutOfRoom struct {
	Job    JobID
	Output bool
	Reason string
}

// Cancel ends a job. It is answered once the job's end is on disk.
type Cancel struct {
	Job    JobID
	Reason string
	// Kill gives commands no grace period.
	Kill   bool
	Caller Caller
}

// Change is any change to a job but its cancellation and removal. It is answered once it is on disk.
type Change struct {
	Job     JobID
	Request *messages.ChangeRequest
	// Recorded is not nil if the store already has the change of a request with this number.
	Recorded *Outcome
	// Follows marks an append that lets a job take more inputs from its leader. Recalls marks a retry
	// after which the job waits again for the jobs that it runs after.
	Follows, Recalls bool
	Caller           Caller
}

// Remove deletes an ended job.
type Remove struct {
	Job    JobID
	Caller Caller
}

// Expired lists jobs that ended longer ago than the retention.
type Expired struct{ Jobs []JobID }

// Watch changes the number of clients that follow the output of a run's running tasks.
type Watch struct {
	Run    uint64
	Change int
}

// Drain tells an executor, or all those of a host, to finish what has started and leave.
type Drain struct {
	IDOrHost string
	Caller   Caller
}

// SetPools replaces the configured pools.
type SetPools struct {
	Pools  []scheduler.PoolConfig
	Caller Caller
}

// ExecutorGone says that nothing listens any more where an executor of an earlier driver did.
type ExecutorGone struct{ ID string }

// Freed says that the caller of a Python job has given up results of so many bytes.
type Freed struct {
	Job   JobID
	Bytes uint64
}
