// Package fleet keeps the driver's view of its executors: who they are, their sessions, and
// whether they are alive.
package fleet

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/muster/muster/actors/internal/api"
	"github.com/muster/muster/actors/internal/session"
	"github.com/muster/muster/messages"
	"github.com/muster/muster/scheduler"
)

// maxQueuePerCore is the queue credit of an executor; the core uses less unless tasks are very short.
const maxQueuePerCore = 1024

// graceBeats is the silence allowed once an executor's connection has been seen to drop.
const graceBeats = 3

// Phase is how far an executor's registration has come.
type Phase uint8

// The phases. An executor that registers again goes back to Reconciling.
const (
	// Admitting waits for the cluster's topology to hold the executor.
	Admitting Phase = iota
	// Reconciling waits for the executor to name the attempts that it holds.
	Reconciling
	Active
)

// Executor is one executor as the driver knows it.
type Executor struct {
	Handle scheduler.ExecutorID
	Spec   messages.ExecutorSpec
	// Member is its id in the cluster's member list.
	Member  string
	Request uint64
	Session session.Session
	Phase   Phase
	// EndsAt is when it will leave, or 0.
	EndsAt   time.Duration
	Draining bool
	// Suspect is set from a dropped connection until the executor is heard again.
	Suspect bool
	// JoinedAt is when it first registered. SeenAt is its last sign of life, or the break of its connection if that came later.
	JoinedAt, SeenAt time.Duration
	// Replaces says that it has taken the place of an executor that was lost.
	Replaces bool
	// Fault is what is wrong with its host for tasks of any job, or is empty.
	Fault string
	// Signal names the signal that is ending it, if one is. SignalledAtWork says that it had attempts then.
	Signal          string
	SignalledAtWork bool
	// Gone is set once it has left the fleet.
	Gone bool
	// Runs has the runs that it has had to do with, and the session in which it was last sent each one's template.
	Runs map[uint64]uint64
	// Ended lists the ended runs that it will be told of with its next acknowledgement.
	Ended []uint64
	// Deferred holds status updates that name tasks which are not loaded yet.
	Deferred []Update
	// Synced is the latest status update whose results are all on disk. Covered is the latest whose
	// results are on disk but for those of UnwrittenRuns, which the store has not been able to take.
	Synced, Covered uint64
	UnwrittenRuns   []uint64
	// Held is about the bytes of results that it has sent since its last acknowledgement.
	Held int
	// HeldMuchAt is the update with which Held became worth an acknowledgement, or 0. One that does not cover it frees nothing.
	HeldMuchAt        uint64
	Succeeded, Failed uint64
	// Unanswered counts the beats since its session began or it was last acknowledged.
	Unanswered int
	// RoundTrip is as the executor has measured it. It is 0 for one that is near, or does not say.
	RoundTrip time.Duration

	silence int
	cached  []string
}

// Update is a status update, and when it arrived.
type Update struct {
	*messages.StatusUpdate
	Received time.Duration
}

// StartOf is when one of the update's attempts started, on the driver's clock.
func (u Update) StartOf(status *messages.TaskStatus) time.Duration {
	if status.Started == 0 { // an executor of the first release does not say
		return u.Received - status.Outcome.Duration
	}
	return u.Received - (u.Clock - status.Started)
}

// Heard notes a sign of life.
func (e *Executor) Heard() { e.silence, e.Suspect = 0, false }

// Dropped notes a broken connection, which shortens the wait for a sign of life.
func (e *Executor) Dropped() {
	e.silence, e.Suspect = max(e.silence, session.SilentBeats-graceBeats), true
}

// Offered reports whether it may be given work.
func (e *Executor) Offered() bool { return e.Phase == Active && !e.Draining && !e.Suspect }

// ForCore describes the executor to the scheduler.
func (e *Executor) ForCore() scheduler.Executor {
	capacity := scheduler.Capacity{Cores: int(e.Spec.CPUs), Memory: int64(min(e.Spec.Memory, math.MaxInt64))}
	if len(e.Spec.GPUs) > 0 {
		capacity.Devices = map[string][]string{messages.GPU: e.Spec.GPUs}
	}
	capacity.Counted = messages.Amounts(e.Spec.Resources)
	return scheduler.Executor{
		ID: e.Handle, Name: e.Spec.ID, Host: e.Spec.Host, Rack: e.Spec.Rack, Capacity: capacity,
		Capabilities: e.Capabilities(), EndsAt: e.EndsAt, MaxQueue: maxQueuePerCore * int(e.Spec.CPUs),
	}
}

// Capabilities names its features, and the functions that it serves.
func (e *Executor) Capabilities() []string {
	names := slices.Clone(e.Spec.Features)
	for i := range e.Spec.Functions {
		names = append(names, e.Spec.Functions[i].Capability())
		if slices.Contains(e.Spec.Features, api.FeatureTerms) {
			names = append(names, api.InGraph(&e.Spec.Functions[i]))
		}
	}
	return names
}

// Check says why a registration cannot be accepted.
func Check(m *messages.RegisterExecutor) error {
	switch {
	case m.Protocol != messages.ProtocolVersion:
		return fmt.Errorf("the executor speaks protocol %d and the driver %d; run the same version of muster on both", m.Protocol, messages.ProtocolVersion)
	case m.Executor.ID == "" || m.Executor.Host == "":
		return errors.New("the executor has no id or no host name; give it one with --host")
	case m.Executor.CPUs < 1:
		return errors.New("the executor offers no core; give it at least one with --cpus")
	}
	return nil
}

// Fleet is the set of executors.
type Fleet struct {
	epoch     uint32
	sessions  uint32
	byHandle  []*Executor
	free      []scheduler.ExecutorID
	byID      map[string]*Executor
	byAddress map[string]*Executor
	byMember  map[string]*Executor
	bySession map[uint64]*Executor
	holders   map[string][]*Executor
	deferring []*Executor
	// coresOn is by host, and cores is its sum.
	coresOn map[string]int
	cores   int
	version uint64
}

// New returns an empty fleet for the driver with this epoch.
func New(epoch uint32) *Fleet {
	return &Fleet{
		epoch: epoch, byID: map[string]*Executor{}, byAddress: map[string]*Executor{}, byMember: map[string]*Executor{},
		bySession: map[uint64]*Executor{}, holders: map[string][]*Executor{}, coresOn: map[string]int{}, version: 1,
	}
}

// Add records a new executor, whose id and address no other may have.
func (f *Fleet) Add(spec messages.ExecutorSpec) *Executor {
	f.sessions++
	e := &Executor{Spec: spec, Member: fmt.Sprintf("%s/%d", spec.ID, f.sessions), Runs: map[uint64]uint64{}}
	f.addCores(spec.Host, int(spec.CPUs))
	if n := len(f.free); n > 0 {
		e.Handle, f.free = f.free[n-1], f.free[:n-1]
		f.byHandle[e.Handle] = e
	} else {
		e.Handle = scheduler.ExecutorID(len(f.byHandle))
		f.byHandle = append(f.byHandle, e)
	}
	f.byID[spec.ID], f.byAddress[spec.Address], f.byMember[e.Member] = e, e, e
	return e
}

// OpenSession replaces an executor's session.
func (f *Fleet) OpenSession(e *Executor) {
	delete(f.bySession, e.Session.ID)
	f.sessions++
	e.Session = session.Session{ID: uint64(f.epoch)<<32 | uint64(f.sessions)}
	e.Phase, e.Ended, e.Deferred, e.Synced, e.Covered, e.Unanswered, e.HeldMuchAt = Reconciling, nil, nil, 0, 0, 0, 0
	f.version++
	f.bySession[e.Session.ID] = e
}

// Remove forgets an executor.
func (f *Fleet) Remove(e *Executor) {
	delete(f.byID, e.Spec.ID)
	delete(f.byAddress, e.Spec.Address)
	delete(f.byMember, e.Member)
	delete(f.bySession, e.Session.ID)
	f.forgetCached(e, len(e.cached))
	f.addCores(e.Spec.Host, -int(e.Spec.CPUs))
	f.byHandle[e.Handle], e.Gone, e.Deferred = nil, true, nil
	f.free = append(f.free, e.Handle)
}

func (f *Fleet) addCores(host string, cores int) {
	f.cores += cores
	if f.coresOn[host] += cores; f.coresOn[host] == 0 {
		delete(f.coresOn, host)
	}
}

// Cores counts the cores of all executors.
func (f *Fleet) Cores() int { return f.cores }

// CoresOn counts the cores of a host's executors.
func (f *Fleet) CoresOn(host string) int { return f.coresOn[host] }

// Hosts counts the hosts that have an executor.
func (f *Fleet) Hosts() int { return len(f.coresOn) }

// Version is above 0, and rises whenever the scheduler may have gained an executor.
func (f *Fleet) Version() uint64 { return f.version }

// Defer adds an update to an executor's Deferred.
func (f *Fleet) Defer(e *Executor, update Update) {
	if e.Deferred = append(e.Deferred, update); !slices.Contains(f.deferring, e) {
		f.deferring = append(f.deferring, e)
	}
}

// Deferring lists the executors that have deferred updates.
func (f *Fleet) Deferring() []*Executor {
	f.deferring = slices.DeleteFunc(f.deferring, func(e *Executor) bool { return len(e.Deferred) == 0 })
	return f.deferring
}

// ByHandle finds an executor; like the other look-ups it returns nil if there is none.
func (f *Fleet) ByHandle(handle scheduler.ExecutorID) *Executor { return f.byHandle[handle] }

// ByID finds an executor by the id that it chose.
func (f *Fleet) ByID(id string) *Executor { return f.byID[id] }

// ByAddress finds the executor that listens at an address.
func (f *Fleet) ByAddress(address string) *Executor { return f.byAddress[address] }

// ByMember finds an executor by its entry in the member list.
func (f *Fleet) ByMember(member string) *Executor { return f.byMember[member] }

// BySession finds the executor whose current session this is.
func (f *Fleet) BySession(id uint64) *Executor { return f.bySession[id] }

// All yields the executors by handle. The loop may remove them.
func (f *Fleet) All() iter.Seq[*Executor] {
	return func(yield func(*Executor) bool) {
		for _, e := range f.byHandle {
			if e != nil && !yield(e) {
				return
			}
		}
	}
}

// Beat counts one heartbeat interval and returns the executors that have been silent for too long.
func (f *Fleet) Beat() (silent []*Executor) {
	for e := range f.All() {
		e.Unanswered++
		if e.silence++; e.silence > session.SilentBeats {
			silent = append(silent, e)
		}
	}
	return silent
}
