package scheduler

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// Holder is a set that holds room for which another waits.
type Holder struct {
	Set         SetID
	Cores       int
	Preemptible bool
	// GivesWay says that the waiting set would get room from it, if it were preemptible.
	GivesWay bool
}

// Holders returns the other sets that hold room on the executors that a set could
// use, most cores first, if it has tasks that wait for room. If its pool's
// MaxShare is what they wait for, it returns the other sets of that pool, with all
// their cores. The sets of a group are one holder, named by their Group, and the set's
// own group is left out. It looks at every attempt.
func (s *TaskScheduler) Holders(id SetID) []Holder {
	m := s.sets[id]
	if m == nil || !m.wantsRoom() {
		return nil
	}
	if index, ok := m.pending.all[regular].findWaiting(&m.tasks); !ok || index >= m.horizon {
		return nil
	}
	now, limited := s.wake.latest, m.atMaxShare()
	byJob := map[SetID]Holder{}
	for _, o := range s.cluster.offers {
		e := o.owner
		if !limited && !m.lacksRoomOn(now, e) {
			continue
		}
		for _, slot := range e.attempts {
			if a := s.attempts.at(slot); !a.set.sameJob(m) && !a.vacated && (limited && a.set.pool == m.pool || !limited && !a.queued) {
				job := a.set.jobID()
				h := byJob[job]
				byJob[job] = Holder{Set: job, Cores: h.Cores + a.need.cpus, Preemptible: h.Preemptible || a.set.preemptible()}
			}
		}
	}
	for job := range s.jobsThatGiveWay(now, m) {
		if h, holds := byJob[job]; holds {
			h.GivesWay = true
			byJob[job] = h
		}
	}
	holders := slices.Collect(maps.Values(byJob))
	slices.SortFunc(holders, func(a, b Holder) int { return cmp.Or(cmp.Compare(b.Cores, a.Cores), cmp.Compare(a.Set, b.Set)) })
	return holders
}

// jobsThatGiveWay returns those that, were they preemptible, would each have to make room for one task of a set.
func (s *TaskScheduler) jobsThatGiveWay(now time.Duration, m *TaskSetManager) map[SetID]bool {
	jobs := map[SetID]bool{}
	if !s.policy.preempt {
		return jobs
	}
	p := plan{s: s, now: now, supposing: true}
	defer p.unshift()
	if !m.need.coresOnly {
		p.keepHoldings()
	}
	p.survey()
	for i := range p.sites {
		at := &p.sites[i]
		if !m.couldUse(now, at.on) {
			continue
		}
		byJob := map[SetID][]*victim{}
		for _, v := range at.victims {
			byJob[v.set.jobID()] = append(byJob[v.set.jobID()], v)
		}
		for job, victims := range byJob {
			if at.victims = victims; !jobs[job] {
				chosen, ok := p.victimsFor(m, at)
				jobs[job] = ok && len(chosen) > 0
			}
		}
	}
	if p.excess(m) > 0 {
		for _, v := range p.victims {
			if v.set.pool == m.pool && p.mayTake(m, v, nil) {
				jobs[v.set.jobID()] = true
			}
		}
	}
	maps.DeleteFunc(jobs, func(_ SetID, givesWay bool) bool { return !givesWay })
	return jobs
}

// couldUse says whether the executor would take a waiting task of the set if it ran nothing.
func (m *TaskSetManager) couldUse(now time.Duration, e *executor) bool {
	return e.idle.fits(m.need) && m.unsuitable(now, e) == "" && m.wantsHost(e)
}

// lacksRoomOn says whether attempts are all that keeps a task, or more of a gang, off the executor.
func (m *TaskSetManager) lacksRoomOn(now time.Duration, e *executor) bool {
	return m.couldUse(now, e) && (m.spec.Gang || !e.offer.fits(m.need))
}
