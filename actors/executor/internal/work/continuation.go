package work

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/muster/muster/actors/internal/call"
	"github.com/muster/muster/messages"
)

const (
	// maxContinuationBytes is the most that a driver takes as the tasks that one function has added.
	maxContinuationBytes = 8 << 20
	// taskFraming is the most that a task costs in an encoded TaskChunk beside its input.
	taskFraming = 4
	// chunkFraming is the most that an encoded TaskChunk costs beside its tasks.
	chunkFraming = 32
	// blobReferenceBytes is the most that an argument takes in its task once it is a blob.
	blobReferenceBytes = 64
)

// deliverContinuation uploads what the tasks that a function has added need, and makes them its outcome.
func (j *Job) deliverContinuation(ctx context.Context, a *Attempt, added *call.Continuation, outcome *messages.Outcome) error {
	large, fits := argumentsToUpload(added.Tasks)
	if !fits {
		outcome.Cause = messages.TooLarge
		outcome.Error = fmt.Sprintf("the %d calls that it adds take more than %d MiB; let it add fewer, which add the rest", len(added.Tasks), maxContinuationBytes>>20)
		return nil
	}
	upload := func(name string, content []byte) (*messages.Data, error) {
		return j.upload(ctx, name, bytes.NewReader(content), int64(len(content)), a.owner.Delivering)
	}
	for name, content := range added.Broadcasts {
		if _, err := upload(name, content); err != nil {
			return undelivered(err, outcome)
		}
	}
	for i, task := range large {
		var err error
		if task.Data, err = upload(blobName(a, "arg"+strconv.Itoa(i)), task.Data.Inline); err != nil {
			return undelivered(err, outcome)
		}
	}
	var chunk messages.TaskChunk
	for i := range added.Tasks {
		chunk.Add(&added.Tasks[i])
	}
	encoded, err := chunk.Marshal()
	if err != nil {
		return err
	}
	outcome.Cause = messages.Continued
	return j.deliverReply(ctx, a, encoded, outcome)
}

// argumentsToUpload picks the tasks whose arguments must be blobs: those that are large themselves,
// and then the largest of the others until the rest fits.
func argumentsToUpload(tasks []messages.TaskInput) (large []*messages.TaskInput, fits bool) {
	size := uint64(chunkFraming)
	var candidates []*messages.TaskInput
	for i := range tasks {
		size += uint64(tasks[i].Size() + taskFraming)
		if tasks[i].Data.Len() > blobReferenceBytes {
			candidates = append(candidates, &tasks[i])
		}
	}
	slices.SortFunc(candidates, func(a, b *messages.TaskInput) int { return cmp.Compare(b.Data.Len(), a.Data.Len()) })
	count := 0
	for ; count < len(candidates) && (size > maxContinuationBytes || candidates[count].Data.Len() > messages.InlineBytes); count++ {
		size -= candidates[count].Data.Len() - blobReferenceBytes
	}
	return candidates[:count], size <= maxContinuationBytes
}
