package scheduler

import (
	"maps"
	"slices"
)

// The parts of the model that concern groups.

// jobOf returns the sets of a set's group, or the set alone.
func (m *model) jobOf(set *modelSet) (stages []*modelSet) {
	for _, id := range slices.Sorted(maps.Keys(m.sets)) {
		if other := m.sets[id]; other == set || set.Group != 0 && other.Group == set.Group {
			stages = append(stages, other)
		}
	}
	return stages
}

func (m *model) attemptsOfJob(set *modelSet) (n int) {
	for _, stage := range m.jobOf(set) {
		n += len(m.attemptsOf(stage.ID))
	}
	return n
}

func (m *model) joinGroup(set *modelSet) {
	set.Group, set.Open = pick[SetID](m, -1, -1, -2), !m.oneIn(4)
	if m.oneIn(4) {
		set.MaxRunning = 3
	}
	for _, stage := range m.jobOf(set) {
		set.takeShared(&stage.TaskSet)
		set.User, set.lastLaunch = stage.User, stage.lastLaunch
	}
}

func (m *model) randomUrgency() float32 { return pick[float32](m, -1, 0, 0.5, 1, 2, 1e9) }

func (m *model) noteAdded(set *modelSet, urgency []float32) {
	for _, u := range urgency {
		m.added++
		set.urgency, set.addedAs = append(set.urgency, u), append(set.addedAs, m.added)
	}
}

func (m *model) addUrgent(set *modelSet, count int) {
	urgency := make([]float32, count)
	for i := range urgency {
		urgency[i] = m.randomUrgency()
	}
	m.noteAdded(set, urgency)
	m.must(m.s.AddUrgentTasks(m.now, set.ID, urgency, m.preferences(set, count)))
}

func (m *model) rerank(set *modelSet) {
	for i := range set.urgency {
		set.urgency[i] = m.randomUrgency()
	}
	m.s.Rerank(set.ID, func(index int) float32 { return set.urgency[index] })
}

// checkUrgency requires that a launch overtakes no task of its group that could have taken its place.
func (m *model) checkUrgency(l TaskDescription) {
	set := m.sets[l.Set]
	if set.Group == 0 || set.prefers || l.Speculative {
		return
	}
	own := m.s.sets[l.Set]
	for _, stage := range m.jobOf(set) {
		other := m.s.sets[stage.ID]
		// Room that is kept for one stage, or that it passes over, may go to another. So may room that a retry avoids.
		alike := stage == set || other != nil && other.need == own.need && !own.wide() && !stage.prefers && stage.Estimate == set.Estimate &&
			m.s.cfg.RoundBudget > 100 && !m.keptRoom &&
			!m.s.cluster.find(l.Executor).speed.slow && m.s.headroom.cores == 0 && !l.Queued && len(other.history)+len(own.history) == 0
		if !alike || stage.over {
			continue
		}
		for i := range min(stage.Tasks, stage.horizon) {
			if stage.ended[i] || stage.failures[i] > 0 || m.runs(stage.ID, i) || stage == set && i == l.Index {
				continue
			}
			u, launched := stage.urgency[i], set.urgency[l.Index]
			m.require(u < launched || u == launched && stage.addedAs[i] > set.addedAs[l.Index], "%+v overtakes task %d of set %d", l, i, stage.ID)
			m.seen["most urgent"]++
		}
	}
}
