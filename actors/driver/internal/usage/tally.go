package usage

import (
	"cmp"
	"context"
	"math"

	"github.com/muster/muster/actors/driver/internal/control"
	"github.com/muster/muster/actors/driver/internal/store"
	"github.com/muster/muster/messages"
)

// stretchBytes bounds the part of a log that a stretch sums up.
const stretchBytes = 256 << 10

// A tally remembers what has been read of a job's log, so that a report reads only what is new.
type tally struct {
	history
	// length is how much of the log has been read.
	length    uint64
	stretches []stretch
}

// A stretch sums up attempts that follow each other in the log and ran under the same spec. A
// report reads them again only if its start falls within their span.
type stretch struct {
	terms       *terms
	offset, end uint64
	span        span
	seconds     store.Held
}

// live has a job's attempts that were running when a report began.
type live map[messages.AttemptID]control.Holder

// catchUp reads the log up to a length, and takes out of running the attempts that it finds ended.
// After an error, the tally has what came before the fault.
func (t *tally) catchUp(s *store.Store, length uint64, running live) error {
	return s.Walk(t.key.id, t.length, length, func(step *store.Step) {
		t.follow(step)
		t.length = step.End
		if a := step.Attempt; a != nil && !mayRecur(a) {
			delete(running, a.ID)
		}
		terms, charged := t.charge(step)
		if terms == nil {
			return
		}
		if n := len(t.stretches); n == 0 || t.stretches[n-1].terms != terms || step.End-t.stretches[n-1].offset > stretchBytes {
			t.stretches = append(t.stretches, stretch{terms: terms, offset: step.Offset, span: charged})
		}
		last := &t.stretches[len(t.stretches)-1]
		last.end, last.span, last.seconds = step.End, last.span.union(charged), sum(last.seconds, terms.cost(step.Attempt.Held, charged.secondsAfter(0)))
	})
}

// secondsByTerms is what the attempts of each spec held, times how long, within a window, running ones included.
func (t *tally) secondsByTerms(ctx context.Context, s *store.Store, window span, running live) (map[*terms]store.Held, error) {
	seconds := map[*terms]store.Held{}
	for id, h := range running {
		if terms, charged := t.chargeAttempt(id, span{h.Started, window.to}, math.MaxUint64); terms != nil {
			seconds[terms] = sum(seconds[terms], terms.cost(*cmp.Or(h.Held, new(messages.Holding)), charged.secondsAfter(window.from)))
		}
	}
	for _, part := range t.stretches {
		switch {
		case part.span.to <= window.from:
		case part.span.from >= window.from:
			seconds[part.terms] = sum(seconds[part.terms], part.seconds)
		case ctx.Err() != nil:
			return seconds, ctx.Err()
		default:
			err := s.Walk(t.key.id, part.offset, part.end, func(step *store.Step) {
				if terms, charged := t.charge(step); terms != nil {
					seconds[terms] = sum(seconds[terms], terms.cost(step.Attempt.Held, charged.secondsAfter(window.from)))
				}
			})
			if err != nil {
				return seconds, err
			}
		}
	}
	return seconds, nil
}
