package work

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/muster/muster/actors/executor/internal/runner"
	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/retry"
	"github.com/muster/muster/actors/internal/rpc"
	"github.com/muster/muster/messages"
)

const (
	liveInterval   = 10 * time.Millisecond
	livePieceBytes = 64 << 10
)

var livePauses = retry.Pauses{First: 50 * time.Millisecond, Longest: 200 * time.Millisecond}

// liveFeed sends the driver what the running commands of watched jobs print. It may lose pieces:
// a task's result has all of its output anyway.
type liveFeed struct {
	mu      sync.Mutex
	running map[*Attempt]*liveAttempt
	active  bool
}

type liveAttempt struct {
	job     *Job
	attempt *Attempt
	streams [2]*runner.Output
	// sent is how far each stream has been sent since the job's watches last changed.
	sent    [2]int64
	watches uint64
	// progress repeats sent for other goroutines.
	progress [2]atomic.Int64
	// backlog is the length that each stream had at that change.
	backlog [2]int64
}

func (f *liveFeed) add(j *Job, a *Attempt, stdout, stderr *runner.Output) {
	f.mu.Lock()
	if f.running == nil {
		f.running = map[*Attempt]*liveAttempt{}
	}
	f.running[a] = &liveAttempt{job: j, attempt: a, streams: [2]*runner.Output{stdout, stderr}, watches: j.watches.Load()}
	f.mu.Unlock()
	if j.watches.Load()%2 == 1 {
		f.wake(j.env)
	}
}

func (f *liveFeed) remove(a *Attempt) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.running, a)
}

func (f *liveFeed) count() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.running)
}

// sent is how much of an attempt's stream the feed no longer needs.
func (f *liveFeed) sent(a *Attempt, stream int) int64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	if live := f.running[a]; live != nil && live.job.watches.Load()%2 == 1 {
		return live.progress[stream].Load()
	}
	return math.MaxInt64
}

// Discard frees the start of a running attempt's output, which a local run's reader has printed.
func (e *Environment) Discard(id messages.AttemptID, stderr bool, bytes int64) {
	var found *liveAttempt
	e.live.mu.Lock()
	for a, live := range e.live.running {
		if a.Ref.ID == id {
			found = live
		}
	}
	e.live.mu.Unlock()
	if found != nil && stderr {
		found.streams[1].Discard(bytes)
	} else if found != nil {
		found.streams[0].Discard(bytes)
	}
}

// wake starts the one goroutine that sends, which ends when nothing watched is running.
func (f *liveFeed) wake(env *Environment) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.active {
		f.active = true
		go f.send(env.Driver.Conn)
	}
}

// watched lists the running attempts of watched jobs. If there are none, the caller must stop sending.
func (f *liveFeed) watched() (watched []*liveAttempt) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, a := range f.running {
		if a.job.watches.Load()%2 == 1 {
			watched = append(watched, a)
		}
	}
	f.active = len(watched) > 0
	return watched
}

// send opens a new stream whenever one breaks, for as long as anything watched is running.
func (f *liveFeed) send(conn rpc.Conn) {
	stillWanted := func(error) bool { return len(f.watched()) > 0 }
	_ = livePauses.While(context.Background(), stillWanted, func() error { return f.stream(conn) }) // the results have all output
}

// stream returns nil once nothing watched is running.
func (f *liveFeed) stream(conn rpc.Conn) error {
	stream, err := rpc.Open(context.Background(), conn, api.Live)
	if err != nil {
		return err
	}
	defer stream.Close()
	for {
		time.Sleep(liveInterval)
		watched := f.watched()
		if len(watched) == 0 {
			return nil
		}
		for _, a := range watched {
			if err := a.sendNew(stream.Send); err != nil {
				return err
			}
		}
	}
}

func (a *liveAttempt) sendNew(send func(*messages.LiveOutput) error) error {
	if watches := a.job.watches.Load(); watches != a.watches {
		a.watches, a.sent = watches, [2]int64{}
		a.backlog = [2]int64{a.streams[0].Size(), a.streams[1].Size()}
	}
	for i, output := range a.streams {
		a.sent[i] = max(a.sent[i], output.Discarded()) // a new watcher has to wait for the result
		for size := output.Size(); a.sent[i] < size; {
			data := make([]byte, min(size-a.sent[i], livePieceBytes))
			if n, _ := output.ReadAt(data, a.sent[i]); n < len(data) {
				break // the attempt has ended
			}
			ref := &a.attempt.Ref
			piece := &messages.LiveOutput{
				Job: a.job.Job, Run: ref.Run, Index: ref.Index, Attempt: ref.ID,
				Stderr: i == 1, Offset: uint64(a.sent[i]), Data: data, Slot: int32(a.attempt.Slot), BacklogEnd: uint64(a.backlog[i]) + 1,
			}
			if piece.Offset == 0 {
				piece.Input = a.attempt.Input
			}
			if err := send(piece); err != nil {
				return err
			}
			a.sent[i] += int64(len(data))
			a.progress[i].Store(a.sent[i])
		}
	}
	return nil
}
