package scheduler

import "time"

// Who gives way to whom, in preemption.

// level orders pools as their ranks do: up to 1 within the minimum share, and by weight above it.
func (p *Pool) level(load int) float64 {
	if p.config.MinShare > 0 && load <= p.config.MinShare {
		return float64(load) / float64(p.config.MinShare)
	}
	return 1 + float64(load)/float64(p.config.Weight)
}

// levels is how much of the contested resource two sides hold, by weight: the claimant's
// after its next launch, and the victim's before and after it gives way.
type levels struct{ mine, theirs, left float64 }

// mayTake says whether a set, for its next launch, has a right to a victim's room on a site,
// or with no site, under its pool's MaxShare.
// Fair shares are compared where the two sets part: as pools, as users or as sets.
// The victim's side must be left with no less than the claimant's will have, so
// that it has no right to take the room back. A wide task or a gang cannot give
// way in part. It may leave its side with less, if that is the lesser unfairness or
// the claimant holds nothing, but only for a set that arrived after it began.
// Sides that would only swap places stay as they are.
func (p *plan) mayTake(m *TaskSetManager, v *victim, at *site) bool {
	other := v.set
	switch v.conceded = false; {
	case m.sameJob(other):
		return false
	case m.pool == other.pool && (m.spec.Priority != other.spec.Priority || m.pool.config.Mode == FIFO):
		return m.outranks(other)
	case m.owesWinner():
		return false
	}
	l := m.coreLevels(v)
	victimShort := m.pool != other.pool && other.pool.load+other.pool.planned-v.cores < other.pool.config.MinShare
	if victimShort && l.mine > l.left {
		return false
	}
	// A minimum share is a promise of cores, and so of all that it takes to use them.
	if claimantShort := m.pool != other.pool && l.mine <= 1; !victimShort && !claimantShort {
		if dominant, ok := p.dominantLevels(m, v, at); ok {
			l, v.conceded = dominant, dominant.mine <= dominant.left
		}
	}
	if l.mine >= l.theirs || m.jobLosses().protects(v) {
		return false
	}
	return l.mine <= l.left || v.id < m.claiming.arrivedAt && (l.mine-l.left < l.theirs-l.mine || m.plannedJobLoad() == 0)
}

func (m *TaskSetManager) coreLevels(v *victim) levels {
	other, more := v.set, m.nextLoad()
	mine, theirs := m.plannedJobLoad(), other.plannedJobLoad()
	switch p := other.pool; {
	case p != m.pool:
		load := p.load + p.planned
		return levels{m.pool.level(m.pool.load + m.pool.planned + more), p.level(load), p.level(load - v.cores)}
	case m.user != other.user:
		mine, theirs = m.user.load+m.user.planned, other.user.load+other.user.planned
	}
	return levels{float64(mine + more), float64(theirs), float64(theirs - v.cores)}
}

// lossRecord is the sets to which a set has given way. It takes nothing back from
// them for its share's sake, unless they launched it later: the room of a wide
// victim is more than was asked for, and may leave them a little ahead.
type lossRecord struct {
	dying int // its preempted attempts
	// to gives, by a set's submission, until when that set's launches are safe.
	to map[int64]time.Duration
}

func (r *lossRecord) add(to *TaskSetManager, attempts int) {
	const remembered = 64
	if r.to == nil || len(r.to) > remembered {
		r.to = map[int64]time.Duration{}
	}
	r.to[to.jobSubmission()] = never
	r.dying += attempts
}

// noteEnd follows the end of a preempted attempt. latest is at most a check old.
func (r *lossRecord) noteEnd(latest time.Duration) {
	if r.dying--; r.dying == 0 {
		for set, until := range r.to {
			r.to[set] = min(until, after(latest, 2*moment))
		}
	}
}

func (r *lossRecord) protects(v *victim) bool {
	until, lost := r.to[v.set.jobSubmission()]
	return lost && v.set.s.attempts.at(v.slots[0]).since <= until
}
