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

// mayTake says whether the set, for its next launch, has a right to a victim's room.
// Fair shares are compared where the two sets part: as pools, as users or as sets.
// The victim's side must be left with no less than the claimant's will have, so
// that it has no right to take the room back. A wide task or a gang cannot give
// way in part. It may leave its side with less, if that is the lesser unfairness or
// the claimant holds nothing, but only for a set that arrived after it began.
func (m *TaskSetManager) mayTake(v *victim) bool {
	other, more := v.set, m.nextLoad()
	var mine, theirs, left float64
	switch p := other.pool; {
	case m.sameJob(other):
		return false
	case p != m.pool:
		load := p.load + p.planned
		mine, theirs, left = m.pool.level(m.pool.load+m.pool.planned+more), p.level(load), p.level(load-v.cores)
		if load-v.cores < p.config.MinShare && mine > left {
			return false
		}
	case m.spec.Priority != other.spec.Priority || p.config.Mode == FIFO:
		return m.outranks(other)
	case m.user != other.user:
		mine, theirs = float64(m.user.load+m.user.planned+more), float64(other.user.load+other.user.planned)
		left = theirs - float64(v.cores)
	default:
		mine, theirs = float64(m.plannedJobLoad()+more), float64(other.plannedJobLoad())
		left = theirs - float64(v.cores)
	}
	if mine >= theirs || m.jobLosses().protects(v) {
		return false
	}
	return mine <= left || v.id < m.claiming.arrivedAt && (mine-left < theirs-mine || m.plannedJobLoad() == 0)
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
