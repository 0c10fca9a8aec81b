package control

import (
	"slices"

	"github.com/muster/muster/messages"
)

// The tasks of --pipe each read a block of the submitter's standard input, which may be far larger
// than the store. So blocks are let in only as earlier ones are used, and deleted after a success.

// pacedBytes is how many bytes of blocks may wait, at the least, for a submitter that is in no hurry.
const pacedBytes = 32 << 20

// ReadsBlocks reports whether a job is one of --pipe.
func ReadsBlocks(spec *messages.JobSpec) bool {
	return spec.Work.Command != nil && spec.Work.Command.Pipe && !spec.Work.Command.NoInput
}

func (j *job) readsBlocks() bool { return ReadsBlocks(j.Spec) }

// blockBytes estimates the size of the blocks whose tasks have not ended from that of a new one.
// Those of failed tasks are kept for a retry, but must not hold the others back.
func (j *job) blockBytes(m *Upload) uint64 {
	if m.Blocks == 0 {
		return 0
	}
	return j.unfinishedTasks() * (m.Bytes / m.Blocks)
}

// admitBlocks decides on blocks that there is room for. A gang needs all of them before it can start.
func (c *Control) admitBlocks(j *job, m Upload) {
	switch {
	case j.isGang():
		c.answer(m.Caller, nil)
	case j.blockBytes(&m) > m.Room: // it leaves half of the room to others, and to its own output
		c.postpone(j, &m, "the driver has little room, so it takes more input only as tasks succeed")
	case c.isAhead(j, &m):
		j.storage.heldBack = append(j.storage.heldBack, m)
	default:
		c.answer(m.Caller, nil)
	}
}

// isAhead reports whether a paced block can wait, because each core has one to run and one to follow.
func (c *Control) isAhead(j *job, m *Upload) bool {
	return m.Paced && j.phase < ending && j.blockBytes(m) > max(pacedBytes, 2*uint64(c.fleet.Cores())*m.Bytes)
}

// releaseUploads lets in the blocks that are no longer ahead.
func (c *Control) releaseUploads(j *job) {
	j.storage.heldBack = slices.DeleteFunc(j.storage.heldBack, func(m Upload) bool {
		if c.isAhead(j, &m) {
			return false
		}
		c.answer(m.Caller, nil)
		return true
	})
}

// withoutBlock drops a block that is inside a task's input, so that a result does not store it again.
func withoutBlock(encoded []byte) []byte {
	var input messages.TaskInput
	if input.Unmarshal(encoded) != nil || input.Data == nil || input.Data.Blob != "" {
		return encoded
	}
	input.Data = nil
	shorter, _ := input.Marshal() // a TaskInput has no member that can fail
	return shorter
}

// noteSpentBlock keeps the name of the block of a gang's member that has succeeded. The member may
// run again beside the others, so its block goes only with the job's end.
func (j *job) noteSpentBlock(encoded []byte) {
	var input messages.TaskInput
	if j.readsBlocks() && input.Unmarshal(encoded) == nil && input.Data != nil && input.Data.Blob != "" {
		j.storage.spent = append(j.storage.spent, input.Data.Blob)
	}
}
