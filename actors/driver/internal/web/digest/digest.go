// Package digest boils a job's attempts down to what its page shows, in bounded memory.
package digest

import (
	"strings"
	"time"

	"github.com/muster/muster/actors/driver/internal/web/tracks"
	"github.com/muster/muster/actors/internal/task"
	"github.com/muster/muster/messages"
)

const (
	// maxKept is how many attempts are kept one by one. A larger job has its load kept in a grid.
	maxKept = 100_000
	// maxLanes bounds the executors that are told apart; the others share a lane.
	maxLanes  = 4096
	otherLane = "others"
)

// Outcome is how an attempt ended, as far as a timeline tells them apart.
type Outcome uint8

// The outcomes.
const (
	Succeeded Outcome = iota
	Failed
	Lost
	Stopped
	Running
	Skipped
	Preempted
	outcomes
)

func (o Outcome) String() string {
	return [...]string{"succeeded", "failed", "lost", "stopped", "running", "skipped", "preempted"}[o]
}

// Classify tells more outcomes apart than OutcomeOf.
func Classify(o *messages.Outcome) Outcome {
	switch {
	case o.Skipped:
		return Skipped
	case o.Cause == messages.Continued:
		return Succeeded
	case o.Cause == messages.Killed && strings.HasPrefix(o.Error, "preempted"):
		return Preempted
	}
	return OutcomeOf(o.Cause)
}

// OutcomeOf classifies a cause, as the exports and the routes do.
func OutcomeOf(cause messages.Cause) Outcome {
	switch {
	case cause == messages.Succeeded:
		return Succeeded
	case cause == messages.ExecutorLost:
		return Lost
	case cause.Counts():
		return Failed
	}
	return Stopped
}

// nearness is an attempt's locality, as far as a timeline tells them apart.
type nearness uint8

const (
	noPreference nearness = iota
	onHost
	inRack
	elsewhere
	nearnesses
)

func (n nearness) String() string { return [...]string{"none", "host", "rack", "elsewhere"}[n] }

func nearnessOf(locality string) nearness {
	switch locality {
	case "process", "node":
		return onHost
	case "rack":
		return inRack
	case "any":
		return elsewhere
	}
	return noPreference
}

// span is an attempt, without pointers. Its times are nanoseconds since the job's submission.
type span struct {
	start, end     int64
	index          uint64
	attempt, track int32
	lane           uint16
	outcome        Outcome
	nearness       nearness
	copy           bool
}

func (s *span) length() time.Duration { return time.Duration(s.end - s.start) }

// notable attempts are marked even where the others are shown only as load.
func (s *span) notable() bool {
	return s.outcome != Succeeded && s.outcome != Running && s.outcome != Skipped || s.copy || s.attempt > 1
}

// lane is what one executor has done for the job.
type lane struct {
	executor, host string
	tracks         tracks.Tracks
	counts         [outcomes]uint64
	// busy is the length of its attempts that succeeded.
	busy time.Duration
}

// Live is an attempt that is running.
type Live struct {
	Index                    task.Index
	Input                    []byte
	Attempt                  int32
	Host, Executor, Locality string
	Speculative              bool
	Elapsed                  time.Duration
	Unreachable              bool
}

// Digest is the attempts of one job so far. It is not safe for concurrent use.
type Digest struct {
	origin      int64
	first, last int64
	lanes       []*lane
	byExecutor  map[string]uint16

	// kept has every attempt until grid takes over, and from then on the latest notable ones.
	kept []span
	grid *grid

	// graph is nil for a job that has no stages.
	graph *graph

	tasks, attempts, retries, copies, preempted uint64
	near                                        [nearnesses]uint64
	durations                                   durations
	slowest                                     []slow
	failures                                    failures
}

// New returns the empty digest of a job.
func New(submitted time.Time, spec *messages.JobSpec) *Digest {
	d := &Digest{origin: submitted.UnixNano(), byExecutor: map[string]uint16{}, failures: failures{}}
	if spec.Graph != messages.NoGraph {
		d.graph = newGraph(spec)
	}
	return d
}

func (d *Digest) laneOf(executor, host string) uint16 {
	at, known := d.byExecutor[executor]
	if known {
		return at
	}
	if len(d.lanes) > maxLanes {
		return maxLanes
	}
	if len(d.lanes) == maxLanes {
		executor, host = otherLane, otherLane
	}
	d.byExecutor[executor] = uint16(len(d.lanes))
	d.lanes = append(d.lanes, &lane{executor: executor, host: host})
	return uint16(len(d.lanes) - 1)
}

// Add takes the next attempt, in the order of recording.
func (d *Digest) Add(r *messages.TaskResult) {
	stage := d.stageAt(r.Index)
	if !r.Superseded {
		if d.tasks++; stage != nil {
			stage.count(&r.Outcome)
		}
	}
	outcome := Classify(&r.Outcome)
	if d.graph != nil && d.graph.growing && r.ID == (messages.AttemptID{}) && r.Executor != "" {
		return // it repeats the result of a task that it has added
	}
	if r.Executor == "" {
		d.failures.add(r, "")
		return // it was failed without running
	}
	s := span{index: r.Index, attempt: r.Attempt, lane: d.laneOf(r.Executor, r.Host), outcome: outcome, nearness: nearnessOf(r.Locality), copy: r.Speculative}
	l := d.lanes[s.lane]
	s.start = r.Started - d.origin
	if s.lane != maxLanes { // the slots of different executors do not follow one another
		track, start := l.tracks.Place(r.Outcome.Slot, s.start, int64(r.Outcome.Duration))
		s.track, s.start = int32(track), start
	}
	s.end = s.start + int64(r.Outcome.Duration)
	d.count(&s)
	if outcome == Failed || outcome == Lost {
		d.failures.add(r, l.host)
	}
	if stage != nil {
		d.graph.noteSpan(&s)
	}
	d.slowest = d.withSlow(d.slowest, &s, r.Input)
	d.keep(&s)
}

func (d *Digest) count(s *span) {
	if d.attempts++; d.attempts == 1 {
		d.first, d.last = s.start, s.end
	}
	d.first, d.last = min(d.first, s.start), max(d.last, s.end)
	d.near[s.nearness]++
	if s.copy {
		d.copies++
	} else if s.attempt > 1 {
		d.retries++
	}
	if s.outcome == Preempted {
		d.preempted++
	}
	l := d.lanes[s.lane]
	if l.counts[s.outcome]++; s.outcome == Succeeded {
		l.busy += s.length()
		d.durations.add(s.length())
		if stage := d.stageAt(s.index); stage != nil {
			stage.durations.add(s.length())
		}
	}
}

func (d *Digest) keep(s *span) {
	if d.grid == nil && len(d.kept) == maxKept {
		all := d.kept
		d.grid, d.kept = newGrid(d.first, d.last), nil
		for i := range all {
			d.keep(&all[i])
		}
	}
	if d.grid != nil {
		d.grid.cover(s.end)
		if d.grid.add(s); !s.notable() {
			return
		}
		if len(d.kept) == maxKept {
			d.kept = d.kept[:copy(d.kept, d.kept[maxKept/2:])]
		}
	}
	d.kept = append(d.kept, *s)
}

// liveSpans places the running attempts after those that have ended.
func (d *Digest) liveSpans(running []Live, now time.Time) []span {
	spans, drafts := make([]span, len(running)), map[uint16]*tracks.Tracks{}
	for i := range running {
		a := &running[i]
		s := span{index: uint64(a.Index), attempt: a.Attempt, lane: d.laneOf(a.Executor, a.Host), outcome: Running, nearness: nearnessOf(a.Locality), copy: a.Speculative}
		if a.Unreachable { // it most likely will be, and must not pass for a straggler meanwhile
			s.outcome = Lost
		}
		if drafts[s.lane] == nil {
			drafts[s.lane] = d.lanes[s.lane].tracks.Draft()
		}
		s.end = now.UnixNano() - d.origin
		// The length keeps the track from being taken by another that has only just started.
		track, start := drafts[s.lane].Place(0, s.end-int64(a.Elapsed), int64(a.Elapsed+time.Hour))
		s.track, s.start = int32(track), min(start, s.end)
		spans[i] = s
	}
	return spans
}

func seconds(nanoseconds int64) float64 { return float64(nanoseconds/1e3) / 1e6 }
