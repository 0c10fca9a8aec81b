package usage

import (
	"cmp"
	"slices"

	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// Times in this package are Unix nanoseconds.

const gib = 1 << 30

// terms is what one spec of a job gives each attempt, and who is charged for it.
type terms struct {
	store.Account
	held store.Held
	// offset is the spec's place in the log, and from is store.SpecStep.From.
	offset uint64
	from   int64
}

func heldOf(h messages.Holding) store.Held {
	return store.Held{Cores: float64(max(h.CPUs, 1)), GPUs: h.GPUs, Memory: float64(h.Memory) / gib}
}

// cost is what an attempt is charged for so many seconds. It may have held other room than its spec says.
func (t *terms) cost(own messages.Holding, seconds float64) store.Held {
	if own == (messages.Holding{}) {
		return scaled(t.held, seconds)
	}
	return scaled(heldOf(own), seconds)
}

// A span is the time for which an attempt is charged.
type span struct{ from, to int64 }

// secondsAfter is the length of the part of the span that lies after a time.
func (s span) secondsAfter(since int64) float64 {
	return float64(max(0, s.to-max(s.from, since))) / 1e9
}

func (s span) union(other span) span { return span{min(s.from, other.from), max(s.to, other.to)} }

func scaled(h store.Held, factor float64) store.Held {
	return store.Held{Cores: h.Cores * factor, GPUs: h.GPUs * factor, Memory: h.Memory * factor}
}

func sum(a, b store.Held) store.Held {
	return store.Held{Cores: a.Cores + b.Cores, GPUs: a.GPUs + b.GPUs, Memory: a.Memory + b.Memory}
}

// jobKey names a job for good. An id alone may be used again after the catalog was rebuilt.
type jobKey struct {
	id        uint64
	submitted int64
}

// A history follows a job's log, and says what each attempt in it is charged.
type history struct {
	key  jobKey
	name string
	// specs is in the order of the log.
	specs []*terms
	// givenUp has the records of attempts that may be recorded again, to charge their time once.
	givenUp map[messages.AttemptID][]givenUp
}

type givenUp struct {
	offset uint64
	at     int64
}

// mayRecur reports whether the driver may have recorded an attempt that went on. It is then recorded
// again with its whole length, as when a lost executor returns, or a crash undoes a cancellation.
func mayRecur(a *store.AttemptStep) bool {
	return a.Duration > 0 && (a.Cause == messages.ExecutorLost || a.Cause == messages.Killed)
}

// follow takes in the next step of the log.
func (h *history) follow(step *store.Step) {
	switch spec, attempt := step.Spec, step.Attempt; {
	case spec != nil:
		if len(h.specs) == 0 {
			h.key.submitted, h.name = spec.Submitted, spec.Name
		}
		s := &spec.Scheduling
		next := &terms{
			Account: store.Account{User: spec.User, Pool: cmp.Or(s.Pool, scheduler.DefaultPool)},
			held:    heldOf(messages.Holding{CPUs: s.CPUs, Memory: s.Memory, GPUs: s.GPUs}),
			offset:  step.Offset, from: spec.From,
		}
		// Most changes, such as appends, leave the terms as they were.
		if last := len(h.specs) - 1; last < 0 || h.specs[last].Account != next.Account || h.specs[last].held != next.held {
			h.specs = append(h.specs, next)
		}
	case attempt != nil && mayRecur(attempt):
		if h.givenUp == nil {
			h.givenUp = map[messages.AttemptID][]givenUp{}
		}
		h.givenUp[attempt.ID] = append(h.givenUp[attempt.ID], givenUp{step.Offset, attempt.Started + int64(attempt.Duration)})
	}
}

// charge is for a step that has been followed. Its terms are nil if there is nothing to charge.
func (h *history) charge(step *store.Step) (*terms, span) {
	a := step.Attempt
	if a == nil {
		return nil, span{}
	}
	return h.chargeAttempt(a.ID, span{a.Started, a.Started + int64(a.Duration)}, step.Offset)
}

// chargeAttempt is charge for an attempt that is, or would be, recorded at an offset.
func (h *history) chargeAttempt(id messages.AttemptID, ran span, offset uint64) (*terms, span) {
	charged := span{max(ran.from, 0), ran.to}
	for _, earlier := range h.givenUp[id] {
		if earlier.offset < offset {
			charged.from = max(charged.from, earlier.at)
		}
	}
	if charged.from < charged.to {
		for _, t := range slices.Backward(h.specs) {
			if t.offset < offset && t.from <= ran.from {
				return t, charged
			}
		}
	}
	return nil, span{}
}
