package control

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/muster/muster/actors/driver/internal/fleet"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// attempt is an attempt that has been launched or adopted, and whose end has not been reported.
type attempt struct {
	ref messages.AttemptRef
	// core is the scheduler's name for it.
	core scheduler.AttemptID
	on   *fleet.Executor
	// A stray has noPosition, and a job only if that job wants to record it; see strays.go.
	job      *job
	position position
	// session is the latest in which the executor was sent it or has named it.
	session uint64
	// since is its start, or its launch while it is queued.
	since    time.Duration
	locality string
	// state is queued, running or delivering.
	state messages.TaskState
	// windowBytes is the part of its job's window that the budget counts as running on its account.
	windowBytes int32
	// interrupted is nil unless it is killed while its job goes on.
	interrupted *interruption
	// killed is set once a kill has been asked for, so that a new session can ask again.
	speculative, killed bool
}

// attemptTable finds attempts by executor.
type attemptTable struct {
	epoch uint32
	// held is by the executor's handle.
	held []map[attemptKey]*attempt
	// adopted gives the ids of the attempts that are not named after the scheduler's.
	adopted map[scheduler.AttemptID]messages.AttemptID
	spare   []*attempt
}

// attemptKey is an id without padding, which a map can hash in one step.
type attemptKey [2]uint64

func keyOf(id messages.AttemptID) attemptKey { return attemptKey{uint64(id.Epoch), id.Serial} }

// maxSpareAttempts bounds the memory that is kept for the next attempts.
const maxSpareAttempts = 1 << 14

func newAttemptTable(epoch uint32) attemptTable {
	return attemptTable{epoch: epoch, adopted: map[scheduler.AttemptID]messages.AttemptID{}}
}

// id is the executors' name for the attempt that the scheduler knows as core.
func (t *attemptTable) id(core scheduler.AttemptID) messages.AttemptID {
	if id, ok := t.adopted[core]; ok {
		return id
	}
	return messages.AttemptID{Epoch: t.epoch, Serial: uint64(core)}
}

func (t *attemptTable) add(fresh *attempt) (a *attempt) {
	for len(t.held) <= int(fresh.on.Handle) {
		t.held = append(t.held, map[attemptKey]*attempt{})
	}
	if last := len(t.spare) - 1; last >= 0 {
		a, t.spare = t.spare[last], t.spare[:last]
	} else {
		a = new(attempt)
	}
	*a = *fresh
	t.held[a.on.Handle][keyOf(a.ref.ID)] = a
	if a.ref.ID != t.id(a.core) {
		t.adopted[a.core] = a.ref.ID
	}
	if a.job != nil {
		a.job.attempts++
	}
	return a
}

// find returns an executor's attempt, or nil.
func (t *attemptTable) find(on scheduler.ExecutorID, id messages.AttemptID) *attempt {
	if int(on) >= len(t.held) {
		return nil
	}
	return t.held[on][keyOf(id)]
}

// remove forgets an attempt. It stays readable until recycle.
func (t *attemptTable) remove(a *attempt) {
	delete(t.held[a.on.Handle], keyOf(a.ref.ID))
	delete(t.adopted, a.core)
	if a.job != nil {
		a.job.attempts--
	}
}

func (t *attemptTable) recycle(a *attempt) {
	if *a = (attempt{}); len(t.spare) < maxSpareAttempts {
		t.spare = append(t.spare, a)
	}
}

func (t *attemptTable) noneOn(e *fleet.Executor) bool {
	return int(e.Handle) >= len(t.held) || len(t.held[e.Handle]) == 0
}

func oldestFirst(a, b *attempt) int { return cmp.Compare(a.core, b.core) }

// on lists an executor's attempts, oldest first.
func (t *attemptTable) on(e *fleet.Executor) []*attempt {
	if t.noneOn(e) {
		return nil
	}
	return slices.SortedFunc(maps.Values(t.held[e.Handle]), oldestFirst)
}

// of lists a job's attempts, oldest first.
func (t *attemptTable) of(j *job) (found []*attempt) {
	for _, e := range j.executors {
		if len(found) == j.attempts {
			break
		}
		if e.Gone || t.noneOn(e) {
			continue
		}
		for _, a := range t.held[e.Handle] {
			if a.job == j {
				found = append(found, a)
			}
		}
	}
	slices.SortFunc(found, oldestFirst)
	return found
}

// markStarted notes that an attempt which was queued, or is new, runs.
func (c *Control) markStarted(a *attempt, input []byte) {
	a.state = messages.TaskRunning
	if a.position != noPosition && !a.speculative {
		a.windowBytes = int32(len(input) + taskOverhead)
		a.job.started++
		if g := a.job.graph; g != nil {
			g.stages[a.position.stage()].started++
			g.roomMade(a.position)
		}
		c.budget.running += int(a.windowBytes)
	}
}

// forgetAttempt undoes all that was noted of an attempt that has ended.
func (c *Control) forgetAttempt(a *attempt) {
	c.attempts.remove(a)
	c.grants.release(a)
	if a.windowBytes > 0 {
		a.job.started--
		if g := a.job.graph; g != nil {
			g.stages[a.position.stage()].started--
		}
		c.budget.running -= int(a.windowBytes)
	}
	if a.state == messages.TaskDelivering && a.job != nil {
		if a.job.storage.delivering--; a.job.storage.delivering == 0 {
			c.outputShortageLapsed(a.job)
		}
	}
}
