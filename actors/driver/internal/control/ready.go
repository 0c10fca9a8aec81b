package control

import (
	"time"

	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

// Ready is what the control wants done, in the order of its members. Nothing in it has to be waited
// for: whatever must be on disk first appears in a Ready only after the Synced that says so.
type Ready struct {
	Sends   []Send
	Members []MemberChange
	// Batch is nil if there is nothing to write.
	Batch *Batch
	Loads []Load
	// Lookups are jobs that have ended. Each is answered by LookedUp.
	Lookups  []JobID
	Reopens  []Reopen
	Removals []Removal
	Answers  []Answer
	// Revive asks for a ReviveOffers after the events that are already waiting.
	Revive bool
	// WakeAfter, if above 0, asks for a ReviveOffers after this time, in place of any such earlier request.
	WakeAfter time.Duration
}

func (r *Ready) reset() {
	r.Sends, r.Members, r.Loads, r.Lookups = emptied(r.Sends), emptied(r.Members), emptied(r.Loads), emptied(r.Lookups)
	r.Reopens, r.Removals, r.Answers = emptied(r.Reopens), emptied(r.Removals), emptied(r.Answers)
	r.Batch, r.Revive, r.WakeAfter = nil, false, 0
}

// emptied keeps a slice's memory, but not what its elements point to.
func emptied[T any](items []T) []T {
	clear(items)
	return items[:0]
}

// Send is a message for the executor at an address. It may be lost.
type Send struct {
	Address string
	Message messages.Message
}

// MemberChange adds an executor to the roster on disk and then to the cluster's member list, which
// Admitted answers, or takes it off both. Changes are made in order.
type MemberChange struct {
	Join bool
	// Member is empty for an executor of an earlier driver that never came back.
	Executor, Member, Address string
}

// Batch is what one burst of events has to record. Synced answers it.
type Batch struct {
	Serial uint64
	Writes []Write
	// Urgent says that somebody waits for the sync, so it should not wait for more batches to share it.
	Urgent bool
	// Interim says that it has only results of tasks whose dependents have gone on. Its write may wait a
	// moment for more, since a write for each step would slow a chain of short tasks.
	Interim bool
}

// Write is a change to one job, made in the order of its members. A write that fails is kept, with
// the job's later ones, until it succeeds; Stalled says so meanwhile. Other jobs' writes go on.
type Write struct {
	Job JobID
	// Overtake gives up the job's earlier writes that have not succeeded.
	Overtake bool
	Results  []messages.TaskResult
	// FreeInputs deletes the input data of the successes among Results once they are on disk.
	FreeInputs bool
	// Spawns are answered by InputStored.
	Spawns []Spawn
	// Dropped names blobs of output that no record will name.
	Dropped []string
	// Broken, if not empty, seals the job's input with this reason. InputStored answers it.
	Broken string
	// Copy is answered by Copied.
	Copy *Copy
	// Change is answered by Changed, also if it is given up.
	Change *ChangeRecord
	End    *messages.JobEnd
	// Freed names blobs of input to delete once End is on disk.
	Freed []string
}

// Spawn adds the tasks that a function has asked for, as the encoded TaskChunk that its executor has sent.
type Spawn struct {
	By    task.Index
	Tasks messages.Data
}

// Copy gives a job the next of its leader's inputs, a part at a time.
type Copy struct {
	From JobID
	// Tasks is how many it should have in the end. Seal says that no more will follow then, and Broken why, if that is too early.
	Tasks  uint64
	Seal   bool
	Broken string
}

// Cursor is where a load begins. The store gives Offset its meaning; 0 is always right, but slower.
type Cursor struct {
	Index  task.Index
	Offset uint64
}

// Load reads a job's tasks that have no result, until it has Tasks of them or Bytes of their
// inputs. Loaded always answers it.
type Load struct {
	Job          JobID
	Run          uint64
	From         Cursor
	Tasks, Bytes int
	// Gang reads every task instead, with or without a result.
	Gang bool
	// Outline reads every task too, and describes it.
	Outline bool
	// Leader, if not 0, reads that job's successes instead, from From.Offset on.
	Leader JobID

	// forAdoption says that only the tasks which executors have reported on are wanted.
	forAdoption bool
	// generation is the source's when it was asked for.
	generation int
	// reserved is the room in the window that is held for the answer.
	reserved int
}

// ChangeRecord is a change for the store to apply.
type ChangeRecord struct {
	messages.JobChange
	Spec messages.JobSpec
	// NewRun says that the job's template differs from now on.
	NewRun bool
	// NoRedo refuses the change if it names a task that has succeeded.
	NoRedo bool
}

// Reopen changes a job that has ended. Opened answers it, or else Changed says why not.
type Reopen struct {
	Job    JobID
	Change *ChangeRecord
}

// Removal deletes ended jobs. Removed answers it.
type Removal struct {
	Jobs []JobID
	// Expired spares a job that turns out to have ended within the retention after all.
	Expired bool
}

// Caller is where the reply to a request goes. It has room for one; the control only passes it on.
type Caller = chan<- Reply

// Reply says how a request went.
type Reply struct {
	// Err is nil if it was carried out. Any other has a code of package rpc, or is the store's.
	Err     error
	Outcome Outcome
	// Executors are those that a Drain has named.
	Executors []messages.ExecutorStatus
}

// Answer is a reply for a caller.
type Answer struct {
	To Caller
	Reply
}

func (c *Control) answer(to Caller, err error) {
	c.reply(Answer{to, Reply{Err: err}})
}

func (c *Control) reply(answer Answer) {
	if answer.To != nil { // the control's own requests have no caller
		c.ready.Answers = append(c.ready.Answers, answer)
	}
}

func (c *Control) send(address string, m messages.Message) {
	c.ready.Sends = append(c.ready.Sends, Send{address, m})
}
