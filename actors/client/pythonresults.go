package client

import (
	"context"
	"encoding/binary"
	"io"
	"strings"
	"time"

	"github.com/muster/muster/messages"
)

// pythonFollower passes a job's results on to the program.
type pythonFollower struct {
	*pythonJob
	// prints says whether what the calls print goes there too.
	prints bool
	// plain has the small results that have not been sent: for each, its call (8 bytes), its length (4) and itself.
	plain []byte
	// printed counts the output since then, which the job keeps.
	printed int
	// ended counts results, and trickle the small batches of them in a row.
	ended, endedBefore, trickle uint64
}

// pythonEnding is the head of pyEnded, which is for any result but a small success. Its body is the value, unless that is a blob.
type pythonEnding struct {
	pythonBlob
	Job  int    `json:"job"`
	Call uint64 `json:"call"`
	// Failure is empty for a success, and otherwise a FailureKind or "dependency".
	Failure   string `json:"failure"`
	Reason    string `json:"reason"`
	Host      string `json:"host"`
	Traceback string `json:"traceback"`
	// Parent is, for "dependency", the call whose result it lacks.
	Parent uint64 `json:"parent"`
}

type printedHead struct {
	Stderr bool `json:"stderr"`
}

// follow reads results until the job ends or j.ctx does.
func (j *pythonJob) follow(prints bool) (end *messages.JobEnd, err error) {
	if !j.job.client.IsLocal() {
		go watchGraph(j.ctx, j.job, j.lookForCancelled)
	}
	f := &pythonFollower{pythonJob: j, prints: prints}
	options := ResultOptions{Idle: f.idle}
	if prints {
		options.Live = func(piece LiveOutput) {
			j.bridge.events.add(pyPrinted, printedHead{piece.Stderr}, piece.Data)
		}
	}
	r := &resultReader{
		job: j.job, options: options, request: messages.ResultsRequest{Job: j.job.ref, Follow: true, Live: prints}, take: f.take, live: map[uint64]*liveAttempt{},
	}
	err = j.job.persist(j.ctx, r.read)
	f.flush()
	return r.end, err
}

func (f *pythonFollower) addPlain() {
	if len(f.plain)+f.printed > 0 {
		f.bridge.events.add(pyResults, map[string]int{"job": f.number, "printed": f.printed}, f.plain)
		f.plain, f.printed = f.plain[:0], 0
	}
}

func (f *pythonFollower) flush() {
	f.addPlain()
	f.bridge.events.flush()
}

// A batch of fewer results than this is small, and a program with more calls under way than this is busy.
const smallBatch, busyCalls = 16, 64

// idle lets results gather while they trickle in for a busy program, since each batch wakes three processes.
func (f *pythonFollower) idle() {
	f.flush()
	if f.trickle++; f.ended-f.endedBefore >= smallBatch || f.job.submission == nil {
		f.trickle = 0
	}
	if f.endedBefore = f.ended; f.trickle > pauseAfter {
		if calls, _ := f.job.submission.input.count(); calls > f.ended+busyCalls {
			time.Sleep(pauseTime)
		}
	}
}

func (f *pythonFollower) take(m *messages.TaskResult, r *resultReader) bool {
	f.ended++
	o, traceback := &m.Outcome, ""
	if o.Stdout != nil || o.Stderr != nil {
		traceback, f.printed = f.passOnPrinted(m, r), f.printed+int(o.Stdout.Len()+o.Stderr.Len())
	}
	value := o.Value
	if value == nil {
		value = new(messages.Data)
	}
	if o.Cause == messages.Succeeded && value.Blob == "" {
		f.plain = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(f.plain, m.Index+1), uint32(len(value.Inline)))
		f.plain = append(f.plain, value.Inline...)
		return true
	}
	f.hadBlobs.CompareAndSwap(false, value.Blob != "")
	head := pythonEnding{pythonBlob: pythonBlob{value.Blob, value.BlobSize}, Job: f.number, Call: m.Index + 1, Host: m.Host, Traceback: traceback}
	if o.Cause == messages.DependencyFailed {
		head.Failure, head.Reason, head.Parent = "dependency", o.Describe(), o.FailedTask
	} else if o.Cause != messages.Succeeded {
		failure := newTaskError(head.Call, m)
		head.Failure, head.Reason = string(failure.Kind), failure.Reason
	}
	f.addPlain()
	f.bridge.events.add(pyEnded, head, value.Inline)
	return true
}

// passOnPrinted sends what has not gone live, and returns the traceback that stderr ends with.
// Output that cannot be read is left out, since the call's result matters more.
func (f *pythonFollower) passOnPrinted(m *messages.TaskResult, r *resultReader) string {
	o := &m.Outcome
	stdout, stderr := Output{job: f.job, data: o.Stdout, ahead: r.ahead.stdout}, Output{job: f.job, data: o.Stderr}
	stdout.shown, stderr.shown = r.shown(m)
	end := o.Stderr.Len() - min(uint64(o.Traceback), o.Stderr.Len())
	if f.prints {
		_ = stdout.Rest().CopyTo(f.ctx, f.bridge.events.stream(pyPrinted, printedHead{}))
		_ = stderr.Rest().copyUpTo(f.ctx, end, f.bridge.events.stream(pyPrinted, printedHead{true}))
	}
	var traceback strings.Builder
	stderr.from = end
	_ = stderr.CopyTo(f.ctx, &traceback)
	for _, printed := range []*messages.Data{o.Stdout, o.Stderr} {
		if printed != nil && printed.Blob != "" && f.job.client.IsLocal() { // no `muster logs` can ask for it
			f.free(pythonBlob{printed.Blob, printed.BlobSize}, true)
		}
	}
	return traceback.String()
}

// copyUpTo is CopyTo for the part before an offset.
func (o Output) copyUpTo(ctx context.Context, end uint64, w io.Writer) error {
	left := end - min(end, o.from)
	return o.CopyTo(ctx, writerFunc(func(piece []byte) {
		if piece = piece[:min(uint64(len(piece)), left)]; len(piece) > 0 {
			left -= uint64(len(piece))
			_, _ = w.Write(piece)
		}
	}))
}
