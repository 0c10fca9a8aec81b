package store

import (
	"iter"
	"time"

	"github.com/muster/muster/messages"
)

// A specRecord starts a run of a job: its first, or a retry.
type specRecord struct {
	// run is that of the attempts which follow, and firstRun the one that the job was last opened with.
	run, firstRun uint64
	submitted     time.Time
	spec          *messages.JobSpec

	// Only a changeRecord has the rest; see Summary.
	changed, paused, firstBroken    bool
	appends, retries, releasedBelow uint64
}

func (b *batch) addSpec(r specRecord) {
	b.begin(kindSpec)
	b.number(r.run)
	b.number(uint64(r.submitted.UnixNano()))
	b.message(r.spec.Size(), r.spec.MarshalToSizedBuffer)
	b.finish()
}

func decodeSpec(payload []byte) (specRecord, error) {
	f := fields{rest: payload}
	r := specRecord{run: f.number(), submitted: time.Unix(0, int64(f.number())), spec: new(messages.JobSpec)}
	r.firstRun = r.run
	return r, f.message(r.spec.Unmarshal)
}

// A changeRecord repeats the whole spec, so that an ended job can be listed from its latest one.
type changeRecord struct {
	specRecord
	at     time.Time
	change messages.JobChange
}

// The flags of a change.
const (
	changePaused = 1 << iota
	changeFirstBroken
)

func (b *batch) addChange(r changeRecord) {
	b.begin(kindChange)
	flags := flagIf(r.paused, changePaused) | flagIf(r.firstBroken, changeFirstBroken)
	for _, n := range []uint64{r.run, r.firstRun, uint64(r.submitted.UnixNano()), uint64(r.at.UnixNano()), flags, r.appends, r.retries, r.releasedBelow} {
		b.number(n)
	}
	b.number(uint64(r.change.Size()))
	b.message(r.change.Size(), r.change.MarshalToSizedBuffer)
	b.message(r.spec.Size(), r.spec.MarshalToSizedBuffer)
	b.finish()
}

func decodeChange(payload []byte) (r changeRecord, err error) {
	f := fields{rest: payload}
	r.run, r.firstRun, r.submitted, r.at = f.number(), f.number(), time.Unix(0, int64(f.number())), time.Unix(0, int64(f.number()))
	flags := f.number()
	r.changed, r.paused, r.firstBroken = true, flags&changePaused != 0, flags&changeFirstBroken != 0
	r.appends, r.retries, r.releasedBelow, r.spec = f.number(), f.number(), f.number(), new(messages.JobSpec)
	if r.change.Unmarshal(f.bytes()) != nil {
		f.fail()
	}
	return r, f.message(r.spec.Unmarshal)
}

// The flags of records of tasks and of results.
const (
	flagBlobs = 1 << iota
	flagPlaced
	flagSuperseded
	flagFailed
	// flagFreesInput says that the blob with the task's data is deleted once this result is durable.
	flagFreesInput
	flagSkipped
	// flagSpawned says that a function has added the tasks, and not the job's submitter.
	flagSpawned
)

func flagIf(set bool, flag uint64) uint64 {
	if set {
		return flag
	}
	return 0
}

// A tasksRecord holds consecutive tasks of one page.
type tasksRecord struct {
	flags, first, count uint64
	packed              []byte
}

// addTasks adds the tasks [from, to) of a chunk.
func (b *batch) addTasks(chunk *messages.TaskChunk, from, to int, flags uint64) {
	b.begin(kindTasks)
	b.number(flags)
	b.number(chunk.First + uint64(from))
	b.number(uint64(to - from))
	for i := from; i < to; i++ {
		input := chunk.Input(i)
		b.number(uint64(len(input)))
		b.data = append(b.data, input...)
	}
	b.finish()
}

func decodeTasks(payload []byte) (tasksRecord, error) {
	f := fields{rest: payload}
	r := tasksRecord{flags: f.number(), first: f.number(), count: f.count()}
	r.packed = f.rest
	for range r.count {
		f.bytes()
	}
	if r.count == 0 || len(f.rest) > 0 || r.first%pageSize+r.count > pageSize {
		f.fail()
	}
	return r, f.err
}

// inputs yields each task's index and encoded TaskInput.
func (r tasksRecord) inputs() iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		f := fields{rest: r.packed}
		for i := range r.count {
			if !yield(r.first+i, f.bytes()) {
				return
			}
		}
	}
}

// A resultRecord repeats in front of a TaskResult what recovery needs, which saves decoding it.
type resultRecord struct {
	flags, index, output uint64
	encoded              []byte
}

func (b *batch) addResult(result *messages.TaskResult, size int, flags uint64) {
	flags |= flagIf(result.Superseded, flagSuperseded) | flagIf(result.Outcome.Cause != messages.Succeeded, flagFailed)
	flags |= flagIf(result.Outcome.Skipped, flagSkipped)
	var output uint64
	for data := range outcomeData(&result.Outcome) {
		output += data.Len()
		flags |= flagIf(data.Blob != "", flagBlobs)
	}
	b.begin(kindResult)
	b.number(flags)
	b.number(result.Index)
	b.number(output)
	b.message(size, result.MarshalToSizedBuffer)
	b.finish()
}

func decodeResult(payload []byte) (resultRecord, error) {
	f := fields{rest: payload}
	r := resultRecord{flags: f.number(), index: f.number(), output: f.number()}
	r.encoded = f.rest
	return r, f.err
}

// current reports whether the record, found at offset, is still its task's result in the run that
// starts at runOffset. A retry supersedes every failure before it.
func (r resultRecord) current(offset, runOffset uint64) bool {
	return r.flags&flagSuperseded == 0 && (r.flags&flagFailed == 0 || offset > runOffset)
}

// appendTo decodes the result onto the end of results. It shares no memory with the record.
func (r resultRecord) appendTo(results []messages.TaskResult) ([]messages.TaskResult, error) {
	results = append(results, messages.TaskResult{})
	if result := &results[len(results)-1]; result.Unmarshal(r.encoded) != nil || result.Index != r.index {
		return nil, errMalformed
	}
	return results, nil
}

func (b *batch) addSeal(broken string) {
	b.begin(kindSeal)
	b.data = append(b.data, broken...)
	b.finish()
}

// An endRecord has the whole summary, so that an ended job can be listed without reading its log.
type endRecord struct {
	Summary
	// indexOffset is where the job's pages are recorded, or 0.
	indexOffset uint64
}

func (b *batch) addEnd(s endRecord) {
	b.begin(kindEnd)
	for _, n := range []uint64{uint64(s.Ended.UnixNano()), s.Tasks, s.Succeeded, s.Failed, s.Output, s.indexOffset, flagIf(s.Sealed, 1)} {
		b.number(n)
	}
	b.text(s.Broken)
	b.number(uint64(len(s.Failures)))
	for _, group := range s.Failures {
		b.text(group.Cause)
		b.text(group.Example)
		b.number(group.Count)
		b.number(uint64(len(group.Tasks)))
		for _, task := range group.Tasks {
			b.number(task)
		}
	}
	b.message(s.End.Size(), s.End.MarshalToSizedBuffer)
	b.finish()
}

func decodeEnd(payload []byte) (s endRecord, err error) {
	f := fields{rest: payload}
	s.Ended = time.Unix(0, int64(f.number()))
	s.Tasks, s.Succeeded, s.Failed, s.Output, s.indexOffset = f.number(), f.number(), f.number(), f.number(), f.number()
	s.Sealed, s.Broken = f.number() != 0, string(f.bytes())
	for range f.count() {
		group := messages.FailureGroup{Cause: string(f.bytes()), Example: string(f.bytes()), Count: f.number()}
		for range f.count() {
			group.Tasks = append(group.Tasks, f.number())
		}
		s.Failures = append(s.Failures, group)
	}
	s.End = new(messages.JobEnd)
	return s, f.message(s.End.Unmarshal)
}
