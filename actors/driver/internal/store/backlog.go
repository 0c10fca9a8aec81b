package store

import (
	"context"
	"math"
	"slices"

	"github.com/muster/muster/messages"
)

// What a job of a Memory store may hold unconsumed, of input and again of output.
const (
	backlogTasks   = 64 << 10
	backlogBytes   = 16 << 20
	backlogSpooled = 1 << 30
	backlogSpools  = 256
)

// historyPages is how many consumed pages stay indexed.
const historyPages = 64

// A backlog follows each task of a Memory store from its arrival until its result is consumed. It is
// what bounds the store: it frees what was consumed and holds producers back. The job's mu guards it.
type backlog struct {
	memory *memory
	log    *memoryLog
	blobs  *memoryBlobs

	pages table[heldPage]
	// spent has an index in each consumed page that the jobState still has.
	spent []uint64
	// Tasks below lowest are consumed, and those from next on have not arrived.
	lowest, next uint64
	tasks        int
	input        load
	output       load
	// written is the block of the write in progress.
	written *block
	// unneeded has blobs to release once the lock is free.
	unneeded []string

	readers       int
	read, retired bool
	// keepsAll is set for a growing graph, any of whose results a later call may take.
	keepsAll bool

	// These are guarded by the job's writing lock instead.
	reported  uint64
	onHorizon func(uint64)
}

type heldPage struct {
	tasks    []heldTask
	consumed int
}

type heldTask struct {
	input, output share
	consumed      bool
}

// A share is what a task's input or its result takes up.
type share struct {
	block *block
	bytes int
	blobs *blobShare
}

type blobShare struct {
	names []string
	bytes int64
}

// A load is a sum of shares.
type load struct {
	bytes, spools int
	spooled       int64
}

func (l *load) add(s share, sign int) {
	l.bytes += sign * s.bytes
	if s.blobs != nil {
		l.spools += sign * len(s.blobs.names)
		l.spooled += int64(sign) * s.blobs.bytes
	}
}

func (l *load) heavy() bool {
	return l.bytes > backlogBytes || l.spools > maxSpools() || l.spooled > backlogSpooled
}

func newBacklog(m *memory, log *memoryLog, blobs *memoryBlobs) *backlog {
	return &backlog{memory: m, log: log, blobs: blobs, reported: math.MaxUint64}
}

// task is nil once the task is consumed.
func (w *backlog) task(index uint64) *heldTask {
	if p := w.pages.of(index); p != nil && index < w.next && !p.tasks[index%pageSize].consumed {
		return &p.tasks[index%pageSize]
	}
	return nil
}

// hold takes in a record that the jobState has accepted.
func (w *backlog) hold(rec record) {
	if rec.kind == kindSpec {
		r, _ := decodeSpec(rec.payload)
		w.keepsAll = r.spec.Graph == messages.GrowingGraph
		return
	}
	if w.written == nil {
		w.written = w.log.newest()
	}
	names := namesByTask(rec)
	switch rec.kind {
	case kindTasks:
		tasks, _ := decodeTasks(rec.payload)
		p := w.pages.extend(tasks.first)
		p.tasks = slices.Grow(p.tasks, int(tasks.count))
		for index, input := range tasks.inputs() {
			p.tasks = append(p.tasks, heldTask{input: w.take(&w.input, len(input), names[index])})
		}
		w.tasks += int(tasks.count)
		w.next += tasks.count
	case kindResult:
		if result, _ := decodeResult(rec.payload); result.flags&flagSuperseded != 0 {
			w.unneeded = append(w.unneeded, names[result.index]...)
		} else {
			w.task(result.index).output = w.take(&w.output, int(rec.size()), names[result.index])
		}
	}
}

func (w *backlog) take(from *load, bytes int, names []string) share {
	s := share{block: w.written, bytes: bytes}
	if len(names) > 0 {
		s.blobs = &blobShare{names: names, bytes: w.blobs.size(names)}
	}
	s.block.holds++
	from.add(s, +1)
	return s
}

func (w *backlog) giveBack(to *load, s share) {
	to.add(s, -1)
	w.log.release(s.block)
	if s.blobs != nil {
		w.unneeded = append(w.unneeded, s.blobs.names...)
	}
}

func (w *backlog) consume(index uint64, l *jobState) {
	task := w.task(index)
	if task == nil {
		return
	}
	w.giveBack(&w.input, task.input)
	w.giveBack(&w.output, task.output)
	*task = heldTask{consumed: true}
	w.tasks--
	p := w.pages.of(index)
	if p.consumed++; p.consumed == pageSize {
		w.pages.drop(index)
		if w.spent = append(w.spent, index); len(w.spent) > historyPages {
			l.pages.drop(w.spent[0])
			w.spent = w.spent[1:]
		}
	}
	for w.lowest < w.next && w.task(w.lowest) == nil {
		if w.pages.of(w.lowest) == nil {
			w.lowest += pageSize - 1 - w.lowest%pageSize
		}
		w.lowest++
	}
}

func (w *backlog) horizon() uint64 {
	if w == nil || w.keepsAll || !w.output.heavy() && !crowdsTempDisk(max(w.output.spooled, w.blobs.adopted.Load())) {
		return math.MaxUint64
	}
	return w.lowest + 1
}

// Horizon is the index below which tasks may be launched. It is math.MaxUint64 except in a Memory
// store that holds too much unconsumed output; then it admits only the task that the reader needs next.
func (j *Job) Horizon() uint64 {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.backlog.horizon()
}

// OnHorizon has report called with each change of Horizon, in order. It must not block or write to the job.
func (j *Job) OnHorizon(report func(uint64)) {
	if j.backlog == nil {
		return
	}
	j.writing.Lock()
	defer j.writing.Unlock()
	j.backlog.onHorizon, j.backlog.reported = report, math.MaxUint64
	j.settle()
}

// settle does what a change of the backlog leaves to do outside mu. The caller holds writing.
func (j *Job) settle() {
	w := j.backlog
	if w == nil {
		return
	}
	j.mu.Lock()
	if w.written != nil {
		w.log.release(w.written)
	}
	unneeded := w.unneeded
	if w.written, w.unneeded = nil, nil; w.keepsAll {
		w.blobs.noteActivity()
	}
	j.mu.Unlock()
	w.blobs.release(unneeded)
	horizon := j.Horizon() // only now, since it depends on the room that the blobs held
	if horizon != w.reported && w.onHorizon != nil {
		w.reported = horizon
		w.onHorizon(horizon)
	}
}

// awaitBacklog waits for room for more tasks. It does not hold back the earliest unfinished task, nor
// a gang or a graph, which may not be able to go on without the rest.
func (j *Job) awaitBacklog(ctx context.Context) error {
	for w := j.backlog; w != nil; {
		j.mu.Lock()
		l := &j.state
		full := w.tasks >= backlogTasks || w.input.heavy()
		if !full || l.succeeded+l.failed == l.tasks || l.spec.Scheduling.Gang || l.spec.Graph != messages.NoGraph || l.sealed || j.running() != nil {
			j.mu.Unlock()
			break
		}
		changed := j.nextChange()
		j.mu.Unlock()
		if err := await(ctx, changed); err != nil {
			return err
		}
	}
	return nil
}

// deliver takes out of a batch what is only history, and notes the rest for consume.
func (r *Reader) deliver(batch *Batch) {
	j := r.job
	if j.backlog == nil || j.backlog.keepsAll {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	batch.Results = slices.DeleteFunc(batch.Results, func(result messages.TaskResult) bool { return j.backlog.task(result.Index) == nil })
	for i := range batch.Results {
		r.delivered = append(r.delivered, batch.Results[i].Index)
	}
}

func (r *Reader) consume() {
	if len(r.delivered) == 0 {
		return
	}
	j := r.job
	j.writing.Lock()
	defer j.writing.Unlock()
	j.mu.Lock()
	for _, index := range r.delivered {
		j.backlog.consume(index, &j.state)
	}
	j.wake()
	j.mu.Unlock()
	r.delivered = r.delivered[:0]
	j.settle()
}

func (j *Job) countReader(change int) {
	if j.backlog == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.backlog.readers += change
	j.backlog.read = true
}

// retireIfRead hands a job that has ended and whose reader has left to the store, to be dropped in time.
func (j *Job) retireIfRead() {
	w := j.backlog
	if w == nil {
		return
	}
	j.mu.Lock()
	// The caller of a Python job may still fetch its results, and removes it when it is done.
	due := j.state.end != nil && j.state.spec.Work.Python == nil && w.read && w.readers == 0 && !w.retired
	w.retired = w.retired || due
	drained := w.output.bytes == 0
	j.mu.Unlock()
	if !due {
		return
	}
	if drained {
		w.blobs.close()
	}
	w.memory.retire(j)
}
