package control

import (
	"encoding/binary"
	"sort"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
	"github.com/muster/muster/scheduler/dag"
)

// In a growing graph, tasks are function calls that take their parents' results.
//
// A function may end by adding tasks, of which the last gives its result. Its own task then holds no
// core and has left the window, but has no result until that one has. Added tasks land between the
// submitter's, so the submitter's numbers are not the job's.

// calls is what a growing graph knows beside its dag.
type calls struct {
	// runs says where the submitter's tasks are, and submitted counts them.
	runs      []submittedRun
	submitted int32
	// awaited maps a task that will give another its result to that other.
	awaited map[task.Index]task.Index
	// inWindow has the tasks that were in the window when the outline's reading began, until they add tasks.
	inWindow map[task.Index]bool
	// holders has the executor that made each large result.
	holders map[task.Index]scheduler.Location
	// buffer is for encoding.
	buffer []byte
}

// A submittedRun is consecutive tasks of the submitter's. number counts those from 0.
type submittedRun struct{ number, index int32 }

func newCalls() *calls {
	return &calls{awaited: map[task.Index]task.Index{}, inWindow: map[task.Index]bool{}, holders: map[task.Index]scheduler.Location{}}
}

// add notes the next task, and returns its parents by their indexes.
func (k *calls) add(index task.Index, t *Outlined) []dag.Range {
	if t.AddedBy != 0 {
		return t.Parents
	}
	if last := len(k.runs) - 1; last < 0 || k.runs[last].index-k.runs[last].number != int32(index)-k.submitted {
		k.runs = append(k.runs, submittedRun{k.submitted, int32(index)})
	}
	if k.submitted++; k.submitted == int32(index)+1 {
		return t.Parents
	}
	var parents []dag.Range
	for _, r := range t.Parents {
		if r.Last >= k.submitted-1 {
			t.Defective = true
			return nil
		}
		for at := sort.Search(len(k.runs), func(i int) bool { return k.runs[i].number > r.First }) - 1; r.First <= r.Last; at++ {
			last, shift := r.Last, k.runs[at].index-k.runs[at].number
			if at+1 < len(k.runs) {
				last = min(last, k.runs[at+1].number-1)
			}
			parents, r.First = append(parents, dag.Range{First: r.First + shift, Last: last + shift}), last+1
		}
	}
	return parents
}

// resultInput tells the submitter which of its tasks a result is of.
func (k *calls) resultInput(index task.Index) []byte {
	at := sort.Search(len(k.runs), func(i int) bool { return k.runs[i].index > int32(index) }) - 1
	if at < 0 {
		return nil
	}
	number, end := k.runs[at].number+int32(index)-k.runs[at].index, k.submitted
	if at+1 < len(k.runs) {
		end = k.runs[at+1].number
	}
	if number >= end { // a function has added it
		return nil
	}
	return numberOnly(uint64(number) + 1)
}

// numberIn is the part of an encoded TaskInput that has its number, or nil.
func numberIn(input []byte) []byte {
	const numberField = 5
	for len(input) > 0 {
		field, _, length := protowire.ConsumeField(input)
		if length < 0 {
			return nil
		} else if field == numberField {
			return input[:length:length]
		}
		input = input[length:]
	}
	return nil
}

func numberOnly(number uint64) []byte {
	encoded, _ := (&messages.TaskInput{Number: number}).Marshal() // a TaskInput has no member that can fail
	return encoded
}

// The tags of TaskInput.Values and of Values.Results. Protobuf lets a field be appended to an encoded message.
const valuesTag, resultsTag = 8<<3 | 2, 1<<3 | 2

// attachValues adds its parents' results to a call's input or, if they are not at hand or too many, how to fetch them.
func (c *Control) attachValues(j *job, e *entrant, room int) {
	g := j.graph
	parents := g.dag.Parents(int(e.index))
	if len(parents) == 0 {
		return
	}
	if parent, failed := g.failedParent(int(e.index)); failed {
		e.failure = unrun(messages.DependencyFailed, "a task whose result it takes has failed or was cancelled")
		e.failure.FailedTask = uint64(parent) + 1
		return
	}
	values, whole := g.encodeValues(parents, min(room, 2*messages.InlineBytes), e)
	if !whole {
		fetch := messages.Values{Fetch: messages.PackRanges(numberRanges(parents))}
		if len(fetch.Fetch) > messages.InlineBytes {
			fetch = messages.Values{FetchParents: true}
		}
		values, _ = fetch.Marshal() // it has no member that can fail
	}
	input := append(make([]byte, 0, len(e.input)+len(values)+binary.MaxVarintLen32+1), e.input...)
	e.input = append(binary.AppendUvarint(append(input, valuesTag), uint64(len(values))), values...)
}

func numberRanges(tasks []dag.Range) []messages.TaskRange {
	numbers := make([]messages.TaskRange, len(tasks))
	for i, r := range tasks {
		numbers[i] = messages.TaskRange{First: uint64(r.First) + 1, Last: uint64(r.Last) + 1}
	}
	return numbers
}

// Parents lists the tasks whose results a call takes. It is nil until the job's outline has the call.
func (c *Control) Parents(id JobID, index task.Index) []messages.TaskRange {
	if j := c.jobs[id]; j != nil && j.graph != nil && j.graph.has(index) {
		return numberRanges(j.graph.dag.Parents(int(index)))
	}
	return nil
}

// encodeValues also has the entrant prefer the executor that made the first large result. A small
// one creates no preference, since a task with a preference is never queued on an executor.
func (g *graph) encodeValues(parents []dag.Range, limit int, e *entrant) (encoded []byte, whole bool) {
	k := g.calls
	k.buffer = k.buffer[:0]
	for _, r := range parents {
		for parent := task.Index(r.First); parent <= task.Index(r.Last); parent++ {
			if holder, large := k.holders[parent]; large && e.prefer == nil {
				e.prefer = []scheduler.Location{holder}
			}
			value := g.value(parent)
			if value == nil || len(k.buffer)+len(value) > limit {
				return nil, false
			}
			k.buffer = append(binary.AppendUvarint(append(k.buffer, resultsTag), uint64(len(value))), value...)
		}
	}
	return k.buffer, true
}

// callEnded keeps a call's result for the calls that take it.
func (c *Control) callEnded(j *job, index task.Index, result *messages.TaskResult) {
	k, value := j.graph.calls, result.Outcome.Result()
	if value == nil {
		value = new(messages.Data)
	} else if value.Blob != "" {
		k.holders[index] = scheduler.Location{Host: result.Host, Executor: result.Executor}
	}
	k.buffer = grown(k.buffer[:0], value.Size()-1)
	_, _ = value.MarshalToSizedBuffer(k.buffer) // it has no member that can fail
	c.cache.addValue(j.graph, index, k.buffer)
}

// continueTask takes the tasks that a function has added. Its own task stays taken in the dag.
func (c *Control) continueTask(j *job, p position, result *messages.TaskResult) {
	added := Spawn{By: task.Index(result.Index)}
	if result.Outcome.Stdout != nil {
		added.Tasks = *result.Outcome.Stdout
	}
	result.Superseded, result.Outcome.Stdout = true, nil
	c.record(j, result, &result.Outcome)
	w := c.commits.next(j.ID)
	w.Spawns = append(w.Spawns, added)
	delete(j.graph.calls.inWindow, added.By)
	j.release(p)
	c.touch(j)
}

// linkContinuation has the task that a function added last give that function's task its result.
func (c *Control) linkContinuation(j *job, index task.Index, t *Outlined) {
	g, by := j.graph, t.AddedBy.Index()
	if !t.GivesResult || t.AddedBy == 0 || by >= index || g.dag.State(int(by)) >= dag.Succeeded {
		return
	}
	// A task in the window has run again since, and will add its tasks anew. If the last task has ended
	// already, a user has retried the function's task alone. Either way that runs.
	if !g.calls.inWindow[by] && t.State < dag.Succeeded {
		g.dag.Take(int(by))
		g.calls.awaited[index] = by
	}
}

// passResultOn gives a task's result to the tasks that await it. The outermost is recorded first: if a
// crash cuts the records short, what is left without a result is then only a task that can run again.
func (c *Control) passResultOn(j *job, result *messages.TaskResult) {
	g := j.graph
	var waiting []task.Index
	for index, awaits := g.calls.awaited[task.Index(result.Index)]; awaits && g.dag.State(int(index)) == dag.Taken; index, awaits = g.calls.awaited[index] {
		waiting = append(waiting, index)
	}
	delete(g.calls.awaited, task.Index(result.Index))
	for i := len(waiting) - 1; i >= 0; i-- {
		index, past := waiting[i], g.pasts[waiting[i]]
		delete(g.calls.awaited, index)
		passed := *result
		passed.Index, passed.ID, passed.Attempt, passed.Input = uint64(index), messages.AttemptID{}, past.before+int32(len(past.earlier))+1, g.calls.resultInput(index)
		passed.Started, passed.Outcome.Duration, passed.Speculative = c.wall, 0, false
		c.countResult(j, &passed, &passed.Outcome)
		c.graphTaskEnded(j, index, &passed)
	}
}
