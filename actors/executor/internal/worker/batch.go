package worker

import (
	"bytes"
	"encoding/binary"
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/muster/muster/actors/internal/frame"
	"github.com/muster/muster/messages"
)

// Waking two processes costs more than a short call, so short calls go to a worker in batches. Yet a
// crash must cost only the call that was running, and a long call must not hold up those behind it.
//
// So the worker writes each result into a pipe, where it survives a crash and wakes nobody. Then it reads
// the clock, and begins another call only within the batch's lease. If the executor finds k results
// after the lease, call k may be running, but no later one can ever begin, and those go back to the queue.
// The last call that a worker runs, and any that prints, fails or returns much, is answered on the socket.

const lease = 10 * time.Millisecond

// resultHeader is the length of a result (4 bytes), and its call's duration (8).
const resultHeader = 12

type batch struct {
	// calls has the records that have not been sent, and function is that of the last one.
	calls    []byte
	function messages.Data
	results  bytes.Buffer
}

// Call is one call of a function. Whatever is a blob must be one that the worker holds or has been lent.
type Call struct {
	Task    uint64
	Attempt int32
	// Parts has the function, and then the shared values that the argument refers to.
	Parts    []messages.Data
	Argument *messages.Data
	// Results are those of the calls that it depends on.
	Results []messages.Data
}

// Add adds a call to those that the next Send or RunBatch sends, and returns their size so far.
func (w *Worker) Add(c *Call) (size int) {
	b, function := &w.batch, &c.Parts[0]
	if len(b.calls) > 0 && function.Blob == b.function.Blob && bytes.Equal(function.Inline, b.function.Inline) {
		function = new(messages.Data) // an empty one repeats the last
	} else {
		b.function = messages.Data{Inline: append(b.function.Inline[:0], function.Inline...), Blob: function.Blob}
	}
	b.calls = binary.LittleEndian.AppendUint64(b.calls, c.Task)
	for _, count := range [...]int{int(c.Attempt), lengthOf(function), lengthOf(c.Argument), len(c.Parts) - 1, len(c.Results)} {
		b.calls = binary.LittleEndian.AppendUint32(b.calls, uint32(count))
	}
	b.calls = appendData(appendData(b.calls, function), c.Argument)
	for _, list := range [...][]messages.Data{c.Parts[1:], c.Results} {
		for i := range list {
			b.calls = appendData(binary.LittleEndian.AppendUint32(b.calls, uint32(lengthOf(&list[i]))), &list[i])
		}
	}
	return len(b.calls)
}

// A blob stands in a record by its name, which no pickle can be taken for.
func appendData(to []byte, data *messages.Data) []byte {
	return append(append(to, data.Inline...), data.Blob...)
}

func lengthOf(data *messages.Data) int { return len(data.Inline) + len(data.Blob) }

// Send sends one call. Finish must follow. If timed is set, the worker says when it has loaded the call.
func (w *Worker) Send(job uint64, timed bool) error { return w.send(job, 0, timed) }

// send puts the job (8 bytes), the end of the lease on CLOCK_MONOTONIC (8) and timed (1) before the calls.
func (w *Worker) send(job uint64, leaseEnd time.Duration, timed bool) error {
	const termsBytes = 17
	calls := w.batch.calls
	if w.batch.calls = calls[:0]; cap(calls) > 1<<20 {
		w.batch.calls = nil
	}
	whole := frame.Append(w.buffer[:0], kindCalls, nil, int64(termsBytes+len(calls)))
	whole = append(binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(whole, job), uint64(leaseEnd)), 0)
	if timed {
		whole[len(whole)-1] = 1
	}
	_, err := w.Write(append(whole, calls...))
	return err
}

// RunBatch sends the calls, and passes on the results of the first ones, in order. Finish must follow,
// for the call after those. The others have not begun, and will not.
func (w *Worker) RunBatch(job uint64, take func(value []byte, took time.Duration)) {
	end := monotonic() + lease
	if w.send(job, end, false) != nil {
		return // Finish finds the worker dead
	}
	socket := []unix.PollFd{{Fd: int32(w.socket.Fd()), Events: unix.POLLIN}}
	for left := end - monotonic(); left >= 0; left = end - monotonic() {
		if ready, _ := unix.Poll(socket, int(left.Milliseconds())+1); ready > 0 {
			break
		}
	}
	_, _ = w.readPipe(2, &w.batch.results) // a buffer takes all
	w.takeResults(take)
}

func monotonic() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &now) // every system has this clock
	return time.Duration(now.Nano())
}

// takeResults passes on those that have arrived whole.
func (w *Worker) takeResults(take func(value []byte, took time.Duration)) {
	arrived := bytes.Clone(w.batch.results.Bytes())
	for len(arrived) >= resultHeader {
		end := resultHeader + int(binary.LittleEndian.Uint32(arrived))
		if end > len(arrived) {
			return
		}
		take(arrived[resultHeader:end:end], time.Duration(binary.LittleEndian.Uint64(arrived[4:])))
		arrived = arrived[end:]
		w.batch.results.Next(end)
	}
}

// ErrNotBegun says that the lease of a batch ended before the call in question began. It may be sent again.
var ErrNotBegun = errors.New("the call has not begun")

// lateResult is the reply of a call whose result reached the pipe after RunBatch had looked.
func (w *Worker) lateResult() (reply Reply, found bool) {
	_, _ = w.readPipe(2, &w.batch.results) // a buffer takes all
	w.takeResults(func(value []byte, took time.Duration) {
		reply, found = Reply{Duration: took, Size: int64(len(value)), Value: bytes.NewReader(value)}, true
	})
	return reply, found
}
