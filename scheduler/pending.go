package scheduler

import (
	"slices"
	"time"
)

type placeID int32

// listKind chooses between the lists of waiting tasks and those of stragglers.
type listKind uint8

const (
	regular listKind = iota
	speculative
)

// place is an executor, host or rack that tasks of one set prefer.
type place struct {
	// A launch reads the name, the level and the regular list, so they come together.
	name  string
	level *placeLevel
	lists [2]taskList // by listKind
	rack  *place      // of a host
	id    placeID
	refs  int // preferences in the pages that the set still holds
	pos   int // in level.nonEmpty, or -1
}

// placeLevel is a set's places of one kind.
type placeLevel struct {
	byName map[string]*place
	// nonEmpty has every place whose regular list may hold a waiting task.
	nonEmpty []*place
}

func (pl *placeLevel) markNonEmpty(p *place) {
	if p.pos < 0 {
		p.pos = len(pl.nonEmpty)
		pl.nonEmpty = append(pl.nonEmpty, p)
	}
}

func (pl *placeLevel) markEmpty(p *place) {
	if p.pos >= 0 {
		last := len(pl.nonEmpty) - 1
		pl.nonEmpty[p.pos], pl.nonEmpty[last].pos = pl.nonEmpty[last], p.pos
		pl.nonEmpty, p.pos = slices.Delete(pl.nonEmpty, last, last+1), -1
	}
}

// restore undoes the calls of markEmpty since nonEmpty was copied.
func (pl *placeLevel) restore(nonEmpty []*place) {
	pl.nonEmpty = nonEmpty
	for i, p := range nonEmpty {
		p.pos = i
	}
}

// hasWork says whether some place's list holds a waiting task.
func (pl *placeLevel) hasWork(tasks *taskTable) bool {
	for len(pl.nonEmpty) > 0 {
		p := pl.nonEmpty[len(pl.nonEmpty)-1]
		if _, ok := p.lists[regular].firstWaiting(tasks, MaxTasks); ok {
			return true
		}
		pl.markEmpty(p)
	}
	return false
}

// pendingTasks is the pending lists of a set.
type pendingTasks struct {
	places                  []*place    // by placeID
	noPref, all             [2]taskList // by listKind
	executors, hosts, racks placeLevel
	freeIDs                 []placeID
	pushes                  uint32
	earmarks                *earmarks // nil until Earmark is called
}

func (pt *pendingTasks) place(level *placeLevel, name string) (p *place, isNew bool) {
	if p := level.byName[name]; p != nil {
		return p, false
	}
	p = &place{name: name, level: level, pos: -1, id: placeID(len(pt.places))}
	if last := len(pt.freeIDs) - 1; last >= 0 {
		p.id, pt.freeIDs = pt.freeIDs[last], pt.freeIDs[:last]
		pt.places[p.id] = p
	} else {
		pt.places = append(pt.places, p)
	}
	if level.byName == nil {
		level.byName = map[string]*place{}
	}
	level.byName[name] = p
	return p, true
}

// release forgets the places that no task refers to any more.
func (pt *pendingTasks) release(ids []placeID) {
	for _, id := range ids {
		p := pt.places[id]
		if p.refs--; p.refs == 0 {
			p.level.markEmpty(p)
			delete(p.level.byName, p.name)
			pt.places[id] = nil
			pt.freeIDs = append(pt.freeIDs, id)
		}
	}
}

// resolve appends the places of a task's preferences to ids.
func (m *TaskSetManager) resolve(ids []placeID, locations []Location) []placeID {
	pt := &m.pending
	for _, l := range locations {
		if l.Executor != "" {
			p, isNew := pt.place(&pt.executors, l.Executor)
			if isNew {
				m.locality.epoch = 0
			}
			p.refs++
			ids = append(ids, p.id)
		}
		p, isNew := pt.place(&pt.hosts, l.Host)
		if isNew {
			m.locality.epoch, m.ownUsable.epoch = 0, 0
			m.learnRack(l.Host, m.s.rackOf(l.Host))
		}
		p.refs++
		ids = append(ids, p.id)
	}
	return ids
}

// learnRack links a preferred host to its rack, which may become known only
// when the host's first executor joins.
func (m *TaskSetManager) learnRack(host, rack string) {
	pt := &m.pending
	p := pt.hosts.byName[host]
	if p == nil || rack == "" || p.rack != nil && p.rack.name == rack {
		return
	}
	p.rack, _ = pt.place(&pt.racks, rack)
	from, to := &p.lists[regular], &p.rack.lists[regular]
	for _, e := range from.pushed {
		to.push(e)
	}
	for _, index := range from.fresh {
		to.push(inOrder(index))
	}
	pt.racks.markNonEmpty(p.rack)
}

// eachPlaceList visits the lists of a task's places and of their racks, once per preference.
func (m *TaskSetManager) eachPlaceList(places []placeID, kind listKind, visit func(*taskList)) {
	pt := &m.pending
	for _, id := range places {
		for p := pt.places[id]; p != nil; p = p.rack {
			visit(&p.lists[kind])
			p.level.markNonEmpty(p)
		}
	}
}

func (m *TaskSetManager) addTasks(now time.Duration, count int, prefer [][]Location) {
	if m.group != nil {
		m.addToGroup(now, count, nil, prefer)
		return
	}
	pt, first := &m.pending, m.tasks.end
	if len(prefer) == 0 {
		m.addPlainTasks(count)
	}
	var places []placeID
	for i, locations := range prefer {
		if len(locations) == 0 {
			m.addPlainTasks(1)
			continue
		}
		places = m.resolve(places[:0], locations)
		m.tasks.addPreferring(places, count-i)
		m.eachPlaceList(places, regular, func(l *taskList) { l.extend(&m.tasks, m.tasks.end-1) })
	}
	pt.all[regular].extend(&m.tasks, first)
	m.gainedWork(now)
	m.waiting += count
	m.refresh()
}

func (m *TaskSetManager) notePlainTasks() {
	if !m.hasPlainTasks {
		m.hasPlainTasks, m.locality.epoch, m.ownUsable.epoch = true, 0, 0
	}
}

func (m *TaskSetManager) addPlainTasks(count int) {
	if count > 0 {
		m.notePlainTasks()
	}
	first := m.tasks.end
	m.tasks.add(count)
	m.pending.noPref[regular].extend(&m.tasks, first)
}

// push puts a task that waits again, or a straggler, on its lists.
func (m *TaskSetManager) push(index int32, kind listKind) {
	e := inOrder(index)
	lowestFirst := m.s.policy.lowestFirst
	switch {
	case m.group != nil && kind == regular && index >= m.member.listedBelow:
		return
	case m.group != nil && kind == regular:
		e = m.tasks.key(index).entry(index)
	case !lowestFirst:
		m.pending.pushes++
		e = onTop(index, m.pending.pushes)
	}
	trims := lowestFirst && kind == regular
	push := func(l *taskList) {
		if trims {
			l.trim(&m.tasks)
		}
		l.push(e)
	}
	places := m.tasks.preferred(index)
	m.eachPlaceList(places, kind, push)
	if len(places) == 0 {
		push(&m.pending.noPref[kind])
	}
	push(&m.pending.all[kind])
}

// maxPassedOver bounds the retries that an executor looks past. A host that has
// failed so many waiting tasks gets no new ones. Otherwise a broken host, which
// fails tasks faster than the others finish them, would fail most of a job.
const maxPassedOver = 16

// takeFrom removes entries from the top of a list until it finds a task that
// may launch on the executor. Entries of tasks that avoid it stay.
func (m *TaskSetManager) takeFrom(now time.Duration, l *taskList, kind listKind, on *executor) (index int32, found bool) {
	soft := m.s.policy.softExclusion
	kept := m.s.round.kept[:0]
	for !found && (!soft || kind == speculative || len(kept) < maxPassedOver) {
		e, ok := l.peek(m.horizon)
		if !ok {
			break
		}
		l.drop(e)
		index = e.index()
		t := m.tasks.at(index)
		usable := t != nil && !t.is(taskEnded|taskDelayed|taskTentative) && t.running <= uint8(kind)
		if usable && t.running > 0 && m.s.attempts.at(t.first).vacated {
			usable = false // its work is over, so a copy would gain nothing
		}
		if len(m.history) > 0 && (usable || !soft) && m.avoids(now, index, kind, on) {
			kept = append(kept, e)
		} else {
			found = usable
		}
	}
	if len(kept) > 0 {
		for _, e := range kept {
			l.push(e)
		}
		m.s.round.kept = kept
	}
	return index, found
}

// take finds the task that is most local to an executor, at a level no farther than reach.
func (m *TaskSetManager) take(now time.Duration, kind listKind, on *executor, reach TaskLocality) (int32, TaskLocality, bool) {
	pt, nearest := &m.pending, ProcessLocal
	if len(pt.places) == 0 {
		nearest = NoPref
	}
	for level := nearest; level <= reach; level++ {
		var l *taskList
		launchedAs := level
		switch level {
		case ProcessLocal:
			l = pt.executors.list(on.Name, kind)
		case NodeLocal:
			l = pt.hostList(on, kind)
		case NoPref:
			l, launchedAs = &pt.noPref[kind], ProcessLocal
		case RackLocal:
			l = pt.racks.list(on.Rack, kind)
		case Any:
			l = &pt.all[kind]
		}
		if l != nil && l.len() > 0 {
			if pt.earmarks != nil {
				if index, ok := m.earmarked(l, on); ok {
					return index, launchedAs, true
				}
			}
			if index, ok := m.takeFrom(now, l, kind, on); ok {
				return index, launchedAs, true
			}
		}
	}
	return 0, Any, false
}

func (pl *placeLevel) list(name string, kind listKind) *taskList {
	if pl.byName != nil {
		if p := pl.byName[name]; p != nil {
			return &p.lists[kind]
		}
	}
	return nil
}

// hostList is hosts.list for an executor. It tries the place that the executor had last, which is quicker than the map.
func (pt *pendingTasks) hostList(on *executor, kind listKind) *taskList {
	var p *place
	if int(on.hostPlace) < len(pt.places) {
		p = pt.places[on.hostPlace]
	}
	if p == nil || p.level != &pt.hosts || p.name != on.Host {
		if p = pt.hosts.byName[on.Host]; p == nil {
			return nil
		}
		on.hostPlace = p.id
	}
	return &p.lists[kind]
}

// hasEntries counts stale entries too, as Spark does.
func (pt *pendingTasks) hasEntries() bool {
	return pt.all[regular].len() > 0 || pt.all[speculative].len() > 0
}
