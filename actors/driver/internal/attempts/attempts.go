// Package attempts keeps the attempts that the driver believes its executors hold.
package attempts

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/muster/muster/actors/driver/internal/jobs"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// Attempt is an attempt that has been launched or adopted, and has not ended.
type Attempt struct {
	Ref      messages.AttemptRef
	Core     scheduler.AttemptID
	Job      *jobs.Job
	Position int
	Input    []byte
	// Session is the latest in which the executor was sent it or has named it.
	Session  uint64
	Since    time.Duration
	Locality string
	// Killed is set once a kill has been asked for, so that a new session can ask again.
	Speculative, Queued, Killed bool
}

// Table finds attempts by executor.
type Table struct {
	epoch uint32
	held  []map[key]*Attempt
	// adopted gives the ids of the attempts that are not named after the scheduler's.
	adopted map[scheduler.AttemptID]messages.AttemptID
}

// key is an id without padding, which a map can hash in one step.
type key [2]uint64

func keyOf(id messages.AttemptID) key { return key{uint64(id.Epoch), id.Serial} }

var spare = sync.Pool{New: func() any { return new(Attempt) }}

// New returns an empty table for the driver with this epoch.
func New(epoch uint32) *Table {
	return &Table{epoch: epoch, adopted: map[scheduler.AttemptID]messages.AttemptID{}}
}

// ID is the name of the attempt that the scheduler knows as core.
func (t *Table) ID(core scheduler.AttemptID) messages.AttemptID {
	if id, ok := t.adopted[core]; ok {
		return id
	}
	return messages.AttemptID{Epoch: t.epoch, Serial: uint64(core)}
}

// Add records an attempt.
func (t *Table) Add(on scheduler.ExecutorID, attempt Attempt) *Attempt {
	for len(t.held) <= int(on) {
		t.held = append(t.held, map[key]*Attempt{})
	}
	a := spare.Get().(*Attempt)
	*a = attempt
	t.held[on][keyOf(a.Ref.ID)] = a
	if a.Ref.ID != t.ID(a.Core) {
		t.adopted[a.Core] = a.Ref.ID
	}
	return a
}

// Find returns an executor's attempt, or nil.
func (t *Table) Find(on scheduler.ExecutorID, id messages.AttemptID) *Attempt {
	if int(on) >= len(t.held) {
		return nil
	}
	return t.held[on][keyOf(id)]
}

// Remove forgets an attempt, which must not be used afterwards.
func (t *Table) Remove(on scheduler.ExecutorID, a *Attempt) {
	delete(t.held[on], keyOf(a.Ref.ID))
	delete(t.adopted, a.Core)
	*a = Attempt{}
	spare.Put(a)
}

// NoneOn reports whether an executor has no attempt.
func (t *Table) NoneOn(on scheduler.ExecutorID) bool {
	return int(on) >= len(t.held) || len(t.held[on]) == 0
}

// On lists an executor's attempts, oldest first.
func (t *Table) On(on scheduler.ExecutorID) []*Attempt {
	if int(on) >= len(t.held) {
		return nil
	}
	return slices.SortedFunc(maps.Values(t.held[on]), func(a, b *Attempt) int { return cmp.Compare(a.Core, b.Core) })
}

// Unclaimed lists the attempts that an executor has not named in its current session: their
// launches were lost.
func (t *Table) Unclaimed(on scheduler.ExecutorID, session uint64) []*Attempt {
	return slices.DeleteFunc(t.On(on), func(a *Attempt) bool { return a.Session == session })
}

// Of yields a job's attempts with their executors, in no order.
func (t *Table) Of(job *jobs.Job) iter.Seq2[scheduler.ExecutorID, *Attempt] {
	return func(yield func(scheduler.ExecutorID, *Attempt) bool) {
		for on, held := range t.held {
			for _, a := range held {
				if a.Job == job && !yield(scheduler.ExecutorID(on), a) {
					return
				}
			}
		}
	}
}
