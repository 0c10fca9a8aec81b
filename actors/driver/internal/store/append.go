package store

import (
	"context"
	"fmt"
	"time"

	"github.com/muster/muster/messages"
)

const (
	// tasksRecordBytes is where a record of tasks is cut, so that reading a few tasks reads little more.
	tasksRecordBytes = 128 << 10
	// maxMessage leaves room in a payload for what precedes an input or a result.
	maxMessage = maxPayload - 2*tasksRecordBytes
	// smallResult is the size up to which results pass SizeLimit, so that a job can still end.
	smallResult = 4 << 10
)

// write appends a batch to the log and then lets others see it. The caller holds writing.
func (j *Job) write(b *batch, allowed allowance) error {
	if len(b.data) == 0 {
		return nil
	}
	if allowed == withinLimit {
		// A small job is held to the store's limits alone, by the write itself.
		if room := j.store.medium.roomFor(j, b.offset); room.large && room.Bytes < uint64(len(b.data)) {
			return room.Check(uint64(len(b.data)))
		}
	}
	if err := j.log.append(b.offset, b.data, allowed); err != nil {
		return err
	}
	for rec := range b.records() {
		claimBlobs(j.blobs, rec)
	}
	j.publish(b)
	for rec := range b.records() {
		freeInput(j.blobs, rec) // only now would a sync that deletes the blob cover the result too
	}
	j.completeFailures()
	j.settle()
	return nil
}

func (j *Job) publish(b *batch) {
	j.mu.Lock()
	defer j.mu.Unlock()
	for rec := range b.records() {
		if err := j.state.apply(rec); err != nil {
			panic(fmt.Sprintf("store: job %d wrote a record that it cannot read: %v", j.id, err))
		}
		if j.backlog != nil {
			j.backlog.hold(rec)
		}
	}
	j.store.medium.changed(j)
	j.wake()
}

// AppendTasks adds the tasks of a chunk that the job does not have yet; spawned ones are not counted
// for that. The blobs that they name are put first. In a Memory store it blocks while too much is unconsumed.
func (j *Job) AppendTasks(ctx context.Context, chunk *messages.TaskChunk) error {
	if err := chunk.Validate(); err != nil {
		return err
	}
	if err := j.awaitBacklog(ctx); err != nil {
		return err
	}
	j.writing.Lock()
	defer j.writing.Unlock()
	if err := j.running(); err != nil {
		return err
	}
	have := j.state.tasks - j.state.spawned
	switch {
	case chunk.First > have:
		return fmt.Errorf("job %d has %d tasks, so the next cannot be task %d; send those in between first", j.id, have, chunk.First+1)
	case chunk.Next() <= have:
		return nil
	case j.state.sealed:
		return fmt.Errorf("job %d is complete with %d tasks and takes no more", j.id, have)
	}
	return j.writeTasks(*chunk, int(have-chunk.First), 0)
}

// Spawn adds tasks that a function has asked for after all the others, also to a job that is sealed.
func (j *Job) Spawn(chunk *messages.TaskChunk) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	if err := j.running(); err != nil {
		return err
	}
	return j.writeTasks(*chunk, 0, flagSpawned)
}

// writeTasks makes the tasks of a chunk, from its from-th on, the job's next. The caller holds writing.
func (j *Job) writeTasks(placed messages.TaskChunk, from int, common uint64) error {
	chunk := &placed
	chunk.First = j.state.tasks - uint64(from)
	b := j.newBatch()
	defer b.free()
	mayNameBlobs := j.blobs.wantsClaims()
	for from < chunk.Len() {
		to, flags := from, common|flagIf(chunk.Placed, flagPlaced)
		for size := 0; to < chunk.Len() && size < tasksRecordBytes && (to == from || (chunk.First+uint64(to))%pageSize != 0); to++ {
			input := chunk.Input(to)
			if len(input) > maxMessage {
				return fmt.Errorf("task %d has %d bytes of input, and the limit is %d", chunk.First+uint64(to)+1, len(input), maxMessage)
			}
			size += len(input)
			flags |= flagIf(mayNameBlobs && len(inputBlobs(input)) > 0, flagBlobs)
		}
		b.addTasks(chunk, from, to, flags)
		from = to
	}
	return j.write(b, withinLimit)
}

// Seal says that no task follows; broken, if not empty, is why the input broke off. The first seal stands.
func (j *Job) Seal(broken string) error { return j.SealAfter(j.Summary().Appends, broken) }

// SealAfter is Seal for the input that follows so many appends. It leaves a later append open.
func (j *Job) SealAfter(appends uint64, broken string) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	if j.gone == nil && (j.state.sealed || j.state.appends != appends) {
		return nil
	}
	if err := j.running(); err != nil {
		return err
	}
	b := j.newBatch()
	defer b.free()
	b.addSeal(broken)
	return j.write(b, fromReserve)
}

// AppendResults records attempts in one write, or none of them. A second result for a task is
// dropped, with its blobs. The slice is not kept.
func (j *Job) AppendResults(results []messages.TaskResult) error { return j.appendResults(results, 0) }

// AppendResultsFreeingInputs is AppendResults for tasks that never run again once they have succeeded.
// The blob that a success names as its input's data is deleted as soon as that success is durable.
func (j *Job) AppendResultsFreeingInputs(results []messages.TaskResult) error {
	return j.appendResults(results, flagFreesInput)
}

func (j *Job) appendResults(results []messages.TaskResult, flags uint64) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	if err := j.running(); err != nil {
		return err
	}
	b := j.newBatch()
	defer b.free()
	defer j.unstage(results)
	allowed := pastLimit
	var dropped []*messages.Outcome
	for i := range results {
		result := &results[i]
		if result.Index >= j.state.tasks {
			return fmt.Errorf("a result for task %d of job %d: %w", result.Index+1, j.id, ErrNoTask)
		}
		if !j.stage(result) {
			dropped = append(dropped, &result.Outcome)
			continue
		}
		size := result.Size()
		if size > maxMessage {
			return fmt.Errorf("the result of task %d has %d bytes, and the limit is %d", result.Index+1, size, maxMessage)
		}
		if size > smallResult {
			allowed = withinLimit
		}
		b.addResult(result, size, flags)
	}
	if err := j.write(b, allowed); err != nil {
		return err
	}
	for _, outcome := range dropped {
		j.DropBlobs(blobNames(outcomeData(outcome)))
	}
	return nil
}

// stage reports whether a result belongs in the batch that is being built.
func (j *Job) stage(result *messages.TaskResult) bool {
	p := j.state.page(result.Index)
	if p == nil || result.Superseded {
		return p != nil
	}
	if p.done.has(result.Index) || p.changes().cancelled.has(result.Index) || p.staged.has(result.Index) {
		return false
	}
	p.staged.set(result.Index)
	return true
}

func (j *Job) unstage(results []messages.TaskResult) {
	for i := range results {
		if p := j.state.page(results[i].Index); p != nil {
			p.staged.unset(results[i].Index)
		}
	}
}

// End ends the job, also on a full disk, so that it can then be removed. The first end stands:
// another returns ErrEnded.
func (j *Job) End(end messages.JobEnd) error {
	if err := j.writeEnd(&end); err != nil {
		return err
	}
	j.retireIfRead()
	return nil
}

func (j *Job) writeEnd(end *messages.JobEnd) error {
	j.writing.Lock()
	defer j.writing.Unlock()
	if err := j.running(); err != nil {
		return err
	}
	last := endRecord{Summary: j.Summary(), indexOffset: j.writeIndex()}
	last.End, last.Ended, end.Skipped = end, time.Now(), last.Skipped
	b := j.newBatch()
	defer b.free()
	b.addEnd(last)
	if err := j.write(b, fromReserve); err != nil {
		return err
	}
	j.blobs.setEnded(true)
	return nil
}
