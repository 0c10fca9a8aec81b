package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

// ResultOptions says which results to read. With the zero value they come as tasks end, until the job does.
type ResultOptions struct {
	// Ordered gives results in the order of the tasks.
	Ordered bool
	// NoWait stops at the tasks that have ended so far.
	NoWait     bool
	FailedOnly bool
	// Task, if not 0, reads only the task at this position, from 1.
	Task uint64
	// Stopped, with Task, gives the attempt that a cancellation or a halt has stopped if the task has
	// no result. It has a Failure, and the output up to that moment.
	Stopped bool
	// Live gets the output of running tasks. It is provisional: the attempt may not be the one
	// that gives the result. Live and Idle are called between results, on the same goroutine.
	Live func(LiveOutput)
	// Idle is called before waiting for more, which is the time to flush.
	Idle func()
}

// LiveOutput is the next piece of what a running attempt has printed. It may end within a line.
type LiveOutput struct {
	Number uint64
	Args   []string
	Slot   int
	// ID is that of a Step.
	ID string
	// First marks an attempt's first piece, which may follow pieces of an earlier attempt.
	First  bool
	Stderr bool
	Data   []byte
	// Backlog is how many bytes of the stream, from the start of Data on, were printed before the reading
	// began. If it is more than Data has, the rest comes at once. For an older executor it is a guess.
	Backlog int64

	attempt *liveAttempt
}

// Results reads each task's result once. An error, which is never a task's own, comes last.
// Tasks that were cancelled have no result: see Status for how the job ended.
func (j *Job) Results(ctx context.Context, o ResultOptions) iter.Seq2[Result, error] {
	return func(yield func(Result, error) bool) {
		_, err := j.readResults(ctx, o, func(m *messages.TaskResult, r *resultReader) bool {
			result := newResult(j, m)
			result.Stdout.shown, result.Stderr.shown = r.shown(m)
			result.Stdout.ahead, result.Stderr.ahead, result.filesAhead = r.ahead.stdout, r.ahead.stderr, r.ahead.files
			return yield(result, nil)
		})
		if err != nil {
			yield(Result{}, err)
		}
	}
}

// readResults passes each result to take, with the reader that has it, until that returns
// false. It returns the job's end if it has read so far.
func (j *Job) readResults(ctx context.Context, o ResultOptions, take func(*messages.TaskResult, *resultReader) bool) (*messages.JobEnd, error) {
	r := &resultReader{job: j, options: o, take: take, live: map[uint64]*liveAttempt{}}
	if j.whole != nil {
		if !r.deliver(ctx, j.whole) {
			return nil, r.interruption
		}
		return j.whole.End, nil
	}
	r.request = messages.ResultsRequest{Job: j.ref, Ordered: o.Ordered, Follow: !o.NoWait, FailedOnly: o.FailedOnly, Live: o.Live != nil}
	if o.Task != 0 {
		r.request.Ordered, r.request.Cursor, r.request.Until, r.request.Stopped = true, o.Task-1, o.Task, o.Stopped
	}
	if reader := j.client.reader; reader != nil && o.Ordered {
		reader.Ordered.Add(1)
		defer reader.Ordered.Add(-1)
	}
	err := j.persist(ctx, r.read)
	if err == nil && r.end != nil && j.client.IsLocal() && !o.FailedOnly && o.Task == 0 {
		err = j.checkAllRead(ctx, r.count)
	}
	return r.end, err
}

// checkAllRead keeps a second reading of a local job from passing for a whole one.
func (j *Job) checkAllRead(ctx context.Context, count uint64) error {
	status, err := j.Status(ctx)
	if results := status.Succeeded + status.Failed; err == nil && count < results {
		return fmt.Errorf("%d of job %d's results went to an earlier reading, and a local job keeps none; run it again, without its key if it has one",
			results-count, status.ID)
	}
	return nil // a job that has been forgotten since has nothing to add
}

type resultReader struct {
	job     *Job
	options ResultOptions
	request messages.ResultsRequest
	take    func(*messages.TaskResult, *resultReader) bool
	end     *messages.JobEnd
	// interruption is why a batch was left, unless take did not want the rest.
	interruption error
	// seen drops the results that a driver repeats after a restart.
	seen taskSet
	// repeats turns that off, for a graph, in which a power loss may give an index to another task.
	repeats bool
	count   uint64
	live    map[uint64]*liveAttempt
	// ahead is for the reply that is being delivered.
	ahead replyAhead
}

// shown is how much of a result's output was passed on live.
func (r *resultReader) shown(m *messages.TaskResult) (stdout, stderr uint64) {
	if attempt := r.live[m.Index]; attempt != nil && attempt.id == m.ID {
		return attempt.offset[0], attempt.offset[1]
	}
	return 0, 0
}

// listBlobs readies the readaheads for a reply's results.
func (r *resultReader) listBlobs(ctx context.Context, results []messages.TaskResult) {
	a := &r.ahead
	for i := range results {
		o := &results[i].Outcome
		stdout, stderr := r.shown(&results[i])
		a.add(ctx, r.job, &a.stdout, o.Stdout, stdout)
		a.add(ctx, r.job, &a.stderr, o.Stderr, stderr)
		for k := range o.Files {
			a.add(ctx, r.job, &a.files, &o.Files[k].Data, 0)
		}
	}
}

const (
	// A reply with so many results or inline bytes shows that more are probably ready.
	fullResults, fullBytes = 4096, 512 << 10
	// Each such reply adds so many requests to those that are on their way, up to a bound.
	requestsAdded, mostRequests = 3, 16
)

func isFull(reply *messages.ResultsReply) bool {
	bytes := 0
	for i := range reply.Results {
		bytes += len(reply.Results[i].Input) + reply.Results[i].Outcome.InlineBytes()
	}
	return len(reply.Results) >= fullResults || bytes >= fullBytes
}

type liveAttempt struct {
	id     messages.AttemptID
	input  messages.TaskInput
	offset [2]uint64 // of stdout and stderr
	// These two serve LiveOutput.Discard.
	reader    *api.LocalReader
	discarded [2]int64
}

// read follows one connection. It asks for each batch only when the one before has been used,
// which is what holds a local job back behind a slow reader. On a cluster, a reader that is far behind
// or far away asks for several at once.
func (r *resultReader) read(ctx context.Context, reached func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := rpc.Open(ctx, r.job.client.conn, api.Results)
	if err != nil {
		return err
	}
	opening, requests := r.request, 1
	askAhead := func() {
		for range requestsAdded {
			_ = stream.Send(new(messages.ResultsRequest))
		}
		requests += requestsAdded
	}
	for request := &opening; ; request = new(messages.ResultsRequest) {
		_ = stream.Send(request) // a failure is explained by Recv
		if r.job.client.distant && requests == 1 {
			askAhead()
		}
		if r.options.Idle != nil {
			r.whileBusy(r.options.Idle)
		}
		reply, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		reached()
		if !r.job.client.IsLocal() && requests < mostRequests && isFull(reply) {
			askAhead()
		}
		var more bool
		r.whileBusy(func() { more = r.deliver(ctx, reply) })
		if !more {
			return r.interruption
		}
		if r.end = reply.End; r.end != nil {
			return nil
		}
		r.request.Cursor = reply.Cursor
	}
}

func (r *resultReader) deliver(ctx context.Context, reply *messages.ResultsReply) bool {
	for i := range reply.Live {
		r.deliverLive(&reply.Live[i])
	}
	r.listBlobs(ctx, reply.Results)
	defer r.ahead.close()
	for i := range reply.Results {
		if r.interruption = ctx.Err(); r.interruption != nil {
			return false
		}
		m := &reply.Results[i]
		if !r.repeats && !r.seen.add(m.Index) {
			continue
		}
		r.count++
		more := r.take(m, r)
		if delete(r.live, m.Index); !more {
			return false
		}
	}
	return true
}

// deliverLive passes on only what continues an attempt's output; the result has whatever is skipped.
func (r *resultReader) deliverLive(piece *messages.LiveOutput) {
	if r.seen.has(piece.Index) {
		return
	}
	attempt := r.live[piece.Index]
	first := attempt == nil || attempt.id != piece.Attempt
	if first {
		attempt = &liveAttempt{id: piece.Attempt, reader: r.job.client.reader}
		if piece.Offset != 0 || attempt.input.Unmarshal(piece.Input) != nil {
			return
		}
		r.live[piece.Index] = attempt
	}
	offset := &attempt.offset[0]
	if piece.Stderr {
		offset = &attempt.offset[1]
	}
	end := piece.Offset + uint64(len(piece.Data))
	if piece.Offset > *offset || end <= *offset {
		return
	}
	id, _ := namesOf(&attempt.input)
	r.options.Live(LiveOutput{
		Number: uint64(task.NumberOf(task.Index(piece.Index), &attempt.input)), Args: attempt.input.Args, Slot: int(piece.Slot), ID: id,
		First: first, Stderr: piece.Stderr, Data: piece.Data[*offset-piece.Offset:], Backlog: backlogFrom(piece, *offset), attempt: attempt,
	})
	*offset = end
}

// taskSet is a set of indexes that forgets its full prefix, so an endless job costs no memory.
type taskSet struct {
	full  uint64 // the number of words that were dropped
	words []uint64
}

func (s *taskSet) has(index uint64) bool {
	word := index / 64
	return word < s.full || word-s.full < uint64(len(s.words)) && s.words[word-s.full]&(1<<(index%64)) != 0
}

// add reports whether index is new.
func (s *taskSet) add(index uint64) bool {
	if s.has(index) {
		return false
	}
	word := index/64 - s.full
	for uint64(len(s.words)) <= word {
		s.words = append(s.words, 0)
	}
	s.words[word] |= 1 << (index % 64)
	for len(s.words) > 0 && ^s.words[0] == 0 {
		s.words, s.full = s.words[1:], s.full+1
	}
	return true
}
