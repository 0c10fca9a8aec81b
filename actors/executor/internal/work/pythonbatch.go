package work

import (
	"slices"
	"time"

	"github.com/muster/muster/actors/executor/internal/worker"
	"github.com/muster/muster/messages"
)

// maxBatchBytes keeps the sending of a batch short beside its lease.
const maxBatchBytes = 128 << 10

// CanBatch reports whether next may go to a Python worker together with first. Both are of this job.
func (j *Job) CanBatch(first, next *Attempt) bool {
	return next.Placement == nil && first.Placement == nil && j.timeoutOf(first)+j.timeoutOf(next) == 0 &&
		j.CoresOf(next) == j.CoresOf(first) && j.memoryOf(next) == j.memoryOf(first)
}

// RunBatch runs short Python calls one after another, for a few milliseconds at most, and returns the
// outcomes of the first ones. Execute must follow for the attempt after those, which may have begun or
// even ended. The others have not begun.
func (j *Job) RunBatch(batch []*Attempt) []messages.Outcome {
	w := j.env.Workers.Take(j.workerKey(batch[0]))
	if w == nil {
		return nil
	}
	count := addCalls(w, batch)
	if count == 0 {
		j.env.Workers.Release(w, true)
		return nil
	}
	outcomes, values := make([]messages.Outcome, 0, count), make([]messages.Data, count)
	start := j.env.Clock.Now()
	w.RunBatch(j.Job, func(value []byte, took time.Duration) {
		if at := len(outcomes); at < count-1 {
			batch[at].start.Store(int64(start))
			values[at].Inline, start = value, start+took
			outcomes = append(outcomes, messages.Outcome{Duration: took, Value: &values[at]})
			noteOwnLimits(batch[at], &outcomes[at])
		}
	})
	j.env.activity.begun.Add(uint64(len(outcomes)))
	j.env.activity.ended.Add(uint64(len(outcomes)))
	current := batch[len(outcomes)]
	current.worker = w
	current.start.Store(int64(start))
	return outcomes
}

// addCalls adds the first attempts, up to one that would have to fetch something, and counts them.
func addCalls(w *worker.Worker, batch []*Attempt) (count int) {
	var argument messages.Data
	var node messages.Node
	var parts []messages.Data
	isBlob := func(data messages.Data) bool { return data.Blob != "" }
	isMissing := func(data messages.Data) bool { return data.Blob != "" && !w.Holds(data.Blob) }
	for _, a := range batch {
		argument = messages.Data{Inline: argument.Inline[:0]}
		input := messages.TaskInput{Data: &argument, Node: &node, Parts: parts[:0]}
		if a.Stopped() || input.Unmarshal(a.Input) != nil || len(argument.Inline) == 0 || len(input.Parts) == 0 || slices.ContainsFunc(input.Parts, isMissing) {
			break
		}
		call := worker.Call{Task: a.Ref.Index + 1, Attempt: a.Ref.Attempt, Parts: input.Parts, Argument: &argument}
		if values := input.Values; values != nil {
			if call.Results = values.Results; len(call.Results) == 0 || slices.ContainsFunc(call.Results, isBlob) {
				break
			}
		}
		if count, parts = count+1, input.Parts; w.Add(&call) > maxBatchBytes {
			break
		}
	}
	return count
}
