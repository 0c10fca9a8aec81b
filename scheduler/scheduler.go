package scheduler

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"time"
)

// never is a time that does not come.
const never = time.Duration(math.MaxInt64)

// after returns now + wait, or never if that is out of range.
func after(now, wait time.Duration) time.Duration {
	if sum := now + wait; sum >= now {
		return sum
	}
	return never
}

// TaskScheduler is the scheduling core. It is not safe for concurrent use.
type TaskScheduler struct {
	cfg    Config
	policy switches
	random *rand.Rand

	cluster  cluster
	attempts attemptTable
	pools    poolTree
	sets     map[SetID]*TaskSetManager
	groups   map[SetID]*group
	needs    map[needKey]*sharedNeed

	live       setList
	gangs      int     // how many of the live sets are
	watched    setList // see watch
	contenders contenders
	unfit      setList
	waitlists  waitlists
	choosy     setList // the sets whose holdOut needs a choice

	// visits counts the sets and thresholds that rounds and checks have looked at,
	// so that tests can bound their work without a clock.
	visits int64
	// submissions counts the sets ever submitted.
	submissions int64

	round    round
	wake     wakeState
	health   health
	speeds   speedModel
	headroom headroom
	reserved []*executor
	reviews  reviews
	// limitHeld lists the pools in which part of the MaxShare is held for a set.
	limitHeld  []*Pool
	preemption preemption
}

// New returns a scheduler with no executors and no sets. It panics if cfg.Pools
// is one that SetPools would refuse.
func New(cfg Config) *TaskScheduler {
	s := &TaskScheduler{
		cfg:     cfg,
		policy:  cfg.Policy.switches(),
		random:  rand.New(rand.NewPCG(cfg.Seed, 0)),
		cluster: newCluster(),
		sets:    map[SetID]*TaskSetManager{},
		groups:  map[SetID]*group{},
		needs:   map[needKey]*sharedNeed{},
		wake:    wakeState{retryAt: never, checkAt: never},
		health:  newHealth(),
		speeds:  newSpeedModel(),
		round:   round{pass: 1},
	}
	s.cluster.spreadDevices = s.policy.spreadDevices
	s.pools = newPoolTree(cfg.Mode, s.policy)
	if err := s.SetPools(cfg.Pools); err != nil {
		panic(err)
	}
	return s
}

// SubmitTasks adds a set to its pool. On error nothing has changed. A sealed
// set with no tasks completes at once. A set that fits no executor waits; see Fits.
func (s *TaskScheduler) SubmitTasks(now time.Duration, set TaskSet, out *Decisions) error {
	if s.sets[set.ID] != nil {
		return fmt.Errorf("task set %d has already been submitted", set.ID)
	}
	if set.FirstIndex < 0 {
		return fmt.Errorf("the first index is %d; it cannot be negative", set.FirstIndex)
	}
	if err := checkChunk(set.FirstIndex, set.Tasks, set.Prefer); err != nil {
		return err
	}
	if set.Gang && set.Group != 0 {
		return errors.New("a gang cannot be a stage of a group")
	}
	need, err := newNeed(set.Request)
	if err != nil {
		return err
	}
	m := newTaskSetManager(s, now, set, need)
	s.submissions++
	s.sets[set.ID] = m
	s.live.add(liveList, m)
	if set.Gang {
		s.gangs++
	}
	if set.Group != 0 {
		s.joinGroup(m)
	}
	s.shareNeed(m)
	s.pools.add(m)
	m.notePreemptible()
	m.addTasks(now, set.Tasks, set.Prefer)
	m.startLocality(now)
	s.wake.checkAt = min(s.wake.checkAt, after(now, s.cfg.CheckInterval))
	if !set.Open {
		s.Seal(now, set.ID, out)
	}
	return nil
}

// AddTasks appends count tasks to an open set. prefer is empty or holds the
// preferences of each; it is copied. Tasks for an aborted set are dropped.
func (s *TaskScheduler) AddTasks(now time.Duration, id SetID, count int, prefer [][]Location) error {
	m, err := s.openSet(id, count, prefer)
	if err == nil && m.live {
		m.addTasks(now, count, prefer)
	}
	return err
}

// openSet returns the set to which tasks are to be added, or why they cannot be.
func (s *TaskScheduler) openSet(id SetID, count int, prefer [][]Location) (*TaskSetManager, error) {
	m := s.sets[id]
	if m == nil {
		return nil, fmt.Errorf("there is no task set %d", id)
	}
	if m.sealed {
		return nil, fmt.Errorf("task set %d is sealed", id)
	}
	return m, checkChunk(int(m.tasks.end), count, prefer)
}

func checkChunk(first, count int, prefer [][]Location) error {
	switch {
	case count < 0:
		return fmt.Errorf("the number of tasks is %d; it cannot be negative", count)
	case count > MaxTasks-first:
		return fmt.Errorf("a set holds at most %d tasks; split the work", MaxTasks)
	case len(prefer) != 0 && len(prefer) != count:
		return fmt.Errorf("there are %d tasks but preferences for %d", count, len(prefer))
	}
	for _, locations := range prefer {
		for _, l := range locations {
			if l.Host == "" {
				return errors.New("a preference names no host")
			}
		}
	}
	return nil
}

// Seal says that a set gets no more tasks.
func (s *TaskScheduler) Seal(now time.Duration, id SetID, out *Decisions) {
	m := s.sets[id]
	if m == nil || m.sealed {
		return
	}
	m.sealed = true
	if m.spec.Gang {
		m.idleSince = now
		s.wake.roundDue = true
		s.preemption.ask()
	}
	m.afterEvent(now, out)
}

// SetHorizon holds back the tasks at or past index. MaxTasks, the initial
// value, holds none, and 0 pauses the set.
func (s *TaskScheduler) SetHorizon(now time.Duration, id SetID, index int) {
	m := s.sets[id]
	horizon := int32(min(max(index, 0), MaxTasks))
	if m == nil || horizon == m.horizon {
		return
	}
	if horizon > m.horizon {
		if m.allHeld || m.horizon == 0 || m.spec.Gang {
			m.idleSince = now
		}
		if m.horizon == 0 {
			m.arrive()
		}
		m.allHeld = false
		s.wake.noteUnblocked(m)
	}
	if m.horizon = horizon; horizon == 0 {
		s.releaseHolds(m)
	}
	if m.group != nil {
		m.moveHorizon()
	}
	m.refresh()
}

// Cancel aborts a set and asks for its attempts to be killed.
func (s *TaskScheduler) Cancel(now time.Duration, id SetID, out *Decisions) {
	if m := s.sets[id]; m != nil {
		m.killAll(out)
		m.abort(AbortCancelled, out)
		m.afterEvent(now, out)
	}
}

// Stop aborts a set but lets its attempts run. Each that succeeds or fails with
// FailError still yields a TaskEnd. Queued attempts are killed.
func (s *TaskScheduler) Stop(now time.Duration, id SetID, out *Decisions) {
	m := s.sets[id]
	if m == nil {
		return
	}
	for _, slot := range m.attempts {
		if a := s.attempts.at(slot); a.queued {
			a.kill(out)
		}
	}
	m.abort(AbortCancelled, out)
	m.afterEvent(now, out)
}
