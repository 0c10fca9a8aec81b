package scheduler

import (
	"cmp"
	"math"
	"slices"
	"time"
)

// attempt is an attempt that runs or is queued.
type attempt struct {
	id      AttemptID
	since   time.Duration
	set     *TaskSetManager
	on      *executor
	need    *need // what it holds, which stays when its set's need changes
	index   int32
	sibling int32 // the slot of the task's next running attempt; of the next free slot when unused
	setPos  int32 // in set.attempts
	onPos   int32 // in on.attempts
	attemptState
}

// attemptState is zero for an attempt that simply runs where its task prefers to.
type attemptState struct {
	locality TaskLocality
	queued   bool
	// pipelined says that it was launched into a queue, whether or not it has started.
	pipelined bool
	// vacated says that it has given back its room, though its end has not been reported.
	vacated bool
	// spared says that it is never chosen as a victim.
	spared bool
	// preempted says that it is being killed to make room.
	preempted bool
}

func (a *attempt) kill(out *Decisions) {
	if a.spared = true; !a.on.lost {
		out.Kills = append(out.Kills, Kill{ID: a.id, Set: a.set.spec.ID, Index: int(a.index), Executor: a.on.ID})
	}
}

// attemptTable finds attempts by id with no hashing and no allocation: recent
// ids index a ring, and the few that outlast a turn of it move to a map.
type attemptTable struct {
	next    AttemptID
	slots   []attempt // slot 0 stands for none
	free    int32
	count   int
	ring    []int32
	older   map[AttemptID]int32
	devices map[int32][]Device // by slot
}

func (at *attemptTable) at(slot int32) *attempt { return &at.slots[slot] }

// expect makes room for n attempts at once.
func (at *attemptTable) expect(n int) {
	if at.slots == nil {
		at.slots, at.older, at.devices = make([]attempt, 1), map[AttemptID]int32{}, map[int32][]Device{}
	}
	if size := max(len(at.ring), 64); len(at.ring) < 4*n {
		for size < 4*n {
			size *= 2
		}
		old := at.ring
		at.ring = make([]int32, size)
		for _, slot := range old {
			if slot != 0 {
				*at.ringEntry(at.slots[slot].id) = slot
			}
		}
	}
	at.slots = slices.Grow(at.slots, max(n+1-len(at.slots), 0))
}

func (at *attemptTable) ringEntry(id AttemptID) *int32 { return &at.ring[int(id)&(len(at.ring)-1)] }

// find returns the slot of an attempt, or 0.
func (at *attemptTable) find(id AttemptID) int32 {
	if id < 0 || id >= at.next {
		return 0
	}
	if slot := *at.ringEntry(id); slot != 0 && at.slots[slot].id == id {
		return slot
	}
	return at.older[id]
}

// add gives the next id a slot.
func (at *attemptTable) add() int32 {
	at.count++
	slot := at.free
	if slot != 0 {
		at.free = at.slots[slot].sibling
	} else {
		if 4*at.count > len(at.ring) {
			at.expect(at.count)
		}
		slot = int32(len(at.slots))
		at.slots = append(at.slots, attempt{})
	}
	entry := at.ringEntry(at.next)
	if *entry != 0 {
		at.older[at.slots[*entry].id] = *entry
	}
	*entry, at.slots[slot].id = slot, at.next
	at.next++
	return slot
}

func (at *attemptTable) remove(slot int32, a *attempt) {
	if entry := at.ringEntry(a.id); *entry == slot {
		*entry = 0
	} else {
		delete(at.older, a.id)
	}
	a.set, a.on, a.need, a.sibling = nil, nil, nil, at.free
	at.free = slot
	at.count--
}

// inLaunchOrder returns a sorted copy of slots.
func (at *attemptTable) inLaunchOrder(slots []int32) []int32 {
	sorted := slices.Clone(slots)
	slices.SortFunc(sorted, func(a, b int32) int { return cmp.Compare(at.slots[a].id, at.slots[b].id) })
	return sorted
}

// placement is a task and the room that has been deducted for it.
type placement struct {
	on          *executor
	devices     []Device
	index       int32
	locality    TaskLocality
	speculative bool
	queued      bool
}

// begin records a new attempt, and returns its id and the number of earlier ones.
func (m *TaskSetManager) begin(now time.Duration, p *placement, held *need) (id AttemptID, earlier int) {
	table := &m.s.attempts
	slot := table.add()
	t, a := m.tasks.at(p.index), table.at(slot)
	a.since, a.set, a.on, a.index, a.sibling = now, m, p.on, p.index, t.first
	a.setPos, a.onPos = int32(len(m.attempts)), int32(len(p.on.attempts))
	a.need, a.attemptState = held, attemptState{locality: p.locality, queued: p.queued, pipelined: p.queued}
	if len(m.attempts) == cap(m.attempts) {
		m.attempts = slices.Grow(m.attempts, len(m.attempts))
	}
	m.attempts = append(m.attempts, slot)
	p.on.attempts = append(p.on.attempts, slot)
	if len(p.devices) > 0 {
		table.devices[slot] = p.devices
	}
	if p.queued {
		m.queued++
		p.on.queued++
	}
	if p.locality >= RackLocal {
		m.locality.remote++
	}
	if t.running == 0 {
		m.waiting--
	}
	earlier = int(t.attempts)
	t.first = slot
	t.running++
	t.attempts = uint16(min(earlier+1, math.MaxUint16))
	m.cores += held.cpus
	m.addLoad(m.s.weightOf(held))
	if g := m.group; g != nil {
		g.load, g.servedAt, g.attempts = g.load+m.s.weightOf(held), m.servedAt, g.attempts+1
		m.member.passedOver = false
	}
	m.idleSince, m.misses, m.refusedRoom = now, 0, 0
	m.watch()
	return a.id, earlier
}

// launch begins an attempt and reports it.
func (m *TaskSetManager) launch(now time.Duration, p *placement, out *Decisions) {
	id, earlier := m.begin(now, p, m.need)
	l := out.addLaunch()
	l.ID, l.Set, l.Index, l.Attempt, l.Executor = id, m.spec.ID, int(p.index), earlier, p.on.ID
	l.Locality, l.Speculative, l.Queued, l.Devices = p.locality, p.speculative, p.queued, p.devices
	if p.speculative {
		m.unmark(m.tasks.at(p.index))
	}
	if m.spec.LaunchGap > 0 {
		m.sleep(after(now, m.spec.LaunchGap))
	}
	if m.claiming.promised > 0 {
		m.usePromise(p.on)
	}
	if m.starving.held > 0 {
		m.s.useHold(m, p.on)
	}
	if m.pool.limit.holder == m {
		m.useLimitHold()
	}
}

// end takes an attempt off its task, set and executor, and gives back its room. The caller removes it from the table.
func (m *TaskSetManager) end(slot int32, a *attempt) *task {
	s, table := m.s, &m.s.attempts
	t := m.tasks.at(a.index)
	link := &t.first
	for *link != slot {
		link = &table.at(*link).sibling
	}
	*link = a.sibling
	if t.running--; t.running == 0 && !t.is(taskEnded) {
		m.waiting++
	}
	if m.capped() {
		s.wake.noteUnblocked(m)
	}
	if m.group != nil {
		m.group.attempts--
	}

	m.unlist(a)
	if a.vacated {
		m.vacated--
	} else {
		m.giveBackRoom(slot, a)
	}
	if a.locality >= RackLocal {
		m.locality.remote--
	}
	if a.preempted {
		m.jobLosses().noteEnd(s.wake.latest)
		m.claiming.load -= s.weightOf(a.need) // a launch in its place uses up a promise
	}
	return t
}

// unlist takes an attempt out of the lists of its set and its executor.
func (m *TaskSetManager) unlist(a *attempt) {
	table, e := &m.s.attempts, a.on
	moved := m.attempts[len(m.attempts)-1]
	m.attempts[a.setPos], table.at(moved).setPos = moved, a.setPos
	m.attempts = m.attempts[:len(m.attempts)-1]
	moved = e.attempts[len(e.attempts)-1]
	e.attempts[a.onPos], table.at(moved).onPos = moved, a.onPos
	e.attempts = e.attempts[:len(e.attempts)-1]
}

// giveBackRoom returns what an attempt holds to its executor's offer, and takes
// it out of the executor's queue and the set's share.
func (m *TaskSetManager) giveBackRoom(slot int32, a *attempt) {
	s := m.s
	var devices []Device
	if len(a.need.devices) > 0 {
		devices = s.attempts.devices[slot]
		delete(s.attempts.devices, slot)
	}
	a.on.offer.add(a.need, devices, 1)
	s.cluster.markChanged(a.on)
	if a.queued {
		m.queued--
		a.on.queued--
	}
	m.cores -= a.need.cpus
	m.addLoad(-m.s.weightOf(a.need))
	if g := m.group; g != nil {
		g.load, g.servedAt = g.load-m.s.weightOf(a.need), m.servedAt
	}
	if m.pool.config.MaxShare > 0 {
		s.wake.noteRelieved(m.pool)
	}
}

// Vacate gives back the room of an attempt whose work is over but whose end
// cannot be reported yet. The attempt stays, and ends as any other does, but
// holds no cores, memory or devices and adds nothing to its set's share; it is
// no straggler. It still counts toward MaxRunning. Repeating it does nothing.
func (s *TaskScheduler) Vacate(id AttemptID) {
	slot := s.attempts.find(id)
	if slot == 0 || s.attempts.at(slot).vacated {
		return
	}
	a := s.attempts.at(slot)
	m := a.set
	m.giveBackRoom(slot, a)
	a.vacated, a.queued, a.on.stalled = true, false, false
	m.vacated++
	m.unmark(m.tasks.at(a.index))
	m.refresh()
}

// Spare keeps an attempt from being preempted: it is publishing its result, or
// the caller is already killing it.
func (s *TaskScheduler) Spare(id AttemptID) {
	if slot := s.attempts.find(id); slot != 0 {
		s.attempts.at(slot).spared = true
	}
}

// occupying counts the set's attempts that have started and still hold their room.
func (m *TaskSetManager) occupying() int { return len(m.attempts) - m.queued - m.vacated }

// Started says that a queued attempt has begun to run.
func (s *TaskScheduler) Started(now time.Duration, id AttemptID) {
	slot := s.attempts.find(id)
	if slot == 0 {
		return
	}
	if a := s.attempts.at(slot); a.queued {
		a.queued, a.since = false, now
		a.set.queued--
		a.on.queued--
	}
}

// Adopt records an attempt that an executor says it runs, and deducts its needs
// from the offer, even past what is free. devices are those that it holds, if
// known. ok is false if the task has ended or has not been added, the set is
// not live, or the executor is not known.
func (s *TaskScheduler) Adopt(now time.Duration, id SetID, index int, on ExecutorID, devices []Device) (attempt AttemptID, ok bool) {
	if m := s.sets[id]; m != nil {
		return m.adopt(now, index, s.cluster.find(on), m.need, devices)
	}
	return NoAttempt, false
}

// AdoptAs is Adopt for an attempt that was launched when the set had another
// Request, and holds that. ok is also false if held is not a valid request.
func (s *TaskScheduler) AdoptAs(now time.Duration, id SetID, index int, on ExecutorID, held Request, devices []Device) (attempt AttemptID, ok bool) {
	m := s.sets[id]
	n, err := newNeed(held)
	if m == nil || err != nil {
		return NoAttempt, false
	}
	if n.key() == m.shared.key {
		n = m.need
	}
	return m.adopt(now, index, s.cluster.find(on), n, devices)
}

func (m *TaskSetManager) adopt(now time.Duration, index int, e *executor, held *need, devices []Device) (attempt AttemptID, ok bool) {
	if !m.live || e == nil || m.gang.broken {
		return NoAttempt, false
	}
	t := m.tasks.unended(index)
	if t == nil || t.running == math.MaxUint8 {
		return NoAttempt, false
	}
	m.undelay(t)
	p := placement{on: e, index: int32(index)}
	if len(held.devices) > 0 {
		if p.devices = slices.Clone(devices); len(devices) == 0 {
			p.devices = e.offer.chooseDevices(held)
		}
	}
	e.offer.add(held, p.devices, -1)
	attempt, _ = m.begin(now, &p, held)
	m.refresh()
	return attempt, true
}

// Backdate says that an adopted attempt really started at since (which may be negative).
func (s *TaskScheduler) Backdate(id AttemptID, since time.Duration) {
	if slot := s.attempts.find(id); slot != 0 {
		s.attempts.at(slot).since = since
	}
}
