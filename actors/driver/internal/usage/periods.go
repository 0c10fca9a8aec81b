package usage

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/muster/muster/actors/driver/internal/store"
)

const day = 24 * time.Hour

// The usage of removed jobs is kept by the minute, then by the hour, and then by the day.
const (
	minutesKept = day
	hoursKept   = 62 * day
)

// periods sums up usage in cells of time that are the longer the older they are.
type periods struct {
	// Each of these is at the border of two cells of the longer kind, so that no cells overlap.
	minutesFrom, hoursFrom int64
	cells                  map[cellKey]*store.UsagePeriod
	// last is the cell that was added to last, which is nearly always the next one too.
	last    *store.UsagePeriod
	lastKey cellKey
}

type cellKey struct {
	start   int64
	account store.Account
}

func newPeriods(now time.Time) *periods {
	return &periods{
		minutesFrom: now.Add(-minutesKept).Truncate(time.Hour).UnixNano(), hoursFrom: now.Add(-hoursKept).Truncate(day).UnixNano(),
		cells: map[cellKey]*store.UsagePeriod{},
	}
}

func (p *periods) cellAt(at int64) span {
	length := int64(day)
	switch {
	case at >= p.minutesFrom:
		length = int64(time.Minute)
	case at >= p.hoursFrom:
		length = int64(time.Hour)
	}
	start := at - at%length
	return span{start, start + min(length, math.MaxInt64-start)}
}

// add spreads usage evenly over the cells that its time touches. Each cell keeps the first and last
// moment of its usage, so a lone attempt loses no precision.
func (p *periods) add(used store.UsagePeriod) {
	for from := used.From; from < used.To; {
		cell := p.cellAt(from)
		to := min(cell.to, used.To)
		if key := (cellKey{cell.from, used.Account}); p.last == nil || key != p.lastKey {
			if p.cells[key] == nil {
				p.cells[key] = &store.UsagePeriod{Account: used.Account, From: from, To: to}
			}
			p.last, p.lastKey = p.cells[key], key
		}
		p.last.From, p.last.To = min(p.last.From, from), max(p.last.To, to)
		p.last.Seconds = sum(p.last.Seconds, scaled(used.Seconds, float64(to-from)/float64(used.To-used.From)))
		from = to
	}
}

// list is by account, and then by time.
func (p *periods) list() []store.UsagePeriod {
	listed := make([]store.UsagePeriod, 0, len(p.cells))
	for _, cell := range p.cells {
		listed = append(listed, *cell)
	}
	slices.SortFunc(listed, func(a, b store.UsagePeriod) int {
		return cmp.Or(cmp.Compare(a.User, b.User), cmp.Compare(a.Pool, b.Pool), cmp.Compare(a.From, b.From))
	})
	return listed
}

// summarize reads a whole log into a record. After an error, the record has what came before the fault.
func summarize(s *store.Store, log store.Log, now time.Time) (store.UsageRecord, error) {
	var h history
	cells := newPeriods(now)
	err := s.Walk(log.Job, 0, log.Length, func(step *store.Step) {
		h.follow(step)
		if terms, charged := h.charge(step); terms != nil {
			cells.add(store.UsagePeriod{Account: terms.Account, From: charged.from, To: charged.to, Seconds: terms.cost(step.Attempt.Held, charged.secondsAfter(0))})
		}
	})
	return store.UsageRecord{Job: log.Job, Submitted: h.key.submitted, Name: h.name, Periods: cells.list()}, err
}
